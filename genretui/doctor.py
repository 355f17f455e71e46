"""Checks of this machine, each with its remedy."""

import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from genre_engine.cache import budget_bytes, cache_root, size_of
from genre_engine.errors import InputError
from genre_engine.files import free_bytes
from genretui.audition.session import Audition
from genretui.jobs.cards import all_cards, visible_cards
from genretui.jobs.catalog import Catalog
from genretui.store.layout import Store
from genretui.text import counted, gigabytes

_LOW_BYTES = 2e9
# In a process of its own, so that a broken torch is a finding and not a crash.
_TORCH = """
import json, torch
from genre_engine.compute import Compute
compute = Compute("auto", 1)
torch.ones(8, 8, device=compute.device).sum().item()
print(json.dumps([torch.__version__, torch.version.cuda, compute.on_cpu, compute.name, compute.precision]))
"""


@dataclass(frozen=True)
class Check:
    name: str
    verdict: Literal["ok", "note", "problem"]
    finding: str
    remedy: str = ""


def _torch() -> Iterator[Check]:
    answer = subprocess.run([sys.executable, "-Pc", _TORCH], capture_output=True, text=True)
    if answer.returncode:
        cause = (answer.stderr.strip().splitlines() or [f"exit status {answer.returncode}"])[-1]
        yield Check("torch", "problem", cause, "Install torch 2.11 or later, built for this machine's driver.")
        return
    version, cuda, on_cpu, device, precision = json.loads(answer.stdout.splitlines()[-1])
    yield Check("torch", "ok", f"{version}; encoders run on {device} in {precision}")
    if not on_cpu:
        yield Check("CUDA", "ok", f"{cuda} on {device}")
    elif visible_cards():
        finding = f"torch, built for {f'CUDA {cuda}' if cuda else 'the CPU'}, cannot use the cards"
        yield Check("CUDA", "problem", finding, "Install a torch for the CUDA version that nvidia-smi shows.")
    else:
        remedy = "Training uses the CPU. If there is a card, check nvidia-smi and CUDA_VISIBLE_DEVICES."
        yield Check("CUDA", "note", "no card", remedy)


def _nvml() -> Check:
    if not (cards := all_cards()):
        return Check("NVML", "note", "no driver or no card", "GPU telemetry and queueing need NVIDIA's driver.")
    return Check("NVML", "ok", f"{', '.join(card.name for card in cards)}; {len(visible_cards())} visible")


def _audio() -> Check:
    try:
        return Check("audio", "ok", ", ".join(Audition.devices()))
    except InputError as error:
        finding, _, remedy = str(error).partition("; ")
        return Check("audio", "note", finding, f"{remedy[:1].upper()}{remedy[1:]}.")


def _disk(name: str, path: Path, remedy: str) -> Check:
    free = free_bytes(path)
    finding = f"{gigabytes(free)} free at {path}"
    return Check(name, "ok", finding) if free >= _LOW_BYTES else Check(name, "problem", finding, remedy)


def _cache() -> Check:
    finding = f"{gigabytes(size_of())} of {gigabytes(budget_bytes())}"
    return Check("cache", "ok", finding, "`genretui cache clear` empties it; GENRETUI_CACHE_GB sets its budget.")


def _store(store: Store) -> Check:
    catalog = Catalog(store)
    if catalog.damaged:
        return Check("store", "problem", f"{len(catalog.damaged)} damaged", "`genretui ls` says what and why.")
    if lost := sum(run.status == "lost" for run in catalog.runs.values()):
        return Check("store", "note", f"{counted(lost, 'run')} lost", "`genretui resume` queues them again.")
    return Check("store", "ok", counted(len(catalog.runs), "run"))


def examine(store: Store) -> Iterator[Check]:
    yield from _torch()
    yield _nvml()
    yield _audio()
    yield _store(store)
    yield _disk("store disk", store.root, "Free some space, or choose another store with --runs.")
    yield _cache()
    yield _disk("cache disk", cache_root(), "Free some space, or move the cache with GENRETUI_CACHE.")
