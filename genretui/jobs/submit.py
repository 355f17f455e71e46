"""Putting runs in the queue, for the first time or again."""

import contextlib
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import replace

from genre_engine.audio.room import check_room
from genre_engine.cache import budget_bytes, cache_root
from genre_engine.errors import InputError
from genre_engine.spec.run import RunSpec
from genretui.jobs.catalog import Catalog
from genretui.jobs.control import tidy_queue
from genretui.jobs.planner import Plan, PlannedRun, plan_runs, runs_to_json
from genretui.jobs.queue import Job, queued_jobs
from genretui.jobs.saved_splits import save_split
from genretui.jobs.tasks import grouped
from genretui.store.copies import keep_copies
from genretui.store.experiments import Experiment, Resources, read_experiments, save_preset, write_experiment
from genretui.store.layout import Store
from genretui.store.locks import Lock, lock, try_lock
from genretui.store.personal import remember_store
from genretui.store.runs import SETTLED, DamagedRun, NewerRun, RunFolder
from genretui.store.summary import ACTIVE

# Workstations are shared, and more lanes than this mostly wait for the GIL.
MOST_DEFAULT_THREADS = 16
WORKER_VARIABLES = {
    # A worker's parallelism is its lanes; the libraries' own thread pools would only fight them.
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    "GOMP_SPINCOUNT": "10000",  # threads that spin for longer crawl when another program wants a core
    # Otherwise glibc gives a batch's pages back, and the next batch spends much of its time faulting them in.
    "MALLOC_TOP_PAD_": str(64 << 20),
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(16 << 30),
}


def submit(store: Store, plan: Plan, *, gpus: int = 1, threads: int = 0, fresh: bool = False) -> int:
    """Queue the runs that have no result, and return how many those are. `gpus=0` is every visible card.

    An experiment of this name gains the plan's runs, and keeps those that it had.
    """
    name, resources = plan.preset.name, Resources(gpus, threads, os.environ.get("CUDA_VISIBLE_DEVICES"))
    budget_bytes()
    check_room(track for listing in {d.listing for d in plan.datasets if d.is_draft} for track in listing.tracks)
    with store.changing():
        statuses = _statuses(store, plan.runs)
        earlier = read_experiments(store)[0].get(name)
        run_ids = tuple(dict.fromkeys([*(earlier.runs if earlier else ()), *plan.ids]))
        save_preset(store, name, plan.preset.toml())
        for dataset in plan.datasets:
            save_split(store, dataset, [name])
        write_experiment(store, Experiment(name, run_ids, time.time(), resources))
        missing = [run for run in plan.runs if fresh or statuses[run.id] != "finished"]
        _enqueue(store, name, missing, statuses, resources, fresh=fresh)
    remember_store(store)
    return len(missing)


def resume(store: Store, targets: Sequence[str], *, gpus: int | None = None, threads: int | None = None) -> list[str]:
    """Queue the targets' stopped, lost and failed runs again, with the resources that they had.

    Without targets it takes every lost run. Returns the ids of the targets' runs.
    """
    catalog = Catalog(store)
    run_ids = catalog.select(targets) if targets else [r.id for r in catalog.runs.values() if r.status == "lost"]
    owners: dict[str, list[PlannedRun]] = {}
    idle = [run for run in catalog.runs_of(run_ids) if run.status not in ("finished", *ACTIVE)]
    by_files: dict[tuple[tuple[str, str], ...], list[RunSpec]] = {}
    for run in idle:
        files = RunFolder(store, run.id).read()["files"]
        by_files.setdefault(tuple(files.items()), []).append(RunSpec.from_settings(run.spec))
    planned = {one.id: one for files, specs in by_files.items() for one in plan_runs(specs, store, copied=dict(files))}
    for run in idle:
        if run.id not in planned:
            raise InputError(
                f"run {run.id} cannot be resumed: its data, its weights or genretui's numbers have changed "
                "since it was queued; run its preset again"
            )
        owner = next((name for name in run.experiments if name in targets), (*run.experiments, run.id)[0])
        owners.setdefault(owner, []).append(planned[run.id])
    for name, runs in owners.items():
        had = catalog.experiments[name].resources if name in catalog.experiments else Resources()
        resources = replace(
            had,
            gpus=had.gpus if gpus is None else gpus,
            threads=threads or had.threads,
            visible_cards=os.environ.get("CUDA_VISIBLE_DEVICES", had.visible_cards),
        )
        for same_device in grouped(runs, lambda run: run.spec.train.device):
            with store.changing():
                statuses = _statuses(store, same_device)
                missing = [run for run in same_device if statuses[run.id] != "finished"]
                _enqueue(store, name, missing, statuses, resources, fresh=False)
    return run_ids


def _statuses(store: Store, runs: Sequence[PlannedRun]) -> dict[str, str]:
    """What each record says, else "new" or "damaged"."""
    statuses = {}
    for run in runs:
        folder = RunFolder(store, run.id)
        try:
            statuses[run.id] = folder.read()["status"] if folder.path.exists() else "new"
        except NewerRun:
            raise
        except DamagedRun:
            statuses[run.id] = "damaged"
    return statuses


def _enqueue(
    store: Store,
    name: str,
    runs: Sequence[PlannedRun],
    statuses: dict[str, str],
    resources: Resources,
    *,
    fresh: bool,
) -> None:
    covered: set[str] = set()
    # A job that has passed a run by will not come back to it.
    reopened = {run.id for run in runs if statuses[run.id] not in (*ACTIVE, "stopped")}
    for earlier in queued_jobs(store):
        earlier.withdraw(reopened)
        if earlier.experiment == name and earlier.is_alive():
            covered |= earlier.wanted()
    runs = [run for run in runs if run.id not in covered]
    if not runs:
        return
    keep_copies(store, {path: place for run in runs for path, place in run.files.items()})
    env = _environment(resources)
    job = Job(store, f"{time.time_ns():020}-{os.getpid()}")
    device = runs[0].spec.train.device
    with contextlib.ExitStack() as stack:
        try:
            job.create(
                runs_to_json(runs),
                experiment=name,
                runs=[run.id for run in runs],
                workers=1 if device == "cpu" else _worker_count(resources),
                threads=resources.threads or default_threads(),
                device=device,
            )
            locks = [stack.enter_context(worker.create()) for worker in job.workers]
            job.enqueue()
        except OSError:
            shutil.rmtree(job.path, ignore_errors=True)
            raise
        for run in runs:
            _write_queued(RunFolder(store, run.id), run, statuses[run.id], fresh=fresh)
        for number, held in enumerate(locks):
            _spawn(job, number, held, env)
        tidy_queue(store)


def _write_queued(folder: RunFolder, run: PlannedRun, status: str, *, fresh: bool) -> None:
    if status == "new":
        folder.create(run.record())
        return
    # A settled run's lock is only ever held for a moment. Any other may be in training, and then stays so.
    if held := lock(folder.lock) if status in SETTLED else try_lock(folder.lock):
        with held:
            record = run.record()
            with contextlib.suppress(DamagedRun):
                found = folder.read()
                if found["status"] == "finished" and not fresh:
                    return
                record["created"] = found["created"]
            folder.write(record, durable=False)
            if fresh or status == "damaged":
                folder.clear()


def default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MOST_DEFAULT_THREADS)


def _worker_count(resources: Resources) -> int:
    if resources.gpus == 1:
        return 1
    from genretui.jobs.cards import all_cards

    cards = len(all_cards())
    if resources.visible_cards is not None and cards:
        cards = resources.visible_cards.count(",") + 1
    return max(1, min(resources.gpus or cards, cards))


def _environment(resources: Resources) -> dict[str, str]:
    env = os.environ | WORKER_VARIABLES
    if resources.visible_cards is not None:
        env["CUDA_VISIBLE_DEVICES"] = resources.visible_cards
    return env | {"GENRETUI_CACHE": str(cache_root())}


def _spawn(job: Job, number: int, alive: Lock, env: dict[str, str]) -> None:
    """In a session of its own and with no terminal, the worker outlives a hang-up and its submitter."""
    arguments = [str(job.store.root), job.id, str(number), str(alive.fd)]
    with job.workers[number].log.open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "genretui.jobs.worker", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=env,
            pass_fds=[alive.fd],
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()  # so that it leaves no zombie
