"""The queue of a store. Each submission is a job, with worker processes of its own that wait their turn.

So there is no service, a job keeps its submitter's environment, and no submission can miss a departing worker.
On a cluster, each worker is a Slurm job, or a node's workers share one if they pre-train together.
"""

import contextlib
import itertools
import json
import os
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from genre_engine.files import write_atomic
from genre_engine.keys import RUN_ID, digest
from genretui.jobs.slurm.commands import SlurmError, slurm
from genretui.jobs.slurm.reports import UNLISTED, Report, report_on
from genretui.store.experiments import slug_of
from genretui.store.layout import Store
from genretui.store.lines import Tail, append_line, without_date
from genretui.store.locks import Lock, is_held, lock
from genretui.text import duration

# Written when the worker is made, so that it has room to say why it ends even on a full disk.
_LAST_WORDS_BYTES = 1024


@dataclass
class StageProgress:
    done: float = 0
    total: int = 0
    seconds: float = 0

    @property
    def eta_seconds(self) -> float | None:
        """None until there is enough to go by."""
        if self.done >= self.total:
            return 0
        return self.seconds * (self.total - self.done) / self.done if self.done and self.seconds > 1 else None

    @property
    def timing(self) -> str:
        if self.eta_seconds is None:
            return ""
        return f"{duration(self.eta_seconds)} left" if self.eta_seconds else f"in {duration(self.seconds)}"


@dataclass
class WorkerState:
    """What a worker says of itself, a few times a second."""

    pid: int = 0
    slot: str = ""  # the card's UUID or "cpu", once it holds one
    eligible: list[str] | None = None  # the slots that it would take
    waiting_for: str = "its worker to start"
    device: str = ""
    stage: str = ""
    serving: list[str] = field(default_factory=list)  # the runs that its task is for
    stages: dict[str, StageProgress] = field(default_factory=dict)


class Worker:
    """The files of one worker. It is alive while it holds the lock on `alive`."""

    def __init__(self, path: Path) -> None:
        self.path, self.number = path, int(path.name.removeprefix("worker-"))
        self.log, self.events = path / "log.txt", path / "events.jsonl"
        self._alive, self._state = path / "alive", path / "state.json"

    def create(self) -> Lock:
        """The submitter takes the lock and the process inherits it, so there is no moment without a holder."""
        self.path.mkdir()
        write_atomic(self._alive, " " * _LAST_WORDS_BYTES, durable=False)
        return lock(self._alive)

    def has_process(self) -> bool:
        return is_held(self._alive)

    def is_alive(self) -> bool:
        return self.has_process()

    @staticmethod
    def leave_last_words(alive_fd: int, cause: str) -> None:
        with contextlib.suppress(OSError):
            os.pwrite(alive_fd, cause.encode(errors="backslashreplace")[:_LAST_WORDS_BYTES], 0)

    def last_words(self) -> str:
        with contextlib.suppress(OSError):
            return self._alive.read_text("utf-8", "replace").strip()
        return ""

    def write_state(self, state: WorkerState) -> None:
        write_atomic(self._state, json.dumps(asdict(state)), durable=False)

    def state(self) -> WorkerState:
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
            saved = json.loads(self._state.read_bytes())
            return WorkerState(**saved | {"stages": {k: StageProgress(**v) for k, v in saved["stages"].items()}})
        return WorkerState()


class SlurmWorker(Worker):
    """It is alive while Slurm says so, and while Slurm cannot be asked."""

    def __init__(self, path: Path, job: "Job") -> None:
        super().__init__(path)
        self._job, self.script, self.starts = job, path / "sbatch.sh", path / "starts.json"
        first = self.number - self.number % job.workers_per_slurm_job
        self.name = f"{slug_of(job.experiment) or 'genretui'}-{digest([job.id, first], 8)}"  # of its Slurm job

    def take(self) -> Lock:
        """On its node, at each start."""
        held = lock(self._alive)
        self.leave_last_words(held.fd, " " * _LAST_WORDS_BYTES)
        return held

    def _report(self) -> Report:
        def owners() -> dict[str, int]:
            jobs = [*queued_jobs(self._job.store), self._job]
            return {worker.name: job.user for job in jobs for worker in job.slurm_workers}

        return report_on(self._job.store, self.name, owners) if self._job.is_queued() else Report(UNLISTED)

    def is_alive(self) -> bool:
        if not super().last_words() and (report := self._report()).state != UNLISTED:
            return not report.has_ended
        return self.has_process()  # it may be leaving, or be in a cluster that this machine's squeue does not see

    def last_words(self) -> str:
        if own := super().last_words():
            return own
        report = self._report()
        if report.state not in ("FAILED", "COMPLETED", UNLISTED):
            return report.ending
        said = Tail(self.log, _LAST_WORDS_BYTES).lines()
        return f"{report.ending} (its log ends: {without_date(said[-1])})" if said else report.ending

    def read_state(self) -> WorkerState:
        """As its latest start left it."""
        return super().state()

    def state(self) -> WorkerState:
        state = self.read_state()
        if self.has_process() or super().last_words() or (report := self._report()).state == "RUNNING":
            return state
        return replace(state, pid=0, slot="", waiting_for=report.waiting_for)

    def cancel(self) -> None:
        """One with a process, or with last words, ends by itself."""
        if not self.has_process() and not super().last_words():
            slurm("scancel", f"--name={self.name}")
            with contextlib.suppress(OSError), self._alive.open("r+b") as file:
                self.leave_last_words(file.fileno(), "its Slurm job was cancelled")


class Job:
    """The files of one submission. Ids sort by the time of submission."""

    def __init__(self, store: Store, job_id: str) -> None:
        self.store, self.id, self.path = store, job_id, store.jobs / job_id
        self.plan = self.path / "plan.json"
        self._withdrawn: set[str] = set()
        self._done: set[str] = set()
        self._withdrawn_tail, self._done_tail = (
            Tail(self.path / "withdrawn.txt"),
            Tail(self.path / "done.txt"),
        )

    @cached_property
    def _header(self) -> dict[str, Any]:
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
            saved = json.loads((self.path / "job.json").read_bytes())
            required = {key: saved[key] for key in ("experiment", "runs", "workers", "threads", "device")}
            return required | {key: saved.get(key) for key in ("slurm", "gpus", "gpu_bytes")}
        return {"experiment": "", "runs": [], "workers": 0, "threads": 1, "device": "auto", "slurm": None}

    def create(self, plan: str, **header: object) -> None:
        self.path.mkdir()
        write_atomic(self.plan, plan, durable=False)
        write_atomic(self.path / "job.json", json.dumps(header), durable=False)
        # An NFS client remembers for a while that a file is missing, but sees at once that one has grown.
        for tail in (self._withdrawn_tail, self._done_tail):
            tail.path.touch()

    @property
    def experiment(self) -> str:
        return str(self._header["experiment"])

    @cached_property
    def threads(self) -> int:
        return int(self._header["threads"])

    @property
    def device(self) -> str:
        return str(self._header["device"])

    @property
    def gpus(self) -> list[str]:
        """The UUIDs of the GPUs that its workers may take."""
        return list(self._header.get("gpus") or ())

    @property
    def gpu_bytes(self) -> int:
        """The free memory that a worker waits for."""
        return int(self._header.get("gpu_bytes") or 0)

    @cached_property
    def runs(self) -> frozenset[str]:
        return frozenset(filter(RUN_ID.fullmatch, map(str, self._header["runs"])))

    @property
    def user(self) -> int:
        """Whose Slurm jobs its workers are."""
        return int(self._header["slurm"]["user"])

    @property
    def retries(self) -> int:
        return int(self._header["slurm"]["retries"])

    @property
    def workers_per_slurm_job(self) -> int:
        return int(self._header["slurm"].get("workers_per_job", 1))

    def slurm_jobs(self) -> list[list[SlurmWorker]]:
        """Its workers, grouped by the Slurm job in which they run."""
        return [list(group) for _, group in itertools.groupby(self.slurm_workers, lambda worker: worker.name)]

    @cached_property
    def workers(self) -> list[Worker]:
        paths = [self.path / f"worker-{number}" for number in range(self._header["workers"])]
        return [SlurmWorker(path, self) if self._header["slurm"] else Worker(path) for path in paths]

    @property
    def slurm_workers(self) -> list[SlurmWorker]:
        return [worker for worker in self.workers if isinstance(worker, SlurmWorker)]

    def is_alive(self) -> bool:
        return any(worker.is_alive() for worker in self.workers)

    def cancel(self) -> None:
        """End its Slurm jobs. Should Slurm not answer, they find nothing to do when they start."""
        with contextlib.suppress(SlurmError):
            for workers in self.slurm_jobs():
                if not any(worker.has_process() for worker in workers):
                    for worker in workers:
                        worker.cancel()

    def is_queued(self) -> bool:
        return (self.store.queue / self.id).exists()

    def enqueue(self) -> None:
        (self.store.queue / self.id).touch()

    def dequeue(self) -> None:
        (self.store.queue / self.id).unlink(missing_ok=True)

    def wanted(self) -> frozenset[str]:
        """Its runs, without those that were stopped."""
        self._withdrawn.update(self._withdrawn_tail.lines())
        return self.runs - self._withdrawn if self._withdrawn else self.runs

    def withdraw(self, run_ids: set[str]) -> None:
        if leaving := run_ids & self.wanted():
            append_line(self._withdrawn_tail.path, "\n".join(leaving))

    def done(self) -> set[str]:
        """The keys of its finished tasks."""
        self._done.update(self._done_tail.lines())
        return self._done

    def mark_done(self, key: str) -> None:
        append_line(self._done_tail.path, key)


def _job_ids(folder: Path) -> list[str]:
    with contextlib.suppress(FileNotFoundError):
        return sorted(path.name for path in folder.iterdir() if path.name[:1].isdigit())
    return []


def queued_ids(store: Store) -> list[str]:
    """The jobs that have not ended well, oldest first. Dead ones stay, to say what became of their runs."""
    return _job_ids(store.queue)


def queued_jobs(store: Store) -> list[Job]:
    return [Job(store, job_id) for job_id in queued_ids(store)]


def all_jobs(store: Store) -> list[Job]:
    return [Job(store, job_id) for job_id in _job_ids(store.jobs)]
