"""Tracks, and the data sets that they make up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from genre_engine.errors import InputError
from genre_engine.keys import digest

SPLITS = ("train", "valid", "test")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "val", "validation", "dev"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SYNTHETIC = "synthetic:"
MOST_GENRES = 1000


@dataclass(frozen=True)
class Track:
    name: str  # its path within the data set
    source: str  # its file, or SYNTHETIC and the piece to make
    genre: str  # empty in a data set without labels
    split: str = ""
    artist: str = ""
    digest: str = ""  # of its content; draws and caches go by this, so a rename changes neither
    segment: int | None = None  # in a leaky split, which 5 s of its file it is


@dataclass(frozen=True)
class Dataset:
    tracks: tuple[Track, ...]
    notices: tuple[str, ...] = ()  # what a reader of its scores should know

    @classmethod
    def of(cls, tracks: Iterable[Track], notices: Iterable[str] = ()) -> "Dataset":
        """A data set that can be trained and scored, or an error that says why not."""
        dataset = cls(tuple(sorted(tracks, key=lambda track: track.name)), tuple(notices))
        if not any(track.genre for track in dataset.tracks):
            if len(dataset.tracks) < 2:
                raise InputError("needs at least two audio files")
            return dataset
        if not 2 <= len(dataset.genres) <= MOST_GENRES:
            raise InputError(f"needs 2 to {MOST_GENRES} genres but has {listed(dataset.genres) or 'none'}")
        absent = {split: set(dataset.genres) - {t.genre for t in dataset.part(split)} for split in SPLITS}
        if absent["train"]:
            raise InputError(f"has no training track of {listed(sorted(absent['train']))}")
        more = []
        for split in SPLITS[1:]:
            if not dataset.part(split):
                raise InputError(f"has no {split} track; a genre needs three distinct tracks or artists")
            if absent[split]:
                more.append(f"No {split} track of {listed(sorted(absent[split]))}.")
        return cls(dataset.tracks, tuple(dict.fromkeys([*dataset.notices, *more])))

    @cached_property
    def genres(self) -> tuple[str, ...]:
        return tuple(sorted({track.genre for track in self.tracks} - {""}))

    @cached_property
    def digest(self) -> str:
        return digest([(track.name, track.digest, track.genre, track.split) for track in self.tracks])

    @property
    def synthetic(self) -> bool:
        return self.tracks[0].source.startswith(SYNTHETIC)

    @property
    def is_leaky(self) -> bool:
        return self.tracks[0].segment is not None

    def part(self, split: str) -> list[Track]:
        return [track for track in self.tracks if track.split == split]


def listed(names: Sequence[str], most: int = 3) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
