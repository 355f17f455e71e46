"""Loss and accuracy curves of one run, or of several overlaid."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from textual.app import ComposeResult, RenderResult
from textual.containers import Grid, Horizontal, Vertical
from textual.strip import Strip
from textual.timer import Timer
from textual_hires_canvas import Canvas
from textual_plot import HiResMode, NumericAxisFormatter, PlotWidget
from textual_plot.plot_widget import Legend

from genretui.analysis.curves import Curves, Points
from genretui.store.summary import Run
from genretui.text import percent
from genretui.tui.theme import ink_of
from genretui.tui.widgets.lines import Line, Lines, wrapped

MOST_OVERLAID = 6
_MEASURES = ("loss", "accuracy")
# A plot is sent to the terminal whole, at about eight bytes a cell. Curves that grow fast are redrawn at this rate.
_CELLS_A_SECOND = 2000


@dataclass(frozen=True)
class Trace:
    name: str
    series: Mapping[str, Points]
    remark: str = ""  # why there may be no curve

    @classmethod
    def of(cls, run: Run, name: str, curves: Curves) -> Trace:
        is_svm = run.section("head")["kind"] == "svm"
        remark = f"{run.status.title()}: {run.detail}" if run.detail else "An SVM has no curves." * is_svm
        return cls(name, curves.refresh(), remark)


class _Ticks(NumericAxisFormatter):
    def __init__(self, most: int, *, whole: bool = False) -> None:
        self.most, self._whole = most, whole

    def get_ticks(self, min_: float, max_: float, max_ticks: int = 8) -> list[float]:
        return [tick for tick in super().get_ticks(min_, max_, self.most) if not self._whole or tick == int(tick)]

    def get_labels_for_ticks(self, ticks: Sequence[float]) -> list[str]:
        return [f"{tick / 1000:g}k" if 10_000 <= tick < 1e7 else f"{tick:g}" for tick in ticks]


class _Canvas(Canvas):
    def render_line(self, y: int) -> Strip:
        # Before its first resize a canvas gives lines without a style, on which Textual's NO_COLOR filter fails.
        return super().render_line(y) if y < self._canvas_size.height and self._canvas_size.area else Strip([])


class Plot(PlotWidget, can_focus=False, inherit_bindings=False):
    def __init__(self) -> None:
        super().__init__(allow_pan_and_zoom=False)

    def compose(self) -> ComposeResult:
        yield Grid(*(_Canvas(1, 1, id=name) for name in ("margin-top", "margin-left", "plot", "margin-bottom")))
        yield Legend(id="legend")

    def on_mount(self) -> None:
        self.margin_top, self.margin_bottom, self.margin_left = 0, 1, 6
        self.set_x_formatter(_Ticks(6, whole=True))
        self.set_y_formatter(_Ticks(5))

    def render(self) -> RenderResult:
        # The canvas would otherwise ask for a repaint after every cell that it sets.
        with self.query_one("#plot", Canvas).batch_refresh() if self._needs_rerender else contextlib.nullcontext():
            return super().render()


class CurvePlots(Vertical):
    """Each curve ends in a letter or its run's number, so none is known by colour alone."""

    def __init__(self) -> None:
        super().__init__(classes="-loss")
        self._traces: Sequence[Trace] = ()
        self._about = Lines(self._legend, id="about")
        self._titles = {measure: Lines() for measure in _MEASURES}
        self._plots = {measure: Plot() for measure in _MEASURES}
        self._next_plot = 0.0
        self._waiting: Timer | None = None

    def compose(self) -> ComposeResult:
        yield self._about
        with Horizontal():
            for measure in _MEASURES:
                yield Vertical(self._titles[measure], self._plots[measure], id=measure)

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._redraw())
        self.call_after_refresh(self._redraw)

    def toggle_measure(self) -> None:
        """A narrow screen shows one at a time."""
        self.toggle_class("-loss", "-accuracy")

    def show(self, traces: Sequence[Trace]) -> None:
        if traces != self._traces:
            earlier, self._traces = self._traces, traces
            only_grew = [(t.name, bool(t.series)) for t in traces] == [(t.name, bool(t.series)) for t in earlier]
            self._redraw(self._next_plot - time.monotonic() if only_grew else 0)

    def _legend(self, width: int) -> list[Line]:
        if len(self._traces) == 1:
            (trace,) = self._traces
            return [*wrapped(trace.name, width, "bold"), *wrapped("" if trace.series else trace.remark, width, "muted")]
        pens = ink_of(self.app).pens
        return [
            [(f"{i + 1} ", pens[i]), (trace.name, ""), ("" if trace.series else f"  {trace.remark}", "muted")]
            for i, trace in enumerate(self._traces)
        ]

    def _redraw(self, wait: float = 0) -> None:
        """The latest figures at once, and the plots after `wait` seconds."""
        self._about.redraw()
        self.query_one(Horizontal).display = any(trace.series for trace in self._traces)
        for measure in _MEASURES:
            self._titles[measure].show([self._title(measure)])
        if wait <= 0:
            self._plot_both()
        elif self._waiting is None:
            self._waiting = self.set_timer(wait, self._plot_both)

    def _plot_both(self) -> None:
        if self._waiting is not None:
            self._waiting.stop()
        self._waiting, self._next_plot = None, time.monotonic() + self.size.area / _CELLS_A_SECOND
        for measure in _MEASURES:
            self._plot(measure)

    def _title(self, measure: str) -> Line:
        if len(self._traces) != 1:
            return [(f"  validation {measure}", ""), (" by epoch", "muted")]
        title: list[tuple[str, str]] = [(f"  {measure}", "")]
        for split, role in (("train", "muted"), ("valid", "accent")):
            if points := self._traces[0].series.get(f"{split}_{measure}"):
                last = points[-1][1]
                title.append((f"  {split} {percent(last) if measure == 'accuracy' else f'{last:#.3g}'}", role))
        return title

    def _plot(self, measure: str) -> None:
        ink, plot = ink_of(self.app), self._plots[measure]
        if len(self._traces) == 1:
            looks = [(self._traces[0], "train", ink.muted, "t"), (self._traces[0], "valid", ink.series[0], "v")]
        else:
            looks = [(trace, "valid", ink.series[i], str(i + 1)) for i, trace in enumerate(self._traces)]
        scale = 100 if measure == "accuracy" else 1
        plot.clear()
        last_epoch = 2.0
        values: list[float] = []
        for trace, split, colour, mark in looks:
            if points := trace.series.get(f"{split}_{measure}"):
                x, y = [point[0] for point in points], [point[1] * scale for point in points]
                plot.plot(x, y, colour, HiResMode.BRAILLE)
                plot.scatter(x[-1:], y[-1:], mark, f"bold {colour}")
                last_epoch, values = max(last_epoch, x[-1]), values + y
        least, most = min(values, default=0), max(values, default=1)
        margin = 0.04 * (most - least) or 0.05 * abs(most) or 0.5
        plot.set_xlimits(0, last_epoch * 1.03)
        plot.set_ylimits(max(0, least - margin), most + margin)
