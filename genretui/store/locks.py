"""File locks. The kernel drops one when its holder dies, however it dies, so a lock also shows who is alive."""

import fcntl
import os
import time
from pathlib import Path
from typing import Self


class Lock:
    """An exclusive lock that is held. A child process that inherits `fd` holds it too."""

    def __init__(self, fd: int) -> None:
        self.fd = fd

    def release(self) -> None:
        if self.fd >= 0:
            os.close(self.fd)
            self.fd = -1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def lock(path: Path) -> Lock:
    """Wait for the lock."""
    held = Lock(os.open(path, os.O_RDWR | os.O_CREAT, 0o666))
    try:
        fcntl.flock(held.fd, fcntl.LOCK_EX)
    except BaseException:
        held.release()
        raise
    return held


def try_lock(path: Path, seconds: float = 0) -> Lock | None:
    """The lock, or None if another holds it for all of `seconds`."""
    held, deadline = Lock(os.open(path, os.O_RDWR | os.O_CREAT, 0o666)), time.monotonic() + seconds
    while not _take(held.fd, fcntl.LOCK_EX):
        if time.monotonic() >= deadline:
            held.release()
            return None
        time.sleep(0.02)
    return held


def is_held(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not _take(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _take(fd: int, mode: int) -> bool:
    try:
        fcntl.flock(fd, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
