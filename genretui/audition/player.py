"""The process that plays. A sound driver that prints, hangs or crashes then harms nothing else."""

import contextlib
import os
import threading
from collections.abc import Callable
from typing import Any

from genre_engine.errors import InputError
from genretui.audition.playback import Heard, Output, Route
from genretui.audition.speakers import Speakers, output_devices
from genretui.child import parent_connection

_REPORT_SECONDS = 0.05


def _open(route: Route, on_report: Callable[[], None]) -> Output:
    if route.kind == "speakers" or route.device is not None:
        return Speakers(route.device)
    is_remote = bool(os.environ.get("SSH_CONNECTION") or os.environ.get("SSH_TTY"))
    if route.kind == "auto" and route.port is None and not is_remote:
        with contextlib.suppress(InputError):
            return Speakers(None)
    from genretui.audition.browser import Browser

    return Browser(route.port, on_report)


def _play(connection: Any, route: Route) -> None:
    reporting, reported = threading.Lock(), None

    def report() -> None:
        nonlocal reported
        with reporting:
            if (heard := output.heard()) != reported:
                connection.send(reported := heard)

    try:
        output = _open(route, report)
    except InputError as error:
        connection.send(Heard(problem=str(error)))
        return
    while True:
        report()
        if connection.poll(_REPORT_SECONDS):
            output.apply(*connection.recv())
            connection.poll(0.01)  # time for the speakers' next block, so that the report is of this wish


def main() -> None:
    """Given a route, plays there. Given None, lists the output devices."""
    connection = parent_connection()
    with contextlib.suppress(EOFError, ConnectionError):
        if route := connection.recv():
            _play(connection, route)
        else:
            try:
                connection.send(output_devices())
            except InputError as error:
                connection.send(str(error))
    os._exit(0)  # PortAudio's own shutdown can hang on a device that has gone


if __name__ == "__main__":
    main()
