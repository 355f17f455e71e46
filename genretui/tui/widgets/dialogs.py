"""Questions. Escape always answers None."""

import itertools
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input

from genretui.text import printable
from genretui.tui.widgets.lines import Line, Lines, fitted, width_of, wrapped
from genretui.tui.widgets.rows import RowList

# A value, its label, and a remark.
Option = tuple[Any, str, str]
_MOST_COMPLETIONS = 40


class Dialog[Answer](ModalScreen[Answer | None]):
    BINDINGS = [Binding("escape", "dismiss(None)", "Cancel")]

    def __init__(self, question: str, keys: str) -> None:
        super().__init__()
        self._question, self._keys = question, keys

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Lines(lambda width: wrapped(self._question, width, "bold"))
            yield from self.body()
            yield Lines(lambda width: wrapped(self._keys, width, "muted"))

    def body(self) -> ComposeResult:
        yield Lines(lambda width: [[]])


class Confirm(Dialog[bool]):
    BINDINGS = [Binding("y", "dismiss(True)", "Yes"), Binding("n", "dismiss(None)", "No")]

    def __init__(self, question: str) -> None:
        super().__init__(question, "y yes   n no")


class Choose(Dialog[list[Any]]):
    """Answers the highlighted value. Given `ticked`, Space ticks several, and those are the answer."""

    BINDINGS = [Binding("space", "tick", "Tick")]

    def __init__(self, question: str, options: Sequence[Option], ticked: Collection[Any] | None = None) -> None:
        several = "space tick several   " if ticked is not None else ""
        super().__init__(question, f"enter choose   {several}esc cancel")
        self._options, self._ticked, self._touched = options, None if ticked is None else list(ticked), False
        self._width = min(44, width_of(label for _, label, _ in options))
        self._list: RowList[Option] = RowList(self._draw)

    def body(self) -> ComposeResult:
        yield self._list

    def on_mount(self) -> None:
        ticked = (index for index, (value, _, _) in enumerate(self._options) if value in (self._ticked or ()))
        self._list.show(self._options, next(ticked, 0))

    def _draw(self, option: Option, width: int) -> Line:
        value, label, remark = option
        box = "" if self._ticked is None else "● " if value in self._ticked else "○ "
        return [(box, "accent"), (fitted(label, self._width, keep_end="/" in label), ""), (f"  {remark}", "muted")]

    def action_tick(self) -> None:
        if self._ticked is not None and (option := self._list.current):
            self._ticked = [v for v, _, _ in self._options if (v in self._ticked) != (v == option[0])]
            self._touched = True
            self._list.redraw()

    @on(RowList.Chosen)
    def _choose(self) -> None:
        value, ticked = self._options[self._list.cursor][0], self._ticked or []
        self.dismiss(ticked if ticked and (self._touched or value in ticked) else [value])


def completions(text: str) -> list[str]:
    """The paths that start with `text`, with a slash after each folder."""
    head, slash, start = text.rpartition("/")
    try:
        with os.scandir(Path(head + slash).expanduser()) as entries:
            found = (e for e in entries if e.name.startswith(start) and (start or not e.name.startswith(".")))
            return sorted(f"{head}{slash}{entry.name}{'/' * entry.is_dir()}" for entry in found)
    except OSError, ValueError, RuntimeError:
        return []


class Ask(Dialog[str]):
    BINDINGS = [Binding("tab", "complete", "Complete", priority=True)]

    def __init__(self, question: str, text: str = "", remark: str = "", *, is_path: bool = False) -> None:
        super().__init__(question, f"enter accept   {'tab complete   ' * is_path}esc cancel")
        self._is_path = is_path
        self._input = Input(printable(text))
        self._remark = Lines(lambda width: [*wrapped(remark, width), []] if remark else [])

    def body(self) -> ComposeResult:
        yield self._input
        yield self._remark

    @on(Input.Submitted)
    def _accept(self) -> None:
        self.dismiss(self._input.value)

    @work(thread=True, exclusive=True)
    def action_complete(self) -> None:
        if self._is_path:
            text = self._input.value
            self.app.call_from_thread(self._offer, text, completions(text))

    def _offer(self, text: str, paths: list[str]) -> None:
        if paths and self._input.value == text:
            shared = itertools.takewhile(lambda letters: len(set(letters)) == 1, zip(*paths, strict=False))
            self._input.value = printable("".join(letters[0] for letters in shared))
            self._input.action_end()
        names = "  ".join(Path(path).name + "/" * path.endswith("/") for path in paths[:_MOST_COMPLETIONS])
        self._remark.show(lambda width: [*wrapped(names or "Nothing starts so.", width)[:6], []])
