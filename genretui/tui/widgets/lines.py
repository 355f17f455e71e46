"""Lines of styled text. Nothing here reads markup, so users' text stays text, and only changed lines repaint."""

import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from genretui.text import printable
from genretui.tui.theme import ink_of

# Text, with a role of the theme's or a style of its own.
Span = tuple[str, str | Style]
Line = Sequence[Span]


def fitted(text: str, width: int, *, keep_end: bool = False) -> str:
    """Exactly `width` cells."""
    text = printable(text)
    if width > 0 and cell_len(text) > width:
        text = "…" + set_cell_size(text[::-1], width - 1)[::-1] if keep_end else set_cell_size(text, width - 1) + "…"
    return set_cell_size(text, max(0, width))


def squeezed(label: str, width: int) -> str:
    """Exactly `width` cells of a cell's label. Its words give way before its numbers, which tell it apart."""
    for pattern, kept in ((r"\b([a-z]{4})[a-z]{2,}\b(?![=_])", r"\1"), (r" {2,}", " ")):
        if cell_len(label) > width:
            label = re.sub(pattern, kept, label)
    start, _, rest = label.partition(" ")
    if rest and cell_len(label) > width >= 10:
        room = min(width_of([start]), width - 5)
        return f"{fitted(start, room)} {fitted(rest, width - room - 1, keep_end=True)}"
    return fitted(label, width)


def width_of(texts: Iterable[str]) -> int:
    return max((cell_len(printable(text)) for text in texts), default=0)


def wrapped(text: str, width: int, role: str = "") -> list[Line]:
    return [[(line, role)] for line in textwrap.wrap(printable(text), max(10, width), break_on_hyphens=False)]


def strip_of(widget: Widget, line: Line, width: int, under: Style | None = None, skip: int = 0) -> Strip:
    roles, base = ink_of(widget.app).roles, widget.rich_style + under
    strip = Strip(Segment(printable(text), base + (roles[s] if isinstance(s, str) else s)) for text, s in line if text)
    if strip.cell_length > skip + width > 0:
        strip = Strip.join([strip.crop(0, skip + width - 1), Strip([Segment("…", base + roles["muted"])])])
    return strip.crop_extend(skip, skip + width, base).simplify()


def repaint_changes(widget: Widget, before: Sequence[object], after: Sequence[object]) -> None:
    for y in range(min(widget.size.height, max(len(before), len(after)))):
        if before[y : y + 1] != after[y : y + 1]:
            widget.refresh(Region(0, y, widget.size.width, 1))


class Lines(Widget):
    """Shows what a function of its width draws."""

    ALLOW_SELECT = False

    def __init__(self, draw: Callable[[int], Sequence[Line]] = lambda width: (), **options: Any) -> None:
        super().__init__(**options)
        self._draw = draw
        self.lines: Sequence[Line] = ()

    def show(self, draw: Callable[[int], Sequence[Line]] | Sequence[Line]) -> None:
        self._draw = draw if callable(draw) else lambda width: draw
        self.redraw()

    def redraw(self) -> None:
        before, self.lines = self.lines, self._draw(self.size.width or self.app.size.width)
        if len(before) != len(self.lines):
            self.refresh(layout=True)
        else:
            repaint_changes(self, before, self.lines)

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.redraw())

    def on_resize(self) -> None:
        self.redraw()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._draw(width))

    def render_line(self, y: int) -> Strip:
        return strip_of(self, self.lines[y] if y < len(self.lines) else (), self.size.width)
