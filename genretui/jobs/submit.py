"""Putting runs in the queue, for the first time or again."""

import contextlib
import os
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from genre_engine.audio.room import check_room
from genre_engine.cache import budget_bytes
from genre_engine.errors import InputError
from genre_engine.spec.overrides import assign
from genre_engine.spec.preset import read_preset
from genre_engine.spec.run import RunSpec
from genre_engine.spec.slurm import slurm_of
from genretui.jobs.catalog import Catalog
from genretui.jobs.control import tidy_queue
from genretui.jobs.launch import Here, OnSlurm
from genretui.jobs.planner import Plan, PlannedRun, plan_runs, runs_to_json
from genretui.jobs.queue import Job, queued_jobs
from genretui.jobs.saved_splits import save_split
from genretui.jobs.slurm.reports import expire_reports
from genretui.jobs.tasks import grouped
from genretui.store.copies import keep_copies
from genretui.store.experiments import (
    Experiment,
    Resources,
    preset_file,
    read_experiments,
    save_preset,
    write_experiment,
)
from genretui.store.layout import Store
from genretui.store.locks import lock, try_lock
from genretui.store.personal import remember_store
from genretui.store.runs import SETTLED, DamagedRun, NewerRun, RunFolder
from genretui.store.summary import ACTIVE, Run
from genretui.store.trust import require_trusted_run, trust_submitted


def submit(
    store: Store, plan: Plan, *, gpus: int | None = None, threads: int = 0, fresh: bool = False, slurm: bool = False
) -> int:
    """Queue the runs that have no result, and return how many those are. `gpus=0` is every visible card.

    An experiment of this name gains the plan's runs, and keeps those that it had.
    With `slurm` they go to Slurm, as the preset's table of that name says.
    """
    name, preset = plan.preset.name, plan.preset
    resources = Resources(1 if gpus is None else gpus, threads, os.environ.get("CUDA_VISIBLE_DEVICES"))
    where = _on_slurm(preset.table.get("slurm", {}), preset.source, gpus, threads) if slurm else Here(resources)
    budget_bytes()
    check_room(track for listing in {d.listing for d in plan.datasets if d.is_draft} for track in listing.tracks)
    expire_reports(store)
    trust_submitted(preset.table, {path: place for run in plan.runs for path, place in run.files.items()})
    with store.changing():
        statuses = _statuses(store, plan.runs, of_retraining=fresh)
        earlier = read_experiments(store)[0].get(name)
        run_ids = tuple(dict.fromkeys([*(earlier.runs if earlier else ()), *plan.ids]))
        missing = [run for run in plan.runs if fresh or statuses[run.id] != "finished"]
        with _queueing(store, name, missing, statuses, where, fresh=fresh):
            save_preset(store, name, preset.toml())
            for dataset in plan.datasets:
                save_split(store, dataset, [name])
            write_experiment(store, Experiment(name, run_ids, time.time(), resources, _asked_of_slurm(where)))
    remember_store(store)
    return len(missing)


def resume(
    store: Store,
    targets: Sequence[str],
    *,
    gpus: int | None = None,
    threads: int | None = None,
    slurm: bool | None = None,
    settings: Sequence[str] = (),
) -> list[str]:
    """Queue the targets' stopped, lost and failed runs again, where they last went and with what they had.

    Without targets it takes every lost run. Returns the ids of the targets' runs.
    `slurm` moves them to Slurm or to this machine, and `settings` such as "slurm.time=90" change what Slurm is asked.
    """
    if other := next((text for text in settings if not text.startswith("slurm.")), None):
        raise InputError(f"--set {other}: only slurm's settings can change on resuming; others make new runs")
    expire_reports(store)
    catalog = Catalog(store)
    run_ids = catalog.select(targets) if targets else [r.id for r in catalog.runs.values() if r.status == "lost"]
    for name, runs in _replanned(catalog, run_ids, targets).items():
        _queue_again(catalog, name, runs, gpus=gpus, threads=threads, slurm=slurm, settings=settings)
    return run_ids


def add_runs(catalog: Catalog, name: str, runs: Sequence[PlannedRun]) -> None:
    """Give an experiment more runs, and queue them where it last went. Its preset stays as it is."""
    expire_reports(catalog.store)
    _queue_again(catalog, name, runs, gpus=None, threads=None, slurm=None, settings=())


def _queue_again(
    catalog: Catalog,
    name: str,
    runs: Sequence[PlannedRun],
    *,
    gpus: int | None,
    threads: int | None,
    slurm: bool | None,
    settings: Sequence[str],
) -> None:
    store, had = catalog.store, catalog.experiments.get(name) or Experiment(name, (), 0, Resources())
    where: Here | OnSlurm
    if slurm or (slurm is None and had.slurm):
        table = assign({"slurm": had.slurm or _saved_slurm(store, name)}, settings)["slurm"]
        where = _on_slurm(table, name, gpus, threads)
    elif settings:
        raise InputError(f"{name} would go on here, where slurm's settings do nothing; add --slurm")
    else:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", had.resources.visible_cards)
        where = Here(Resources(had.resources.gpus if gpus is None else gpus, threads or had.resources.threads, visible))
    for same_device in grouped(runs, lambda run: run.spec.train.device):
        with store.changing():
            statuses = _statuses(store, same_device, of_retraining=True)
            missing = [run for run in same_device if statuses[run.id] != "finished"]
            with _queueing(store, name, missing, statuses, where, fresh=False):
                if latest := read_experiments(store)[0].get(name):
                    run_ids = tuple(dict.fromkeys([*latest.runs, *(run.id for run in same_device)]))
                    if (changed := replace(latest, runs=run_ids, slurm=_asked_of_slurm(where))) != latest:
                        write_experiment(store, changed)


def _on_slurm(table: Mapping[str, Any], source: str, gpus: int | None, threads: int | None) -> OnSlurm:
    if gpus == 0:
        raise InputError("on Slurm, --gpus must be a number")
    given = {key: value for key, value in (("gpus", gpus), ("cpus", threads)) if value}
    return OnSlurm(slurm_of(slurm_of(table, source).table() | given, source))


def _asked_of_slurm(where: Here | OnSlurm) -> Mapping[str, Any] | None:
    return where.settings.table() if isinstance(where, OnSlurm) else None


def _saved_slurm(store: Store, name: str) -> Any:
    file = preset_file(store, name)
    return read_preset(file).table.get("slurm", {}) if file.exists() else {}


def replan(store: Store, runs: Sequence[Run]) -> list[PlannedRun]:
    """Plan stored runs again, with their stored plug-ins. A run whose data has changed since gets another id."""
    by_files: dict[tuple[tuple[str, str], ...], list[RunSpec]] = {}
    for run in runs:
        record = (folder := RunFolder(store, run.id)).read()
        require_trusted_run(folder, record, run.spec)
        by_files.setdefault(tuple(record["files"].items()), []).append(RunSpec.from_settings(run.spec))
    return [one for files, specs in by_files.items() for one in plan_runs(specs, store, copied=dict(files))]


def _replanned(catalog: Catalog, run_ids: Sequence[str], targets: Sequence[str]) -> dict[str, list[PlannedRun]]:
    """The runs that can be resumed, by the experiment that will own their job."""
    # A finished run has a detail only if training it again came to nothing.
    idle = [r for r in catalog.runs_of(run_ids) if r.status not in ACTIVE and (r.status != "finished" or r.detail)]
    planned, owners = {one.id: one for one in replan(catalog.store, idle)}, dict[str, list[PlannedRun]]()
    for run in idle:
        if run.id not in planned:
            raise InputError(
                f"run {run.id} cannot be resumed: its data, its weights or genretui's numbers have changed "
                "since it was queued; run its preset again"
            )
        owner = next((name for name in run.experiments if name in targets), (*run.experiments, run.id)[0])
        owners.setdefault(owner, []).append(planned[run.id])
    return owners


def _statuses(store: Store, runs: Sequence[PlannedRun], *, of_retraining: bool) -> dict[str, str]:
    """What each record says, else "new" or "damaged". `of_retraining` asks a run's retraining, where it has one."""
    statuses = {}
    for run in runs:
        folder = RunFolder(store, run.id)
        try:
            statuses[run.id] = folder.read_verified()["status"] if os.path.lexists(folder.path) else "new"
            if of_retraining:
                with contextlib.suppress(DamagedRun):
                    statuses[run.id] = folder.current.read()["status"]
        except NewerRun:
            raise
        except DamagedRun:
            statuses[run.id] = "damaged"
    return statuses


@contextlib.contextmanager
def _queueing(
    store: Store, name: str, runs: Sequence[PlannedRun], statuses: dict[str, str], where: Here | OnSlurm, *, fresh: bool
) -> Iterator[None]:
    """The block runs once nothing can refuse the job, and before any run changes."""
    earlier = queued_jobs(store)
    # A job that has passed a run by will not come back to it.
    reopened = {run.id for run in runs if statuses[run.id] not in (*ACTIVE, "stopped")}
    covered = {i for job in earlier if job.experiment == name and job.is_alive() for i in job.wanted()} - reopened
    if not (runs := [run for run in runs if run.id not in covered]):
        yield
        return
    header = where.header(runs)
    keep_copies(store, {path: place for run in runs for path, place in run.files.items()})
    job, device = Job(store, f"{time.time_ns():020}-{os.getpid()}"), runs[0].spec.train.device
    with contextlib.ExitStack() as stack:
        try:
            ids = [run.id for run in runs]
            job.create(runs_to_json(runs), experiment=name, runs=ids, device=device, **header)
            locks = [stack.enter_context(worker.create()) for worker in job.workers]
            where.reserve(job)
            yield
            for other in earlier:
                other.withdraw(reopened)
            job.enqueue()
        except BaseException:
            stack.close()
            job.cancel()
            shutil.rmtree(job.path, ignore_errors=True)
            raise
        for run in runs:
            _write_queued(RunFolder(store, run.id), run, statuses[run.id], fresh=fresh)
        where.start(job, locks)
        tidy_queue(store)


def _write_queued(folder: RunFolder, run: PlannedRun, status: str, *, fresh: bool) -> None:
    if status == "damaged":
        folder.drop_links()
    if not folder.path.exists():
        folder.create(run.record())
        return
    # A settled run's lock is only ever held for a moment. Any other may be in training, and then stays so.
    if held := lock(folder.lock) if status in SETTLED else try_lock(folder.lock):
        with held:
            record, has_results = run.record(), False
            with contextlib.suppress(DamagedRun):
                found = folder.read()
                record["created"], has_results = found["created"], found["status"] == "finished" and status != "damaged"
            if fresh or not has_results:
                folder.discard_retraining()
            if has_results and fresh:
                folder.retraining.path.mkdir()
            elif has_results and folder.current is folder:
                return  # it has finished meanwhile
            folder.current.write(record, durable=False)
            if fresh or status == "damaged":
                folder.current.clear()
