"""Splits that keep a recording, and an artist, on one side."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from genre_engine.datasets.tracks import SPLITS, Track, listed
from genre_engine.errors import InputError
from genre_engine.keys import keyed_uniform

_SEGMENTS = 6
LEAKY_NOTICE = (
    "Leaky: segments of one song are in both training and test, so these scores overstate. They count segments, and "
    "validation is the test part."
)


def complete_split(tracks: Sequence[Track], fractions: Sequence[float], seed: int) -> tuple[list[Track], list[str]]:
    """Keep the parts that the data gives and cut the others from training. Also returns notices."""
    tracks, notices = _without_leaks([replace(track, split=track.split or "train") for track in tracks])
    given = [track for track in tracks if track.split != "train"]
    pool = [track for track in tracks if track.split == "train"]
    if not pool:
        raise InputError("has no training track that is not also a validation or test track")
    taken = {track.split for track in given}
    shares = {split: share for split, share in zip(SPLITS, fractions, strict=True) if split not in taken}
    tracks = given + _cut(pool, shares, seed)
    sides = Counter(artist for artist, _ in {(t.artist.casefold(), t.split) for t in tracks if t.artist})
    if crossing := sorted(artist for artist, count in sides.items() if count > 1):
        notices.append(f"The given split has artists on more than one side: {listed(crossing)}.")
    return tracks, notices


def _without_leaks(tracks: Sequence[Track]) -> tuple[list[Track], list[str]]:
    """Of identical files in several splits, only those in the latest split stay."""
    latest = {t.digest: t.split for t in sorted(tracks, key=lambda track: SPLITS.index(track.split))}
    copies = [track.name for track in tracks if track.split != latest[track.digest]]
    notices = [f"Left out, as copies of validation or test tracks: {listed(copies)}."] if copies else []
    return [track for track in tracks if track.split == latest[track.digest]], notices


def _groups(tracks: Sequence[Track]) -> list[list[Track]]:
    """Tracks joined by identical content or by artist."""
    parent: dict[str, str] = {}

    def root(key: str) -> str:
        while parent.setdefault(key, key) != key:
            parent[key] = parent[parent[key]]
            key = parent[key]
        return key

    for track in tracks:
        if track.artist:
            parent[root(track.digest)] = root(f"artist {track.artist.casefold()}")
    groups: dict[str, list[Track]] = {}
    for track in tracks:
        groups.setdefault(root(track.digest), []).append(track)
    return list(groups.values())


def _cut(tracks: Sequence[Track], shares: dict[str, float], seed: int) -> list[Track]:
    """Give each group, largest first, to the split that most lacks its genres."""
    targets = {}
    for genre, size in Counter(track.genre for track in tracks).items():
        held = {s: max(1, round(size * shares[s] / sum(shares.values()))) for s in shares if s != "train"}
        targets[genre] = held | {"train": max(1, size - sum(held.values()))}
    placed: Counter[tuple[str, str]] = Counter()
    result = []
    for group in sorted(
        _groups(tracks), key=lambda g: (-len(g), keyed_uniform(seed, "split", min(t.digest for t in g)))
    ):
        lack = {s: sum(1 - placed[t.genre, s] / targets[t.genre][s] for t in group) for s in shares}
        untrained = any(not placed[track.genre, "train"] for track in group)
        split = "train" if untrained else max(lack, key=lack.__getitem__)
        placed.update((track.genre, split) for track in group)
        result += [replace(track, split=split) for track in group]
    return result


def shuffled_segments(tracks: Sequence[Track]) -> list[Track]:
    """Goemans's likely protocol: six segments of each file, and a tenth of each genre's segments for the test.

    There is no third part, so that tenth is the validation part too.
    """
    pieces = [replace(t, name=f"{t.name}#{n + 1}", split="train", segment=n) for t in tracks for n in range(_SEGMENTS)]
    by_genre: dict[str, list[Track]] = {}
    for piece in sorted(pieces, key=lambda piece: keyed_uniform("segments", piece.name)):
        by_genre.setdefault(piece.genre, []).append(piece)
    result = []
    for same in by_genre.values():
        held = max(1, round(len(same) / 10))
        result += [*same[held:], *(replace(piece, split=split) for piece in same[:held] for split in SPLITS[1:])]
    return result
