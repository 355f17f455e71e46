"""What every screen has: the banner, the hints, and data that is gathered away from the UI thread."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import ActiveBinding
from textual.message import Message
from textual.screen import Screen

from genretui import api
from genretui.tui.widgets.lines import Line, Lines, Span, fitted, width_of

if TYPE_CHECKING:
    from genretui.tui.app import Genretui

PAGES = ("design", "live", "runs", "audition", "compare")
STATUS_LOOKS = {
    "finished": ("✓", "muted"),
    "running": ("▶", "accent"),
    "queued": ("·", "muted"),
    "stopped": ("■", "warn"),
    "lost": ("?", "bad"),
    "failed": ("✗", "bad"),
}


class _Bar(Lines):
    """One line of labels that press their key when clicked."""

    app: Genretui

    def __init__(self) -> None:
        super().__init__(self._line)
        self._keys: list[tuple[int, str]] = []

    def items(self, width: int) -> Iterator[tuple[str, list[Span]]]:
        raise NotImplementedError

    def _line(self, width: int) -> list[Line]:
        line: list[Span] = []
        self._keys = []
        for key, spans in self.items(width):
            line += spans
            self._keys.append((width_of(["".join(text for text, _ in line)]), key))
        return [line]

    def on_click(self, event: events.Click) -> None:
        if key := next((key for end, key in self._keys if event.x < end), ""):
            self.screen.set_focus(None if self.app.is_typing else self.screen.focused)
            self.app.simulate_key(key)


class Banner(_Bar):
    def items(self, width: int) -> Iterator[tuple[str, list[Span]]]:
        used = 0
        for number, name in enumerate(PAGES, 1):
            label = f" {number} {name.title()} "
            yield str(number), [(label, "here" if name == self.app.current_mode else "")]
            used += len(label)
        path, room = self.app.store_label, width - used - 3
        label = fitted(path, min(room, width_of([path])), keep_end=True)
        yield "O", [(" " * (width - used - 1 - width_of([label])) + label, "muted")]


class Hints(_Bar):
    def items(self, width: int) -> Iterator[tuple[str, list[Span]]]:
        shown = [active for active in self.app.keys_of(self.screen) if active.binding.show]
        always = [active for active in shown if active.node is self.app]
        room = width - sum(len(self._text(active)) for active in always)
        for active in shown:
            room -= 0 if active in always else len(self._text(active))
            if room >= 0 or active in always:
                key = self.app.get_key_display(active.binding)
                yield active.binding.key, [(f" {key} ", "title"), (f"{active.binding.description.lower()} ", "")]

    def _text(self, active: ActiveBinding) -> str:
        return f" {self.app.get_key_display(active.binding)} {active.binding.description} "

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.redraw())


class Page[View](Screen[None]):
    """The app calls `gather` on its own thread while the page is in view, and `show` with what that returns."""

    app: Genretui
    HELP: ClassVar[str] = ""
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]
    VERTICAL_BREAKPOINTS = [(0, "-short"), (34, "-tall")]

    class Gathered(Message, bubble=False):
        def __init__(self, view: object) -> None:
            super().__init__()
            self.view = view

    def compose(self) -> ComposeResult:
        yield Banner()
        yield from self.body()
        yield Hints()

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def gather(self, catalog: api.Catalog) -> View | None:
        """None when nothing has changed. It must not touch a widget."""
        return None

    def show(self, view: View) -> None:
        raise NotImplementedError

    def on_page_gathered(self, message: Gathered) -> None:
        self.show(message.view)  # type: ignore[arg-type]

    def on_screen_resume(self) -> None:
        self.query_one(Banner).redraw()
        self.app.wake()
