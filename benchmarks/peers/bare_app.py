"""The least that a Textual app with a list can be."""

from textual.app import App, ComposeResult
from textual.widgets import OptionList


class Bare(App[None]):
    BINDINGS = [("q", "quit")]

    def compose(self) -> ComposeResult:
        yield OptionList(*(f"line {number} " for number in range(40)))


if __name__ == "__main__":
    Bare().run()
