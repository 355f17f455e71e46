"""The worker process in a Slurm job. Slurm gave it its turn and its card, and may take them back."""

import json
import os
import signal
import socket
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from genre_engine.errors import InputError
from genre_engine.files import write_atomic
from genretui.jobs.cards import visible_cards
from genretui.jobs.launch import MOST_DEFAULT_THREADS
from genretui.jobs.monitor import Monitor
from genretui.jobs.queue import Job, SlurmWorker, WorkerState
from genretui.jobs.slurm.commands import SlurmError, slurm
from genretui.jobs.tasks import Task
from genretui.jobs.worker import load_tasks, sign_off, work
from genretui.store.layout import Store
from genretui.store.lines import Tail
from genretui.store.runs import RunFolder
from genretui.text import counted


def _requeue() -> str:
    """Returns what became of the job. SIGTERM is the same for every cause, so Slurm is asked for that."""
    slurm_id, restarts = os.environ["SLURM_JOB_ID"], os.environ.get("SLURM_RESTART_COUNT", "0")
    fields = "--Format=State:|,Reason:|,PreemptTime:|,RestartCnt:|"
    try:
        (line,) = slurm("squeue", "--noheader", "--states=all", f"--jobs={slurm_id}", fields)
        state, reason, preempted, restarts_now = line.split("|")[:4]
        if restarts_now != restarts:
            return "requeued by Slurm"
        if state != "RUNNING" and reason != "TimeLimit" and not preempted[:1].isdigit():
            return "cancelled in Slurm"
        slurm("scontrol", "requeue", slurm_id)
    except (SlurmError, ValueError) as error:
        return f"could not be requeued: {error}"
    return "requeued"


def _leave(job: Job, monitor: Monitor) -> NoReturn:
    monitor.state.slot, monitor.state.waiting_for = "", "Slurm, which interrupted it"
    monitor.publish()
    monitor.say(f"interrupted, and {_requeue()}" if job.wanted() else "stopped")
    os._exit(0)


def _progress(job: Job, earlier: WorkerState) -> list[float]:
    """Counts that grow only with work that no later start does again."""
    events = (Tail(RunFolder(job.store, run_id).current.events).lines() for run_id in job.runs)
    trained = sum('"started"' not in line for lines in events for line in lines)
    states = [earlier, *(worker.read_state() for worker in job.slurm_workers)]
    decoded = max((state.stages["decode"].done for state in states if "decode" in state.stages), default=0)
    return [len(job.done()), trained, decoded]


def _check_progress(job: Job, worker: SlurmWorker, earlier: WorkerState) -> None:
    """At a start and not at an interruption, since Slurm also requeues a worker that got no warning."""
    now = _progress(job, earlier)
    best, idle = json.loads(worker.starts.read_bytes()) if worker.starts.exists() else (now, -1)
    idle = 0 if any(new > old for new, old in zip(now, best, strict=True)) else idle + 1
    if idle >= job.retries:
        raise InputError(f"Slurm interrupted it {counted(idle, 'time')} in a row without progress; raise slurm.time")
    write_atomic(worker.starts, json.dumps([list(map(max, now, best)), idle]))


def _carry_over(job: Job, tasks: Sequence[Task], earlier: WorkerState, monitor: Monitor) -> None:
    """The progress of earlier starts, without that of the task that was interrupted."""
    done = job.done()
    for name, stage in earlier.stages.items():
        stage.done = min(stage.done, sum(task.size for task in tasks if task.stage == name and task.key in done))
        monitor.state.stages[name] = stage


def main(root: str, job_id: str, number: str) -> None:
    store = Store(Path(root))
    store.wait_for_changes()  # Slurm may start the job before its submitter has queued it
    if not (job := Job(store, job_id)).is_queued():
        return
    job.threads = job.threads or min(int(os.environ["SLURM_CPUS_ON_NODE"]), MOST_DEFAULT_THREADS)
    worker = job.slurm_workers[int(number)]
    earlier = worker.read_state()
    monitor = Monitor(job, worker, worker.take().fd, lambda: _leave(Job(store, job_id), monitor))
    for warning in (signal.SIGTERM, signal.SIGUSR2):
        signal.signal(warning, lambda *_: monitor.interrupt())
    try:
        monitor.say(f"Slurm job {os.environ['SLURM_JOB_ID']} started on {socket.gethostname()}")
        _check_progress(job, worker, earlier)
        tasks = load_tasks(job, monitor)
        _carry_over(job, tasks, earlier, monitor)
        work(job, tasks, next(iter(visible_cards()), None), monitor)
        if monitor.is_interrupted:
            monitor.leave()
        sign_off(job, monitor)
        job.cancel()  # its other workers would wait their turn only to find nothing left
    except BaseException as error:
        monitor.die(error)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
