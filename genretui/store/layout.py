"""Where a store keeps what. docs/store.md describes the format."""

import contextlib
import json
import os
import shutil
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from genre_engine.errors import InputError
from genre_engine.files import remove_folder, write_atomic
from genre_engine.keys import RUN_ID
from genretui.store.lines import append_line
from genretui.store.locks import Lock, lock

FORMAT = 1
# The journal's word for a change to any experiment; every other line is a run's id.
EXPERIMENTS_CHANGED = "experiments"
# All that a store holds beside its run folders.
_SHARED = frozenset(("store.json", "experiments", "jobs", "weights", "files", "fingerprints", ".genretui"))


def links_under(path: Path) -> Iterator[Path]:
    """Whatever at or below `path` is neither a plain file nor a folder."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        if stat.S_ISDIR(mode := path.lstat().st_mode):
            with os.scandir(path) as scan:
                others = [entry.name for entry in scan if not entry.is_file(follow_symlinks=False)]
            yield from (link for name in others for link in links_under(path / name))
        elif not stat.S_ISREG(mode):
            yield path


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
        store.refuse_links()
        found = store._format()
        if found is not None and found > FORMAT:
            raise InputError(
                f"{store.root} is a store of format {found}, and this genretui reads up to {FORMAT}; upgrade it"
            )
        return store

    def refuse_links(self) -> None:
        """A store may come from somebody else, and a link in it would lead our reads and deletions outside it.

        Each run folder is checked when it is read, so that one bad run hides no other.
        """
        with contextlib.suppress(FileNotFoundError):
            names = [name for name in os.listdir(self.root) if name in _SHARED or name.startswith(".new-")]  # noqa: PTH208
            for link in (link for name in names for link in links_under(self.root / name)):
                raise InputError(
                    f"{link} is a link or a special file, and nothing in a store may lead outside it; "
                    "delete it, or replace it with a copy"
                )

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
        self.refuse_links()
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

    def discard(self, folder: Path) -> None:
        """The folder goes at once, then its files. Whatever NFS kept of earlier ones, while it was open, goes too."""
        if folder.is_symlink() or folder.is_file():
            folder.unlink()
            return
        for earlier in self.scratch.glob("removed-*"):
            shutil.rmtree(earlier, ignore_errors=True)
        remove_folder(folder.rename(self.scratch / f"removed-{os.getpid()}-{time.time_ns()}"))

    def announce(self, change: str) -> None:
        """Tell open viewers what to read again. Without this they still find it, a few seconds later."""
        with contextlib.suppress(OSError):
            append_line(self.journal, change)

    def run_ids(self) -> list[str]:
        try:
            return [name for name in os.listdir(self.root) if RUN_ID.fullmatch(name)]  # noqa: PTH208
        except FileNotFoundError:
            return []
