"""Finding the files that hold one recording. Their marks suggest pairs, and their waveforms decide."""

import contextlib
import itertools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from genre_engine import SAMPLE_RATE
from genre_engine.audio import marks
from genre_engine.audio.cache import Audio, audio_of, decoded
from genre_engine.datasets.groups import Groups
from genre_engine.datasets.tracks import Track

# Two tracks' numbers, the samples by which the first one's audio comes later, and the likeness that makes them one.
Pair = tuple[int, int, int, float]
_ENTRY = np.dtype([("key", "<u4"), ("frame", "<i2"), ("track", "<i4")])
_PARTITIONS, _BLOCK = 31, 512
_LEAST_VOTES, _NEIGHBOURS = 2, 3
_WINDOW, _SLACK = 16_380, SAMPLE_RATE // 10  # short, since two transfers of a tape drift apart
_LEAST_OVERLAP = 5 * SAMPLE_RATE
# Unrelated music stays under 0.2, and another transfer of a recording can be as low as 0.4. Signs are weaker evidence.
_ALIKE_BY_LANDMARKS, _ALIKE_BY_SIGNS = 0.35, 0.6
_hann = lru_cache(maxsize=4)(np.hanning)


def _stretches(first: Audio, second: Audio, lag: int) -> Iterator[tuple[int, int]]:
    """Where in the first track to compare: all of the overlap, and, as an edit shares less, where landmarks match."""
    start, end = max(0, lag), min(len(first), len(second) + lag)
    if end - start >= min(_LEAST_OVERLAP, 0.8 * min(len(first), len(second))):
        yield start, end
    _, here, there = np.intersect1d(first.landmarks["key"], second.landmarks["key"], return_indices=True)
    places, others = (
        a.landmarks["frame"][at].astype(int) * marks.LANDMARK_HOP for a, at in ((first, here), (second, there))
    )
    places = places[np.abs(places - others - lag) <= marks.LANDMARK_HOP].clip(start, end)
    if len(places) and np.ptp(places) >= _LEAST_OVERLAP:
        yield int(places.min()), int(places.max())


def _is_alike(first: Audio, second: Audio, lag: int, start: int, end: int, least: float) -> bool:
    """Whether the waveforms' median correlation, over up to nine places, is above `least`.

    Spectra are half whitened, so that one loud tone in common does not count as the same recording.
    """
    size, found = min(_WINDOW, end - start), list[float]()
    places = np.linspace(start, end - size, min(9, (end - start) // size)).astype(int).tolist()
    for at in places:
        if 2 * max(above := sum(value > least for value in found), len(found) - above) > len(places):
            break
        slow = np.stack([marks.slowed(first.clip(at, size, "peak")), marks.slowed(second.clip(at - lag, size, "peak"))])
        if (slow.std(1) > 1e-3).any():
            spectra = np.fft.rfft(slow * _hann(slow.shape[1]), length := 1 << slow.shape[1].bit_length())
            spectra /= np.sqrt(np.abs(spectra) + 1e-12)
            by_lag = np.abs(np.fft.ifft(spectra[0] * spectra[1].conj(), length, norm="forward"))
            reach, norms = _SLACK // marks.SLOWER, np.linalg.norm(spectra, axis=1)
            found.append(max(by_lag[:reach].max(), by_lag[-reach:].max()) / (norms.prod() + 1e-12))
    return bool(found and np.median(found) > least)


def _same_start(signs: NDArray[np.int8]) -> Iterator[Pair]:
    """Each track with the earlier one whose signs agree most. It also holds for sounds too plain for landmarks."""
    sizes = np.count_nonzero(signs, axis=1).astype(np.float32)
    for at in range(0, len(signs), _BLOCK):
        block, rows = signs[at : at + _BLOCK].astype(np.float32), slice(at, at + _BLOCK)
        best, partners = np.zeros(len(block), np.float32), np.zeros(len(block), int)
        for other in range(0, at + 1, _BLOCK):
            columns = slice(other, other + _BLOCK)
            # The constant keeps a few bits that agree by chance from beating many that mostly do.
            shares = block @ signs[columns].astype(np.float32).T / (np.minimum.outer(sizes[rows], sizes[columns]) + 16)
            shares = np.tril(shares, -1) if other == at else shares
            partners = np.where(shares.max(1) > best, other + shares.argmax(1), partners)
            best = np.maximum(best, shares.max(1))
        yield from ((int(partners[row]), at + int(row), 0, _ALIKE_BY_SIGNS) for row in np.flatnonzero(best > 0.35))


def _votes(entries: NDArray[np.void]) -> NDArray[np.int64]:
    """For landmarks with one key: both tracks and the lag, in 23, 23 and 17 bits."""
    entries = entries[np.argsort(entries["key"], kind="stable")]
    votes = []
    for step in range(1, _NEIGHBOURS + 1):
        at = np.flatnonzero(entries["key"][:-step] == entries["key"][step:])
        first, second = entries[at], entries[at + step]
        lags = first["frame"].astype(np.int64) - second["frame"] + (1 << 16)
        votes.append(first["track"].astype(np.int64) << 40 | second["track"].astype(np.int64) << 17 | lags)
    return np.concatenate(votes)


def _same_landmarks(votes: NDArray[np.int64]) -> Iterator[Pair]:
    """Each pair's most voted lags first."""
    values, counts = marks.tally(votes)
    enough = np.flatnonzero(counts >= _LEAST_VOTES)
    ranked = values[enough[np.lexsort((-counts[enough], values[enough] >> 17))]].tolist()
    for pair, lags in itertools.groupby(ranked, lambda vote: vote >> 17):
        for vote in itertools.islice(lags, 3):
            lag = (vote % (1 << 17) - (1 << 16)) * marks.LANDMARK_HOP
            yield *divmod(pair, 1 << 23), lag, _ALIKE_BY_LANDMARKS


def suggested_pairs(tracks: Sequence[Track], tick: Callable[[], object]) -> Iterator[Pair]:
    """Landmarks wait on disk, parted by key, so that only a small share of them is ever in memory."""
    signs = np.zeros((len(tracks), marks.SIGNS), np.int8)
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(_PARTITIONS)]
        for at in range(0, len(tracks), 64):
            tick()
            parts = []
            for number, audio in enumerate(map(decoded, tracks[at : at + 64]), at):
                signs[number] = audio.signs
                parts.append(part := np.empty(len(audio.landmarks), _ENTRY))
                part["key"], part["frame"], part["track"] = audio.landmarks["key"], audio.landmarks["frame"], number
            entries = np.concatenate(parts)
            homes = entries["key"] % _PARTITIONS
            for home, file in enumerate(files):
                file.write(entries[homes == home].tobytes())
        votes = [_votes(np.frombuffer(file.read(), _ENTRY)) for file in files if not file.seek(0)]
    yield from _same_start(signs)
    yield from _same_landmarks(np.concatenate(votes))


def find_copies(tracks: Sequence[Track], tick: Callable[[], object] = lambda: None) -> dict[str, str]:
    """For each file that shares its recording with another, the least digest among them."""
    tracks, groups = sorted(tracks, key=lambda track: track.digest), Groups()
    for first, second, lag, least in suggested_pairs(tracks, tick):
        tick()
        one, other = tracks[first], tracks[second]
        if groups.root(one.digest) != groups.root(other.digest):
            pair = audio_of(one), audio_of(other), lag
            if any(_is_alike(*pair, *ends, least) for ends in _stretches(*pair)):
                groups.join(one.digest, other.digest)
    return groups.joined()
