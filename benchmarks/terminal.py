"""The real `genretui`, or another command, on a pseudo-terminal, as SSH would carry it."""

import contextlib
import os
import pty
import re
import select
import sys
import termios
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from benchmarks.bench import GENRETUI

_ESCAPES = re.compile(rb"\x1b\[[0-9;?<>=$ ]*[A-Za-z]")
UP, DOWN, RIGHT, LEFT, HOME, END = (f"\x1b[{letter}" for letter in "ABCDHF")
BARE_APP = (sys.executable, str(Path(__file__).with_name("peers") / "bare_app.py"))


class Terminal:
    def __init__(self, folder: Path, command: Sequence[str] = tuple(GENRETUI)) -> None:
        """It works in `folder`, at 160×45."""
        self.began = time.time()
        self._fd, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (45, 160))
        env = os.environ | {"TERM": "xterm-256color"}
        self.process = psutil.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env, cwd=folder)
        os.close(theirs)

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):  # the terminal closes as it ends
            self.send("q")
            self.drain(5)
        with contextlib.suppress(psutil.NoSuchProcess):
            self.process.kill()  # an open dialog takes the key
        self.process.wait()
        os.close(self._fd)

    def send(self, keys: str) -> float:
        sent = time.time()
        os.write(self._fd, keys.encode())
        return sent

    def drain(self, seconds: float) -> int:
        """The number of bytes that came in that time."""
        count, deadline = 0, time.time() + seconds
        while select.select([self._fd], [], [], max(0, deadline - time.time()))[0]:
            count += len(os.read(self._fd, 1 << 16))
        return count

    def expect(self, pattern: str, patience: float = 90) -> tuple[float, str]:
        """When text that matches had arrived, and that text."""
        seen, text, deadline = b"", "", time.time() + patience
        while time.time() < deadline and select.select([self._fd], [], [], max(0, deadline - time.time()))[0]:
            seen = seen[-8000:] + os.read(self._fd, 1 << 16)
            arrived = time.time()
            if found := re.search(pattern, text := _ESCAPES.sub(b"", seen).decode(errors="ignore")):
                return arrived, found[0]
        raise TimeoutError(f"no {pattern!r} in {patience} s; last came {' '.join(text.split())[-500:]!r}")

    def respond(self, keys: str, pattern: str, rest: float = 0.12) -> float:
        """Seconds from a key press to the text that it brings."""
        self.drain(rest)
        sent = self.send(keys)
        return self.expect(pattern)[0] - sent

    def design(self, preset: Path, runs: int) -> float:
        """From the dialog of an empty store, open a preset. Returns the seconds until its runs are counted."""
        self.expect("Nothing")
        self.respond(END + UP + "\r", "The preset's file")
        self.respond(str(preset), re.escape(preset.name))
        return self.respond("\r", rf"· {runs:,} runs? · \d+ done")
