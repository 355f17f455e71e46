"""Cutting groups of tracks into parts of given sizes, genre by genre."""

import contextlib
from collections import Counter
from collections.abc import Mapping, Sequence

from genre_engine.datasets.tracks import SPLITS, Track, listed
from genre_engine.errors import InputError
from genre_engine.keys import keyed_uniform

# Raised whenever the same files would be split otherwise.
SPLIT_VERSION = 2
_SEGMENTS, _ATTEMPTS = 6, 8
LEAKY_NOTICE = (
    "Leaky: segments of one song are in both training and test, so these scores overstate. They count segments, and "
    "validation is the test part."
)
TrackGroups = Mapping[str, Sequence[Track]]


class TooSmall(InputError):
    """A genre that cannot be in every part. The message does not say what to do, which depends on the data set."""

    def __init__(self, genres: Sequence[str], tracks: int, groups: int, parts: int) -> None:
        self.is_grouped = groups < tracks or groups >= parts  # whether groups, and not tracks, are what it lacks
        size = f"{tracks} track{'s' * (tracks != 1)}"
        size += f" in {groups} group{'s' * (groups != 1)} by artist, song or recording" * self.is_grouped
        others = f"; so is {listed(genres[1:])}" * (len(genres) > 1)
        super().__init__(f'the genre "{genres[0]}" is too small to split {parts} ways, with {size}{others}')


def cut(groups: TrackGroups, shares: Mapping[str, float], seed: int) -> dict[str, dict[str, Sequence[Track]]]:
    """Each part's groups. Every genre is in every part, or it raises `TooSmall`."""
    for attempt in range(_ATTEMPTS):  # groups that span genres can lead one order into a corner
        with contextlib.suppress(TooSmall):
            return _cut(groups, shares, seed, attempt)
    return _cut(groups, shares, seed, 0)


def _cut(
    groups: TrackGroups, shares: Mapping[str, float], seed: int, attempt: int
) -> dict[str, dict[str, Sequence[Track]]]:
    """Groups go, largest first, to the part that is furthest behind in their genres (Sainte-Laguë's rule)."""
    sizes = {key: Counter(track.genre for track in group) for key, group in groups.items()}
    to_come = Counter(genre for own in sizes.values() for genre in own)
    placed = {genre: dict.fromkeys(shares, 0) for genre in to_come}
    parts: dict[str, dict[str, Sequence[Track]]] = {part: {} for part in shares}
    order = sorted(groups, key=lambda key: keyed_uniform(seed, "split", attempt, key))
    for key in order if attempt else sorted(order, key=lambda key: (-len(sizes[key]), -len(groups[key]))):
        costs = dict.fromkeys(shares, 0.0)
        for genre, size in sizes[key].items():
            counts = placed[genre]
            # When a genre has no group to spare, each must go to a part that has none of it.
            is_scarce = to_come[genre] <= len(shares) and to_come[genre] <= list(counts.values()).count(0)
            for part, count in counts.items():
                costs[part] += size * (count + size / 2) / shares[part] + 1e15 * (is_scarce and count > 0)
        part = min(costs, key=lambda part: (costs[part], len(parts[part])))
        parts[part][key] = groups[key]
        for genre, size in sizes[key].items():
            placed[genre][part] += size
            to_come[genre] -= 1
    if small := sorted(genre for genre, counts in placed.items() if not all(counts.values())):
        raise TooSmall(small, sum(placed[small[0]].values()), sum(small[0] in s for s in sizes.values()), len(shares))
    return parts


def shuffled_segments(tracks: Sequence[Track]) -> list[Track]:
    """Goemans's likely protocol: six segments of each file, and a tenth of each genre's segments for the test.

    There is no third part, so that tenth is the validation part too.
    """
    pieces = [t._replace(name=f"{t.name}#{n + 1}", split="train", segment=n) for t in tracks for n in range(_SEGMENTS)]
    by_genre: dict[str, list[Track]] = {}
    for piece in sorted(pieces, key=lambda piece: keyed_uniform("segments", piece.name)):
        by_genre.setdefault(piece.genre, []).append(piece)
    result = []
    for same in by_genre.values():
        held = max(1, round(len(same) / 10))
        result += [*same[held:], *(piece._replace(split=split) for piece in same[:held] for split in SPLITS[1:])]
    return result
