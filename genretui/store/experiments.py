"""Experiments: a name, its preset, and the runs that it lists."""

import contextlib
import csv
import json
import re
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from genre_engine.errors import cause_of
from genre_engine.files import write_atomic
from genre_engine.keys import RUN_ID, digest
from genre_engine.sheets import from_cell
from genretui.store.layout import EXPERIMENTS_CHANGED, FORMAT, Store


@dataclass(frozen=True)
class Resources:
    """What the submitter allowed an experiment to use."""

    gpus: int = 1  # 0 is every visible card
    threads: int = 0  # 0 is the default
    visible_cards: str | None = None  # CUDA_VISIBLE_DEVICES


@dataclass(frozen=True)
class Experiment:
    name: str
    runs: tuple[str, ...]
    submitted: float  # most recently
    resources: Resources
    slurm: Mapping[str, Any] | None = None  # what it asked of Slurm, if it last went there


def slug_of(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-")


def folder_of(store: Store, name: str) -> Path:
    return store.experiments / f"{slug_of(name)}-{digest(name, 8)}".lstrip("-")


def preset_file(store: Store, name: str) -> Path:
    return folder_of(store, name) / "preset.toml"


def split_file_name(data_digest: str) -> str:
    return f"split-{data_digest[:8]}.csv"


def read_split(store: Store, data_digest: str) -> list[dict[str, str]]:
    """The rows of the manifest that any experiment has saved of this split, or none."""
    for path in store.experiments.glob(f"*/{split_file_name(data_digest)}"):
        with (
            contextlib.suppress(OSError, KeyError, csv.Error),
            path.open(newline="", encoding="utf-8-sig", errors="surrogateescape") as file,
        ):
            rows = csv.DictReader(file, restval="")
            return [{key: from_cell(row[key]) for key in ("path", "artist", "split")} for row in rows]
    return []


def read_experiments(store: Store) -> tuple[dict[str, Experiment], list[str]]:
    """The experiments by name, oldest first, and a line for each damaged one."""
    found, damaged = [], []
    for path in store.experiments.glob("*/experiment.json"):
        try:
            saved = json.loads(path.read_bytes())
            runs = tuple(run for run in saved["runs"] if RUN_ID.fullmatch(run))
            resources, slurm = Resources(**saved["resources"]), dict(saved["slurm"]) if saved.get("slurm") else None
            found.append(Experiment(str(saved["name"]), runs, float(saved["submitted"]), resources, slurm))
        except FileNotFoundError:
            continue
        except (OSError, ValueError, KeyError, TypeError) as error:
            damaged.append(f"{path} is damaged ({cause_of(error)}); run the preset.toml beside it again")
    return {e.name: e for e in sorted(found, key=lambda e: e.submitted)}, damaged


def write_experiment(store: Store, experiment: Experiment) -> None:
    folder = folder_of(store, experiment.name)
    folder.mkdir(exist_ok=True)
    write_atomic(folder / "experiment.json", json.dumps({"format": FORMAT} | asdict(experiment)) + "\n")
    store.announce(EXPERIMENTS_CHANGED)


def save_preset(store: Store, name: str, preset: str) -> None:
    """Keep the preset, and each earlier one that differs."""
    latest = preset_file(store, name)
    latest.parent.mkdir(exist_ok=True)
    earlier = latest.read_bytes() if latest.exists() else b""
    if earlier != preset.encode(errors="surrogateescape"):
        if earlier:
            write_atomic(latest.with_name(f"preset-{digest(earlier.hex(), 8)}.toml"), earlier)
        write_atomic(latest, preset)


def remove_experiment(store: Store, name: str) -> None:
    folder = folder_of(store, name)
    (folder / "experiment.json").unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
    store.announce(EXPERIMENTS_CHANGED)
