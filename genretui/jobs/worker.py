"""The worker process: it waits for a slot, claims its job's tasks until none is left, and ends."""

import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from genre_engine.cache import prune
from genretui.jobs.monitor import Monitor
from genretui.jobs.planner import runs_from_json
from genretui.jobs.queue import Job, StageProgress, Worker
from genretui.jobs.slots import Slot, Turn
from genretui.jobs.tasks import STAGES, Task, tasks_for
from genretui.store.layout import Store
from genretui.store.locks import try_lock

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


def _work(job: Job, tasks: Sequence[Task], slot: Slot, monitor: Monitor) -> None:
    monitor.card, monitor.state.slot, monitor.state.waiting_for = slot.card, slot.name, "its turn to train"
    monitor.state.stage, monitor.state.serving = "load", [run.id for run in tasks[0].runs]
    monitor.publish()
    if slot.card:
        os.environ["CUDA_VISIBLE_DEVICES"] = slot.card.uuid
    from genretui.jobs.executor import Executor  # torch must not start before it has its card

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
                    job.mark_done(task.key)
                claim.unlink(missing_ok=True)
            break
        else:
            monitor.state.serving = []
            executor.idle(remaining, _POLL_SECONDS)
    monitor.publish()
    executor.remember_speeds()
    prune()


def main(root: str, job_id: str, number: str, alive_fd: str) -> None:
    os.set_inheritable(int(alive_fd), False)
    job = Job(Store(Path(root)), job_id)
    worker = job.workers[int(number)]
    monitor = Monitor(job, worker, int(alive_fd))
    try:
        tasks = tasks_for(runs_from_json(job.plan.read_bytes(), job.store))
        totals = {stage: sum(task.size for task in tasks if task.stage == stage) for stage in STAGES}
        monitor.state.stages = {stage: StageProgress(total=total) for stage, total in totals.items() if total}
        if slot := _wait_for_slot(job, worker, tasks, monitor):
            _work(job, tasks, slot, monitor)
        monitor.say("done" if monitor.wanted else "stopped")
        # Whoever stopped a run takes the job off the queue, once that run's record says so.
        if job.wanted() == job.runs:
            job.dequeue()
    except BaseException as error:
        monitor.die(error)
    os._exit(0)  # unloading torch would keep the card for another second


if __name__ == "__main__":
    main(*sys.argv[1:])
