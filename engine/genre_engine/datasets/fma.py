"""The Free Music Archive data set (Defferrard et al., 2017)."""

import csv
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from genre_engine.cache import cache_root, read_shard, write_shard
from genre_engine.datasets.artists import artist_key
from genre_engine.datasets.digests import remembered_digest
from genre_engine.datasets.folder import files_under
from genre_engine.datasets.tracks import Track, listed
from genre_engine.errors import InputError

# A track's id, the smallest subset that holds it, its split, its genre and its artist.
_Row = tuple[int, str, str, str, str]
_FIELDS = (("set", "subset"), ("set", "split"), ("track", "genre_top"), ("artist", "id"))
_SUBSETS = {"small": ("small",), "medium": ("small", "medium"), "14": ("small", "medium")}
_SPLITS = {"training": "train", "validation": "valid", "test": "test"}
AUDIO_FOLDERS = ("fma_small", "fma_medium", "fma_large")
_NOT_IN_14, _TRACKS_IN_14 = ("Blues", "Easy Listening"), 100


def _read(file: Path) -> Iterator[_Row]:
    """The header is three rows: the group, the field, and "track_id"."""
    csv.field_size_limit(1 << 24)  # biographies and lyrics are cells
    with file.open(encoding="utf-8-sig", newline="") as text:
        reader = csv.reader(text)
        try:
            header = list(zip(next(reader), next(reader), strict=False))
            columns = [header.index(field) for field in _FIELDS]
            name = header.index(("artist", "name")) if ("artist", "name") in header else columns[-1]
            for row in (row for row in reader if any(row) and row[0] != "track_id"):
                smallest, split, genre, artist = (row[column] for column in columns)
                if genre and smallest in _SUBSETS["medium"]:
                    is_somebody = artist_key(row[name] or artist)
                    yield int(row[0]), smallest, _SPLITS[split], genre, artist if is_somebody else ""
        except (StopIteration, ValueError, LookupError, csv.Error):
            raise InputError(f"line {reader.line_num} of {file.name} is not as in FMA's fma_metadata.zip") from None


def _rows(file: Path) -> list[_Row]:
    """Remembered, since the real file is 260 MB."""
    memory = cache_root() / "listings" / f"{remembered_digest(str(file))}.rows"
    if stored := read_shard(memory):
        return list(json.loads(stored))
    rows = sorted(_read(file))
    write_shard(memory, json.dumps(rows))
    return rows


def root_of(path: Path) -> Path:
    return path.parent if path.name in (*AUDIO_FOLDERS, "fma_metadata") else path


def list_tracks(path: Path, subset: str) -> tuple[list[Track], list[str]]:
    """The subset's tracks that are there, and notices. Those of "14" have no split yet."""
    root = root_of(path)
    if not (table := root / "fma_metadata" / "tracks.csv").exists():
        raise InputError("has no fma_metadata/tracks.csv; unpack fma_metadata.zip beside the audio's folder")
    # The larger folders hold the smaller ones' clips too.
    folders = [str(root / name) for name in reversed(AUDIO_FOLDERS) if (root / name).is_dir()]
    homes = {name: folder for folder in folders for name in files_under(folder)}
    tracks, missing = [], []
    seen: Counter[str] = Counter()
    for number, smallest, split, genre, artist in _rows(table):
        seen[genre] += 1
        if smallest not in _SUBSETS[subset] or (
            subset == "14" and (genre in _NOT_IN_14 or seen[genre] > _TRACKS_IN_14)
        ):
            continue
        if (name := f"{number // 1000:03}/{number:06}.mp3") in homes:
            tracks.append(Track(name, f"{homes[name]}/{name}", genre, "" if subset == "14" else split, artist))
        else:
            missing.append(name)
    if not tracks:
        raise InputError(f"holds no clip such as {AUDIO_FOLDERS[subset != 'small']}/000/000002.mp3")
    return tracks, [f"Not the whole subset: it lacks {listed(missing)}."] if missing else []
