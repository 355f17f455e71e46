"""Which logs tell the story of a run or an experiment."""

from pathlib import Path

from genretui.jobs.catalog import Catalog
from genretui.jobs.queue import all_jobs
from genretui.store.experiments import Experiment
from genretui.store.runs import RunFolder


def log_files(catalog: Catalog, target: Experiment | str) -> list[Path]:
    """For a run that has not begun training, its worker's log comes before its own."""
    if isinstance(target, Experiment):
        return [w.log for job in all_jobs(catalog.store) if job.experiment == target.name for w in job.workers]
    own = RunFolder(catalog.store, target).current.log
    jobs = [] if own.exists() else [job for job in all_jobs(catalog.store) if target in job.runs]
    return [*(worker.log for job in jobs[-1:] for worker in job.workers), own]
