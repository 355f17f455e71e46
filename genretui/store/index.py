"""The index: one small TinyDB document for each run, which readers keep true to the folders."""

import contextlib
import json
import os
import time
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from tinydb import TinyDB
from tinydb.storages import Storage

from genre_engine.errors import InputError
from genre_engine.files import write_atomic
from genre_engine.keys import RUN_ID
from genre_engine.training.chance import against_chance
from genretui.store.layout import Store
from genretui.store.locks import try_lock
from genretui.store.runs import DamagedRun, Record, RunFolder, scores_in

Document = dict[str, Any]
SECTIONS = ("dataset", "encoder", "head", "augment", "train", "score")
# Named after the documents' shape: a release that changes it starts a table of its own.
_TABLE = "runs-2"
_HEADLINE = ("accuracy", "macro_f1", "accuracy_interval", "macro_f1_interval", "count")
_KEYS = {"id", "stamp", "damage"}
_RUN_KEYS = {
    *(*_KEYS, "status", "parts", "seed", "fold", "created", "cause"),
    *("parent", "data", "keys", "left_out", "valid", "test", "tags", "note", "caveats", "retraining"),
}
# What can change without a change to the run's folder itself.
_WATCHED = ("/run.json", "/weights.safetensors", "/predictions.csv", "/retraining")
# File times are coarse, so a second change within this long may leave a stamp as it was.
_SETTLE_NS = 20_000_000


def parts_of(spec: dict[str, Any]) -> list[str]:
    """As text, a run's sections load fast and are parsed once however many runs share them."""
    return [json.dumps(dict(spec[section]), separators=(",", ":")) for section in SECTIONS]


@lru_cache(maxsize=65_536)
def table_of(part: str) -> dict[str, Any]:
    """One section of a run's settings. It is shared between runs, so leave it as it is."""
    return dict(json.loads(part))


class _RenamingStorage(Storage):
    """TinyDB's own storage rewrites its file in place, which a crash or a full disk corrupts."""

    def __init__(self, path: Path, *, overwrite: bool = False) -> None:
        self._path, self._overwrite = path, overwrite

    def read(self) -> dict[str, dict[str, Any]] | None:
        return None if self._overwrite else dict(json.loads(self._path.read_bytes()))

    def write(self, data: dict[str, dict[str, Any]]) -> None:
        write_atomic(self._path, json.dumps(data, separators=(",", ":"), check_circular=False), durable=False)


class Index:
    """The documents by run id. A document with only `damage` stands for a folder that cannot be read."""

    def __init__(self, store: Store) -> None:
        self._store, self._path = store, store.scratch / "index.json"
        self._prefix = f"{store.root}/"
        self._unsaved = False
        self.documents: dict[str, Document] = {}
        with contextlib.suppress(OSError, ValueError, TypeError, AttributeError, RecursionError):
            with TinyDB(self._path, storage=_RenamingStorage) as database:
                saved = database.table(_TABLE).all()
            self.documents = {d["id"]: d for d in saved if d.keys() in (_RUN_KEYS, _KEYS) and RUN_ID.fullmatch(d["id"])}

    def sweep(self) -> set[str]:
        """Check every folder. Returns the ids whose documents changed."""
        return self.update({*self._store.run_ids(), *self.documents})

    def revisit(self, run_ids: Iterable[str]) -> set[str]:
        """For runs that have just changed. NFS answers stat from its cache, but asks the server at an open."""
        run_ids = list(run_ids)
        for run_id in run_ids:
            with contextlib.suppress(OSError):
                os.close(os.open(self._prefix + run_id, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW))
        return self.update(run_ids)

    def update(self, run_ids: Iterable[str]) -> set[str]:
        changed = set()
        for run_id in run_ids:
            known, stamp = self.documents.get(run_id), self._stamp(run_id)
            if stamp is None:
                if self.documents.pop(run_id, None):
                    changed.add(run_id)
            elif not (known and stamp and known["stamp"] == stamp):
                self.documents[run_id] = {"id": run_id, "stamp": stamp} | _summary(RunFolder(self._store, run_id))
                changed.add(run_id)
        self._unsaved |= bool(changed)
        return changed

    def save(self) -> None:
        """All changes in one transaction. The index is only a cache, so a busy or full disk is no error."""
        if not self._unsaved or not (self._store.root / "store.json").exists():
            return
        with contextlib.suppress(OSError):
            self._store.scratch.mkdir(exist_ok=True)
            if held := try_lock(self._path.with_suffix(".lock")):
                with held, TinyDB(self._path, storage=_RenamingStorage, overwrite=True) as database:
                    database.table(_TABLE).insert_multiple(map(dict, self.documents.values()))
                self._unsaved = False

    def _stamp(self, run_id: str) -> str | None:
        """What changes when the folder does; empty when that can't be relied on, and None when it is gone."""
        folder = self._prefix + run_id
        try:
            changed = os.lstat(folder).st_ctime_ns  # pathlib would triple the time of a sweep
        except OSError:
            return None
        for name in _WATCHED:
            try:  # noqa: SIM105 (`suppress` would double the time of a sweep)
                changed = max(changed, os.lstat(folder + name).st_ctime_ns)
            except OSError:
                pass
        return "" if abs(time.time_ns() - changed) < _SETTLE_NS else str(changed)


def _caveats_of(record: Record) -> list[str]:
    if "caveats" in record["data"]:
        return [str(caveat) for caveat in record["data"]["caveats"]]
    # Release 0.1.0 recorded none, and missed many of the artists in the splits that it made.
    is_made_here = record["spec"]["dataset"]["kind"] in ("folder", "csv") or record["fold"]
    return ["artists not checked"] if is_made_here and not record["data"]["synthetic"] else []


def _retraining_of(folder: RunFolder) -> list[str] | None:
    """The status and the cause of a training that is to replace the run's results."""
    with contextlib.suppress(DamagedRun):
        if (current := folder.current) is not folder:
            record = current.read()
            return [record["status"], str(record["cause"] or "")]
    return None


def _summary(folder: RunFolder) -> Document:
    try:
        record = folder.read_verified()
        spec = record["spec"]
        document = {
            "status": record["status"],
            "parts": parts_of(spec),
            "seed": int(spec["seed"]),
            "fold": record["fold"] and int(record["fold"]),
            "data": str(record["data"]["digest"]),
            "keys": " ".join(record["keys"]),
            "left_out": len(record["data"]["left_out"]),
            "created": float(record["created"]),
            "cause": str(record["cause"] or ""),
            "parent": record["parent"],
            "caveats": _caveats_of(record),
            "retraining": _retraining_of(folder),
            "damage": "",
        }
        for split in ("valid", "test"):
            document[split] = None
            if record["status"] == "finished" and (scores := scores_in(record, split)):
                document[split] = {name: scores[name] for name in _HEADLINE} | against_chance(scores["confusion"])
                document[split]["segment_accuracy"] = scores_in(record, split, "segment").get("accuracy")
                float(scores["accuracy"] + scores["macro_f1"])
    except DamagedRun as error:
        return {"damage": str(error)}
    except (KeyError, TypeError, ValueError, AttributeError, ArithmeticError, IndexError) as error:
        return {"damage": str(folder.damaged(error))}
    try:
        document["tags"], document["note"] = folder.read_notes()
    except InputError as error:
        document |= {"tags": [], "note": "", "damage": str(error)}
    return document
