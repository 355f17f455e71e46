"""Designing a grid, saving it and launching it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical

from genre_engine.files import write_atomic
from genre_engine.spec.grid import expand_section
from genretui import api
from genretui.builtin import summary_of
from genretui.store.experiments import preset_file, read_experiments
from genretui.store.personal import recent_stores
from genretui.text import counted, duration
from genretui.tui.app import label_for
from genretui.tui.design.data_check import DataCheck
from genretui.tui.design.draft import BLANK
from genretui.tui.design.form import SettingsForm, help_for
from genretui.tui.design.review import GridCell, Review, data_lines, review
from genretui.tui.page import Page
from genretui.tui.widgets.dialogs import Ask, Choose, Confirm, Option
from genretui.tui.widgets.lines import Line, Lines, wrapped
from genretui.tui.widgets.rows import RowList


@dataclass(frozen=True)
class Standing:
    """How much of a reviewed design the store already has."""

    review: Review
    done: frozenset[str]
    seconds: float | None


class DesignPage(Page[Standing]):
    HELP = "Design a grid. It is the same preset that `genretui run` takes; settings left grey are defaults."
    AUTO_FOCUS = "SettingsForm"
    BINDINGS = [
        Binding("r", "launch", "Run", tooltip="Launch the grid. Finished runs are reused."),
        Binding("R", "launch_on_slurm", "Slurm", show=False, tooltip="Launch the grid on Slurm."),
        Binding("h", "hear", "Hear", tooltip="Audition the selected cell."),
        Binding("a", "add", "Add", tooltip="Add an augmentation, or another alternative to the section you are in."),
        Binding("o", "open", "Open", tooltip="Start from a preset, an experiment, a file or nothing."),
        Binding("d", "check_data", "Check", tooltip="Check the data for bad files, copies and leaks."),
        Binding("s", "save", "Save", tooltip="Save the design as TOML."),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._review: Review | None = None
        self._standing: Standing | None = None
        self._gathered: tuple[Review | None, Mapping[str, api.Run] | None] = (None, None)
        self._is_reviewing = False
        self._is_new = False  # a preset that was just opened takes the cursor to its first problem

    def body(self) -> ComposeResult:
        self._summary, self._help = Lines(self._summary_line, id="summary"), Lines(self._help_lines, id="help")
        self._form = SettingsForm(self.app.draft)
        self._data: RowList[Line] = RowList(lambda line, width: line, marked=False, id="data")
        self._cells: RowList[GridCell] = RowList(self._cell_line, id="cells")
        self._cells.header = lambda width: [("cells", "bold")]
        yield self._summary
        yield Horizontal(self._form, Vertical(self._data, self._cells, id="side"))
        yield self._help

    def on_mount(self) -> None:
        if not self.app.draft.is_begun:
            self.action_open()

    def on_screen_resume(self) -> None:
        self._form.rebuild()
        self._check()

    def on_resize(self) -> None:
        self.call_after_refresh(self._show_data)

    @on(SettingsForm.Edited)
    def _check(self) -> None:
        """One review at a time; when it is done, the next takes the draft as it is by then."""
        self._summary.redraw()
        self._help.redraw()
        self.app.attempt(self.app.draft.keep)
        if not self._is_reviewing and not self._is_current:
            self._is_reviewing = True
            self.app.attempt(partial(review, self.app.draft.table, self.app.store), self._reviewed)

    @property
    def _is_current(self) -> bool:
        return self._review is not None and self._review.table is self.app.draft.table

    def _reviewed(self, found: Review) -> None:
        self._review, self._is_reviewing = found, False
        self._form.problems = found.problems
        is_new, self._is_new = self._is_new and self._is_current, self._is_new and not self._is_current
        self._form.rebuild(found.problems[0].key if is_new and found.problems else None)
        self._cells.show(found.cells)
        self._show_data()
        self._check()
        self.app.wake()

    def _show_data(self) -> None:
        self._data.show(data_lines(self._review.datasets if self._review else [], self._data.room))

    def gather(self, catalog: api.Catalog) -> Standing | None:
        found, runs = self._review, catalog.runs
        if found is None or found.plan is None or (self._gathered[0] is found and self._gathered[1] is runs):
            return None
        self._gathered = found, runs
        done = frozenset(run.id for run in catalog.runs_of(found.plan.ids) if run.status == "finished")
        return Standing(found, done, api.estimate_seconds([run for run in found.plan.runs if run.id not in done]))

    def show(self, view: Standing) -> None:
        self._standing = view
        self._summary.redraw()
        self._cells.redraw()

    def _summary_line(self, width: int) -> list[Line]:
        found, standing = self._review, self._standing
        unsaved = ("  unsaved" * self.app.draft.is_unsaved, "warn")
        if found is None:
            return [[("Counting the tracks and the cells…", "muted")]]
        size = (f"{counted(found.size[0], 'cell')} · {counted(found.size[1], 'run')}", "title")
        if found.problems:
            return [[size, (f"  ✗ {counted(len(found.problems), 'problem')}: {found.problems[0]}", "bad")]]
        if not standing or standing.review is not found or not self._is_current:
            return [[size, (" · …", "muted"), unsaved]]
        cost = "no estimate yet" if standing.seconds is None else f"about {duration(standing.seconds)}"
        return [
            [
                size,
                (f" · {len(standing.done):,} done · {'nothing to do' if standing.seconds == 0 else cost}", ""),
                unsaved,
            ]
        ]

    def _help_lines(self, width: int) -> list[Line]:
        lines = wrapped(help_for(self._form.field), width, "muted") if self._form.field else []
        return [*[[]] * 2, *lines[:2]][-2:]

    def _cell_line(self, cell: GridCell, width: int) -> Line:
        is_done = self._standing is not None and self._standing.done.issuperset(cell.ids)
        return [("✓ " if is_done else "· ", "muted"), (cell.name, "")]

    @on(RowList.Moved)
    def _moved(self, event: RowList.Moved) -> None:
        """In the form, an augmentation selects its first cell."""
        self._help.redraw()
        field, cells = self._form.field, self._cells.rows
        if event.rows is self._form and field and field.place[:1] == ("augment",) and self._is_current and cells:
            augments = set(expand_section("augment", self.app.draft.table["augment"][field.place[1]], ""))
            if cells[self._cells.cursor].spec.augment not in augments:
                self._cells.show(cells, next((i for i, c in enumerate(cells) if c.spec.augment in augments), None))

    @on(RowList.Chosen, "#cells")
    async def action_hear(self) -> None:
        if not (cell := self._cells.current):
            self.app.complain("There is no cell to hear until the design's problems are mended.")
            return
        page = await self.app.go("audition")
        page.open_cell(cell.spec, cell.dataset, back="design")

    def action_add(self) -> None:
        place = self._form.field.place if self._form.field else ()
        section = place[0] if place and place[0] in ("dataset", "encoder", "head") else "augment"
        self._form.focus()
        self._form.edited(self.app.draft.add(section))
        self._form.edit()

    def action_check_data(self) -> None:
        def check(path: str) -> None:
            self.app.push_screen(DataCheck(path.strip()), lambda _: checked())

        def checked() -> None:
            self._review = None  # the split may now be settled
            self._check()

        tables, field = self.app.draft.table["dataset"], self._form.field
        table = tables[field.place[1] if field and field.place[:1] == ("dataset",) else 0]
        known = [getattr(cell.spec.dataset, "path", "") for cell in self._cells.rows[:1]]
        path = next((one for one in (table.get("path"), *known) if isinstance(one, str)), "")
        self.app.ask(Ask("Check the data in", path, is_path=True), check)

    def action_launch_on_slurm(self) -> None:
        if "slurm" in self.app.draft.table:
            self.action_launch(slurm=True)
            return
        self.app.draft.add_slurm()
        self._form.focus()
        self._form.rebuild("slurm.retries")  # so that the whole table scrolls into view
        self._form.rebuild("slurm.partition")
        self._check()
        self.app.tell("Say what to ask of Slurm, then press R again.")

    def action_launch(self, slurm: bool = False) -> None:
        draft, store, table = self.app.draft, self.app.store, self.app.draft.table

        def launch() -> tuple[str, int]:
            plan = api.plan(draft.preset(table), store)
            missing = api.submit(store, plan, slurm=slurm)
            draft.mark_saved(table)
            draft.keep()
            return plan.preset.name, missing

        async def launched(result: tuple[str, int]) -> None:
            (await self.app.go("live")).watch_experiment(result[0])
            if not result[1]:
                self.app.tell("Every run of this design has already finished.")

        self.app.attempt(launch, launched)

    def action_save(self) -> None:
        draft, table = self.app.draft, self.app.draft.table

        def save(path: Path) -> None:
            self.app.attempt(lambda: write_atomic(path, draft.preset(table).toml()), lambda _: saved(path))

        def saved(path: Path) -> None:
            draft.mark_saved(table)
            self._check()
            self.app.tell(f"Saved {label_for(path)}")

        self.app.ask_where_to_save(f"{draft.preset().name.replace('/', '-')}.toml", save)

    def action_open(self) -> None:
        store = self.app.store

        def options() -> list[Option]:
            def loading(source: str | Path) -> Callable[[], None]:
                return partial(self.start_from, partial(api.load_preset, source))

            def loading_stored(name: str) -> Callable[[], None]:
                return lambda: self.start_from(
                    lambda: api.require_trusted_preset(api.load_preset(preset_file(store, name)))
                )

            experiments = reversed(read_experiments(store)[0].values())
            stores = [] if store.run_ids() else [path for path in recent_stores() if path != store.root]
            return [
                *((loading(path), name, summary_of(path)) for name, path in api.builtin_presets().items()),
                *((partial(self.app.open_store, str(p)), label_for(p), "open this recent store") for p in stores),
                *((loading_stored(e.name), e.name, "a past experiment") for e in experiments),
                (self._open_file, "A file…", ""),
                (partial(self.start_from, partial(api.Preset, BLANK, "")), "Nothing", "every setting at its default"),
            ]

        def offer(found: list[Option]) -> None:
            if self.is_active:
                self.app.ask(Choose("Start from", found), lambda picked: picked[0]())

        self.app.attempt(options, offer)

    def _open_file(self) -> None:
        def named(text: str) -> None:
            self.start_from(lambda: api.load_preset(Path(text.strip()).expanduser()))

        self.app.ask(Ask("The preset's file", is_path=True), named)

    def start_from(self, load: Callable[[], api.Preset]) -> None:
        def replace(_: Any = None) -> None:
            self.app.attempt(lambda: self.app.draft.open(load()), opened)

        def opened(_: None) -> None:
            self._form.rebuild("name")
            self._is_new = True
            self._check()

        if self.app.draft.is_unsaved:
            self.app.ask(Confirm("The design has unsaved changes. Replace it? (u brings it back.)"), replace)
        else:
            replace()
