"""What the Live screen shows, read from the store."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from genretui import api
from genretui.analysis.cells import Cell, cells_of, selection_score
from genretui.analysis.curves import Curves
from genretui.analysis.differences import Differences
from genretui.jobs.catalog import DOING, JobStatus
from genretui.jobs.logs import log_files
from genretui.jobs.queue import Job, StageProgress, all_jobs
from genretui.store.lines import Event, Tail
from genretui.text import percent
from genretui.tui.widgets.plots import MOST_OVERLAID, Trace

# A cell is known by its settings.
CellKey = tuple[str, ...]
_URGENCY = ("running", "queued", "lost", "failed", "stopped", "finished")
_TRAINING = (DOING["pretrain"], DOING["train"])
_TAIL_BYTES, _SAMPLES, _LOG_LINES = 100_000, 240, 500


def status_of(runs: Sequence[api.Run]) -> api.Run:
    """The run whose status speaks for them all."""
    return min(runs, key=lambda run: _URGENCY.index(run.status))


def key_of(cell: Cell) -> CellKey:
    return cell.runs[0].cell


@dataclass(frozen=True)
class QueueRow:
    name: str
    status: str
    detail: str
    finished: int
    total: int


@dataclass(frozen=True, eq=False)
class Grid:
    """Heads across, and all else that differs down."""

    title: str
    score: str
    columns: Sequence[str]
    rows: Sequence[tuple[str, Mapping[str, Cell]]]
    cells: Mapping[CellKey, Cell]
    names: Differences

    @classmethod
    def of(cls, runs: Sequence[api.Run]) -> Grid:
        labels, cells = Differences(runs, short=True), cells_of(runs)
        rows: dict[str, dict[str, Cell]] = {}
        for cell in cells:
            parts = dict(zip(labels.columns, labels.cell(cell.runs[0]), strict=False))
            column = parts.pop("head", None) or labels.shared.get("head", "")
            label = " · ".join(filter(None, parts.values())) or labels.shared.get("augment", "")
            rows.setdefault(label, {})[column] = cell
        columns = list(dict.fromkeys(column for row in rows.values() for column in row))
        chances = {percent(run.valid["chance"]) for run in runs if run.valid}
        title = " · ".join([*labels.shared.values(), *(f"chance {one}" for one in chances if len(chances) == 1)])
        by_key = {key_of(cell): cell for cell in cells}
        return cls(title, selection_score(runs), columns, list(rows.items()), by_key, Differences(runs))


@dataclass(frozen=True)
class Selection:
    """What the user has picked. Where that is nothing, the screen follows the work."""

    experiment: str | None = None
    cell: CellKey | None = None
    overlaid: tuple[CellKey, ...] = ()


@dataclass(frozen=True)
class LiveView:
    asked: Selection
    queue: Sequence[QueueRow]
    experiment: str | None = None
    stages: Mapping[str, StageProgress] | None = None
    grid: Grid | None = None
    cell: CellKey | None = None
    traces: Sequence[Trace] = ()
    devices: Sequence[Sequence[Event]] = ()
    log: Sequence[str] = ()


class _Followed:
    """The ends of some files, read as they grow."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._files: dict[Path, tuple[Tail, deque[Any]]] = {}

    def read(self, paths: Sequence[Path], kind: str | None = None) -> list[list[Any]]:
        self._files = {p: self._files.get(p) or (Tail(p, _TAIL_BYTES), deque(maxlen=self._length)) for p in paths}
        for tail, kept in self._files.values():
            new = tail.events(kind) if kind else tail.lines()
            if tail.restarted:
                kept.clear()
            kept.extend(new)
        return [list(kept) for _, kept in self._files.values()]


class Feed:
    def __init__(self) -> None:
        self._seen: tuple[object, ...] = ()
        self._queue: list[QueueRow] = []
        self._grid: Grid | None = None
        self._last_stages: Mapping[str, StageProgress] | None = None
        self._followed: CellKey | None = None
        self._curves: dict[Path, Curves] = {}
        self._log_paths: dict[str, list[Path]] = {}
        self._telemetry, self._log = _Followed(_SAMPLES), _Followed(_LOG_LINES)
        self._experiment: str | None = None

    def read(self, catalog: api.Catalog, asked: Selection) -> LiveView:
        now = (catalog.runs, catalog.experiments, asked.experiment)
        if not self._seen or any(a is not b for a, b in zip(now, self._seen, strict=True)):
            self._seen = now
            self._recount(catalog, asked)
        if self._grid is None:
            return LiveView(asked, self._queue)
        grid, name = self._grid, self._experiment
        key = asked.cell if asked.cell in grid.cells else self._followed
        assert key is not None
        shown = [grid.cells[k] for k in dict.fromkeys([*asked.overlaid, key]) if k in grid.cells]
        runs = shown[0].runs if len(shown) == 1 else [cell.runs[0] for cell in shown]
        job = next((job for job in reversed(catalog.jobs) if job.experiment == name), None)
        working = [Job(catalog.store, job.id) for job in catalog.jobs if job.working]
        devices = self._telemetry.read(
            [w.events for job in working for w in job.workers if w.has_process()], "telemetry"
        )
        run_id = status_of(grid.cells[key].runs).id
        if run_id not in self._log_paths:
            self._log_paths[run_id] = log_files(catalog, run_id)
        return LiveView(
            asked,
            self._queue,
            name,
            job.stages if job else self._last_stages,
            grid,
            key,
            self._traces(catalog.store, grid, runs[-MOST_OVERLAID:]),
            [samples for samples in devices if samples],
            [line for lines in self._log.read(self._log_paths[run_id]) for line in lines],
        )

    def _recount(self, catalog: api.Catalog, asked: Selection) -> None:
        self._queue, self._log_paths = [], {}
        for name, experiment in reversed(list(catalog.experiments.items())):
            if runs := catalog.runs_of(experiment.runs):
                worst, counts = status_of(runs), Counter(run.status for run in runs)
                self._queue.append(QueueRow(name, worst.status, worst.detail, counts["finished"], len(runs)))
        turns = {job.experiment: index for index, job in enumerate(catalog.jobs) if job.alive}
        self._queue.sort(key=lambda row: turns.get(row.name, len(catalog.jobs)))
        names = [row.name for row in self._queue]
        self._experiment = asked.experiment if asked.experiment in names else next(iter(names), None)
        if self._experiment is None:
            self._grid = None
            return
        self._grid = Grid.of(catalog.runs_of(catalog.experiments[self._experiment].runs))
        last = next((job for job in reversed(all_jobs(catalog.store)) if job.experiment == self._experiment), None)
        self._last_stages = JobStatus.of(last).stages if last else None
        training = [k for k, cell in self._grid.cells.items() if any(run.detail in _TRAINING for run in cell.runs)]
        if self._followed not in (training or self._grid.cells):
            self._followed = next(iter(training or self._grid.cells))

    def _traces(self, store: api.Store, grid: Grid, runs: Sequence[api.Run]) -> list[Trace]:
        paths = [api.RunFolder(store, run.id).current.events for run in runs]
        self._curves = {path: self._curves.get(path) or Curves(path) for path in paths}
        return [Trace.of(run, grid.names.name(run), self._curves[p]) for run, p in zip(runs, paths, strict=True)]
