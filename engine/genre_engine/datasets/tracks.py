"""Tracks, and the data sets that they make up."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from genre_engine.keys import digest

SPLITS = ("train", "valid", "test")
SYNTHETIC = "synthetic:"
SYNTHETIC_SECONDS = 5.5


class Track(NamedTuple):
    name: str  # its path within the data set
    source: str  # its file, or SYNTHETIC and the piece to make
    genre: str  # empty in a data set without labels
    split: str = ""
    artist: str = ""
    digest: str = ""  # of its content; draws and caches go by this, so a rename changes neither
    segment: int | None = None  # in a leaky split, which 5 s of its file it is
    song: str = ""  # what the pieces that were cut from one song have in common
    fold: int = 0  # counted from 1, where the data gives folds
    bandwidth_hz: int = 0  # its audio is low-passed at this frequency; 0 leaves it as it is

    @property
    def audio_key(self) -> str:
        """Identifies its samples in the caches."""
        return f"{self.digest}-{self.bandwidth_hz}" if self.bandwidth_hz else self.digest


@dataclass(frozen=True, eq=False)
class Listing:
    """A data set's files as they are found, undecoded. A track has a split only where the data gives one."""

    tracks: Sequence[Track]
    notices: Sequence[str] = ()
    unopened: Mapping[str, str] = field(default_factory=dict)  # why, by name

    @cached_property
    def digest(self) -> str:
        return digest([(track.name, track.digest, track.genre, track.split) for track in self.tracks])

    @cached_property
    def has_unequal_classes(self) -> bool:
        """Whether one genre has over a third more tracks than another. A given test part is not looked at."""
        sizes = Counter(track.genre for track in self.tracks if track.split != "test").values()
        return 3 * max(sizes, default=0) > 4 * min(sizes, default=0)

    @cached_property
    def folds(self) -> int:
        """How many folds the data gives, or 0."""
        return max((track.fold for track in self.tracks), default=0)


@dataclass(frozen=True, eq=False)
class Dataset:
    """A listing, split. Until its audio is decoded it is a draft: bad files, tags and copies may yet change it."""

    tracks: tuple[Track, ...]
    notices: tuple[str, ...] = ()  # what a reader of its scores should know
    left_out: Mapping[str, str] = field(default_factory=dict)  # why, by name
    listing: Listing = field(default_factory=lambda: Listing(()))
    family: str = ""  # a digest of the listing and of how it is split, so the same for the draft and for every fold
    fold: int | None = None
    is_draft: bool = False
    is_cut: bool = False  # whether any part of its split is made here
    folded: str | None = None  # under cross-validation, the split that the folds take turns to be
    caveats: tuple[str, ...] = ()  # a few words on each reason why its scores may overstate, shown beside them
    # The family that release 0.1.0 gave it, where the rules have changed since.
    released_family: str = ""

    @cached_property
    def digest(self) -> str:
        return fold_digest(self.family, self.fold)

    @cached_property
    def genres(self) -> tuple[str, ...]:
        return tuple(sorted({track.genre for track in self.tracks} - {""}))

    @property
    def synthetic(self) -> bool:
        return self.tracks[0].source.startswith(SYNTHETIC)

    @property
    def is_leaky(self) -> bool:
        return self.tracks[0].segment is not None

    @property
    def bandwidth_hz(self) -> int:
        """The frequency at which all of its audio is low-passed, or 0."""
        return self.tracks[0].bandwidth_hz

    def part(self, split: str) -> list[Track]:
        return [track for track in self.tracks if track.split == split]


def fold_digest(family: str, fold: int | None) -> str:
    return digest([family, fold]) if fold else family


def listed(names: Sequence[str], most: int = 3) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
