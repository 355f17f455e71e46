"""Checks of this machine, each with its remedy."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from genre_engine.cache import budget_bytes, cache_root, size_of
from genre_engine.errors import InputError
from genre_engine.files import free_bytes
from genretui.jobs.cards import all_cards, visible_cards
from genretui.jobs.catalog import Catalog
from genretui.jobs.usable_gpus import LIBRARIES, install_advice, probe
from genretui.store.layout import Store
from genretui.text import counted, gigabytes

_LOW_BYTES = 2e9


@dataclass(frozen=True)
class Check:
    name: str
    verdict: Literal["ok", "note", "problem"]
    finding: str
    remedy: str = ""


def libraries_and_gpus() -> Iterator[Check]:
    cards = visible_cards()
    found, advice = probe(cards or None, LIBRARIES[1:]), f"{install_advice(cards)}."
    for name, library in found.libraries.items():
        if library["error"]:
            yield Check(name, "problem", library["error"], advice)
        else:
            yield Check(name, "ok", library["version"])
    for warning in found.warnings:
        yield Check("torch", "note", f"it warns: {warning}")
    has_usable = any(not found.fault(card) for card in cards)
    for card in cards:
        if card.is_prohibited():
            yield Check("CUDA", "note", f"{card.name} is left out, since its compute mode is Prohibited")
        elif fault := found.fault(card):
            way_out = "Runs take the other GPUs." if has_usable else "Until then, set train.device=cpu."
            yield Check("CUDA", "note" if has_usable else "problem", f"{card.name}: {fault}", f"{advice} {way_out}")
        elif found.is_busy(card):
            yield Check("CUDA", "note", f"{card.name} was not tried, since other programs have it or its memory")
        else:
            yield Check("CUDA", "ok", f"a kernel ran on {card.name} with CUDA {found.cuda_version}")
    if not cards and found.gpus:
        yield Check("CUDA", "note", "torch finds a GPU that NVML does not list, so runs on it have no telemetry")
    elif not cards:
        remedy = "Training uses the CPU. If there is a GPU, check nvidia-smi and CUDA_VISIBLE_DEVICES."
        yield Check("CUDA", "note", "no GPU", remedy)


def _nvml() -> Check:
    if not (cards := all_cards()):
        return Check("NVML", "note", "no driver or no GPU", "GPU telemetry and queueing need NVIDIA's driver.")
    return Check("NVML", "ok", f"{', '.join(card.name for card in cards)}; {len(visible_cards())} visible")


def _audio() -> Check:
    from genretui.audition.session import Audition  # late, since a GPU host runs only the checks above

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
    yield from libraries_and_gpus()
    yield _nvml()
    yield _audio()
    yield _store(store)
    yield _disk("store disk", store.root, "Free some space, or choose another store with --runs.")
    yield _cache()
    yield _disk("cache disk", cache_root(), "Free some space, or move the cache with GENRETUI_CACHE.")
