"""A store as it is now: its runs with their true status, its experiments, and its queue."""

import gc
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from genre_engine.errors import InputError, did_you_mean
from genre_engine.keys import RUN_ID
from genretui.jobs.queue import Job, StageProgress, WorkerState, queued_ids
from genretui.store.experiments import Experiment, read_experiments
from genretui.store.index import Index
from genretui.store.layout import EXPERIMENTS_CHANGED, Store
from genretui.store.lines import Tail
from genretui.store.runs import SETTLED
from genretui.store.summary import ACTIVE, Run
from genretui.text import command_for

DOING = {
    "load": "loading the encoder",
    "decode": "decoding",
    "encode": "encoding",
    "pretrain": "pre-training",
    "train": "training",
}
STAGE_UNITS = {"decode": "tracks", "encode": "tracks", "pretrain": "runs", "train": "runs"}
# Changes that no writer announced, such as a file damaged in place, are found this often.
_SWEEP_SECONDS = 30


@dataclass(frozen=True)
class JobStatus:
    id: str
    experiment: str
    alive: bool
    runs: frozenset[str]
    wanted: frozenset[str]
    workers: Sequence[WorkerState]  # the living ones
    stages: Mapping[str, StageProgress]  # of all its workers together
    last_words: str

    @classmethod
    def of(cls, job: Job) -> "JobStatus":
        states = [(worker.is_alive(), worker.state()) for worker in job.workers]
        living = [state for alive, state in states if alive]
        stages = {}
        for name in DOING:
            if shares := [state.stages[name] for _, state in states if name in state.stages]:
                done, total = sum(share.done for share in shares), shares[0].total
                stages[name] = StageProgress(min(done, total), total, max(share.seconds for share in shares))
        last_words = "" if living else next(filter(None, (w.last_words() for w in job.workers)), "")
        return cls(job.id, job.experiment, bool(living), job.runs, job.wanted(), living, stages, last_words)

    @property
    def working(self) -> list[WorkerState]:
        return [worker for worker in self.workers if worker.slot]

    @property
    def detail(self) -> str:
        """What a run that none of its workers is serving waits for."""
        if self.alive:
            return f"waits for {(self.working or self.workers)[0].waiting_for}"
        return f"{self.last_words or 'its worker is gone'}; it needs `{command_for('resume', self.experiment)}`"


def _standing(jobs: Iterable[JobStatus]) -> dict[str, tuple[str, str]]:
    """The status and detail that the queue gives to runs that have no result."""
    jobs = list(jobs)
    standing: dict[str, tuple[str, str]] = {}
    for job in jobs:
        standing |= dict.fromkeys(job.runs - job.wanted, ("stopped", ""))
        standing |= dict.fromkeys(job.wanted, ("lost", job.detail))
    for job in reversed(jobs):
        if job.alive:
            standing |= dict.fromkeys(job.wanted, ("queued", job.detail))
    for job in jobs:
        for worker in job.working:
            standing |= dict.fromkeys(job.wanted.intersection(worker.serving), ("running", DOING.get(worker.stage, "")))
    return standing


class Catalog:
    """Call `refresh` to catch up. It costs next to nothing when nothing has changed.

    `runs`, `experiments` and `jobs` are replaced, never changed, so another thread may keep reading them.
    """

    def __init__(self, store: Store) -> None:
        store.refuse_links()
        self.store = store
        self.runs: Mapping[str, Run] = {}
        self.experiments: Mapping[str, Experiment] = {}
        self.jobs: Sequence[JobStatus] = ()
        self.damaged: Mapping[str, str] = {}  # by run id, or by its message for an experiment
        self._journal = Tail(store.journal)
        self._journal.skip_to_end()
        self._queued: dict[str, Job] = {}
        self._standing: dict[str, tuple[str, str]] = {}
        self._listed_by: dict[str, list[str]] = {}
        self._damaged_experiments: list[str] = []
        self._swept: tuple[float, object] = (0, None)
        gc.disable()  # loading makes many objects and no garbage
        try:
            self._index = Index(store)
            self._refresh(set(self._index.documents))
            self._index.save()
        finally:
            gc.enable()

    def refresh(self) -> bool:
        """Whether any run or experiment has changed."""
        return self._refresh(set())

    def _read_queue(self) -> list[JobStatus]:
        self._queued = {i: self._queued.get(i) or Job(self.store, i) for i in queued_ids(self.store)}
        return [JobStatus.of(job) for job in self._queued.values()]

    def _folder_times(self) -> object:
        return [path.exists() and path.stat().st_mtime_ns for path in (self.store.root, self.store.experiments)]

    def _refresh(self, changed: set[str]) -> bool:
        # A worker writes its results before it ends, and a job is queued before its runs are. So a run is lost
        # only if its job is dead or absent both before and after its record is read.
        before = self._read_queue()
        announced = set(self._journal.lines())
        times = self._folder_times()
        is_sweep = times != self._swept[1] or time.monotonic() - self._swept[0] > _SWEEP_SECONDS
        changed |= self._index.revisit(filter(RUN_ID.fullmatch, announced))
        if is_sweep:
            self._swept = time.monotonic(), times
            changed |= self._index.sweep()
        experiments, damaged = self.experiments, self.damaged
        if is_sweep or EXPERIMENTS_CHANGED in announced:
            changed |= self._read_experiments()
        jobs = sorted(({job.id: job for job in self._read_queue()} | {j.id: j for j in before}).items())
        was, self.jobs = self.jobs, [job for _, job in jobs]
        if self.jobs != was:
            earlier, self._standing = self._standing, _standing(self.jobs)
            moved = {run_id for run_id, _ in earlier.items() ^ self._standing.items()}
            # A worker may have died between writing a record and announcing it.
            self._index.revisit(i for i in moved if self._standing.get(i, ("lost",))[0] == "lost")
            changed |= moved
        runs = self.runs
        if changed or is_sweep:
            self._rebuild(changed)
        return self.runs is not runs or self.experiments is not experiments or self.damaged != damaged

    def _read_experiments(self) -> set[str]:
        experiments, self._damaged_experiments = read_experiments(self.store)
        if experiments == self.experiments:
            return set()
        earlier, self._listed_by, self.experiments = self._listed_by, {}, experiments
        for experiment in experiments.values():
            for run_id in experiment.runs:
                self._listed_by.setdefault(run_id, []).append(experiment.name)
        return {i for i in earlier.keys() | self._listed_by.keys() if earlier.get(i) != self._listed_by.get(i)}

    def _rebuild(self, changed: set[str]) -> None:
        documents = self._index.documents
        updates = {run_id: self._run(run_id) for run_id in changed}
        if any(run != self.runs.get(run_id) for run_id, run in updates.items()):
            runs = {run_id: run for run_id, run in {**self.runs, **updates}.items() if run}
            if runs.keys() != self.runs.keys():
                runs = {run_id: runs[run_id] for run_id in sorted(runs, key=lambda i: documents[i]["created"])}
            self.runs = runs
        self.damaged = {i: d["damage"] for i, d in documents.items() if d["damage"]} | {
            line: line for line in self._damaged_experiments
        }

    def _run(self, run_id: str) -> Run | None:
        saved = self._index.documents.get(run_id)
        if saved is None or "status" not in saved:
            return None
        status, detail = saved["status"], saved["cause"]
        if status not in SETTLED:
            standing = self._standing.get(
                run_id, ("lost", f"its worker is gone; it needs `{command_for('resume', run_id)}`")
            )
            status, detail = standing if status != "stopped" or standing[0] in ACTIVE else ("stopped", "")
        elif saved["retraining"]:
            status, detail = self._while_retraining(run_id, *saved["retraining"])
        listed_by = self._listed_by.get(run_id, ())
        return Run(
            *(run_id, status, detail, saved["parts"], saved["seed"], saved["valid"], saved["test"]),
            *(listed_by, saved["tags"], saved["note"], saved["parent"], saved["fold"], saved["left_out"]),
            *(saved["data"], saved["keys"], saved["caveats"]),
        )

    def _while_retraining(self, run_id: str, status: str, cause: str) -> tuple[str, str]:
        """The status and detail of a finished run that is being trained again. It keeps its results meanwhile."""
        if status not in SETTLED and (standing := self._standing.get(run_id)) and standing[0] in ACTIVE:
            return standing
        ending = f"failed ({cause})" if status == "failed" else "was interrupted"
        return "finished", f"training it again {ending}, so these are its earlier results" * (status != "finished")

    def runs_of(self, run_ids: Iterable[str]) -> list[Run]:
        runs = self.runs
        return [runs[run_id] for run_id in run_ids if run_id in runs]

    def damage_in(self, targets: Iterable[str]) -> list[str]:
        """What is wrong with each damaged run among these runs and experiments, or without any, in the store."""
        return [self.damaged[key] for key in self.select(targets) or self.damaged if key in self.damaged]

    def find(self, target: str) -> Experiment | str:
        """The experiment of that name, or the id of the one run that starts so."""
        if target in self.experiments:
            return self.experiments[target]
        known = [*self.runs, *filter(RUN_ID.fullmatch, self.damaged)]
        matches = sorted({run_id for run_id in known if target and run_id.startswith(target.lower())})
        if len(matches) > 1:
            raise InputError(f'"{target}" starts {len(matches)} run ids, such as {matches[0]} and {matches[1]}')
        if not matches:
            hint = did_you_mean(target, self.experiments)
            raise InputError(f'no experiment or run "{target}" in {self.store.root}{hint}')
        return matches[0]

    def select(self, targets: Iterable[str]) -> list[str]:
        """The ids of the runs and experiments that `targets` name."""
        found = map(self.find, targets)
        return list(dict.fromkeys(i for f in found for i in (f.runs if isinstance(f, Experiment) else [f])))
