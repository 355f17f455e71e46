"""Measuring the hard cut-off that a codec or a low sample rate leaves in audio, and imposing one."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from genre_engine import SAMPLE_RATE
from genre_engine.audio.marks import Samples

_FFT, _FRAMES = 512, 96
_WINDOW = np.kaiser(_FFT, 12).astype(np.float32)  # its side lobes lie 90 dB down, so a loud bass hides no cut-off
_HZ_PER_BIN = SAMPLE_RATE / _FFT
# A cut-off is a fall of this much within about 500 Hz, from a level that held for about 700 Hz and never returns.
# A dull recording, or a fourth-order filter, falls by a few dB over that distance.
_FALL_DB, _FALL_BINS, _PLATEAU_BINS = 20, 12, 16
_LOWEST_HZ = 2000
# The share of the lower of two Nyquist frequencies that soxr passes unchanged.
_RESAMPLED_SHARE = 0.91


def bandwidth_of(samples: Samples, file_rate: int) -> int:
    """The frequency in Hz at which the spectrum of decoded audio ends. `file_rate` is the rate that it came from."""
    limit = min(file_rate, SAMPLE_RATE) / 2 * (1 if file_rate == SAMPLE_RATE else _RESAMPLED_SHARE)
    if len(samples) < _FFT:
        return round(limit)
    frames = sliding_window_view(samples, _FFT)[np.linspace(0, len(samples) - _FFT, _FRAMES).astype(int)]
    # A quantile, since a click or a clipped peak fills one frame's whole spectrum.
    level = 20 * np.log10(np.sort(np.abs(np.fft.rfft(frames * _WINDOW)), 0)[_FRAMES * 9 // 10] + 1e-12)
    bins = np.arange(round(_LOWEST_HZ / _HZ_PER_BIN), len(level) - _FALL_BINS)
    below = np.sort(sliding_window_view(level, _PLATEAU_BINS)[bins - _PLATEAU_BINS + 1])[:, _PLATEAU_BINS // 4]
    above = np.maximum.accumulate(level[::-1])[::-1][bins + _FALL_BINS]
    if not len(edges := np.flatnonzero(below - above > _FALL_DB)):
        return round(limit)
    start, plateau = bins[edges[0]], below[edges[0]]
    last_loud_bin = np.flatnonzero(level[: start + _FALL_BINS] > plateau - _FALL_DB / 2)[-1]
    return round(min(limit, last_loud_bin * _HZ_PER_BIN))


def low_passed(blocks: Iterable[Samples], cutoff_hz: int) -> Iterator[Samples]:
    """The audio with nothing left above `cutoff_hz`, by resampling to twice that and back."""
    down, up = soxr.ResampleStream(SAMPLE_RATE, 2 * cutoff_hz, 1), soxr.ResampleStream(2 * cutoff_hz, SAMPLE_RATE, 1)
    for block in blocks:
        yield up.resample_chunk(down.resample_chunk(block))
    yield up.resample_chunk(down.resample_chunk(np.zeros(0, np.float32), last=True), last=True)
