"""Finding file formats that give a track's label away, and the bandwidth that hides them.

A model that can tell 16 kbit/s from 64 kbit/s scores well on labels that differ so, without hearing any music.
"""

import bisect
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from genre_engine import SAMPLE_RATE
from genre_engine.datasets.findings import FileFacts
from genre_engine.datasets.tracks import Track

# Each genre's files.
FilesByGenre = Mapping[str, Sequence[FileFacts]]
# A trait predicts a genre if it is this much more common there than elsewhere, or less so but far beyond chance.
_LARGE_GAP, _SMALL_GAP, _STANDARD_ERRORS = 0.5, 0.2, 4
# Closer values count as the same: one encoder's cut-off varies so with the music, as does a variable bit rate.
_SAME_HZ, _SAME_BIT_RATE_RATIO = 600, 1.8
_STEP_HZ = 100
_EIGHT_BIT_CODECS = ("pcm_u8", "pcm_s8")
# Of the highest frequency that a file could hold. Resampling alone leaves 0.9 of it.
_CUT_OFF_SHARE = 0.8


def files_by_genre(tracks: Sequence[Track], facts: Mapping[str, FileFacts]) -> FilesByGenre:
    found: dict[str, list[FileFacts]] = {}
    for track in tracks:
        found.setdefault(track.genre, []).append(facts[track.digest])
    return dict(sorted(found.items())) if len(found) > 1 else {}


def _gap(count: int, size: int, count_elsewhere: int, size_elsewhere: int) -> float:
    """By how much a trait is more common in one group of files than in the rest, or 0 if that predicts nothing."""
    gap, share = count / size - count_elsewhere / size_elsewhere, (count + count_elsewhere) / (size + size_elsewhere)
    error = math.sqrt(share * (1 - share) * (1 / size + 1 / size_elsewhere))
    is_large = gap >= _LARGE_GAP and min(count, size_elsewhere - count_elsewhere) > 1
    return gap if is_large or gap >= max(_SMALL_GAP, _STANDARD_ERRORS * error) else 0


def _by_category(files: FilesByGenre, trait: Callable[[FileFacts], str]) -> Iterator[str]:
    totals = Counter(trait(one) for own in files.values() for one in own)
    for genre, own in files.items():
        for value, count in sorted(Counter(map(trait, own)).items()):
            elsewhere, others = totals[value] - count, totals.total() - len(own)
            if _gap(count, len(own), elsewhere, others):
                yield f"{count / len(own):.0%} of {genre} is {value}, and {elsewhere / others:.0%} of the rest"


def _separations(values: Mapping[str, Sequence[float]], margin: float) -> Iterator[tuple[str, float, int]]:
    """Each genre whose values lie apart from the others' by over `margin`: a typical one, and −1 if lower, else 1."""
    for side in (-1, 1):
        every = sorted(-side * value for own in values.values() for value in own)
        for genre, unsorted in values.items():
            own, others = sorted(-side * value for value in unsorted), len(every) - len(unsorted)
            gaps = []
            for threshold in set(own) if others else ():
                count = bisect.bisect(own, threshold)
                elsewhere = bisect.bisect(every, threshold + margin) - bisect.bisect(own, threshold + margin)
                gaps.append((_gap(count, len(own), elsewhere, others), count))
            if gaps and max(gaps)[0]:
                yield genre, -side * own[max(gaps)[1] // 2], side


def _bandwidths(files: FilesByGenre, limit_hz: float = math.inf) -> dict[str, list[float]]:
    return {genre: [min(one.bandwidth_hz, limit_hz) for one in own] for genre, own in files.items()}


def rate_giveaways(files: FilesByGenre) -> list[str]:
    """Resampling removes these, except for what they do to the bandwidth."""
    return list(_by_category(files, lambda one: f"at {one.rate:,} Hz"))


def bandwidth_giveaways(files: FilesByGenre) -> list[str]:
    return [
        f"much of {genre} has a bandwidth of {hz / 1000:.1f} kHz, {'above' if side > 0 else 'below'} that of the rest"
        for genre, hz, side in _separations(_bandwidths(files), _SAME_HZ)
    ]


def _encoding_of(file: FileFacts) -> str:
    """Lossless codecs leave no trace of their own, so they count as one, unless they have only eight bits."""
    if file.bit_rate:
        return file.codec
    return "8-bit PCM" if file.codec in _EIGHT_BIT_CODECS else "lossless"


def _earlier_codecs(files: FilesByGenre) -> Iterator[str]:
    """A lossless file that ends well below what its sample rate allows was probably converted from a lossy one."""

    def is_cut_off(file: FileFacts) -> bool:
        return file.bandwidth_hz < _CUT_OFF_SHARE * min(file.rate, SAMPLE_RATE) / 2

    # A low sample rate hides whatever cut-off there was, so such a file is no evidence either way.
    telling = {
        genre: [one for one in own if not one.bit_rate and (is_cut_off(one) or one.rate >= SAMPLE_RATE)]
        for genre, own in files.items()
    }
    for genre, hz, side in _separations(_bandwidths(telling), _SAME_HZ):
        if side < 0 and hz < _CUT_OFF_SHARE * SAMPLE_RATE / 2:
            yield f"much of {genre} is lossless but ends at {hz / 1000:.1f} kHz, as after a lossy codec"


def codec_giveaways(files: FilesByGenre) -> list[str]:
    """No filter removes these."""
    rates = {
        genre: [math.log(round(one.bit_rate, -3) or 1) for one in own if one.bit_rate] for genre, own in files.items()
    }
    return [
        *_by_category(files, _encoding_of),
        *_earlier_codecs(files),
        *(
            f"much of {genre} has {math.exp(rate) / 1000:.0f} kbit/s a channel, {'more' if side > 0 else 'less'} "
            "than the rest"
            for genre, rate, side in _separations(rates, math.log(_SAME_BIT_RATE_RATIO))
        ),
    ]


def common_bandwidth_hz(files: FilesByGenre) -> int:
    """Where to low-pass every file so that no bandwidth predicts a genre, or 0 if none does.

    A stray file with a far lower cut-off predicts nothing, and so does not pull the others down to it.
    """
    if not bandwidth_giveaways(files):
        return 0
    every = [one.bandwidth_hz for own in files.values() for one in own]
    limit = max(every)
    while any(_separations(_bandwidths(files, limit), _SAME_HZ)):
        limit -= _STEP_HZ
    return min(hz for hz in every if hz >= limit - 2 * _SAME_HZ) // _STEP_HZ * _STEP_HZ
