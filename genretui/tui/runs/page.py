"""Every run in the store."""

from dataclasses import replace
from functools import partial
from typing import Any

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Input

from genretui import api
from genretui.store.experiments import preset_file
from genretui.store.summary import NO_EXPERIMENT
from genretui.text import chance_text, counted
from genretui.tui.page import Page
from genretui.tui.runs import listing
from genretui.tui.runs.listing import SORTS, Arrangement, Listing, Row
from genretui.tui.widgets.dialogs import Ask, Confirm
from genretui.tui.widgets.lines import Line, Lines
from genretui.tui.widgets.rows import RowList


class RunsPage(Page[Listing]):
    HELP = (
        "Every run, by experiment, with the settings that differ. Filter with terms such as head=mlp p>0.2 "
        "valid>60 status!=failed tag=best, or with bare words. On an experiment's row, a key acts on all of it. "
        "bal. is the balanced test accuracy, with a ! where that is no better than guessing."
    )
    AUTO_FOCUS = "#runs"
    BINDINGS = [
        Binding("enter", "open", "Open", priority=True, tooltip="Open the run, or fold the experiment."),
        Binding("slash", "filter", "Filter", tooltip="Filter as you type; Escape clears it."),
        Binding("escape", "clear", show=False),
        Binding("down", "open", show=False),
        Binding("s", "sort", "Sort", tooltip="Sort by the next column."),
        Binding("S", "reverse", "Reverse", show=False, tooltip="Reverse the order."),
        Binding("t", "tag", "Tag", tooltip="Edit the tags."),
        Binding("n", "note", "Note", show=False, tooltip="Edit the note."),
        Binding("e", "rerun", "Rerun", tooltip="Rerun with changes: open these settings in Design."),
        Binding("d,delete", "delete", "Delete", tooltip="Delete, after asking."),
        Binding("x", "stop", "Stop", show=False, tooltip="Stop."),
        Binding("r", "resume", "Resume", show=False, tooltip="Resume."),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._how = Arrangement()
        self._gathered: tuple[object, ...] = ()
        self.listing: Listing | None = None

    def body(self) -> ComposeResult:
        self._filter = Input(placeholder="/ to filter, such as: head=mlp p>0.2", id="filter")
        self._rows: RowList[Row] = RowList(listing.draw, id="runs")
        self._rows.header = lambda width: listing.header(self._how, width)
        self._about = Lines(self._about_lines, id="about")
        yield from (self._filter, self._rows, self._about)

    def gather(self, catalog: api.Catalog) -> Listing | None:
        earlier, self._gathered = self._gathered, (catalog.runs, catalog.experiments, self._how, len(catalog.damaged))
        if earlier and all(a is b for a, b in zip(earlier, self._gathered, strict=True)):
            return None
        return listing.arrange(catalog, self._how)

    def show(self, view: Listing) -> None:
        """The cursor stays on its run."""
        at, self.listing = self._rows.current, view
        same = (
            i
            for i, (g, r) in enumerate(view.rows)
            if at and g.name == at[0].name and (r and r.id) == (at[1] and at[1].id)
        )
        self._rows.show(view.rows, next(same, None if at else 1))
        self._about.redraw()

    def _about_lines(self, width: int) -> list[Line]:
        view, run = self.listing, self._rows.current and self._rows.current[1]
        if view is None:
            return [[], [("Reading the store…", "muted")]]
        if not view.total:
            return [[(view.warning, "bad")], [("No runs here. Press 1 to design a grid, or O for another store.", "")]]
        count = counted(view.total, "run") if view.count == view.total else f"{view.count:,} of {view.total:,} runs"
        remark = f"   {run.id}  {run.detail or run.note or (chance_text(run.test) if run.test else '')}" if run else ""
        return [[(view.warning, "bad")], [(count, ""), (remark, "muted")]]

    def _arrange(self, **changes: Any) -> None:
        self._how = replace(self._how, **changes)
        self.app.wake()

    def on_resize(self) -> None:
        self._arrange(short=self.size.width < 140)

    @on(Input.Changed)
    def _query_changed(self, event: Input.Changed) -> None:
        self._arrange(query=event.value)

    @on(RowList.Moved)
    def _moved(self) -> None:
        self._about.redraw()

    def on_click(self, event: events.Click) -> None:
        if event.screen_y == self._rows.region.y:
            sort = listing.sort_at(event.screen_x - 2)
            self._arrange(sort=sort, reverse=sort == self._how.sort and not self._how.reverse)

    @on(RowList.Chosen)
    def action_open(self) -> None:
        if self._filter.has_focus or not self._rows.current:
            self._rows.focus()
            return
        group, run = self._rows.current
        if run is None:
            self._arrange(folded=self._how.folded ^ {group.name})
        else:
            from genretui.tui.runs.run_page import RunPage  # its plots bring NumPy, which the first paint can skip

            self.app.push_screen(RunPage(run.id))

    def action_filter(self) -> None:
        self._filter.focus()

    def action_clear(self) -> None:
        self._filter.clear()
        self._rows.focus()

    def action_sort(self) -> None:
        names = list(SORTS)
        self._arrange(sort=names[(names.index(self._how.sort) + 1) % len(names)], reverse=False)

    def action_reverse(self) -> None:
        self._arrange(reverse=not self._how.reverse)

    def _picked(self) -> tuple[list[str], list[api.Run]]:
        """The targets under the cursor, and their runs."""
        if not self._rows.current:
            return [], []
        group, run = self._rows.current
        runs = [run] if run else list(group.runs)
        return [run.id for run in runs] if run or group.name == NO_EXPERIMENT else [group.name], runs

    def action_tag(self) -> None:
        (targets, runs), store = self._picked(), self.app.store
        if runs:
            had = set.intersection(*(set(run.tags) for run in runs))

            def save(text: str) -> None:
                self.app.attempt(lambda: api.tag(store, targets, text.split(), had - set(text.split())))

            self.app.ask(
                Ask(f"Tags of {counted(len(runs), 'run')}", " ".join(sorted(had)), "Words, with spaces."), save
            )

    def action_note(self) -> None:
        (targets, runs), store = self._picked(), self.app.store
        if runs:
            dialog = Ask(f"Note on {counted(len(runs), 'run')}", runs[0].note)
            self.app.ask(dialog, lambda text: self.app.attempt(lambda: api.tag(store, targets, note=text)))

    def action_delete(self) -> None:
        (targets, _), catalog = self._picked(), self.app.catalog

        def confirm(removal: api.Removal) -> None:
            assert catalog is not None
            if not removal.runs and not removal.experiments:
                self.app.complain("Other experiments or runs need this run, so it stays.")
                return
            work = partial(api.remove, catalog.store, targets, removal)
            self.app.ask(Confirm(removal.question), lambda _: self.app.attempt(work))

        if targets and catalog:
            self.app.attempt(partial(api.plan_removal, catalog, targets), confirm)

    async def action_rerun(self) -> None:
        if not self._rows.current:
            return
        (group, run), store = self._rows.current, self.app.store
        if run:
            await self.app.design(lambda: api.preset_of(run))
        elif group.name != NO_EXPERIMENT:
            await self.app.design(lambda: api.load_preset(preset_file(store, group.name)))

    def action_stop(self) -> None:
        self.app.stop_runs(self._picked()[0])

    def action_resume(self) -> None:
        if targets := self._picked()[0]:
            self.app.resume_runs(targets)
