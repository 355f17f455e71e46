"""One listener's previews and playback."""

import contextlib
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from genre_engine.errors import InputError
from genretui.audition.playback import AUGMENTED, ORIGINAL, Heard, Route, Wish
from genretui.audition.previews import Preview, Request, Samples
from genretui.child import Child

_PLAYER = "genretui.audition.player"

# Previews are for the ear: they stay off the cards, and off most of the cores.
_VARIABLES = {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Audition:
    """`render` and `connect` take time; the rest return at once. `on_heard` is called from another thread."""

    def __init__(self, on_heard: Callable[[Heard], object] = lambda heard: None) -> None:
        self.heard, self.wish, self.matched = Heard(), Wish(), False
        self.preview: Preview | None = None
        self._on_heard = on_heard
        self._renderer: Child | None = None
        self._player: Child | None = None
        self._rendering, self._changed = threading.Lock(), threading.Condition()
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        self._replace_player(None)
        if self._renderer:
            self._renderer.close()

    def render(self, request: Request) -> Preview:
        with self._rendering:
            if self._closed:
                raise InputError("the audition is closed")
            if self._renderer is None or not self._renderer.is_alive:
                self._renderer = Child("genretui.audition.renderer", _VARIABLES)
            self._renderer.send(request)
            answer: Preview | str = self._renderer.receive()
        if isinstance(answer, str):
            raise InputError(answer)
        return answer

    @staticmethod
    def devices() -> list[str]:
        """The output devices as they are now."""
        with contextlib.closing(Child(_PLAYER, _VARIABLES)) as child:
            child.send(None)
            answer: list[str] | str = child.receive()
        if isinstance(answer, str):
            raise InputError(answer)
        return answer

    def connect(self, route: Route) -> Heard:
        """Send the sound there from now on. If that fails, `heard.problem` says why."""
        player = Child(_PLAYER, _VARIABLES)
        self._replace_player(player)
        try:
            player.send(route)
            self._hear(player, player.receive())
        except InputError as error:
            self._hear(player, Heard(problem=str(error)))
        heard = self.heard
        if not heard.problem:
            for work in (self._listen, self._tell):
                threading.Thread(target=work, args=[player], daemon=True).start()
        return heard

    def _replace_player(self, player: Child | None) -> None:
        with self._changed:
            if self.heard.where and not self.is_on:
                self.wish = replace(self.wish, playing=False)
            earlier, self._player = self._player, player
            self._changed.notify_all()
        if earlier:
            earlier.close()

    def _hear(self, player: Child, heard: Heard) -> None:
        if player is self._player:
            self.heard = heard
            self._on_heard(heard)

    def _listen(self, player: Child) -> None:
        try:
            while True:
                self._hear(player, player.receive())
        except InputError as error:
            self._hear(player, Heard(problem=str(error)))

    def _tell(self, player: Child) -> None:
        """Send the latest wish, with the audio that the player lacks."""
        told: Wish | None = None
        sent: dict[int, Samples] = {}
        with contextlib.suppress(InputError):
            while True:
                with self._changed:
                    while self.wish == told and player is self._player:
                        self._changed.wait()
                    if player is not self._player:
                        return
                    told, preview = self.wish, self.preview
                takes = {ORIGINAL: preview.original.audio, AUGMENTED: preview.augmented.audio} if preview else {}
                new = {side: audio for side, audio in takes.items() if sent.get(side) is not audio}
                player.send((told, new))
                sent = takes

    def _change(self, **changes: Any) -> None:
        with self._changed:
            gains = (1.0, 1.0)
            if self.preview:
                gain = self.preview.matching_gain if self.matched else 1
                # Both come down alike if either would pass full scale.
                peak = max(1, self.preview.original.peak, gain * self.preview.augmented.peak)
                gains = (1 / peak, gain / peak)
            self.wish = replace(self.wish, serial=self.wish.serial + 1, gains=gains, **changes)
            self._changed.notify_all()

    @property
    def is_on(self) -> bool:
        """Whether sound is asked for. `heard.playing` says whether there is any."""
        return self.wish.playing and self.heard.ended != self.wish.start and not self.heard.problem

    def load(self, preview: Preview) -> None:
        """Playback goes on from the same position."""
        with self._changed:
            if self.preview and self.preview.request.crop == preview.request.crop:
                preview = replace(preview, original=self.preview.original)  # so it is not sent or drawn again
            self.preview = preview
            self._change(title=preview.request.track.name, label=self._label(self.wish.side))

    def _label(self, side: int) -> str:
        return f"B: {self.preview.drawn}" if side == AUGMENTED and self.preview else "A: original"

    def play(self) -> None:
        """From the start."""
        if self.preview:
            self._change(playing=True, start=self.wish.start + 1)

    def stop(self) -> None:
        self._change(playing=False)

    def switch(self, side: int, label: str | None = None) -> None:
        """A blind test gives a `label` that keeps the side a secret."""
        self._change(side=side, label=label or self._label(side))

    def set_loop(self, loop: bool) -> None:
        self._change(loop=loop)

    def set_matched(self, matched: bool) -> None:
        self.matched = matched
        self._change()
