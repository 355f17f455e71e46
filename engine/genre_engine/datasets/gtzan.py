"""GTZAN (Tzanetakis and Cook, 2002) and its fault-filtered split."""

import re
from pathlib import Path

from genre_engine.datasets import gtzan_artists
from genre_engine.datasets.folder import AUDIO_SUFFIXES, files_under, suffix_of
from genre_engine.datasets.tracks import Track, listed
from genre_engine.errors import InputError

_LAYOUTS = (".", "genres", "genres_original", "Data/genres_original")
_NAME = re.compile(r"([a-z]+)/(?:.*/)?\1\.(000\d\d)(?:\.[A-Za-z]\w*){1,2}")

# Track numbers in the split of Kereliuk, Sturm and Larsen (2015).
_FAULT_FILTERED = {
    "train": {
        "blues": "29-49 73-97",
        "classical": "30-33 43-48 50-67 80-99",
        "country": "19-26 28-29 65-99",
        "disco": "5 15-20 22-37 39-45 47 49 53-54 56-57 59 61 70 73-74 89",
        "hiphop": "2-25 28-29 31-38 41-42 55-61 77-80",
        "jazz": "0-1 11-24 41 47-72",
        "metal": "2-3 5 21 24 35 46-57 59-66 69 71-72 79-80 84 86 89-99",
        "pop": "2-9 11-12 16-20 23-29 31-36 38-42 44 46 49-50 80 97-99",
        "reggae": "0-2 4 6 9 11-12 14-32 42-45 49-51 54-60 63 69",
        "rock": "0-9 16-26 57-70 91-99",
    },
    "valid": {
        "blues": "0-11 50-60",
        "classical": "0-10 68-76",
        "country": "0-7 9-18 27 41-42 45 49",
        "disco": "0 2-4 6-14 46 48 52 67-68 72 75 90 95",
        "hiphop": "81-98",
        "jazz": "2-10 25-32",
        "metal": "0-1 6-11 16-20 36-37 68 76-77 81-82",
        "pop": "10 53 55 58-62 81 83-86",
        "reggae": "61-62 70 72 74 76-78 85 92-99",
        "rock": "38 49-56 71-85",
    },
    "test": {
        "blues": "12-28 61-72 98-99",
        "classical": "11-29 34-41 49 77-79",
        "country": "30-40 43-44 46-48 50-51 53-64",
        "disco": "1 21 58 62-66 69 76-88 91-94 96-97 99",
        "hiphop": "0 26-27 30 40 43-45 51-54 62-75 99",
        "jazz": "73-99",
        "metal": "12-15 22-23 25-33 38-39 67 70 73-75 78 83 85 87-88",
        "pop": "0-1 13-14 43 63-66 69-79 82 88-96",
        "reggae": "34-40 46-48 52-53 64-68 71 79 82-84 87-90",
        "rock": "10-15 27-37 39-48 86-90",
    },
}


def fault_filtered() -> dict[str, str]:
    """The split of each track, by its name without a suffix: {"blues.00029": "train", …}."""
    splits: dict[str, str] = {}
    for split, genres in _FAULT_FILTERED.items():
        for genre, ranges in genres.items():
            splits |= dict.fromkeys(gtzan_artists.tracks_in(genre, ranges), split)
    return splits


def is_track_name(name: str) -> bool:
    """Whether a path ends as that of a whole track does. One piece of a track, such as blues.00000.3.wav, does not."""
    return _NAME.fullmatch("/".join([name.rpartition("/")[2].partition(".")[0], name])) is not None


def files_in(path: Path) -> dict[str, Track]:
    """All of GTZAN that is there, by each track's name without a suffix. Splits are the fault-filtered ones."""
    genres, splits = list(_FAULT_FILTERED["train"]), fault_filtered()
    root = next((path / sub for sub in _LAYOUTS if any((path / sub / g).is_dir() for g in genres)), path)
    names = [name for genre in genres if (root / genre).is_dir() for name in files_under(root / genre, f"{genre}/")]
    ranked = sorted((AUDIO_SUFFIXES.index(suffix_of(n)), n) for n in names if suffix_of(n) in AUDIO_SUFFIXES)
    files: dict[str, Track] = {}
    for _, name in ranked:
        if parsed := _NAME.fullmatch(name):
            stem = f"{parsed[1]}.{parsed[2]}"
            artist = gtzan_artists.artist_of(stem)
            files.setdefault(stem, Track(name, f"{root}/{name}", parsed[1], splits.get(stem, ""), artist))
    return files


def list_tracks(path: Path, *, filtered: bool) -> tuple[list[Track], list[str]]:
    """The tracks that are there, of the fault-filtered split or of all 1,000, and notices."""
    wanted = set(
        fault_filtered() if filtered else (f"{g}.{n:05}" for g in _FAULT_FILTERED["train"] for n in range(100))
    )
    files = {stem: track for stem, track in sorted(files_in(path).items()) if stem in wanted}
    if not files:
        raise InputError(
            "holds no GTZAN track such as blues/blues.00000.wav; `genretui data get gtzan` downloads it, "
            'and dataset.kind = "folder" reads tracks that were cut into pieces'
        )
    whole = "the whole fault-filtered split" if filtered else "all of GTZAN"
    notices = [f"Not {whole}: it lacks {listed(missing)}."] if (missing := sorted(wanted - files.keys())) else []
    if not filtered:
        return [track._replace(split="") for track in files.values()], notices
    return list(files.values()), notices
