"""Which cells are really better, and the tables that say where."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding

from genretui import api
from genretui.analysis.comparison import NEEDS_SEEDS, Comparison
from genretui.analysis.tables import VIEWS, Table, tables_of, two_runs
from genretui.confirmation import DEFAULT_SEEDS
from genretui.text import counted
from genretui.tui.app import label_for
from genretui.tui.page import Page
from genretui.tui.theme import ink_of
from genretui.tui.widgets.dialogs import Ask, Choose, Confirm
from genretui.tui.widgets.lines import Line, Lines, Span, fitted, squeezed, width_of, wrapped
from genretui.tui.widgets.rows import RowList

_VERDICT_LOOKS = {"better": "title", "worse": "bad", "baseline": "muted", NEEDS_SEEDS: "muted"}
# While a grid fills in, comparing it again must not take a core from its training.
_REST_SECONDS = 3
_WIDE_ONLY = ("95%", "seeds")
# A line, and the run that it stands for.
_Row = tuple[Line, api.Run | None]


@dataclass(frozen=True)
class Question:
    experiments: tuple[str, ...] = ()  # none is the latest
    baseline: str = ""
    pair: tuple[api.Run, ...] = ()


@dataclass(frozen=True)
class Answer:
    names: Sequence[str]
    comparison: Comparison | None
    tables: Sequence[Table] = ()
    problem: str = ""


class ComparePage(Page[Answer]):
    HELP = (
        "Cells ranked by validation, each against its baseline on the test tracks. The headline is one test, of the "
        "cell that validation chose; the other verdicts are corrected for their number."
    )
    AUTO_FOCUS = "#tables"
    BINDINGS = [
        Binding("right", "view(1)", "View", key_display="← →", priority=True, tooltip="Show another table."),
        Binding("left", "view(-1)", show=False, priority=True),
        Binding("o", "experiments", "Experiments", tooltip="Choose the experiments to compare."),
        Binding("b", "baseline", "Baseline", tooltip="Name the baseline by a filter."),
        Binding(
            "space", "pair", "Pair", tooltip="Mark two cells, to see the tracks on which their first runs disagree."
        ),
        Binding("c", "confirm", "Confirm", tooltip="Add seeds to the chosen cell and its baseline, for a verdict."),
        Binding("s", "report", "Report", tooltip="Save the report as HTML."),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._question, self._view = Question(), VIEWS[0]
        self._gathered: tuple[object, ...] = ()
        self._rests_until = 0.0
        self.answer: Answer | None = None

    def body(self) -> ComposeResult:
        self._tabs = Lines(self._tab_line, id="tabs")
        self._list: RowList[_Row] = RowList(lambda row, width: row[0], marked=False, id="tables")
        yield from (self._tabs, self._list)

    def gather(self, catalog: api.Catalog) -> Answer | None:
        asked = self._question
        names = [n for n in asked.experiments if n in catalog.experiments] or list(catalog.experiments)[-1:]
        runs = catalog.runs_of(catalog.select(names) if names else catalog.runs)
        state = (asked, [(run.id, run.test) for run in runs])
        if state == self._gathered or (self._gathered[:1] == (asked,) and time.monotonic() < self._rests_until):
            return None
        self._gathered, self._rests_until = state, time.monotonic() + _REST_SECONDS
        try:
            comparison = api.compare(catalog.store, runs, asked.baseline, catalog.damage_in(names))
            tables = tables_of(comparison)
            if len(asked.pair) == 2:
                tables = [*(t for t in tables if t.view != "confusion"), *two_runs(catalog.store, *asked.pair)[::-1]]
            return Answer(names, comparison, tables)
        except api.InputError as error:
            return Answer(names, None, problem=str(error))

    def show(self, view: Answer) -> None:
        self.answer = view
        self._view = self._view if self._view in self._views or not self._views else self._views[0]
        self._redraw()

    def on_resize(self) -> None:
        self._redraw()

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._redraw())

    @property
    def _views(self) -> list[str]:
        return list(dict.fromkeys(table.view for table in self.answer.tables)) if self.answer else []

    def _tab_line(self, width: int) -> list[Line]:
        tabs: list[Span] = [(f" {view} ", "here" if view == self._view else "") for view in self._views]
        about = [
            *(self.answer.names if self.answer else ()),
            self._question.baseline and f"against {self._question.baseline}",
        ]
        return [[*tabs, ("  " + " · ".join(filter(None, about)), "muted")]]

    def _redraw(self) -> None:
        answer, width = self.answer, self.size.width - 4
        rows: list[_Row] = []
        if answer is None or not answer.tables:
            empty = "No run has finished yet. Press 1 to design a grid, or o for another experiment."
            text, look = (
                ("Comparing…", "muted") if answer is None else (answer.problem or empty, "bad" * bool(answer.problem))
            )
            rows = [(line, None) for line in wrapped(text, width, look)]
        elif answer.comparison:
            rankings = iter(answer.comparison.rankings)
            for table in (table for table in answer.tables if table.view == self._view):
                runs = [row.run for row in next(rankings).rows] if table.view == "ranking" else []
                rows += [*self._rows_of(table, runs, width), ([], None)]
            rows += [(line, None) for text in answer.comparison.notices for line in wrapped(text, width, "warn")]
        self._list.show(rows)
        self._tabs.redraw()

    def _rows_of(self, table: Table, runs: Sequence[api.Run], width: int) -> list[_Row]:
        ink, marked = ink_of(self.app), {run.id for run in self._question.pair}
        columns = [x for x, name in enumerate(table.header) if any(row[x] for row in table.rows)]
        if width < 116 and runs:
            is_balanced = "bal." in table.header[0]  # then that is the score which ranks
            hidden = (*_WIDE_ONLY, "test %" if is_balanced else "bal. %")
            columns = [x for x in columns if table.header[x] not in hidden]
        sizes = {x: width_of([table.header[x], *(row[x] for row in table.rows)]) for x in columns}
        while sum(sizes.values()) + 2 * len(sizes) > width:
            widest = max((x for x in sizes if x not in table.numbers), key=sizes.__getitem__, default=None)
            if widest is None or sizes[widest] <= len(NEEDS_SEEDS):
                break
            sizes[widest] -= 1

        def line(cells: Sequence[str], y: int) -> Line:
            spans: list[Span] = []
            for x, size in sizes.items():
                text = (
                    cells[x].rjust(size) if x in table.numbers and cells[x].isprintable() else squeezed(cells[x], size)
                )
                look = "muted" if y < 0 else _VERDICT_LOOKS.get(cells[x], "") if table.header[x] == "verdict" else ""
                spans.append((f" {fitted(text, size)} ", ink.heat(table.heat[y, x]) if (y, x) in table.heat else look))
            return (
                [("●", "accent"), (spans[0][0][1:], spans[0][1]), *spans[1:]]
                if y >= 0 and runs and runs[y].id in marked
                else spans
            )

        looks = ("title", "bold", *[""] * len(table.before))
        above: list[list[Line]] = [wrapped(table.title, width, "muted" if runs else "bold")]
        above += [wrapped(text, width, look) for text, look in zip(table.before, looks, strict=False)]
        above += [[[]] if table.before else [], [line(table.header, -1)]]
        return [
            *((one, None) for lines in above for one in lines),
            *((line(cells, y), runs[y] if runs else None) for y, cells in enumerate(table.rows)),
            *((one, None) for text in table.after for one in wrapped(text, width, "muted")),
        ]

    def _ask_for(self, **changes: Any) -> None:
        self._question = replace(self._question, **changes)
        self._redraw()
        self.app.wake()

    def _turn_to(self, view: str) -> None:
        self._view, self._list.cursor = view, 0
        self._redraw()
        self._list.scroll_to(y=0, animate=False)

    def action_view(self, step: int) -> None:
        if views := self._views:
            self._turn_to(views[(views.index(self._view) + step) % len(views)])

    def action_experiments(self) -> None:
        experiments = list(self.app.catalog.experiments.values())[::-1] if self.app.catalog else []
        if experiments:
            options = [(one.name, one.name, counted(len(one.runs), "run")) for one in experiments]
            dialog = Choose("Compare", options, self.answer.names if self.answer else ())
            self.app.ask(dialog, lambda names: self._ask_for(experiments=tuple(names), baseline="", pair=()))

    def action_baseline(self) -> None:
        remark = "A filter, such as head=linear. Left empty, each cell is set against its twin with no augmentation."
        self.app.ask(Ask("The baseline", self._question.baseline, remark), lambda text: self._ask_for(baseline=text))

    def action_confirm(self) -> None:
        if not self.answer or len(self.answer.names) != 1:
            self.app.tell("Press o and choose one experiment first.")
            return
        work = partial(api.confirm, self.app.store, self.answer.names[0], baseline=self._question.baseline)
        question = f"Train the chosen cell and its baseline until each has {DEFAULT_SEEDS} seeds?"
        self.app.ask(
            Confirm(question), lambda _: self.app.attempt(work, lambda _: self.app.tell("The seeds are queued."))
        )

    def action_pair(self) -> None:
        if not (run := self._list.current and self._list.current[1]):
            self.app.tell("Move to a row of the ranking first.")
            return
        pair = (*self._question.pair, run) if len(self._question.pair) == 1 else (run,)
        if len(pair) == 2 and pair[0].id != run.id:
            self._turn_to("confusion")
        self._ask_for(pair=pair if len({one.id for one in pair}) == len(pair) else ())

    @on(RowList.Chosen)
    def _open(self) -> None:
        if run := self._list.current and self._list.current[1]:
            from genretui.tui.runs.run_page import RunPage

            self.app.push_screen(RunPage(run.id))

    def action_report(self) -> None:
        if not (comparison := self.answer and self.answer.comparison) or not comparison.runs:
            return

        def save(path: Path) -> None:
            self.app.attempt(
                lambda: api.write_report(comparison, path, force=True),
                lambda _: self.app.tell(f"Saved {label_for(path)}"),
            )

        self.app.ask_where_to_save("report.html", save)
