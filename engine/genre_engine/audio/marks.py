"""What is kept of a recording to know it again, also after it was encoded anew or cut elsewhere."""

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from genre_engine import SAMPLE_RATE

Samples = NDArray[np.float32]
# Below 2.7 kHz, which every codec keeps.
SLOWER = 4
LONGEST = 600 * SAMPLE_RATE  # samples that are marked
LANDMARK = np.dtype([("key", "<u4"), ("frame", "<u2")])
LANDMARK_HOP = 128 * SLOWER
_SIGN_SIZE, _SIGN_FRAMES = 2048, 96  # the first 18 s
_EDGES = (np.geomspace(200, 2500, 10) * _SIGN_SIZE * SLOWER / SAMPLE_RATE).astype(int)
SIGNS = _SIGN_FRAMES * (len(_EDGES) - 2)
_PEAK_SIZE, _PEAK_BINS, _REACH = 512, slice(8, 232), 11


def slowed(samples: Samples) -> Samples:
    return np.asarray(soxr.resample(samples, SLOWER, 1, "LQ"), np.float32)


def _power(slow: Samples, size: int, hop: int, bins: slice) -> Samples:
    """[frames, bins]."""
    frames = sliding_window_view(np.pad(slow, (0, max(0, size - len(slow)))), size)[::hop]
    spectrum = np.fft.rfft(frames * np.hanning(size).astype(np.float32), norm="ortho")[:, bins]
    return np.asarray(spectrum.real**2 + spectrum.imag**2, np.float32)


def signs_of(slow: Samples) -> NDArray[np.int8]:
    """Whether the difference between neighbouring bands rises or falls, after Haitsma and Kalker (2002).

    They are 0 in silence and past the end, and hold only for copies with the same start.
    """
    hop = _SIGN_SIZE // 2
    power = _power(slow[: _SIGN_SIZE + _SIGN_FRAMES * hop], _SIGN_SIZE, hop, slice(_EDGES[-1]))
    bands = np.add.reduceat(power, _EDGES[:-1], 1)
    change = np.diff(np.diff(np.log(bands + 1e-6 * bands.max() + 1e-20), axis=1), axis=0).ravel()
    return np.pad(np.sign(change) * (np.abs(change) > 1e-2), (0, SIGNS - len(change))).astype(np.int8)


def _greatest_near(values: Samples) -> Samples:
    """Along the first axis, within `_REACH` either way."""
    wide = np.pad(values, ((_REACH, _REACH), (0, 0)))
    for step in (1, 2, 4, 8, 2 * _REACH - 15):
        wide = np.maximum(wide[:-step], wide[step:])
    return wide


def landmarks_of(slow: Samples) -> NDArray[np.void]:
    """Each three successive peaks of the spectrogram, keyed by their frequencies and the gaps between them."""
    power = _power(slow, _PEAK_SIZE, LANDMARK_HOP // SLOWER, _PEAK_BINS)
    power *= np.arange(_PEAK_BINS.start, _PEAK_BINS.stop, dtype=np.float32)  # or the bass would have most peaks
    is_peak = (power == _greatest_near(_greatest_near(power).T.copy()).T) & (power > 1e-6 * power.max())
    frames, bins = np.divmod(np.flatnonzero(is_peak), power.shape[1])
    gaps = np.minimum(np.diff(frames), 15)
    marks = np.empty(max(0, len(frames) - 2), LANDMARK)
    marks["key"] = bins[:-2] | bins[1:-1] << 8 | bins[2:] << 16 | gaps[:-1] << 24 | gaps[1:] << 28
    marks["frame"] = frames[:-2]
    # A key that recurs, as in a loop or a held note, says nothing of where in the track it is.
    _, first, counts = np.unique(marks["key"], return_index=True, return_counts=True)
    return marks[first[counts <= 8]]


def tally(lags: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each lag between matching landmarks, and its votes. A true lag may fall between frames, so it has the next's."""
    values, counts = np.unique(lags, return_counts=True)
    counts[:-1] += counts[1:] * (np.diff(values) == 1)
    return values, counts
