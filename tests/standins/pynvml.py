"""A stand-in for NVML. STANDIN_CARDS names a JSON list of cards; a field left out is unsupported."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

NVML_TEMPERATURE_GPU = 0


class NVMLError(Exception):
    pass


class _Card(dict):
    def __missing__(self, field):
        raise NVMLError("Not Supported")


def _cards():
    return [_Card(card) for card in json.loads(Path(os.environ["STANDIN_CARDS"]).read_text())]


def nvmlInit():
    pass


def nvmlDeviceGetCount():
    return len(_cards())


def nvmlDeviceGetHandleByIndex(index):
    return _cards()[index]


def nvmlDeviceGetHandleByUUID(uuid):
    for card in _cards():
        if card["uuid"] == uuid:
            return card
    raise NVMLError("Not Found")


def nvmlDeviceGetUUID(card):
    return card["uuid"]


def nvmlDeviceGetName(card):
    return card["name"]


def nvmlDeviceGetMemoryInfo(card):
    return SimpleNamespace(total=(total := card.get("total", 24e9)), free=card["free"], used=total - card["free"])


def nvmlDeviceGetUtilizationRates(card):
    return SimpleNamespace(gpu=card["utilisation"])


def nvmlDeviceGetTemperature(card, sensor):
    return card["temperature"]


def nvmlDeviceGetPowerUsage(card):
    return card["milliwatts"]


def nvmlDeviceGetComputeRunningProcesses(card):
    return [SimpleNamespace(pid=pid) for pid in card["processes"]]


def nvmlDeviceGetComputeMode(card):
    return card["compute_mode"]


def nvmlDeviceGetCudaComputeCapability(card):
    return card["capability"]


def nvmlSystemGetCudaDriverVersion():
    return _cards()[0]["driver_cuda"]
