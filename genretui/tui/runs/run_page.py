"""One run: its settings, curves, confusion matrix, scores by genre, and the tracks that it got wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal

from genre_engine.datasets.tracks import Dataset, listed
from genretui import api
from genretui.analysis.curves import Curves
from genretui.analysis.differences import score_lines, section_label
from genretui.store.runs import Prediction, Record, scores_in
from genretui.text import counted
from genretui.tui.page import STATUS_LOOKS, Page
from genretui.tui.theme import ink_of
from genretui.tui.widgets.lines import Line, Lines, Span, fitted, width_of, wrapped
from genretui.tui.widgets.plots import CurvePlots, Trace
from genretui.tui.widgets.rows import RowList

_SHARES = ("precision", "recall", "f1")


@dataclass(frozen=True)
class RunView:
    run: api.Run
    record: Record
    predictions: Sequence[Prediction]
    trace: Trace


class RunPage(Page[RunView]):
    HELP = (
        "One run. In the matrix a row is a true genre, and a column the predicted one, by its number; P, R and F1 "
        "are precision, recall and F1 in percent. Intervals are 95%, over tracks."
    )
    AUTO_FOCUS = "#mistakes"
    BINDINGS = [
        Binding("escape", "app.pop_screen", "Back", tooltip="Go back."),
        Binding("h", "hear", "Hear", tooltip="Hear the misclassified track."),
        Binding("c", "curves", "Curves", tooltip="Show only the curves, or the results again."),
        Binding("m", "measure", "Loss/acc", tooltip="On a narrow screen, plot the other measure."),
        Binding("v", "split", "Valid/test", tooltip="Show the other split's results."),
        Binding("e", "rerun", "Rerun", show=False, tooltip="Rerun with changes: open these settings in Design."),
    ]

    def __init__(self, run_id: str) -> None:
        super().__init__()
        self._run_id, self._split = run_id, "test"
        self._curves: Curves | None = None
        self._gathered: RunView | None = None
        self.view: RunView | None = None
        self._scores: Mapping[str, Any] = {}
        self._genres: Sequence[str] = ()
        self._name_width = self._cell_width = 0

    def body(self) -> ComposeResult:
        self._facts, self._plots = Lines(self._fact_lines, id="facts"), CurvePlots()
        self._matrix: RowList[int] = RowList(self._matrix_line, marked=False, id="confusion")
        self._mistakes: RowList[Prediction] = RowList(self._mistake_line, id="mistakes")
        yield from (self._facts, self._plots, Horizontal(self._matrix, self._mistakes, id="results"))

    def gather(self, catalog: api.Catalog) -> RunView | None:
        if not (run := catalog.runs.get(self._run_id)):
            return None
        folder, earlier = api.RunFolder(catalog.store, run.id), self._gathered
        self._curves = self._curves or Curves(folder.current.events)
        trace = Trace.of(run, "", self._curves)
        if earlier and earlier.run is run:
            self._gathered = replace(earlier, trace=trace)
        else:
            self._gathered = RunView(run, folder.read(), folder.read_predictions() if run.test else [], trace)
        return None if self._gathered == earlier else self._gathered

    def show(self, view: RunView) -> None:
        self.view = view
        self._facts.redraw()
        self._plots.show([view.trace])
        self.set_class(bool(view.run.test) and not view.trace.series, "-no-curves")
        if not view.run.test:
            self.add_class("-curves", "-waiting")
            return
        if self.has_class("-waiting"):
            self.remove_class("-curves", "-waiting")
            self._mistakes.focus()
        self._scores, self._genres = scores_in(view.record, self._split), view.record["data"]["genres"]
        self._name_width = min(14, max(5, width_of(self._genres)))
        most = max(len(self._genres), *map(max, self._scores["confusion"]))
        self._cell_width = max(4, len(str(most)) + 1)
        self._matrix.header = self._matrix_header
        self._matrix.least_width = 4 + self._name_width + self._cell_width * len(self._genres) + 16
        self._matrix.show(range(len(self._genres)))
        wrong = [p for p in view.predictions if p.split == self._split and p.label != p.predicted]
        item = "segment" if view.run.is_leaky else "track"
        title = f"{len(wrong):,} of {counted(self._scores['count'], f'{self._split} {item}')} misclassified"
        self._mistakes.header = lambda width: [(title, "bold"), (", surest first" * bool(wrong), "muted")]
        self._mistakes.show(sorted(wrong, key=lambda p: -max(p.probabilities)))

    def _fact_lines(self, width: int) -> list[Line]:
        if self.view is None:
            return [[(self._run_id, "title")]]
        run, record = self.view.run, self.view.record
        mark, role = STATUS_LOOKS[run.status]
        kept = f", kept epoch {record['epoch']}" if record["epoch"] else ""
        where = f" on {record['device']} in {record['precision']}{kept}" if run.status == "finished" else ""
        tags = "".join(f" #{tag}" for tag in run.tags)
        lines: list[Line] = [[(run.id, "title"), (f"  {mark} {run.status}{where}", role), (tags, "accent")]]
        sections = ("head", "augment", "encoder", "dataset", *(["train"] if self.has_class("-tall") else []))
        repeat = [f"seed {run.seed}", *[f"fold {run.fold}"] * bool(run.fold)]
        settings = " · ".join([*(section_label(run, name) for name in sections), *repeat])
        lines += wrapped(settings, width)[: 3 if self.has_class("-tall") else 2]
        for split, scores in (("valid", run.valid), ("test", run.test)):
            if scores:
                line, against_chance = score_lines(run, scores)
                lines.append([(f"{split:6}", "muted"), (line, "bold" if split == self._split else "")])
                if split == self._split or self.has_class("-tall") or not run.test:
                    lines.append([(" " * 6 + against_chance, "muted" if scores["beats_chance"] else "warn")])
        left_out = f"{counted(run.left_out, 'file')} left out: {listed(list(record['data']['left_out']))}."
        warnings = [*record["data"]["notices"], *[left_out] * bool(run.left_out)]
        remarks = [(run.detail, role), (run.note, "muted"), *((text, "warn") for text in warnings)]
        return lines + [line for text, look in remarks for line in wrapped(text, width, look)[:2]]

    def _matrix_header(self, width: int) -> Line:
        numbers = "".join(f"{n + 1:>{self._cell_width - 1}} " for n in range(len(self._genres)))
        return [(fitted(self._split, self._name_width + 4), "bold"), (f"{numbers}    P    R   F1", "muted")]

    def _matrix_line(self, index: int, width: int) -> Line:
        counts, ink = self._scores["confusion"][index], ink_of(self.app)
        cells: list[Span] = [
            (f"{n or '·':>{self._cell_width - 1}} ", ink.heat(n / sum(counts)) if n else "faint") for n in counts
        ]
        shares = "".join(f"{100 * self._scores[name][index]:5.0f}" for name in _SHARES)
        name = fitted(self._genres[index], self._name_width)
        return [(f"{index + 1:2} ", "muted"), (f"{name} ", ""), *cells, (shares, "")]

    def _mistake_line(self, wrong: Prediction, width: int) -> Line:
        genres = fitted(wrong.label, self._name_width) + " → " + fitted(wrong.predicted, self._name_width)
        track = fitted(wrong.track, width - 2 * self._name_width - 10, keep_end=True)
        return [(genres, ""), (f" {max(wrong.probabilities):4.0%}  ", "muted"), (track, "")]

    @on(RowList.Chosen, "#mistakes")
    def action_hear(self) -> None:
        if not self.view or not (wrong := self._mistakes.current):
            return
        settings, fold, back = self.view.run.section("dataset"), self.view.run.fold, self.app.current_mode

        def load() -> Dataset:
            from genre_engine.datasets import load_dataset
            from genre_engine.spec.run import part_from

            return load_dataset(part_from("dataset", settings), fold)

        async def hear(dataset: Dataset) -> None:
            if track := next((track for track in dataset.tracks if track.name == wrong.track), None):
                (await self.app.go("audition")).open_track(track, dataset, back)
            else:
                self.app.complain(f"{wrong.track} is no longer in the data set.")

        self.app.attempt(load, hear)

    def action_curves(self) -> None:
        self.toggle_class("-curves")
        self._mistakes.focus()

    def action_measure(self) -> None:
        self._plots.toggle_measure()

    def action_split(self) -> None:
        self._split = "valid" if self._split == "test" else "test"
        if self.view:
            self.show(self.view)

    async def action_rerun(self) -> None:
        if view := self.view:
            await self.app.design(lambda: api.preset_of(view.run))
