"""Which of the GPUs that NVML lists torch can use, and what to do about the others."""

import contextlib
import importlib.metadata
import importlib.util
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from genre_engine.errors import InputError
from genre_engine.files import write_atomic
from genre_engine.keys import digest
from genretui.jobs.cards import Card, driver_cuda_version
from genretui.store.personal import state_folder

LIBRARIES = ("torch", "torchaudio", "torchvision")
WITHOUT_GPU = "or go on without a GPU by setting train.device=cpu"
_PROBE_SECONDS = 180
# CUDA 13 dropped the GPUs before Turing, and CUDA 12.8 was the first to support Blackwell.
_TURING, _BLACKWELL = (7, 5), (10, 0)


@dataclass(frozen=True)
class Probe:
    """What `genre_engine.gpu_probe` found."""

    libraries: Mapping[str, Mapping[str, str]]
    cuda_version: str | None
    gpus: Sequence[Mapping[str, Any]]
    warnings: Sequence[str]

    def _result(self, card: Card) -> Mapping[str, Any] | None:
        if card.uuid.startswith("MIG-"):  # CUDA may name an instance by its parent, and sees one at most
            return next(iter(self.gpus), None)
        return next((gpu for gpu in self.gpus if gpu["uuid"] == card.uuid), None)

    def is_busy(self, card: Card) -> bool:
        """Whether the kernel could not be tried, because other programs have the GPU or its memory."""
        return bool((result := self._result(card)) and result["is_busy"])

    def fault(self, card: Card) -> str:
        """Why torch cannot use the GPU, or nothing if it can."""
        torch = self.libraries["torch"]
        if torch["error"]:
            return f"torch does not start ({torch['error']})"
        if not self.cuda_version:
            return f"torch {torch['version']} was built without CUDA"
        build = f"torch {torch['version']}, built for CUDA {self.cuda_version},"
        if (result := self._result(card)) is None:
            driver = driver_cuda_version()
            limit = f", and the driver supports CUDA {driver[0]}.{driver[1]}" if driver else ""
            return f"{build} does not find it{limit}"
        if not result["error"] or result["is_busy"]:
            return ""
        major, minor = result["capability"]
        return f"{build} cannot run a kernel on its compute capability {major}.{minor} ({result['error']})"


def probe(cards: Sequence[Card] | None, libraries: Sequence[str] = ()) -> Probe:
    """Try these GPUs, or with None those that this process sees, and import the libraries. It takes seconds."""
    visible = {} if cards is None else {"CUDA_VISIBLE_DEVICES": ",".join(card.uuid for card in cards)}
    command = [sys.executable, "-P", "-m", "genre_engine.gpu_probe", *libraries]
    try:
        done = subprocess.run(command, env=os.environ | visible, capture_output=True, text=True, timeout=_PROBE_SECONDS)
    except subprocess.TimeoutExpired:
        cause = f"it gave no answer in {_PROBE_SECONDS} s"
    else:
        if not done.returncode:
            return Probe(**json.loads(done.stdout.splitlines()[-1]))
        cause = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
    return Probe({"torch": {"version": "", "error": cause}}, None, (), ())


def install_advice(cards: Sequence[Card]) -> str:
    """How to get the three libraries in builds that match each other, the driver and the GPUs."""
    driver, capabilities = driver_cuda_version(), [found for card in cards if (found := card.capability())]
    if not cards:
        backend = "auto"
    elif driver and driver < (12, 0):
        return "Update NVIDIA's driver to version 525 or later, since this torch needs at least CUDA 12"
    elif (driver and driver < (13, 0)) or any(found < _TURING for found in capabilities):
        backend = "cu128" if capabilities and min(capabilities) >= _BLACKWELL else "cu126"
    else:
        backend = "cu130"
    python = shlex.quote(sys.executable)
    uv = f"{python} -m uv" if importlib.util.find_spec("uv") else "uv"
    again = " ".join(f"--reinstall-package {library}" for library in LIBRARIES)
    command = f"{uv} pip install --python {python} --torch-backend {backend} {again} {' '.join(LIBRARIES)}"
    return f"Install matching builds with `{command}`"


def no_usable_gpu(cards: Sequence[Card], found: Probe) -> InputError:
    faults = dict.fromkeys(f"{card.name}: {found.fault(card) or 'it stopped answering'}" for card in cards)
    warnings = "".join(f' torch warns: "{warning}".' for warning in found.warnings)
    return InputError(
        f"torch cannot use the GPU. {'; '.join(faults)}. {install_advice(cards)}, {WITHOUT_GPU}.{warnings}"
    )


def usable_gpus(cards: Sequence[Card]) -> list[Card]:
    """Those on which torch runs. Raises `InputError` if there are GPUs and it runs on none.

    A good answer is kept until the GPUs, the driver or torch change, so only the first submission waits for it.
    """
    if not cards:
        return []
    if not (cards := [card for card in cards if not card.is_prohibited()]):
        raise InputError(
            "the GPU's compute mode is Prohibited; have it changed with `nvidia-smi --compute-mode=DEFAULT`, "
            + WITHOUT_GPU
        )
    builds = sorted(found.metadata["Name"] + found.version for found in _cuda_distributions())
    key = digest([sys.executable, builds, driver_cuda_version(), sorted(card.uuid for card in cards)], 16)
    saved = state_folder() / "usable-gpus" / f"{key}.json"
    with contextlib.suppress(OSError, ValueError, TypeError):
        uuids = json.loads(saved.read_bytes())
        if known := [card for card in cards if card.uuid in uuids]:
            return known
    found = probe(cards)
    if not (usable := [card for card in cards if not found.fault(card)]):
        raise no_usable_gpu(cards, found)
    if not any(map(found.is_busy, cards)):
        saved.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(saved, json.dumps([card.uuid for card in usable]), durable=False)
    return usable


def _cuda_distributions() -> list[importlib.metadata.Distribution]:
    """torch, and CUDA's runtime, which tells apart two builds of one version of torch."""
    names = ("torch", "nvidia-cuda-runtime", "nvidia-cuda-runtime-cu12")
    return [found for name in names for found in importlib.metadata.distributions(name=name)]
