"""The 84-run study against the baseline, and its memory: python -m benchmarks.study GTZAN"""

import re
import sys
from pathlib import Path

from benchmarks import baseline
from benchmarks.bench import report, scratch, spread, timed, timed_with_memory
from genretui import api
from genretui.jobs.catalog import JobStatus
from genretui.jobs.queue import all_jobs

VIEWS, CELLS = 4, 28


def study(gtzan: str) -> None:
    settings = (f"dataset.path={gtzan}", "encoder.weights=random", f"train.views={VIEWS}")
    command = ("run", "augmentation-study", *(word for setting in settings for word in ("--set", setting)))
    seconds, gigabytes = timed_with_memory(*command)
    (job,) = all_jobs(api.Store.open())
    stages = ", ".join(f"{name} {stage.seconds:.0f} s" for name, stage in JobStatus.of(job).stages.items())
    clips = sum(map(int, re.findall(r"encoded (\d+) clips", job.workers[0].log.read_text())))
    report("genretui, cold cache, whole command", f"{seconds:.0f} s ({stages}); {clips:,} clips encoded")
    report("peak memory of all its processes", f"{gigabytes:.2f} GB")
    report("the same command again", spread([timed(*command) for _ in range(5)]))
    parts = baseline.apart(baseline.time_study, gtzan, VIEWS, CELLS)
    detail = ", ".join(f"{name} {value:.0f} s" for name, value in parts.items())
    report(f"baseline, two cells timed and scaled to {CELLS}", f"{sum(parts.values()):.0f} s ({detail})")
    report("genretui over the baseline", f"{sum(parts.values()) / seconds:.1f}×")


def memory(gtzan: str, folder: Path, every: int) -> None:
    files = sorted(path for path in Path(gtzan).glob("*/*") if not path.name.startswith("."))[::every]
    for file in files:
        (folder / "data" / file.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / "data" / file.parent.name / file.name).symlink_to(file)
    settings = ("dataset.kind=folder", f"dataset.path={folder}/data", "augment={kind='none'}", "score.chunks=first")
    _, gigabytes = timed_with_memory("run", "demo", *(word for s in settings for word in ("--set", s)))
    report(f"peak memory, two cells on {len(files) / 120:.1f} hours of audio", f"{gigabytes:.2f} GB")


if __name__ == "__main__":
    data = str(Path(sys.argv[1]).resolve())
    with scratch():
        study(data)
    for step in (10, 1):
        with scratch() as empty:
            memory(data, empty, step)
