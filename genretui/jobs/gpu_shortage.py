"""Going on after a GPU has run out of memory, or was taken by another process."""

import time
import traceback
from collections.abc import Callable

from genre_engine.errors import InputError, cause_of
from genre_engine.gpu_errors import is_gpu_busy, is_out_of_memory
from genretui.jobs.monitor import Monitor
from genretui.text import gigabytes

# NVML counts the worker's own CUDA context and the driver's share as used.
_OWN_BYTES = 1_500_000_000
# The work is tried again once this much more is free, or after a while, in case its own need has changed.
_ENOUGH_MORE_BYTES, _RETRY_SECONDS = 500_000_000, 60.0
_BUSY_RETRY_SECONDS, _POLL_SECONDS = 5.0, 0.25


def with_enough_memory[T](
    work: Callable[[], T], release: Callable[[], None], check_wanted: Callable[[], None], monitor: Monitor, advice: str
) -> T:
    """Do the work, again if need be: first with less held on the GPU, then whenever other programs make room.

    `release` frees all that the worker holds on the GPU. `check_wanted` raises to give up.
    """
    is_first = True
    while True:
        try:
            return work()
        except Exception as error:
            if not (is_out_of_memory(error) or is_gpu_busy(error)):
                raise
            is_busy, cause = is_gpu_busy(error), cause_of(error)
            traceback.clear_frames(error.__traceback__)  # they hold the step's tensors
        monitor.say(f"the GPU has no room for this work ({cause})")
        release()
        card = monitor.card
        free, total = (card.free_bytes(), card.total_bytes()) if card else (None, None)
        if is_busy:
            _wait(monitor, check_wanted, "its GPU, which another process holds exclusively", _BUSY_RETRY_SECONDS, None)
        elif is_first:
            is_first = False
        elif free is None or total is None or total - free <= _OWN_BYTES:
            size = f"{gigabytes(total)} of " if total else ""
            raise InputError(f"the run does not fit in the {size}memory of its GPU; {advice}")
        else:
            reason = f"more than {gigabytes(free)} free on its GPU, whose other programs hold the rest"
            _wait(monitor, check_wanted, reason, _RETRY_SECONDS, free + _ENOUGH_MORE_BYTES)


def _wait(monitor: Monitor, check_wanted: Callable[[], None], reason: str, seconds: float, free: int | None) -> None:
    """Meanwhile the runs show as queued, with the reason."""
    state, deadline = monitor.state, time.monotonic() + seconds
    before, state.serving, state.waiting_for = (state.serving, state.waiting_for), [], reason
    monitor.say(f"waiting for {reason}")
    try:
        while time.monotonic() < deadline:
            check_wanted()
            if free and monitor.card and (monitor.card.free_bytes() or 0) >= free:
                return
            time.sleep(_POLL_SECONDS)
    finally:
        state.serving, state.waiting_for = before
