"""The help for a screen: what it is for, and every key."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding

from genretui.tui.widgets.dialogs import Dialog
from genretui.tui.widgets.lines import Line, fitted, width_of, wrapped
from genretui.tui.widgets.rows import RowList


class Help(Dialog[None]):
    BINDINGS = [Binding("question_mark,q", "dismiss(None)", "Close")]

    def __init__(self, about: str, keys: Sequence[tuple[str, str]]) -> None:
        super().__init__(about, "↑ ↓ scroll   esc close")
        self._key_help = keys
        self._list: RowList[Line] = RowList(lambda line, width: line)

    def body(self) -> ComposeResult:
        yield self._list

    def on_resize(self) -> None:
        column, lines = width_of(key for key, _ in self._key_help) + 2, []
        for key, tooltip in self._key_help:
            for index, line in enumerate(wrapped(tooltip, min(self.size.width, 100) - column - 8)):
                lines.append([(fitted("" if index else key, column), "title"), *line])
        self._list.show(lines)
