"""The worker process: it waits for a slot, claims its job's tasks until none is left, and ends."""

import gc
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from genre_engine.cache import prune
from genre_engine.gpu_errors import BrokenCuda
from genretui.jobs.cards import Card, visible_cards
from genretui.jobs.monitor import Monitor
from genretui.jobs.planner import runs_from_json
from genretui.jobs.queue import Job, StageProgress, Worker, WorkerState
from genretui.jobs.slots import CPU, Slot, Turn
from genretui.jobs.tasks import STAGES, Task, tasks_for
from genretui.store.layout import Store
from genretui.store.locks import Lock, try_lock

_POLL_SECONDS = 0.25


def _remaining(job: Job, tasks: Sequence[Task], monitor: Monitor) -> list[Task]:
    done = job.done()
    return [task for task in tasks if task.key not in done] if monitor.wanted else []


def _wait_for_slot(job: Job, worker: Worker, tasks: Sequence[Task], monitor: Monitor) -> Slot | None:
    turn = Turn(job, worker)
    monitor.state.eligible = turn.eligible
    while _remaining(job, tasks, monitor):
        taken = turn.take()
        if isinstance(taken, Slot):
            return taken
        monitor.state.waiting_for = taken
        time.sleep(_POLL_SECONDS)
    return None


def load_tasks(job: Job, monitor: Monitor, earlier: WorkerState) -> list[Task]:
    """The monitor takes over the progress of `earlier` starts, without that of a task that was interrupted."""
    tasks = tasks_for(runs_from_json(job.plan.read_bytes(), job.store))
    totals = {stage: sum(task.size for task in tasks if task.stage == stage) for stage in STAGES}
    monitor.state.stages = {stage: StageProgress(total=total) for stage, total in totals.items() if total}
    done = job.done()
    for name, stage in earlier.stages.items():
        stage.done = min(stage.done, sum(task.size for task in tasks if task.stage == name and task.key in done))
        monitor.state.stages[name] = stage
    return tasks


def restart(monitor: Monitor, module: str, *arguments: object) -> NoReturn:
    """Become a new process with the same id, which is the only way to get a new CUDA context."""
    monitor.say("CUDA has failed for good in this process, so a new one does the rest")
    monitor.publish()
    os.execv(sys.executable, [sys.executable, "-P", "-m", module, *map(str, arguments)])


def work(job: Job, tasks: Sequence[Task], card: Card | None, monitor: Monitor) -> None:
    """Raises `BrokenCuda` if a new process must go on."""
    monitor.card, monitor.state.slot, monitor.state.waiting_for = card, card.uuid if card else CPU, "its turn to train"
    monitor.state.stage, monitor.state.serving = "load", [run.id for run in tasks[0].runs]
    monitor.publish()
    gc.set_threshold(20_000)  # at the default, collections take a tenth of the time of importing torch and timm
    from genre_engine.audio.survey import decoding_meanwhile

    # Importing torch takes seconds on one core, and must not start before the worker has its card.
    first = next(task for task in tasks if task.stage == "decode")
    with decoding_meanwhile(first.tracks if len(job.workers) == 1 else (), max(1, job.threads - 1)):
        from genretui.jobs.executor import Executor

    executor = Executor(job, monitor)
    while remaining := _remaining(job, tasks, monitor):
        for task in remaining:
            claim = job.store.claims / task.key
            if not task.after <= job.done() or not (held := try_lock(claim)):
                continue
            with held:
                if task.key not in job.done():
                    with monitor.working_on(task):
                        executor.do(task)
                    if monitor.is_interrupted:
                        return  # the task may be half done, and the next start does the rest
                    job.mark_done(task.key)
                claim.unlink(missing_ok=True)
            break
        else:
            monitor.state.serving = []
            executor.idle(remaining, _POLL_SECONDS)
    monitor.publish()
    if not job.slurm_workers:  # estimates are for the machine that asks
        executor.remember_speeds()
    prune()


def sign_off(job: Job, monitor: Monitor) -> None:
    monitor.say("done" if monitor.wanted else "stopped")
    # Whoever stopped a run takes the job off the queue, once that run's record says so.
    if job.wanted() == job.runs:
        job.dequeue()


def main(root: str, job_id: str, number: str, alive_fd: str, slot_fd: str = "") -> None:
    """After a restart the worker still holds its slot, as `slot_fd`."""
    for fd in filter(None, (alive_fd, slot_fd)):
        os.set_inheritable(int(fd), False)
    job = Job(Store(Path(root)), job_id)
    worker = job.workers[int(number)]
    earlier = worker.state()
    monitor = Monitor(job, worker, int(alive_fd))
    try:
        tasks, slot = load_tasks(job, monitor, earlier), None
        if slot_fd:
            slot = Slot(next(iter(visible_cards()), None) if job.gpus else None, Lock(int(slot_fd)))
        if slot := slot or _wait_for_slot(job, worker, tasks, monitor):
            if slot.card:
                os.environ["CUDA_VISIBLE_DEVICES"] = slot.card.uuid
            try:
                work(job, tasks, slot.card, monitor)
            except BrokenCuda:
                for kept in (int(alive_fd), slot.lock.fd):
                    os.set_inheritable(kept, True)
                restart(monitor, "genretui.jobs.worker", root, job_id, number, alive_fd, slot.lock.fd)
        sign_off(job, monitor)
    except BaseException as error:
        monitor.die(error)
    os._exit(0)  # unloading torch would keep the card for another second


if __name__ == "__main__":
    main(*sys.argv[1:])
