"""`data check` in a dialog. It runs as that command, since its decoding processes cannot start under Textual."""

import asyncio
import contextlib
import sys

from textual import work
from textual.app import ComposeResult

from genretui.tui.widgets.dialogs import Dialog
from genretui.tui.widgets.lines import Line, width_of, wrapped
from genretui.tui.widgets.rows import RowList


class DataCheck(Dialog[None]):
    def __init__(self, path: str) -> None:
        super().__init__(f"The data in {path}", "↑ ↓ scroll   esc close")
        self._path, self._texts, self._look = path, ["Listing the files…"], "muted"
        self._list: RowList[Line] = RowList(lambda line, width: line)

    def body(self) -> ComposeResult:
        yield self._list

    def on_mount(self) -> None:
        self._check()

    def on_resize(self) -> None:
        self._show(self._texts, self._look)

    def _show(self, texts: list[str], look: str) -> None:
        self._texts, self._look, room = texts, look, max(20, min(self.size.width, 100) - 8)
        lines: list[Line] = []
        for text in texts:
            lines += [[(text, look)]] if width_of([text]) <= room else wrapped(text, room, look)
        self._list.show(lines)

    @work
    async def _check(self) -> None:
        pipe = asyncio.subprocess.PIPE
        arguments = ("-Pm", "genretui", "data", "check", "--", self._path.replace("\0", ""))
        command = await asyncio.create_subprocess_exec(
            sys.executable, *arguments, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe, limit=1 << 24
        )
        assert command.stdout and command.stderr
        try:
            report = asyncio.ensure_future(command.stdout.read())
            async for line in command.stderr:
                self._show([line.decode(errors="replace").strip()], "muted")
            if await command.wait():
                self._show(self._texts, "bad")
            else:
                self._show((await report).decode(errors="replace").splitlines(), "")
        finally:
            with contextlib.suppress(ProcessLookupError):
                command.kill()
