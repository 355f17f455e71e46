"""The artists of a run's tracks. Its statistics and `evaluate` need them, so they travel in its folder."""

import json
from dataclasses import dataclass, field
from functools import lru_cache

from genre_engine.datasets import gtzan_artists
from genre_engine.datasets.name_hints import song_key
from genre_engine.datasets.tracks import Dataset, fold_digest
from genretui.store.experiments import read_split
from genretui.store.runs import Record, RunFolder


@dataclass(frozen=True)
class Artists:
    training: list[str]  # the distinct credits of the training and validation tracks
    test: list[tuple[str, str]]  # each test track's credit and song, in the order of the predictions; or empty
    training_songs: list[str] = field(default_factory=list)  # the keys of the songs that those tracks are pieces of


@lru_cache(maxsize=2)
def artists_file_of(dataset: Dataset) -> str:
    training = sorted({track.artist for track in dataset.tracks if track.split != "test"} - {""})
    songs = sorted({song_key(track, track.song) for track in dataset.tracks if track.song and track.split != "test"})
    return json.dumps(vars(Artists(training, [(track.artist, track.song) for track in dataset.part("test")], songs)))


def read_artists(folder: RunFolder, record: Record) -> Artists:
    """Release 0.1.0 kept them only in the experiment's split, and had none for GTZAN."""
    try:
        saved = json.loads(folder.artists.read_bytes())
        training, songs = ([str(name) for name in saved[key]] for key in ("training", "training_songs"))
        return Artists(training, [(str(artist), str(song)) for artist, song in saved["test"]], songs)
    except FileNotFoundError:
        rows = read_split(folder.store, fold_digest(record["data"]["digest"], record["fold"]))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise folder.damaged(error, folder.artists.name) from error
    if record["spec"]["dataset"]["kind"] == "gtzan":
        rows = [row | {"artist": gtzan_artists.artist_of(row["path"].rpartition("/")[2])} for row in rows]
    training = sorted({row["artist"] for row in rows if row["split"] != "test"} - {""})
    return Artists(training, [(row["artist"], "") for row in rows if row["split"] == "test"])
