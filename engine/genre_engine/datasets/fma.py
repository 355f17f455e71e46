"""The Free Music Archive data set (Defferrard et al., 2017)."""

import csv
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from genre_engine.datasets.tracks import SPLIT_NAMES, Track, listed
from genre_engine.errors import InputError

_FIELDS = (("set", "subset"), ("set", "split"), ("track", "genre_top"), ("artist", "id"))
# A track's subset is the smallest that holds it.
_SUBSETS = {"small": ("small",), "medium": ("small", "medium"), "14": ("small", "medium")}
_AUDIO_FOLDERS = ("fma_small", "fma_medium", "fma_large")
_NOT_IN_14, _TRACKS_IN_14 = ("Blues", "Easy Listening"), 100


def _rows(file: Path) -> Iterator[tuple[int, list[str]]]:
    """Each track's id and `_FIELDS`. The header is three rows: the group, the field, and "track_id"."""
    with file.open(encoding="utf-8-sig", newline="") as text:
        reader = csv.reader(text)
        try:
            header = list(zip(next(reader), next(reader), strict=False))
            columns = [header.index(field) for field in _FIELDS]
            yield from ((int(row[0]), [row[c] for c in columns]) for row in reader if row and row[0] != "track_id")
        except (StopIteration, ValueError, IndexError, csv.Error):
            raise InputError(f"line {reader.line_num} of {file.name} is not as in FMA's fma_metadata.zip") from None


def list_tracks(path: Path, subset: str) -> tuple[list[Track], list[str]]:
    """The subset's tracks that are there, and notices. Those of "14" have no split yet."""
    root = path.parent if path.name in (*_AUDIO_FOLDERS, "fma_metadata") else path
    # The larger folders hold the smaller ones' clips too.
    folders = [root / name for name in _AUDIO_FOLDERS if (root / name).is_dir()]
    tracks, missing = [], []
    seen: Counter[str] = Counter()
    for number, (smallest, split, genre, artist) in sorted(_rows(root / "fma_metadata" / "tracks.csv")):
        if smallest not in _SUBSETS[subset] or not genre:
            continue
        seen[genre] += 1
        if subset == "14" and (genre in _NOT_IN_14 or seen[genre] > _TRACKS_IN_14):
            continue
        name = f"{number // 1000:03}/{number:06}.mp3"
        if file := next((folder / name for folder in folders if (folder / name).exists()), None):
            tracks.append(Track(name, str(file), genre, "" if subset == "14" else SPLIT_NAMES[split], artist))
        else:
            missing.append(name)
    if not tracks:
        raise InputError(f"holds no clip such as {_AUDIO_FOLDERS[subset != 'small']}/000/000002.mp3")
    return tracks, [f"Not the whole subset: it lacks {listed(missing)}."] if missing else []
