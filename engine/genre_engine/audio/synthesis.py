"""Little pieces for the demo data set: drums, bass, chords and a tune.

Each style has its groove and harmony. Key, tempo, timbre, mix and room are drawn for each piece, so that
telling the styles apart takes more than a glance at the spectrum.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from genre_engine import SAMPLE_RATE
from genre_engine.datasets.tracks import SYNTHETIC_SECONDS as SECONDS
from genre_engine.keys import keyed_generator

Wave = NDArray[np.float64]
MAJOR, MINOR, POWER = (0, 4, 7), (0, 3, 7), (0, 7, 12)
MAJOR7, MINOR7, DOMINANT = (0, 4, 7, 11), (0, 3, 7, 10), (0, 4, 7, 10)


@dataclass(frozen=True)
class Style:
    """Patterns are one bar of sixteenths: x is a hit, o a soft one; 1, 3, 5 and 8 are chord degrees."""

    bpm: tuple[int, int]
    swing: float  # how late each off-beat eighth falls, in sixteenths
    kick: str
    snare: str
    hat: str
    bass: str
    stabs: str
    ring: float  # seconds for a chord to fade
    drive: float
    harmony: tuple[tuple[int, tuple[int, ...]], ...]  # for each bar, its root and its chord


# fmt: off
STYLES = {
    "rock": Style((112, 148), 0, "x.....o.x.o.....", "....x.......x...", "x.o.x.o.x.o.x.o.",
                  "1.1.1.1.1.1.1.5.", "x.o.o.x.o.o.x.o.", 0.25, 3.0,
                  ((0, POWER), (5, POWER), (-2, POWER), (7, POWER))),
    "house": Style((118, 130), 0, "x...x...x...x...", "....o.......o...", "..x...x...x..ox.",
                   "..1...8...1...8.", "x..x..x...x..o..", 0.12, 0.4,
                   ((0, MINOR7), (-4, MAJOR7), (3, MAJOR), (-2, MAJOR))),
    "jazz": Style((120, 168), 0.66, "o.........o.....", "......o.......o.", "x...x.o.x...x.o.",
                  "1...3...5...8...", "x.....x.........", 0.45, 0.2,
                  ((2, MINOR7), (-5, DOMINANT), (0, MAJOR7), (-3, MINOR7))),
    "reggae": Style((128, 156), 0.4, "........x.......", "........x.......", "x.o.x.o.x.o.x.o.",
                    "1...1.3.5.....3.", "....x.......x.o.", 0.07, 0.5,
                    ((0, MAJOR), (2, MINOR), (0, MAJOR), (5, MAJOR))),
    "hiphop": Style((82, 98), 0.15, "x......ox.x.....", "....x.......x...", "x.o.x.o.x.ooxoo.",
                    "1......11.5.....", "x.......o.......", 0.7, 0.2,
                    ((0, MINOR7), (5, MINOR7), (-4, MAJOR7), (-5, MINOR7))),
}
# fmt: on


def _clock(seconds: float) -> Wave:
    return np.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE


def _envelope(t: Wave, fade: float) -> Wave:
    """A soft attack, an exponential decay and a soft end, so that no note clicks."""
    edges = np.minimum(1, np.minimum(t, t[-1] - t) / 0.004)
    return np.asarray(edges * np.exp(-t / fade))


@lru_cache(maxsize=64)
def _pluck(note: int, fade: float, brightness: float) -> Wave:
    """A MIDI note whose higher partials die sooner."""
    t, hz = _clock(min(4 * fade, 1.6)), 440 * 2 ** ((note - 69) / 12)
    partials = [k for k in range(1, 7) if k * hz < 0.4 * SAMPLE_RATE]
    wave = sum(
        np.sin(2 * np.pi * k * hz * t) * brightness ** (k - 1) * np.exp(-t * (k - 1) / (4 * fade)) for k in partials
    )
    return np.asarray(wave * _envelope(t, fade))


def _drums(rng: np.random.Generator) -> tuple[Wave, Wave, Wave]:
    t = _clock(0.35)
    noise = rng.standard_normal(len(t) + 2)
    sweep = rng.uniform(45, 62) * t + rng.uniform(2, 4) * (1 - np.exp(-t / 0.03))
    kick = np.sin(2 * np.pi * sweep) * _envelope(t, rng.uniform(0.06, 0.12))
    shell = np.sin(2 * np.pi * rng.uniform(160, 220) * t)
    snare = (0.22 * (noise[2:] + noise[1:-1]) + 0.4 * shell) * _envelope(t, rng.uniform(0.03, 0.07))
    hat = 0.05 * np.diff(noise, 2) * _envelope(t, rng.uniform(0.015, 0.06))
    return kick, snare, hat


def synthesize(piece: str) -> NDArray[np.float32]:
    """The piece named `<style>/<number>`."""
    style, rng = STYLES[piece.partition("/")[0]], keyed_generator("synthesis", piece)
    sixteenth, key = 15 / rng.uniform(*style.bpm), int(rng.integers(34, 43))
    brightness, first_bar = rng.uniform(0.35, 0.7), int(rng.integers(4))
    drums, bass, chords, tune = parts = np.zeros((4, int(SECONDS * SAMPLE_RATE)))
    kit = _drums(rng)

    def play(part: Wave, step: int, sound: Wave, mark: str = "x") -> None:
        late = style.swing * (0, 0.5, 1, 0.5)[step % 4]
        start = max(0, int(((step + late) * sixteenth + rng.normal(0, 0.002)) * SAMPLE_RATE))
        room = part[start : start + len(sound)]
        room += sound[: len(room)] * (0.55 if mark == "o" else 1) * rng.uniform(0.85, 1)

    for bar in range(int(SECONDS / sixteenth / 16) + 1):
        root, chord = style.harmony[(first_bar + bar) % 4]
        degrees = {"1": 0, "3": chord[1], "5": 7, "8": 12}
        stab = np.sum([_pluck(key + 24 + root + i, style.ring, brightness) for i in chord], axis=0)
        for slot in range(16):
            step = 16 * bar + slot
            for pattern, drum in zip((style.kick, style.snare, style.hat), kit, strict=True):
                if pattern[slot] != ".":
                    play(drums, step, drum, pattern[slot])
            if style.bass[slot] != ".":
                play(bass, step, _pluck(key + root + degrees[style.bass[slot]], 0.16, 0.45))
            if style.stabs[slot] != ".":
                play(chords, step, stab / len(chord), style.stabs[slot])
            if slot % 2 == 0 and rng.random() < 0.35:
                play(tune, step, _pluck(key + 36 + root + int(rng.choice(chord)), 0.2, 0.3))
    drive = style.drive * rng.uniform(0.5, 1.5)
    chords[:] = np.tanh(drive * chords) / np.tanh(drive) / (1 + 0.25 * drive)
    mix = (np.array([0.8, 0.55, 0.6, 0.2]) * rng.uniform(0.7, 1.3, 4)) @ parts
    for echo in rng.integers(500, 4000, 4):
        mix[echo:] += rng.uniform(0, 0.12) * mix[:-echo]
    mix *= np.minimum(1, (SECONDS - _clock(SECONDS)) / 0.15)
    return np.asarray(mix * rng.uniform(0.6, 0.9) / np.abs(mix).max(), np.float32)
