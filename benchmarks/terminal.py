"""The real `genretui` on a pseudo-terminal, as SSH would carry it."""

import os
import pty
import re
import select
import subprocess
import termios
import time

import psutil

from benchmarks.bench import GENRETUI

_ESCAPES = re.compile(rb"\x1b\[[0-9;?<>=$ ]*[A-Za-z]")
UP, DOWN, RIGHT, LEFT = "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D"


class Terminal:
    def __init__(self, columns: int = 160, rows: int = 45) -> None:
        self.began = time.time()
        self._fd, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (rows, columns))
        env = os.environ | {"TERM": "xterm-256color"}
        self.process = psutil.Popen([GENRETUI], stdin=theirs, stdout=theirs, stderr=theirs, env=env)
        os.close(theirs)

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        self.send("q")
        try:
            while self.process.poll() is None:
                self.drain(0.1)
        except OSError:  # the terminal has closed
            self.process.wait(10)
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

    def expect(self, pattern: str) -> tuple[float, str]:
        """When text that matches had arrived, and that text."""
        seen, deadline = b"", time.time() + 90
        while select.select([self._fd], [], [], max(0, deadline - time.time()))[0]:
            seen = seen[-200_000:] + os.read(self._fd, 1 << 16)
            arrived = time.time()
            if found := re.search(pattern, _ESCAPES.sub(b"", seen).decode(errors="ignore")):
                return arrived, found[0]
        raise subprocess.TimeoutExpired(pattern, 90)

    def respond(self, keys: str, pattern: str, rest: float = 0.12) -> float:
        """Seconds from a key press to the text that it brings."""
        self.drain(rest)
        sent = self.send(keys)
        return self.expect(pattern)[0] - sent
