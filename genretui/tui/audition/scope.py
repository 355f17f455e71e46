"""One take as a waveform and a mel spectrogram, with its levels and a playhead."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray
from rich.color import Color
from rich.style import Style

from genre_engine import SAMPLE_RATE
from genretui.audition.previews import Samples, Take
from genretui.tui.theme import Ink, ink_of
from genretui.tui.widgets.lines import Line, Lines

# The bit of each dot of a Braille cell, by row and column.
_DOTS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])
_SHADES = " ░▒▓█"


def _starts(length: int, count: int) -> NDArray[np.int64]:
    return np.arange(count) * length // count


def waveform(audio: Samples, width: int, height: int) -> list[Line]:
    """The lowest to the highest sample in each column of dots. The top and bottom are full scale."""
    starts, dots = _starts(len(audio), 2 * width), 4 * height
    top, bottom = (
        ((1 - f.reduceat(audio, starts)) / 2 * dots).clip(0, dots - 1).astype(int) for f in (np.maximum, np.minimum)
    )
    rows = np.arange(dots)[:, None]
    lit = ((rows >= top) & (rows <= bottom)).reshape(height, 4, width, 2)
    codes = (lit * _DOTS[None, :, None, :]).sum((1, 3))
    return [[("".join(chr(0x2800 + code) if code else " " for code in row), "accent")] for row in codes.tolist()]


@cache
def _half_blocks(ink: Ink) -> list[list[Style]]:
    colours: list[Color] = [colour.rich_color for colour in ink.ramp]
    return [[Style(color=upper, bgcolor=lower) for lower in colours] for upper in colours]


def spectrogram(mel: NDArray[np.float32], width: int, height: int, ink: Ink | None) -> list[Line]:
    """Two bands to a row in colour; without ink, one in shades."""
    image = mel.astype(np.float64)
    for axis, count in ((0, 2 * height if ink else height), (1, width)):
        starts = _starts(image.shape[axis], count)
        sizes = np.maximum(1, np.diff(starts, append=image.shape[axis]))
        image = np.add.reduceat(image, starts, axis) / np.expand_dims(sizes, 1 - axis)
    levels = len(ink.ramp) if ink else len(_SHADES)
    rows = (image[::-1] * levels).astype(int).clip(0, levels - 1).tolist()
    if ink is None:
        return [[("".join(_SHADES[level] for level in row), "")] for row in rows]
    styles = _half_blocks(ink)
    pairs = zip(rows[::2], rows[1::2], strict=True)
    return [[("▀", styles[a][b]) for a, b in zip(upper, lower, strict=True)] for upper, lower in pairs]


def levels_of(take: Take) -> str:
    peak = f"{20 * math.log10(take.peak):.1f} dB" if take.peak else "none"
    loudness = "silent" if take.loudness is None else f"{take.loudness:.1f} LUFS"
    clipped = "<0.1%" if 0 < take.clipped < 0.001 else f"{take.clipped:.1%}"
    return f"peak {peak}  {loudness}  clip {clipped}"


class Scope(Lines):
    def __init__(self, title: str) -> None:
        super().__init__(self._lines)
        self._title = title
        self._take: Take | None = None
        self._is_selected = False
        self._position: float | None = None
        self._pictures: tuple[object, list[Line], list[Line]] = (None, [], [])

    def show_take(self, take: Take | None, *, is_selected: bool, position: float | None) -> None:
        self._take, self._is_selected, self._position = take, is_selected, position
        self.redraw()

    def _lines(self, width: int) -> list[Line]:
        title: Line = [(f"● {self._title}", "title")] if self._is_selected else [(f"○ {self._title}", "muted")]
        width = (self.app.size.width - 1) // 2 - 1  # the same for both takes, so that equal audio looks equal
        take, room = self._take, self.size.height - 3
        if take is None or room < 2 or width < 12:
            return [title]
        ink = None if self.app.no_color else ink_of(self.app)
        if self._pictures[0] != (key := (take, width, room, ink)):
            wave = max(1, room * 2 // 5)
            self._pictures = key, waveform(take.audio, width, wave), spectrogram(take.mel, width, room - wave, ink)
        if width > 60:
            title = [*title, ("  waveform, and mel bands up to 11 kHz", "muted")]
        return [title, [(levels_of(take), "")], *self._pictures[1], self._ruler(take, width), *self._pictures[2]]

    def _ruler(self, take: Take, width: int) -> Line:
        if self._position is None:
            return [("─" * width, "faint")]
        at = min(width - 1, int(self._position * SAMPLE_RATE / len(take.audio) * width))
        return [("━" * at + "●", "accent" if self._is_selected else "muted"), ("─" * (width - at - 1), "faint")]
