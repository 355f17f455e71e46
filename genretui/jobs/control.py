"""Stopping, tagging and removing."""

import contextlib
import shutil
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from genre_engine.errors import InputError
from genretui.jobs.catalog import Catalog
from genretui.jobs.queue import all_jobs, queued_jobs
from genretui.store.experiments import Experiment, remove_experiment, write_experiment
from genretui.store.layout import Store
from genretui.store.locks import try_lock
from genretui.store.runs import SETTLED, DamagedRun, RunFolder
from genretui.text import counted

LONGEST_TAG, LONGEST_NOTE = 64, 10_000
_STOP_SECONDS = 10


def _is_unsettled(store: Store, run_id: str) -> bool:
    with contextlib.suppress(DamagedRun):
        return RunFolder(store, run_id).current.read()["status"] not in (*SETTLED, "stopped")
    return False


def tidy_queue(store: Store) -> None:
    """Drop the dead jobs that have nothing left to say of any run, and end the Slurm jobs that nobody wants.

    Call it under the store's lock.
    """
    later: set[str] = set()
    for job in reversed(queued_jobs(store)):
        if not job.wanted() and job.is_alive():
            job.cancel()
        if not job.is_alive() and not any(_is_unsettled(store, run_id) for run_id in job.runs - later):
            job.dequeue()
        later |= job.wanted()


def stop(store: Store, targets: Sequence[str], only: Collection[str] | None = None) -> list[str]:
    """Stop runs and experiments, and wait for their checkpoints. Returns the ids of the runs that stopped.

    An experiment's runs go on if another queued experiment lists them. `only` narrows the targets' runs.
    """
    catalog = Catalog(store)
    found = [catalog.find(target) for target in targets]
    if not found:
        return []
    with store.changing():
        return _stop(catalog, found, only)


def _stop(catalog: Catalog, found: Sequence[Experiment | str], only: Collection[str] | None) -> list[str]:
    store, jobs = catalog.store, queued_jobs(catalog.store)
    leaving: set[str] = set()
    for target in found:
        named = set(target.runs) if isinstance(target, Experiment) else {target}
        named = {i for i in named if (only is None or i in only) and _is_unsettled(store, i)}
        leaving |= named
        for job in jobs:
            if not isinstance(target, Experiment) or job.experiment == target.name or not job.is_alive():
                job.withdraw(named)
    for job in jobs:
        open_runs = [run_id for run_id in job.wanted() if _is_unsettled(store, run_id)]
        if job.wanted() != job.runs and not open_runs:
            job.withdraw(set(job.runs))  # nothing is left for it, so it need not wait for its turn
        elif job.is_alive():
            leaving -= job.wanted()
    deadline, stopped = time.monotonic() + _STOP_SECONDS, []
    for run_id in sorted(leaving):
        folder = RunFolder(store, run_id)
        if held := try_lock(folder.lock, deadline - time.monotonic()):
            with held:
                if not _is_unsettled(store, run_id):
                    continue
                folder.current.write(folder.current.read() | {"status": "stopped"}, durable=False)
        stopped.append(run_id)
    idle = [worker for job in jobs if not job.wanted() for worker in job.workers]
    while time.monotonic() < deadline and any(worker.has_process() for worker in idle):
        time.sleep(0.05)
    tidy_queue(store)
    return stopped


def tag(
    store: Store,
    targets: Sequence[str],
    add: Iterable[str] = (),
    remove: Iterable[str] = (),
    note: str | None = None,
) -> list[str]:
    """Change the tags and the note of runs, or of all an experiment's runs. Returns their ids."""
    add, remove = set(add), set(remove)
    for name in add:
        if not 0 < len(name) <= LONGEST_TAG or name.split() != [name]:
            raise InputError(f'"{name[:LONGEST_TAG]}" is no tag: use one word of up to {LONGEST_TAG} characters')
    if note and len(note) > LONGEST_NOTE:
        raise InputError(f"a note may have at most {LONGEST_NOTE:,} characters")
    run_ids = Catalog(store).select(targets)
    with store.changing():
        folders = [folder for run_id in run_ids if (folder := RunFolder(store, run_id)).path.is_dir()]
        for folder, (tags, earlier) in [(folder, folder.read_notes()) for folder in folders]:
            folder.write_notes(add.union(tags) - remove, earlier if note is None else note)
    return [folder.id for folder in folders]


@dataclass(frozen=True)
class Removal:
    experiments: Sequence[str]
    runs: Sequence[str]
    kept: Sequence[str]  # runs that another experiment or run needs

    @property
    def what(self) -> str:
        return " and ".join([*(f'experiment "{name}"' for name in self.experiments), counted(len(self.runs), "run")])

    @property
    def question(self) -> str:
        staying = f" Other experiments or runs keep {counted(len(self.kept), 'run')}." if self.kept else ""
        return f"Delete {self.what} for good?{staying}"


def plan_removal(catalog: Catalog, targets: Sequence[str]) -> Removal:
    """A run named by its id leaves its experiment, unless several list it."""
    found = [catalog.find(target) for target in targets]
    experiments = list(dict.fromkeys(f.name for f in found if isinstance(f, Experiment)))
    named = [i for i in catalog.select(targets) if i in catalog.runs or i in catalog.damaged]
    by_id = {f for f in found if isinstance(f, str)}
    listings = dict.fromkeys(named, 0)
    for other in catalog.experiments.values():
        if other.name not in experiments:
            for run_id in listings.keys() & other.runs:
                listings[run_id] += 1
    going = {run_id for run_id, count in listings.items() if count <= (run_id in by_id)}
    while parents := going & {run.parent for run in catalog.runs.values() if run.id not in going}:
        going -= parents
    return Removal(experiments, [i for i in named if i in going], [i for i in named if i not in going])


def remove(store: Store, targets: Sequence[str], agreed: Removal | None = None) -> Removal:
    """Stop and delete. With `agreed`, nothing goes unless the removal is still that one."""
    plan_removal(Catalog(store), targets)  # an unknown target must not create the store
    with store.changing():
        catalog = Catalog(store)
        removal = plan_removal(catalog, targets)
        if agreed is not None and removal != agreed:
            raise InputError("the store changed while you were asked, so nothing was removed; try again")
        _stop(catalog, [*(catalog.experiments[name] for name in removal.experiments), *removal.runs], None)
        going = set(removal.runs)
        for run_id in removal.runs:
            RunFolder(store, run_id).remove()
        for name, experiment in catalog.experiments.items():
            left = tuple(run_id for run_id in experiment.runs if run_id not in going)
            if name in removal.experiments or not left:
                remove_experiment(store, name)
            elif left != experiment.runs:
                write_experiment(store, replace(experiment, runs=left))
        remaining = set(store.run_ids())
        for job in all_jobs(store):
            if job.runs & going and not job.runs & remaining and not job.is_alive():
                job.dequeue()
                shutil.rmtree(job.path, ignore_errors=True)
    return removal
