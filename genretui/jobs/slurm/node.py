"""The worker process in a Slurm job. Slurm gave it its turn and its card, and may take them back."""

import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from genre_engine.errors import InputError
from genre_engine.files import write_atomic
from genre_engine.gpu_errors import BrokenCuda
from genretui.jobs.cards import Card, visible_cards
from genretui.jobs.launch import MOST_DEFAULT_THREADS
from genretui.jobs.monitor import Monitor
from genretui.jobs.queue import Job, SlurmWorker, WorkerState
from genretui.jobs.slurm.commands import SlurmError, slurm
from genretui.jobs.worker import load_tasks, restart, sign_off, work
from genretui.store.layout import Store
from genretui.store.lines import Tail
from genretui.store.runs import RunFolder
from genretui.text import counted

_MODULE = "genretui.jobs.slurm.node"
_WARNINGS = (signal.SIGTERM, signal.SIGUSR2)


def _own_gpu(job: Job) -> Card | None:
    return None if job.device == "cpu" else next(iter(visible_cards()), None)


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


def _run_together(job: Job, workers: Sequence[SlurmWorker]) -> NoReturn:
    """Give each worker of this Slurm job a process and one of its GPUs, and pass Slurm's warnings on to them."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    gpus = listed if len(listed) >= len(workers) else map(str, range(len(workers)))
    processes: list[subprocess.Popen[bytes]] = []
    for worker, gpu in zip(workers, gpus, strict=False):
        command = [sys.executable, "-P", "-m", _MODULE, str(job.store.root), job.id, str(worker.number)]
        with worker.log.open("ab") as log:
            env = os.environ | {"CUDA_VISIBLE_DEVICES": gpu}
            processes.append(subprocess.Popen(command, stdout=log, stderr=log, env=env))

    def pass_on(number: int, _: object) -> None:
        for process in processes:
            process.send_signal(number)

    for warning in _WARNINGS:
        signal.signal(warning, pass_on)
    exit_statuses = [process.wait() for process in processes]
    os._exit(int(any(exit_statuses)))


def main(root: str, job_id: str, *numbers: str) -> None:
    store = Store(Path(root))
    store.wait_for_changes()  # Slurm may start the job before its submitter has queued it
    if not (job := Job(store, job_id)).is_queued():
        return
    worker, *others = (job.slurm_workers[int(number)] for number in numbers)
    if others:
        _run_together(job, [worker, *others])
    sharing = sum(other.name == worker.name for other in job.slurm_workers)
    job.threads = job.threads or min(max(1, int(os.environ["SLURM_CPUS_ON_NODE"]) // sharing), MOST_DEFAULT_THREADS)
    earlier = worker.read_state()
    monitor = Monitor(job, worker, worker.take().fd, lambda: _leave(Job(store, job_id), monitor))
    for warning in _WARNINGS:
        signal.signal(warning, lambda *_: monitor.interrupt())
    try:
        monitor.say(f"Slurm job {os.environ['SLURM_JOB_ID']} started on {socket.gethostname()}")
        _check_progress(job, worker, earlier)
        try:
            work(job, load_tasks(job, monitor, earlier), _own_gpu(job), monitor)
        except BrokenCuda:
            if not monitor.is_interrupted:
                signal.signal(signal.SIGUSR2, signal.SIG_IGN)  # until the new process listens, it would kill it
                restart(monitor, _MODULE, root, job_id, worker.number)
        if monitor.is_interrupted:
            monitor.leave()
        sign_off(job, monitor)
        job.cancel()  # its other workers would wait their turn only to find nothing left
    except BaseException as error:
        monitor.die(error)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
