"""Starting a job's workers: as processes of this machine, or as Slurm jobs."""

import importlib.util
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from genre_engine.cache import cache_root
from genre_engine.errors import InputError
from genre_engine.spec.slurm import Slurm
from genretui.jobs.planner import PlannedRun
from genretui.jobs.queue import Job
from genretui.store.experiments import Resources
from genretui.store.locks import Lock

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


def default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MOST_DEFAULT_THREADS)


def _variables() -> dict[str, str]:
    return WORKER_VARIABLES | {"GENRETUI_CACHE": str(cache_root())}


@dataclass(frozen=True)
class Here:
    resources: Resources

    def header(self, runs: Sequence[PlannedRun]) -> dict[str, Any]:
        """Raises `InputError` if the runs could never start on this machine's GPUs."""
        from genretui.jobs.admission import gpus_for

        gpus, workers, needed = gpus_for(runs, self.resources)
        threads = self.resources.threads or default_threads()
        return {"workers": workers, "threads": threads, "gpus": [gpu.uuid for gpu in gpus], "gpu_bytes": needed}

    def reserve(self, job: Job) -> None:
        """Nothing can refuse a process."""

    def start(self, job: Job, locks: Sequence[Lock]) -> None:
        """In a session of its own and with no terminal, a worker outlives a hang-up and its submitter."""
        env = os.environ | _variables()
        if self.resources.visible_cards is not None:
            env["CUDA_VISIBLE_DEVICES"] = self.resources.visible_cards
        for worker, alive in zip(job.workers, locks, strict=True):
            arguments = [str(job.store.root), job.id, str(worker.number), str(alive.fd)]
            with worker.log.open("ab") as log:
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


@dataclass(frozen=True)
class OnSlurm:
    settings: Slurm

    def __post_init__(self) -> None:
        if missing := [name for name in ("sbatch", "squeue", "scancel", "srun") if not shutil.which(name)]:
            raise InputError(f"Slurm's {missing[0]} is not on the PATH; use the cluster's login node, or run locally")
        if not importlib.util.find_spec("submitit"):
            raise InputError("Slurm needs submitit; install genretui[slurm]")

    def header(self, runs: Sequence[PlannedRun]) -> dict[str, Any]:
        from genretui.jobs.slurm.sbatch import workers_per_job

        slurm = {"user": os.getuid(), "retries": self.settings.retries}
        if any(run.spec.is_pretraining for run in runs):
            slurm["workers_per_job"] = workers_per_job(self.settings, runs[0].spec.train.device)
        return {"workers": max(1, self.settings.gpus), "threads": self.settings.cpus, "slurm": slurm}

    def reserve(self, job: Job) -> None:
        """Before the store changes, so that a refusal costs nothing."""
        from genretui.jobs.slurm.sbatch import send

        send(job, self.settings, _variables())

    def start(self, job: Job, locks: Sequence[Lock]) -> None:
        """The workers begin by themselves, once the store's lock is free."""
