"""The 84-run study against the baseline, and its memory."""

import re
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import baseline
from benchmarks.bench import report, scratch, spread, timed, timed_with_memory
from benchmarks.inputs import Inputs, Skipped
from benchmarks.rows import Case, Row
from genre_engine.cache import clear
from genretui import api
from genretui.jobs.catalog import JobStatus
from genretui.jobs.queue import all_jobs
from genretui.store.lines import Tail

VIEWS, CELLS = 4, 28


def _stages() -> str:
    job = all_jobs(api.Store.open())[-1]
    stages = ", ".join(f"{name} {stage.seconds:.1f}" for name, stage in JobStatus.of(job).stages.items())
    clips = sum(map(int, re.findall(r"encoded (\d+) clips", job.workers[0].log.read_text())))
    epochs = [len(Tail(api.RunFolder(job.store, run_id).events).events("epoch")) for run_id in job.runs]
    return f"{stages}; {clips:,} clips, {statistics.mean(epochs):.0f} epochs a head"


def against_baseline(data: str) -> None:
    """`data` is the setting that names the data set. Only a card is quick enough to run it a second time."""
    settings = (data, "encoder.weights=random", f"train.views={VIEWS}")
    command = ("run", "augmentation-study", *(word for setting in settings for word in ("--set", setting)))
    seconds, gigabytes = timed_with_memory(*command)
    ours = {"cold cache": seconds}
    report("genretui, cold cache, whole command", f"{seconds:.1f} s ({_stages()})")
    report("peak memory of all its processes", f"{gigabytes:.2f} GB")
    report("the same command again", spread([timed(*command) for _ in range(5)]))
    if baseline.DEVICE == "cuda":
        clear(["features"])
        ours["audio decoded"] = seconds = timed(*command, "--fresh")
        report("genretui, audio decoded, whole command", f"{seconds:.1f} s ({_stages()})")
    parts, epochs = baseline.apart(baseline.time_study, data, VIEWS, CELLS)
    detail = ", ".join(f"{name} {value:.0f}" for name, value in parts.items())
    report(f"baseline, scaled to {CELLS} cells", f"{sum(parts.values()):.0f} s ({detail}; {epochs:.0f} epochs a head)")
    for name, seconds in ours.items():
        report(f"genretui over the baseline, {name}", f"{sum(parts.values()) / seconds:.1f}×")


def _memory(gtzan: Path, folder: Path, every: int) -> None:
    files = sorted(path for path in gtzan.glob("*/*") if not path.name.startswith("."))[::every]
    for file in files:
        (folder / "data" / file.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / "data" / file.parent.name / file.name).symlink_to(file)
    settings = ("dataset.kind=folder", f"dataset.path={folder}/data", "augment={kind='none'}", "score.chunks=first")
    _, gigabytes = timed_with_memory("run", "demo", *(word for s in settings for word in ("--set", s)))
    report(f"peak memory, two cells on {len(files) / 120:.1f} hours of audio", f"{gigabytes:.2f} GB")


def whole_study(inputs: Inputs) -> Iterator[Row]:
    """It prints its own lines."""
    gtzan = inputs.given("gtzan")
    if inputs.is_quick:
        raise Skipped("it has no smaller size")
    with scratch():
        against_baseline(f"dataset.path={gtzan}")
    for step in (10, 1):
        with scratch() as empty:
            _memory(gtzan, empty, step)
    yield from ()


def cases(inputs: Inputs) -> Iterator[Case]:
    yield partial(whole_study, inputs)
