"""Playing previews from the command line, with a few keys if there is a terminal."""

import contextlib
import os
import select
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator, Sequence

from genretui import api
from genretui.audition.playback import Route
from genretui.audition.previews import Request
from genretui.cli.console import say

_KEY_SECONDS = 0.05
_STEPS = {"n": 1, "p": -1}


@contextlib.contextmanager
def _keys() -> Iterator[Callable[[], str]]:
    """A function that waits a moment for a key."""

    def key() -> str:
        if not sys.stdin.isatty():
            time.sleep(_KEY_SECONDS)
        elif select.select([sys.stdin], [], [], _KEY_SECONDS)[0]:
            return os.read(sys.stdin.fileno(), 1).decode(errors="ignore")
        return ""

    with contextlib.ExitStack() as stack:
        if sys.stdin.isatty():
            stack.callback(termios.tcsetattr, sys.stdin, termios.TCSADRAIN, termios.tcgetattr(sys.stdin))
            tty.setcbreak(sys.stdin)
            say("Keys: space stops and plays, b switches between original and augmented, l loops, n next, p back, q.")
        yield key


def listen(session: "api.Audition", requests: Sequence[Request], route: Route) -> None:
    """Play each preview once, in order."""
    heard = session.connect(route)
    if heard.problem:
        raise api.InputError(heard.problem)
    say(f"The sound goes to the {heard.where}.")
    if heard.address:
        say(f"From another machine, first run:  {heard.ssh_line}")
        say(f"Open:  {heard.address}")
    index = 0
    with _keys() as key:
        while index < len(requests):
            preview = session.render(requests[index])
            session.load(preview)
            session.play()
            count = f"{index + 1}/{len(requests)} " * (len(requests) > 1)
            step = _attend(session, key, f"{count}{preview.request.track.name}: {preview.drawn}")
            if step is None:
                return
            index = max(0, index + step)


def _attend(session: "api.Audition", key: Callable[[], str], title: str) -> int | None:
    """Until the preview ends or is left. Returns the step to the next one, or None to quit."""
    said = ""
    while True:
        heard, wish = session.heard, session.wish
        if heard.problem:
            raise OSError(0, heard.problem)
        if wish.playing and heard.ended == wish.start:
            if not said.startswith("Playing"):
                say(f"Played {title}")
            return 1
        now = f"Waiting: {heard.waiting}" if heard.waiting else ""
        if heard.playing and heard.serial == wish.serial:
            now = f"Playing {title if wish.side else 'the original'}{', in a loop' * wish.loop}"
        if now and now != said:
            say(said := now)
        match key():
            case "q":
                return None
            case "n" | "p" as pressed:
                return _STEPS[pressed]
            case " " if session.is_on:
                session.stop()
            case " ":
                session.play()
            case "b":
                session.switch(1 - wish.side)
            case "l":
                session.set_loop(not wish.loop)
