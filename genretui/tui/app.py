"""The app: its pages, the thread that watches the store, and what the pages do in common."""

import gc
import importlib
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textual import events
from textual.app import App, SystemCommand
from textual.binding import ActiveBinding, Binding
from textual.screen import ModalScreen, Screen
from textual.widgets import Input

from genre_engine.errors import cause_of
from genretui import api
from genretui.jobs.queue import queued_ids
from genretui.store.personal import recall, recent_stores, remember
from genretui.store.summary import ACTIVE
from genretui.text import counted, printable, printable_lines
from genretui.tui.help import Help
from genretui.tui.page import PAGES, Banner, Page
from genretui.tui.theme import DARK, LIGHT
from genretui.tui.widgets.dialogs import Ask, Choose, Confirm

if TYPE_CHECKING:
    from genretui.tui.design.draft import Draft

_POLL_SECONDS = 0.25


def _page(name: str) -> Page[Any]:
    """Pages are imported when first shown, so the first paint waits for one only."""
    page: Page[Any] = getattr(importlib.import_module(f"genretui.tui.{name}.page"), f"{name.title()}Page")()
    return page


def label_for(path: Path) -> str:
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)


class Genretui(App[str]):
    TITLE = "genretui"
    CSS_PATH = "app.tcss"
    MODES = {name: partial(_page, name) for name in PAGES}
    BINDINGS = [
        *(
            Binding(str(number), f"go('{name}')", name.title(), show=False, tooltip=f"Go to {name.title()}.")
            for number, name in enumerate(PAGES, 1)
        ),
        Binding("O", "open_store", "Store", show=False, tooltip="Open another store."),
        Binding("T", "toggle_theme", "Light or dark", show=False, tooltip="Switch between light and dark."),
        Binding("ctrl+p", "command_palette", "Commands", show=False, priority=True, tooltip="Search the commands."),
        Binding("question_mark", "help", "Help", tooltip="Show this help."),
        Binding("q", "quit", "Quit", tooltip="Leave. The runs go on."),
        Binding("ctrl+c,ctrl+q", "quit", show=False),
    ]

    def __init__(self, store: api.Store) -> None:
        super().__init__()
        self.store, self.store_label = store, label_for(store.root)
        self.catalog: api.Catalog | None = None
        self._woken, self._leaving = threading.Event(), False
        for theme in (DARK, LIGHT):
            self.register_theme(theme)
        chosen = recall("tui").get("theme")
        self.theme = str(chosen) if str(chosen) in self.available_themes else DARK.name

    @cached_property
    def draft(self) -> Draft:
        from genretui.tui.design.draft import Draft

        return Draft.recovered()

    async def on_mount(self) -> None:
        await self.switch_mode(self._home())
        self.theme_changed_signal.subscribe(self, lambda theme: remember("tui", {"theme": theme.name}))
        self.call_after_refresh(threading.Thread(target=self._watch_store, daemon=True).start)

    def on_unmount(self) -> None:
        self._leaving = True
        self.wake()

    def _home(self) -> str:
        return "live" if queued_ids(self.store) else "runs" if self.store.run_ids() else "design"

    def wake(self) -> None:
        """Have the page in view gather now."""
        self._woken.set()

    def _watch_store(self) -> None:
        complaint = ""
        while not self._leaving:
            self._woken.clear()
            try:
                self._gather()
                complaint = ""
            except Exception as error:
                if complaint != cause_of(error):
                    self.complain(complaint := cause_of(error))
            self._woken.wait(_POLL_SECONDS)

    def _gather(self) -> None:
        if self.catalog is None or self.catalog.store != self.store:
            self.catalog = api.Catalog(self.store)
            gc.freeze()  # a full collection would walk 10,000 runs for a tenth of a second, with keys waiting
        else:
            self.catalog.refresh()
        page = next((screen for screen in reversed(self.screen_stack) if isinstance(screen, Page)), None)
        if page is not None and page.is_mounted and (view := page.gather(self.catalog)) is not None:
            page.post_message(Page.Gathered(view))

    def tell(self, text: str) -> None:
        self.notify(printable(text), markup=False)

    def complain(self, text: str) -> None:
        self.notify(printable_lines(text[:2000]), severity="error", timeout=10, markup=False)

    def attempt[T](self, work: Callable[[], T], then: Callable[[T], object] = lambda result: None) -> None:
        """Do `work` on another thread and `then` on this one. A failure is shown, and harms nothing."""

        def run() -> None:
            try:
                result = work()
            except api.UntrustedCode as code:
                self.call_later(self._ask_for_consent, code, partial(self.attempt, work, then))
            except Exception as error:
                self.complain(str(error) if isinstance(error, api.InputError) else cause_of(error))
            else:
                self.call_later(then, result)
            self.wake()

        self.run_worker(run, thread=True)

    def _ask_for_consent(self, code: api.UntrustedCode, retry: Callable[[], None]) -> None:
        self.ask(Confirm(f"{code.warning} Do you trust it?"), lambda _: self.attempt(code.agree, lambda _: retry()))

    def ask[T](self, dialog: ModalScreen[T | None], then: Callable[[T], object]) -> None:
        """`then` gets the answer, unless the dialog is cancelled."""

        def answered(answer: T | None) -> None:
            if answer is not None:
                self.call_later(then, answer)

        self.push_screen(dialog, answered)

    def ask_where_to_save(self, name: str, save: Callable[[Path], object]) -> None:
        """No file is overwritten unasked."""

        def locate(text: str) -> tuple[Path, bool]:
            path = Path(text.strip()).expanduser().resolve()
            return path, path.exists()

        def located(found: tuple[Path, bool]) -> None:
            if found[1]:
                self.ask(Confirm(f"{found[0]} exists. Overwrite it?"), lambda _: save(found[0]))
            else:
                save(found[0])

        self.ask(Ask("Save as", name, is_path=True), lambda text: self.attempt(partial(locate, text), located))

    def delay_update(self, delay: float = 0) -> None:
        """Textual would hold back the paint for 50 ms after a change of screen, and drop layouts asked for by then."""

    async def go(self, name: str) -> Any:
        """Show a page, and return it."""
        await self.switch_mode(name)
        return self.get_screen_stack(name)[0]

    async def action_go(self, name: str) -> None:
        if name == self.current_mode and len(self.screen_stack) > 1:
            await self.pop_screen()
        await self.go(name)

    async def design(self, load: Callable[[], api.Preset]) -> None:
        """Open a preset from the store in Design."""
        self.draft.is_begun = True
        (await self.go("design")).start_from(lambda: api.require_trusted_preset(load()))

    def stop_runs(self, targets: Sequence[str]) -> None:
        self.attempt(
            partial(api.stop, self.store, targets), lambda ids: self.tell(f"Stopped {counted(len(ids), 'run')}.")
        )

    def resume_runs(self, targets: Sequence[str], slurm: bool | None = None) -> None:
        self.attempt(lambda: api.resume(self.store, targets, slurm=slurm))

    def action_open_store(self) -> None:
        def offer(paths: list[Path]) -> None:
            options = [(str(path), label_for(path), "recent") for path in paths if path != self.store.root]
            self.ask(Choose("Open a store", [*options, ("", "Another folder…", "")]), chosen)

        def chosen(paths: list[str]) -> None:
            if paths[0]:
                self.open_store(paths[0])
            else:
                self.ask(Ask("The store's folder", is_path=True), self.open_store)

        self.attempt(recent_stores, offer)

    def open_store(self, path: str) -> None:
        async def opened(store: api.Store) -> None:
            self.store, self.store_label = store, label_for(store.root)
            await self.action_go(self._home())
            self.screen.query_one(Banner).redraw()
            self.wake()

        self.attempt(partial(api.Store.open, path), opened)

    def action_toggle_theme(self) -> None:
        self.theme = LIGHT.name if self.current_theme.dark else DARK.name

    @property
    def is_typing(self) -> bool:
        return isinstance(self.focused, Input)

    def keys_of(self, screen: Screen[Any]) -> list[ActiveBinding]:
        """One binding for each of our actions; those are the ones with a tooltip."""
        found: dict[str, ActiveBinding] = {}
        for active in screen.active_bindings.values():
            if active.binding.tooltip and active.enabled:
                found.setdefault(active.binding.tooltip, active)
        return sorted(found.values(), key=lambda active: active.node is self)

    def action_help(self) -> None:
        keys = [(self.get_key_display(a.binding), a.binding.tooltip) for a in self.keys_of(self.screen)]
        self.push_screen(Help(getattr(self.screen, "HELP", ""), [("tab", "Go to the next pane."), *keys]))

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for node, binding, _, tooltip in self.keys_of(screen):
            if binding.action != "command_palette":
                yield SystemCommand(binding.description, tooltip, partial(self.run_action, binding.action, node))

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Paste):
            event.text = printable(event.text.strip())
        await super().on_event(event)

    async def action_quit(self) -> None:
        active = sum(run.status in ACTIVE for run in self.catalog.runs.values()) if self.catalog else 0
        farewell = f"The runs go on: {active:,} queued or running in {self.store_label}. Open genretui again to watch."
        self.exit(farewell if active else "")
