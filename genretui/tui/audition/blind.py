"""The ABX test. It hides the pictures, which would give X away."""

from textual.app import ComposeResult
from textual.binding import Binding

from genretui import api
from genretui.audition.abx import TRIALS, Abx
from genretui.audition.playback import AUGMENTED, ORIGINAL
from genretui.tui.widgets.dialogs import Dialog
from genretui.tui.widgets.lines import Line, Lines, wrapped


class BlindTest(Dialog[None]):
    BINDINGS = [
        *(Binding(key, f"listen('{key.upper()}')") for key in "abx"),
        Binding("left", f"answer({ORIGINAL})"),
        Binding("right", f"answer({AUGMENTED})"),
        Binding("m", "match"),
    ]

    def __init__(self, session: api.Audition) -> None:
        keys = "a b x listen   ← X is A   → X is B   m match loudness   esc leave"
        super().__init__("Can you hear it? A is the original, B is augmented, and X is one of them.", keys)
        self._session, self.test, self._listening = session, Abx(), ""
        self.status = Lines(self._status_lines)

    def body(self) -> ComposeResult:
        yield self.status

    def on_mount(self) -> None:
        self._session.stop()

    def _status_lines(self, width: int) -> list[Line]:
        if self.test.is_over:
            return [[], *wrapped(self.test.verdict, width, "title"), []]
        heard = self._session.heard
        sound = f"playing {self._listening}" if heard.playing else heard.problem or heard.waiting or "silent"
        matched = f"loudness {'matched' if self._session.matched else 'not matched'}"
        return [
            [],
            [(f"Trial {self.test.answered + 1} of {TRIALS}", "title")],
            *wrapped(f"{sound} · {matched}", width),
            [],
        ]

    def action_listen(self, name: str) -> None:
        self._listening = name
        self._session.switch({"A": ORIGINAL, "B": AUGMENTED}.get(name, self.test.hidden), name)
        if not self._session.is_on:
            self._session.play()
        self.status.redraw()

    def action_answer(self, side: int) -> None:
        self._session.stop()
        self.test.answer(side)
        self.status.redraw()

    def action_match(self) -> None:
        self._session.set_matched(not self._session.matched)
        self.status.redraw()
