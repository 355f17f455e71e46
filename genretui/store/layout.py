"""Where a store keeps what. docs/store.md describes the format."""

import contextlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

from genre_engine.errors import InputError
from genre_engine.files import write_atomic
from genre_engine.keys import RUN_ID
from genretui.store.lines import append_line
from genretui.store.locks import Lock, lock

FORMAT = 1
# The journal's word for a change to any experiment; every other line is a run's id.
EXPERIMENTS_CHANGED = "experiments"


@dataclass(frozen=True)
class Store:
    root: Path

    @classmethod
    def open(cls, root: str | Path | None = None) -> "Store":
        """The store at `root`, else $GENRETUI_RUNS, else ./runs. Nothing is written, and it need not exist."""
        chosen = str(root or os.environ.get("GENRETUI_RUNS") or "runs")
        store = cls(Path(os.path.realpath(os.path.expanduser(chosen))))  # noqa: PTH111
        if store.root.exists() and not store.root.is_dir():
            raise InputError(f"{store.root} is a file, so it cannot be a store of runs")
        found = store._format()
        if found is not None and found > FORMAT:
            raise InputError(
                f"{store.root} is a store of format {found}, and this genretui reads up to {FORMAT}; upgrade it"
            )
        return store

    def _format(self) -> int | None:
        with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            return int(json.loads((self.root / "store.json").read_bytes())["format"])
        return None

    @property
    def experiments(self) -> Path:
        return self.root / "experiments"

    @property
    def jobs(self) -> Path:
        return self.root / "jobs"

    @property
    def weights(self) -> Path:
        return self.root / "weights"

    def fingerprints(self, data_digest: str) -> Path:
        """Of a data set's training and validation tracks."""
        return self.root / "fingerprints" / f"{data_digest}.safetensors"

    @property
    def scratch(self) -> Path:
        """The index, the queue and locks: nothing that a finished run needs."""
        return self.root / ".genretui"

    @property
    def queue(self) -> Path:
        return self.scratch / "queue"

    @property
    def claims(self) -> Path:
        return self.scratch / "claims"

    @property
    def journal(self) -> Path:
        return self.scratch / "journal.txt"

    @property
    def slurm_answer(self) -> Path:
        return self.scratch / "slurm.json"

    def changing(self) -> Lock:
        """Create the store if need be, and take the lock for submitting, stopping, tagging and removing."""
        for folder in (self.experiments, self.jobs, self.weights, self.queue, self.claims):
            folder.mkdir(parents=True, exist_ok=True)
        if not (self.root / "store.json").exists():
            write_atomic(self.root / "store.json", json.dumps({"format": FORMAT}) + "\n")
        return lock(self._changes_lock)

    def wait_for_changes(self) -> None:
        """Until whoever is submitting, stopping or removing has done so."""
        lock(self._changes_lock).release()

    @property
    def _changes_lock(self) -> Path:
        return self.scratch / "changes.lock"

    def announce(self, change: str) -> None:
        """Tell open viewers what to read again. Without this they still find it, a few seconds later."""
        with contextlib.suppress(OSError):
            append_line(self.journal, change)

    def run_ids(self) -> list[str]:
        try:
            return [name for name in os.listdir(self.root) if RUN_ID.fullmatch(name)]  # noqa: PTH208
        except FileNotFoundError:
            return []
