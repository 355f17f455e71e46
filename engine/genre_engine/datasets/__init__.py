"""Which tracks a data set has, with their genres and splits. Nothing here imports torch."""

from pathlib import Path

from genre_engine.datasets import demo, folder, gtzan, manifest
from genre_engine.datasets.digests import with_digests
from genre_engine.datasets.splits import complete_split
from genre_engine.datasets.tracks import Dataset
from genre_engine.errors import InputError, cause_of
from genre_engine.spec.datasets import DatasetSpec, Demo, Folder, Gtzan


def load_dataset(spec: DatasetSpec) -> Dataset:
    """List, digest and split a data set, without decoding it."""
    if isinstance(spec, Demo):
        return Dataset.of(demo.list_tracks(spec.pieces))
    path = Path(spec.path)
    try:
        if isinstance(spec, Gtzan):
            tracks, notices = gtzan.list_tracks(path)
            tracks = with_digests(path, tracks)
        else:
            tracks = (folder if isinstance(spec, Folder) else manifest).list_tracks(path)
            tracks, notices = complete_split(with_digests(path, tracks), spec.fractions, spec.split_seed)
        return Dataset.of(tracks, notices)
    except (InputError, OSError) as error:
        raise InputError(f"{path}: {cause_of(error)}") from None
