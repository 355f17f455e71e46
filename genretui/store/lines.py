"""Files that only grow, a line at a time. A line torn by a crash or a full disk is passed over."""

import contextlib
import json
import os
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Event = dict[str, Any]


def append_line(path: Path, line: str) -> None:
    try:
        with path.open("ab+") as file:
            size = file.tell()
            torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write(b"\n" * torn + line.encode(errors="backslashreplace") + b"\n")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def append_event(path: Path, event: str, **fields: object) -> None:
    append_line(path, json.dumps({"event": event, "time": round(time.time(), 3), **fields}))


def log_line(text: str) -> str:
    return f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {text}"


def without_date(line: str) -> str:
    return re.sub(r"^\d{4}-\d\d-\d\d ", "", line)


class Tail:
    """Gives each whole line of a growing file once. `keep_bytes` skips all but the end of a long backlog."""

    def __init__(self, path: Path, keep_bytes: int | None = None) -> None:
        self.path, self._keep = path, keep_bytes
        self._offset, self._opening = 0, b""
        self.restarted = False  # the last read found another file, and began again

    def skip_to_end(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._offset = self.path.stat().st_size

    def lines(self, most_bytes: int = -1) -> list[str]:
        try:
            with self.path.open("rb") as file:
                size, opening = os.fstat(file.fileno()).st_size, file.read(128)
                self.restarted = size < self._offset or not opening.startswith(self._opening)
                self._offset, self._opening = 0 if self.restarted else self._offset, opening
                if self._keep is not None and size - self._offset > self._keep:
                    file.seek(max(0, size - self._keep - 1))
                    file.readline()
                    self._offset = file.tell()
                file.seek(self._offset)
                whole, newline, _ = file.read(most_bytes).rpartition(b"\n")
        except FileNotFoundError:
            self.restarted, self._offset, self._opening = self._offset > 0, 0, b""
            return []
        self._offset += len(whole) + len(newline)
        return whole.decode(errors="replace").split("\n") if newline else []

    def events(self, kind: str, most_bytes: int = -1) -> list[Event]:
        return events_in(self.lines(most_bytes), kind)


def events_in(lines: Iterable[str | bytes], kind: str) -> list[Event]:
    found = []
    for line in lines:
        try:
            event = json.loads(line)
        except ValueError:
            continue
        if isinstance(event, dict) and event.get("event") == kind:
            found.append(event)
    return found
