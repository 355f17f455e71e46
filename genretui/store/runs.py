"""One run's folder."""

import csv
import json
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from genre_engine.errors import InputError, cause_of
from genre_engine.files import write_atomic
from genre_engine.sheets import from_cell, to_csv
from genretui.store.layout import FORMAT, Store
from genretui.store.lines import append_line, log_line

Record = dict[str, Any]
SETTLED = ("finished", "failed")
_STATUSES = ("queued", "running", "stopped", *SETTLED)
_MOST_NAMED = 25


class DamagedRun(InputError):
    """A run folder that cannot be read."""


class NewerRun(DamagedRun):
    """A run that a later release wrote, and that must be left as it is."""


@dataclass(frozen=True)
class Prediction:
    track: str
    split: str
    label: str
    predicted: str
    probabilities: Sequence[float]


def scores_in(record: Record, split: str, unit: str = "track") -> dict[str, Any]:
    """A finished run's scores on clean audio. Pre-training has at most those of validation tracks."""
    found = [s for s in record["scores"] if (s["split"], s["unit"], s["condition"]) == (split, unit, "clean")]
    if not found and record["kind"] != "pretraining":
        raise ValueError(f"it has no {split} scores")
    return dict(*found)


def remarks_on(data: Record) -> list[str]:
    """What a reader of scores should know about their data."""
    lines = [f"Left out: {name} {why}." for name, why in data["left_out"].items()]
    if (more := len(lines) - _MOST_NAMED) > 1:
        lines[_MOST_NAMED:] = [f"Left out: {more:,} more files, which each run's run.json names."]
    return [*data["notices"], *lines]


class RunFolder:
    """Whoever holds `lock` writes the record and the results. Notes are written under the store's lock."""

    def __init__(self, store: Store, run_id: str) -> None:
        self.store, self.id = store, run_id
        self.path = store.root / run_id

    @property
    def lock(self) -> Path:
        return self.path / ".lock"

    @property
    def events(self) -> Path:
        return self.path / "events.jsonl"

    @property
    def log(self) -> Path:
        return self.path / "log.txt"

    @property
    def weights(self) -> Path:
        return self.path / "weights.safetensors"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def predictions(self) -> Path:
        return self.path / "predictions.csv"

    @property
    def fingerprints(self) -> Path:
        return self.path / "fingerprints.safetensors"

    def read(self) -> Record:
        """The record. Raises `DamagedRun`, also for a finished run that has lost a result."""
        try:
            record: Record = json.loads((self.path / "run.json").read_bytes())
            if record["format"] > FORMAT:
                raise NewerRun(f"run {self.id} has format {record['format']}; upgrade genretui to open it")
            if record["id"] != self.id or record["status"] not in _STATUSES:
                raise ValueError("its id or status is wrong")
            if record["status"] == "finished":
                self.predictions.stat(), self.weights.stat()
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            raise self.damaged(error) from error
        return record

    def damaged(self, error: Exception, name: str = "run.json") -> DamagedRun:
        reason = cause_of(error) if isinstance(error, OSError) else f"{name}: {cause_of(error)}"
        return DamagedRun(f"run {self.id} is damaged ({reason}); run its preset again, or rm it")

    def write(self, record: Record, *, durable: bool = True) -> None:
        content = json.dumps(record, indent=1) + "\n"
        write_atomic(self.path / "run.json", content, durable=durable)
        self.store.announce(self.id)

    def create(self, record: Record) -> None:
        """The folder appears with its record in it. A record lost to a power cut is only queued again."""
        draft = self.path.with_name(f".new-{self.id}")
        draft.mkdir(exist_ok=True)
        try:
            write_atomic(draft / "run.json", json.dumps(record, indent=1) + "\n", durable=False)
            draft.rename(self.path)
        except OSError:
            shutil.rmtree(draft, ignore_errors=True)
            raise
        self.store.announce(self.id)

    def say(self, text: str) -> None:
        append_line(self.log, log_line(text))

    def clear(self) -> None:
        """Forget the training so far, but not the notes."""
        for path in (self.checkpoint, self.events, self.log, self.predictions, self.weights, self.fingerprints):
            path.unlink(missing_ok=True)

    def read_notes(self) -> tuple[list[str], str]:
        """The tags and the note."""
        try:
            notes = json.loads((self.path / "notes.json").read_bytes())
            return [str(tag) for tag in notes["tags"]], str(notes["note"])
        except FileNotFoundError:
            return [], ""
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"run {self.id}: notes.json is damaged ({cause_of(error)}); mend or delete it") from error

    def write_notes(self, tags: Iterable[str], note: str) -> None:
        write_atomic(self.path / "notes.json", json.dumps({"tags": sorted(tags), "note": note}) + "\n")
        self.store.announce(self.id)

    def write_predictions(self, genres: Sequence[str], predictions: Iterable[Prediction]) -> None:
        rows = [
            (p.track, p.split, p.label, p.predicted, *(f"{value:.6f}" for value in p.probabilities))
            for p in predictions
        ]
        columns = ("track", "split", "label", "predicted")
        header = (*columns, *(f"p({genre})" if genre in columns else genre for genre in genres))
        write_atomic(self.predictions, to_csv([header, *rows]))

    def open_predictions(self) -> TextIO:
        return self.predictions.open(encoding="utf-8-sig", errors="surrogateescape", newline="")

    def read_predictions(self) -> list[Prediction]:
        try:
            with self.open_predictions() as file:
                return [
                    Prediction(*map(from_cell, (track, split, label, predicted)), [float(v) for v in rest])  # type: ignore
                    for track, split, label, predicted, *rest in list(csv.reader(file))[1:]
                ]
        except (OSError, ValueError, csv.Error) as error:
            raise self.damaged(error, self.predictions.name) from error

    def remove(self) -> None:
        """The run goes at once, then its files. A link to a folder elsewhere goes, and that folder stays."""
        if self.path.is_symlink() or self.path.is_file():
            self.path.unlink()
        elif self.path.exists():
            doomed = self.store.scratch / f"removed-{self.id}"
            shutil.rmtree(doomed, ignore_errors=True)
            shutil.rmtree(self.path.rename(doomed))
        self.store.announce(self.id)
