"""Watching the queue."""

from dataclasses import replace

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical

from genretui import api
from genretui.store.lines import without_date
from genretui.tui.live.feed import Feed, LiveView, QueueRow, Selection, key_of, status_of
from genretui.tui.live.gauges import stage_lines, telemetry_lines
from genretui.tui.live.heatmap import HeatMap
from genretui.tui.page import STATUS_LOOKS, Page
from genretui.tui.runs.run_page import RunPage
from genretui.tui.widgets.dialogs import Choose, Confirm
from genretui.tui.widgets.lines import Line, Lines, fitted, width_of, wrapped
from genretui.tui.widgets.plots import MOST_OVERLAID, CurvePlots
from genretui.tui.widgets.rows import RowList


class LivePage(Page[LiveView]):
    HELP = (
        "Watch the queue. The grid shows validation scores, the mean over seeds: ▶ running, · queued, ■ stopped, "
        "? lost, ✗ failed, ~ seeds still to come, * overlaid, ! leaky. Until you move, the cursor follows the training."
    )
    AUTO_FOCUS = "HeatMap"
    BINDINGS = [
        Binding("space", "overlay", "Overlay", tooltip="Keep this cell's curve in the plots, or drop it."),
        Binding("s", "stop", "Stop", tooltip="Stop the experiment."),
        Binding("r", "resume", "Resume", tooltip="Resume the experiment's stopped, lost and failed runs."),
        Binding("R", "resume_elsewhere", "Move", show=False, tooltip="Resume the experiment here or on Slurm."),
        Binding("l", "log", "Log", tooltip="Show the log in place of the plots, or the plots again."),
        Binding("m", "measure", "Loss/acc", tooltip="On a narrow screen, plot the other measure."),
        Binding("n", "next", "Next", tooltip="Watch the next experiment."),
        Binding("f", "follow", "Follow", show=False, tooltip="Let the cursor follow the training again."),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._feed, self._asked = Feed(), Selection()
        self._gathered: LiveView | None = None
        self.view = LiveView(self._asked, ())
        self._name_width = 0

    def body(self) -> ComposeResult:
        self._queue: RowList[QueueRow] = RowList(self._queue_line, id="queue")
        self._stages, self._telemetry = Lines(id="stages"), Lines(id="telemetry")
        self._heat, self._plots = HeatMap(), CurvePlots()
        self._log: RowList[str] = RowList(lambda line, width: [(without_date(line), "muted")], marked=False, id="log")
        yield Horizontal(self._queue, self._stages, id="top")
        yield Horizontal(self._heat, Vertical(self._plots, self._log, id="right"), id="middle")
        yield self._telemetry

    def gather(self, catalog: api.Catalog) -> LiveView | None:
        earlier, self._gathered = self._gathered, self._feed.read(catalog, self._asked)
        return None if self._gathered == earlier else self._gathered

    def show(self, view: LiveView) -> None:
        earlier, self.view = self.view, view
        is_current = view.asked == self._asked
        self._name_width = min(28, width_of(row.name for row in view.queue))
        at = next((i for i, row in enumerate(view.queue) if row.name == view.experiment and is_current), None)
        self._queue.show(view.queue, at)
        self._stages.show(self._stage_lines)
        self._heat.show_grid(view.grid, view.cell if is_current else None, self._asked.overlaid)
        self._plots.show(view.traces)
        self.set_class(not any(trace.series for trace in view.traces), "-no-curves")
        self._telemetry.show(lambda width: telemetry_lines(view.devices, width))
        is_following = self._log.cursor >= len(earlier.log) - 1 or view.cell != earlier.cell
        self._log.show(view.log, len(view.log) if is_following else None)

    def _queue_line(self, row: QueueRow, width: int) -> Line:
        mark, role = STATUS_LOOKS[row.status]
        counts = f"{row.finished:,}/{row.total:,}"
        status = f"{row.status}: {row.detail}" if row.detail else row.status
        return [(fitted(row.name, self._name_width), "bold"), (f"{counts:>9}  ", ""), (f"{mark} {status}", role)]

    def _stage_lines(self, width: int) -> list[Line]:
        row, grid = self._queue.current, self.view.grid
        if row is None or grid is None:
            return [[("Nothing has run in this store. Press 1 to design a grid, or O to open another store.", "")]]
        title: Line = [(f" {grid.title}", "muted")]
        if row.status in ("lost", "failed"):
            return [title, *wrapped(f"{row.detail}. Press r to resume.", width, "bad"), [], []][:4]
        return [title, *stage_lines(self.view.stages, width)]

    def _ask(self, selection: Selection) -> None:
        self._asked = selection
        self.app.wake()

    def watch_experiment(self, name: str) -> None:
        self._ask(Selection(name))

    @on(RowList.Moved, "#queue")
    def _experiment_moved(self) -> None:
        if row := self._queue.current:
            self.watch_experiment(row.name)

    @on(RowList.Moved, "HeatMap")
    def _cell_moved(self) -> None:
        if cell := self._heat.cell:
            self._ask(replace(self._asked, experiment=self.view.experiment, cell=key_of(cell)))

    @on(RowList.Chosen, "HeatMap")
    def _open_run(self) -> None:
        if cell := self._heat.cell:
            self.app.push_screen(RunPage(status_of(cell.runs).id))

    def action_overlay(self) -> None:
        if cell := self._heat.cell:
            key, kept = key_of(cell), self._asked.overlaid
            overlaid = tuple(k for k in kept if k != key) if key in kept else (*kept, key)[1 - MOST_OVERLAID :]
            self._ask(Selection(self.view.experiment, key, overlaid))

    def action_follow(self) -> None:
        self._ask(Selection())

    def action_next(self) -> None:
        if self._queue.rows:
            self._queue.action_move((self._queue.cursor + 1) % len(self._queue.rows) - self._queue.cursor)

    def action_stop(self) -> None:
        if (name := self.view.experiment) is not None:
            self.app.ask(Confirm(f"Stop {name}? It can be resumed."), lambda _: self.app.stop_runs([name]))

    def action_resume(self) -> None:
        if self.view.experiment is not None:
            self.app.resume_runs([self.view.experiment])

    def action_resume_elsewhere(self) -> None:
        if (name := self.view.experiment) is not None:
            options = [("here", "Here", "on this machine"), ("slurm", "On Slurm", "with its Slurm settings")]
            dialog = Choose(f"Resume {name}", options)
            self.app.ask(dialog, lambda picked: self.app.resume_runs([name], slurm=picked[0] == "slurm"))

    def action_log(self) -> None:
        self.toggle_class("-log")

    def action_measure(self) -> None:
        self._plots.toggle_measure()
