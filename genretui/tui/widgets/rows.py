"""A list with a cursor that draws only the rows in view, so 10,000 cost what ten do."""

from collections.abc import Callable, Sequence
from typing import Any

from textual import events
from textual.binding import Binding
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from genretui.tui.theme import ink_of
from genretui.tui.widgets.lines import Line, repaint_changes, strip_of

_GUTTER = 2


class _RowMessage(Message):
    def __init__(self, rows: RowList[Any]) -> None:
        super().__init__()
        self.rows = rows

    @property
    def control(self) -> RowList[Any]:
        return self.rows


class RowList[Row](ScrollView, can_focus=True):
    """`draw` takes a row and the width that it may fill. `header` stays in view."""

    ALLOW_SELECT = False
    BINDINGS = [
        Binding("down,j", "move(1)", "Move", show=False, key_display="↑ ↓ k j", tooltip="Move the cursor."),
        Binding("up,k", "move(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("home", "move(-1000000)", show=False),
        Binding("end", "move(1000000)", show=False),
        Binding("enter", "choose", show=False),
    ]

    class Moved(_RowMessage):
        """The user moved the cursor."""

    class Chosen(_RowMessage):
        """The user pressed Enter on a row, or clicked it a second time."""

    def __init__(self, draw: Callable[[Row, int], Line], *, marked: bool = True, **options: Any) -> None:
        super().__init__(**options)
        self._draw, self._marked = draw, marked
        self.rows: Sequence[Row] = ()
        self.header: Callable[[int], Line] | None = None
        self.cursor, self.least_width = 0, 0
        self._shown: list[tuple[Line, bool]] = []

    @property
    def current(self) -> Row | None:
        return self.rows[self.cursor] if self.cursor < len(self.rows) else None

    @property
    def room(self) -> int:
        """The width of a row."""
        return max(self.least_width, self.scrollable_content_region.width - _GUTTER)

    def is_stop(self, row: Row) -> bool:
        """Whether the cursor can rest on it."""
        return True

    def show(self, rows: Sequence[Row], cursor: int | None = None) -> None:
        self.rows, moved = rows, cursor not in (None, self.cursor)
        self.cursor = max(0, min(self.cursor if cursor is None else cursor, len(rows) - 1))
        size = Size(self.least_width + _GUTTER, len(rows) + (self.header is not None))
        if size != self.virtual_size:
            self.virtual_size = size
            self.call_after_refresh(self._reveal_cursor)
        if moved:
            self._reveal_cursor()
        self.redraw()

    def redraw(self) -> None:
        before, self._shown = self._shown, self._lines_in_view()
        repaint_changes(self, before, self._shown)

    def _lines_in_view(self) -> list[tuple[Line, bool]]:
        room, top, focused = self.room, self.scroll_offset.y, self.has_focus
        lines: list[tuple[Line, bool]] = [([("  ", ""), *self.header(room)], False)] if self.header else []
        for index in range(top, min(len(self.rows), top + self.size.height - len(lines))):
            here = index == self.cursor and (focused or self._marked)
            mark = ("▸ ", "accent") if here and focused else ("› " if here else "  ", "muted")
            lines.append(([mark, *self._draw(self.rows[index], room)], here and focused))
        return lines

    def render_line(self, y: int) -> Strip:
        line, is_lit = self._shown[y] if y < len(self._shown) else ((), False)
        under = ink_of(self.app).cursor if is_lit else None
        return strip_of(self, line, self.scrollable_content_region.width, under, self.scroll_offset.x)

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.redraw())

    def on_resize(self) -> None:
        self._reveal_cursor()
        self.redraw()

    def watch_has_focus(self, _: bool) -> None:
        self.redraw()

    def watch_show_vertical_scrollbar(self) -> None:
        self.redraw()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self.redraw()

    def _reveal_cursor(self) -> None:
        height = self.scrollable_content_region.height - (self.header is not None)
        margin = min(2, (height - 1) // 2)
        top = min(max(self.scroll_offset.y, self.cursor + margin - height + 1), max(0, self.cursor - margin))
        if height > 0 and top != self.scroll_offset.y:
            self.scroll_to(y=top, animate=False, immediate=True)

    def action_move(self, step: int) -> None:
        target = max(0, min(self.cursor + step, len(self.rows) - 1))
        onward = range(target, len(self.rows)) if step > 0 else range(target, -1, -1)
        for index in (*onward[:20], *range(target, -1, -1)[:20]) if self.rows else ():
            if self.is_stop(self.rows[index]):
                self.show(self.rows, index)
                self.post_message(self.Moved(self))
                return

    def action_page(self, direction: int) -> None:
        self.action_move(direction * max(1, self.size.height - 2))

    def action_choose(self) -> None:
        if self.rows:
            self.post_message(self.Chosen(self))

    def on_click(self, event: events.Click) -> None:
        y = event.y - (self.header is not None)
        index = y + self.scroll_offset.y
        if y >= 0 and index < len(self.rows):
            if index == self.cursor:
                self.action_choose()
            else:
                self.action_move(index - self.cursor)
