"""The terminal interface. It asks and shows; `genretui.api` does."""

import sys

from genretui import api


def open_tui(store: api.Store) -> str | None:
    """Run the app, and return what it has to say on leaving."""
    from genretui.tui.app import Genretui

    sys.setswitchinterval(0.001)  # a thread that reads the store must not keep a key press waiting
    return Genretui(store).run()
