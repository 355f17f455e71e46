"""Blocks of sound for the speakers. Every change is a crossfade at the same position."""

import numpy as np

from genretui.audition.playback import FADE_SECONDS
from genretui.audition.previews import Samples


def with_soft_ends(audio: Samples, rate: int) -> Samples:
    """So that a crop neither starts nor loops with a click."""
    ramp = np.linspace(0, 1, min(int(FADE_SECONDS * rate), len(audio) // 2), dtype=np.float32)
    soft = audio.copy()
    soft[: len(ramp)] *= ramp
    soft[len(soft) - len(ramp) :] *= ramp[::-1]
    return soft


class Mixer:
    """Set `wanted` from any thread; call `block` from the audio thread."""

    def __init__(self, rate: int, wanted: Samples | None) -> None:
        self.wanted, self.loop, self.position = wanted, False, 0
        self._step = 1 / (FADE_SECONDS * rate)
        self._voices = [] if wanted is None else [(wanted, 1.0)]

    @property
    def is_over(self) -> bool:
        return not self._voices

    def block(self, frames: int) -> Samples:
        wanted, loop = self.wanted, self.loop
        if wanted is not None and not any(audio is wanted for audio, _ in self._voices):
            self._voices.append((wanted, 0.0))
        block, ticks = np.zeros(frames, np.float32), np.arange(frames)
        voices = []
        for audio, level in self._voices:
            # One voice rises as fast as the others fall, so the levels never add up to more than 1.
            levels = np.clip(level + (ticks + 1) * (self._step if audio is wanted else -self._step), 0, 1)
            positions = self.position + ticks
            block += audio[positions % len(audio)] * levels * (loop | (positions < len(audio)))
            if levels[-1] > 0 and (loop or positions[-1] + 1 < len(audio)):
                voices.append((audio, float(levels[-1])))
        self._voices = voices
        self.position = (self.position + frames) % len(voices[-1][0]) if voices else 0
        return block.clip(-1, 1)
