"""Timing work within a process. It imports nothing that a peer's script would have to wait for."""

import time
from collections.abc import Callable


def once(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def warm(work: Callable[[], object], seconds: float) -> float:
    """The mean seconds of `work` after its first time, over at least `seconds`."""
    work()
    times = [once(work)]
    while sum(times) < seconds:
        times += [once(work) for _ in range(len(times) // 2 + 1)]
    return sum(times) / len(times)
