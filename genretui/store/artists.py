"""The artists of a run's tracks. Its statistics and `evaluate` need them, so they travel in its folder."""

import json
from dataclasses import dataclass
from functools import lru_cache

from genre_engine.datasets import gtzan_artists
from genre_engine.datasets.tracks import Dataset, fold_digest
from genretui.store.experiments import read_split
from genretui.store.runs import Record, RunFolder


@dataclass(frozen=True)
class Artists:
    training: list[str]  # the distinct credits of the training and validation tracks
    test: list[tuple[str, str]]  # each test track's credit and song, in the order of the predictions; or empty


@lru_cache(maxsize=2)
def artists_file_of(dataset: Dataset) -> str:
    training = sorted({track.artist for track in dataset.tracks if track.split != "test"} - {""})
    return json.dumps(vars(Artists(training, [(track.artist, track.song) for track in dataset.part("test")])))


def read_artists(folder: RunFolder, record: Record) -> Artists:
    """Release 0.1.0 kept them only in the experiment's split, and had none for GTZAN."""
    try:
        saved = json.loads(folder.artists.read_bytes())
        return Artists([str(credit) for credit in saved["training"]], [(str(a), str(s)) for a, s in saved["test"]])
    except FileNotFoundError:
        rows = read_split(folder.store, fold_digest(record["data"]["digest"], record["fold"]))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise folder.damaged(error, folder.artists.name) from error
    if record["spec"]["dataset"]["kind"] == "gtzan":
        rows = [row | {"artist": gtzan_artists.artist_of(row["path"].rpartition("/")[2])} for row in rows]
    training = sorted({row["artist"] for row in rows if row["split"] != "test"} - {""})
    return Artists(training, [(row["artist"], "") for row in rows if row["split"] == "test"])
