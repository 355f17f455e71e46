"""The NVIDIA cards, through NVML. A driver or a field that is missing is absent, never zero."""

import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import pynvml

_CUDA_ORDER = (
    "import torch; print(*('GPU-%s' % torch.cuda.get_device_properties(i).uuid "
    "for i in range(torch.cuda.device_count())))"
)


_PROHIBITED, _EXCLUSIVE_PROCESS = 2, 3  # NVML's compute modes


def _ask[T](question: Callable[[], T]) -> T | None:
    try:
        return question()
    except pynvml.NVMLError:
        return None


@dataclass(frozen=True)
class Card:
    uuid: str
    name: str

    def _read[T](self, question: Callable[[Any], T]) -> T | None:
        return _ask(lambda: question(pynvml.nvmlDeviceGetHandleByUUID(self.uuid)))

    def free_bytes(self) -> int | None:
        return self._read(lambda handle: int(pynvml.nvmlDeviceGetMemoryInfo(handle).free))

    def total_bytes(self) -> int | None:
        return self._read(lambda handle: int(pynvml.nvmlDeviceGetMemoryInfo(handle).total))

    def _compute_mode(self) -> int | None:
        return self._read(lambda handle: int(pynvml.nvmlDeviceGetComputeMode(handle)))

    def is_prohibited(self) -> bool:
        """Whether its compute mode admits no process at all."""
        return self._compute_mode() == _PROHIBITED

    def is_taken(self) -> bool:
        """Whether it is in exclusive compute mode, and a process has it."""
        return self._compute_mode() == _EXCLUSIVE_PROCESS and self.processes() > 0

    def capability(self) -> tuple[int, ...] | None:
        return self._read(lambda handle: tuple(pynvml.nvmlDeviceGetCudaComputeCapability(handle)))

    def processes(self) -> int:
        """How many processes compute on it."""
        return self._read(lambda handle: len(pynvml.nvmlDeviceGetComputeRunningProcesses(handle))) or 0

    def reading(self) -> dict[str, Any]:
        questions: dict[str, Callable[[Any], float]] = {
            "utilisation_percent": lambda h: pynvml.nvmlDeviceGetUtilizationRates(h).gpu,
            "memory_bytes": lambda h: pynvml.nvmlDeviceGetMemoryInfo(h).used,
            "memory_total_bytes": lambda h: pynvml.nvmlDeviceGetMemoryInfo(h).total,
            "temperature_c": lambda h: pynvml.nvmlDeviceGetTemperature(h, pynvml.NVML_TEMPERATURE_GPU),
            "power_w": lambda h: pynvml.nvmlDeviceGetPowerUsage(h) / 1000,
        }
        answers = {field: self._read(question) for field, question in questions.items()}
        return {"uuid": self.uuid, "name": self.name} | {k: v for k, v in answers.items() if v is not None}


def _card(index: int) -> Card | None:
    def describe() -> Card:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        return Card(pynvml.nvmlDeviceGetUUID(handle), _ask(lambda: pynvml.nvmlDeviceGetName(handle)) or "GPU")

    return _ask(describe)


@cache
def all_cards() -> tuple[Card, ...]:
    """In NVML's order, which is that of the PCI bus."""
    _ask(pynvml.nvmlInit)
    return tuple(filter(None, map(_card, range(_ask(pynvml.nvmlDeviceGetCount) or 0))))


def driver_cuda_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver supports."""
    number = _ask(pynvml.nvmlSystemGetCudaDriverVersion) if all_cards() else None
    return (number // 1000, number % 1000 // 10) if number else None


def _in_cuda_order(cards: tuple[Card, ...]) -> list[Card]:
    """CUDA numbers the fastest card first, so where models differ only CUDA itself can say."""
    if len({card.name for card in cards}) < 2 or os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID":
        return list(cards)
    env = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    answer = subprocess.run([sys.executable, "-Pc", _CUDA_ORDER], env=env, capture_output=True, text=True)
    return [card for uuid in answer.stdout.split() for card in cards if card.uuid == uuid]


def visible_cards() -> list[Card]:
    """The GPUs that CUDA_VISIBLE_DEVICES allows."""
    return cards_in(os.environ.get("CUDA_VISIBLE_DEVICES"))


def cards_in(setting: str | None) -> list[Card]:
    """The GPUs that this value of CUDA_VISIBLE_DEVICES allows. NVML ignores it, so it is read as CUDA reads it."""
    cards = all_cards()
    if setting is None or not cards:
        return list(cards)
    entries = [entry.strip() for entry in setting.split(",")]
    numbered = _in_cuda_order(cards) if any(entry.isdecimal() for entry in entries) else []
    visible = []
    for entry in entries:
        if entry.startswith("MIG-"):
            matches = [Card(entry, "MIG instance")]
        elif entry.isdecimal():
            matches = numbered[int(entry) : int(entry) + 1]
        else:
            matches = [card for card in cards if entry and card.uuid.startswith(entry)]
        if len(matches) != 1:
            break  # CUDA ignores the rest too
        visible += matches
    return list(dict.fromkeys(visible))
