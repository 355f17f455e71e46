"""One run's folder."""

import contextlib
import csv
import json
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from genre_engine.checksums import checksum, file_checksum
from genre_engine.errors import InputError, cause_of
from genre_engine.files import write_atomic
from genre_engine.keys import RUN_ID
from genre_engine.sheets import from_cell, to_csv
from genretui.store.layout import FORMAT, Store, links_under
from genretui.store.lines import append_line, log_line

Record = dict[str, Any]
SETTLED = ("finished", "failed")
_STATUSES = ("queued", "running", "stopped", *SETTLED)
_MOST_NAMED = 25
_REMEDY = "run its preset again, or rm it"
_RESULTS = ("weights.safetensors", "predictions.csv", "artists.json", "fingerprints.safetensors")
_PROGRESS = ("checkpoint.safetensors", "events.jsonl", "log.txt")
# The only shapes that a record's paths may have, so that none leads outside its store.
_COPIED_FILE = re.compile(r"files/[0-9a-f]{32}/(?!\.\.?$)[^/\0]+")
_WEIGHTS_FILE = re.compile(r"weights/[0-9a-f]{32}\.safetensors")
_DATA_DIGEST = re.compile(r"[0-9a-f]{32}")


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


def _check_paths(record: Record) -> None:
    paths = [
        *((_COPIED_FILE, place) for place in record["files"].values()),
        *((_WEIGHTS_FILE, file) for file in record["encoder_weights"]["files"] if file is not None),
        *[(RUN_ID, record["parent"])] * (record["parent"] is not None),
        (_DATA_DIGEST, record["data"]["digest"]),
    ]
    if stray := [path for shape, path in paths if not shape.fullmatch(path)]:
        raise ValueError(f"it names {stray[0]}, which is no place in its store")


def _checksum_of_record(record: Record) -> int:
    return checksum(json.dumps([record["scores"], record["data"]], sort_keys=True).encode())


class RunFolder:
    """Whoever holds `lock` writes the record and the results. Notes are written under the store's lock.

    A finished run is trained again in a subfolder, `retraining`, whose results replace its own once they are whole.
    """

    def __init__(self, store: Store, run_id: str, path: Path | None = None) -> None:
        self.store, self.id = store, run_id
        self.path = path or store.root / run_id

    def _file(self, name: str) -> Path:
        """Every use of the folder comes through here, so none follows a link."""
        for link in [self.path] if self.path.is_symlink() else links_under(self.path / name):
            raise DamagedRun(f"run {self.id} is damaged ({link} is a link or a special file); {_REMEDY}")
        return self.path / name

    @property
    def lock(self) -> Path:
        return self._file(".lock")

    @property
    def events(self) -> Path:
        return self._file("events.jsonl")

    @property
    def log(self) -> Path:
        return self._file("log.txt")

    @property
    def weights(self) -> Path:
        return self._file("weights.safetensors")

    @property
    def checkpoint(self) -> Path:
        return self._file("checkpoint.safetensors")

    @property
    def predictions(self) -> Path:
        return self._file("predictions.csv")

    @property
    def artists(self) -> Path:
        return self._file("artists.json")

    @property
    def fingerprints(self) -> Path:
        return self._file("fingerprints.safetensors")

    @property
    def retraining(self) -> "RunFolder":
        return RunFolder(self.store, self.id, self._file("retraining"))

    @property
    def current(self) -> "RunFolder":
        """Where the run's latest training is: in `retraining` if that has begun, and otherwise here."""
        return again if (again := self.retraining).path.is_dir() else self

    def read(self) -> Record:
        """The record. Raises `DamagedRun`, also for a finished run that has lost a result."""
        try:
            record: Record = json.loads((self._file("") / "run.json").read_bytes())
            if record["format"] > FORMAT:
                raise NewerRun(f"run {self.id} has format {record['format']}; upgrade genretui to open it")
            if record["id"] != self.id or record["status"] not in _STATUSES:
                raise ValueError("its id or status is wrong")
            _check_paths(record)
            if record["status"] == "finished":
                (self.path / "predictions.csv").stat(), (self.path / "weights.safetensors").stat()
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise self.damaged(error) from error
        return record

    def read_verified(self) -> Record:
        """As `read`, and a finished run's results must also match their checksums."""
        try:
            return self._verified()
        except DamagedRun:
            # A worker may be replacing the results just now, or may have died halfway through that.
            with contextlib.suppress(DamagedRun, OSError):
                self.adopt_retraining()
            return self._verified()

    def _verified(self) -> Record:
        record = self.read()
        expected = record.get("checksums")  # release 0.1.0 wrote none
        if record["status"] == "finished" and expected is not None and expected != (found := self.checksums(record)):
            known = expected if isinstance(expected, dict) else {}
            name = next((name for name in found if found[name] != known.get(name)), "a file of its results")
            raise DamagedRun(f"run {self.id} is damaged ({name} is not as it was written); {_REMEDY}")
        return record

    def checksums(self, record: Record) -> dict[str, int]:
        """Of the results that are in the folder, and of the record's scores and its account of the data."""
        found = {"run.json": _checksum_of_record(record)}
        for name in _RESULTS:
            with contextlib.suppress(OSError):
                found[name] = file_checksum(self.path / name)
        return found

    def adopt_retraining(self) -> None:
        """Take the results of a finished retraining. It stays whole until they are here, so this can be repeated."""
        again = self.retraining
        if (record := again._verified())["status"] != "finished":
            return
        for name in (*_RESULTS, *_PROGRESS):
            if (again.path / name).exists():
                write_atomic(self.path / name, (again.path / name).read_bytes())
        self.write(record)

    def discard_retraining(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.store.discard(self.retraining.path)
            self.store.announce(self.id)

    def drop_links(self) -> None:
        """Delete the links in a damaged run, or the link that it is, and nothing that they lead to."""
        for link in list(links_under(self.path)):
            link.unlink()

    def damaged(self, error: Exception, name: str = "run.json") -> DamagedRun:
        reason = cause_of(error) if isinstance(error, OSError) else f"{name}: {cause_of(error)}"
        return DamagedRun(f"run {self.id} is damaged ({reason}); {_REMEDY}")

    def write(self, record: Record, *, durable: bool = True) -> None:
        content = json.dumps(record, indent=1) + "\n"
        write_atomic(self._file("run.json"), content, durable=durable)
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
        for name in (*_PROGRESS, *_RESULTS):
            self._file(name).unlink(missing_ok=True)

    def read_notes(self) -> tuple[list[str], str]:
        """The tags and the note."""
        try:
            notes = json.loads(self._file("notes.json").read_bytes())
            return [str(tag) for tag in notes["tags"]], str(notes["note"])
        except FileNotFoundError:
            return [], ""
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"run {self.id}: notes.json is damaged ({cause_of(error)}); mend or delete it") from error

    def write_notes(self, tags: Iterable[str], note: str) -> None:
        write_atomic(self._file("notes.json"), json.dumps({"tags": sorted(tags), "note": note}) + "\n")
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
        if os.path.lexists(self.path):
            self.store.discard(self.path)
        self.store.announce(self.id)
