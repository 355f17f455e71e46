"""Progress on standard error: bars in a terminal, plain lines elsewhere."""

import contextlib
import sys
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from genretui import api
from genretui.cli.console import say
from genretui.jobs.catalog import STAGE_UNITS, JobStatus
from genretui.jobs.queue import StageProgress
from genretui.text import duration, printable

_PLAIN_SECONDS, _METER_SECONDS = 15, 3
Stages = dict[str, StageProgress]


def _states(catalog: api.Catalog, run_ids: Collection[str]) -> Iterator[tuple[str, Stages]]:
    """A line on how the runs stand, and the progress of the jobs that have them."""
    jobs: dict[str, JobStatus] = {}
    for runs in api.follow(catalog, run_ids):
        jobs |= {job.id: job for job in catalog.jobs if job.alive and not job.wanted.isdisjoint(run_ids)}
        stages: Stages = {}
        for job in jobs.values():
            for name in STAGE_UNITS.keys() & job.stages.keys():
                so_far, more = stages.get(name, StageProgress()), job.stages[name]
                stages[name] = StageProgress(
                    so_far.done + more.done, so_far.total + more.total, so_far.seconds + more.seconds
                )
        if all(run.status == "finished" for run in runs):
            stages = {name: StageProgress(s.total, s.total, s.seconds) for name, s in stages.items()}
        yield _standing(runs, list(jobs.values())), stages


def _standing(runs: Sequence[api.Run], jobs: Sequence[JobStatus]) -> str:
    counts = ", ".join(f"{count} {status}" for status, count in Counter(run.status for run in runs).items())
    active = [run for status in ("running", "queued") for run in runs if run.status == status]
    devices = " and ".join(dict.fromkeys(w.device for job in jobs for w in job.working if w.device))
    where = f" on {devices}" if devices and active and active[0].status == "running" else ""
    return f"{counts}: {active[0].detail}{where}" if active else counts


def follow(catalog: api.Catalog, run_ids: Collection[str]) -> None:
    (_draw_bars if sys.stderr.isatty() else _print_lines)(_states(catalog, run_ids))


def _print_lines(states: Iterator[tuple[str, Stages]]) -> None:
    said, said_at = "", 0.0
    for standing, stages in states:
        now = standing.partition(": ")[2]
        if now != said or time.monotonic() - said_at > _PLAIN_SECONDS:
            said, said_at = now, time.monotonic()
            begun = [(name, stages[name]) for name in STAGE_UNITS if name in stages and stages[name].eta_seconds]
            etas = (f"{name} {s.done / s.total:.0%}, {duration(s.eta_seconds or 0)} left" for name, s in begun)
            say("; ".join([standing, *etas]))


def _draw_bars(states: Iterator[tuple[str, Stages]]) -> None:
    from rich.console import Console, Group
    from rich.live import Live
    from rich.progress import BarColumn, Progress, TextColumn
    from rich.text import Text

    console = Console(stderr=True)
    bars = Progress(
        TextColumn("{task.description}"),
        BarColumn(complete_style="cyan", finished_style="cyan"),
        TextColumn("{task.fields[count]}", justify="right"),
        TextColumn("{task.fields[time]}"),
        console=console,
    )
    ids = {name: bars.add_task(name, count="", time="", visible=False) for name in STAGE_UNITS}
    with Live(console=console, auto_refresh=False, redirect_stdout=False) as live:
        for standing, stages in states:
            for name, stage in stages.items():
                count = f"{int(stage.done):,}/{stage.total:,} {STAGE_UNITS[name]}"
                bars.update(
                    ids[name],
                    completed=stage.done,
                    total=stage.total,
                    count=count,
                    time=stage.timing,
                    visible=True,
                )
            live.update(Group(bars, Text(printable(standing))), refresh=True)


@contextlib.contextmanager
def meter(amount: Callable[[int], str]) -> Iterator[Callable[[str, int, int], None]]:
    """For work in this process. It takes what is being done, how much is done, and how much there is."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (TextColumn("{task.description}"), BarColumn(complete_style="cyan"), TextColumn("{task.fields[count]}"))
    bars = Progress(*columns, TimeRemainingColumn(), console=Console(stderr=True), transient=True)
    bar, said_at = bars.add_task("", count="", total=None), time.monotonic()

    def advance(doing: str, done: int, total: int) -> None:
        nonlocal said_at
        count = f"{amount(done)} of {amount(total)}" if total >= done else amount(done)
        bars.update(bar, description=doing, completed=done, total=total if total >= done else None, count=count)
        if not sys.stderr.isatty() and time.monotonic() - said_at > _METER_SECONDS:
            said_at = time.monotonic()
            say(f"{doing}: {count}")

    with bars if sys.stderr.isatty() else contextlib.nullcontext():
        yield advance
