"""Which tracks a data set has, with their genres and splits. Nothing here imports torch."""

from pathlib import Path

from genre_engine.datasets import demo, fma, folder, gtzan, manifest
from genre_engine.datasets.digests import with_digests
from genre_engine.datasets.splits import LEAKY_NOTICE, complete_split, shuffled_segments
from genre_engine.datasets.tracks import Dataset, Track
from genre_engine.errors import InputError, cause_of
from genre_engine.spec.datasets import Csv, DatasetSpec, Demo, Fma, Folder, Gtzan

_FMA_FRACTIONS = (0.8, 0.1, 0.1)  # as in its official splits


def load_dataset(spec: DatasetSpec) -> Dataset:
    """List, digest and split a data set, without decoding it."""
    if isinstance(spec, Demo):
        return Dataset.of(demo.list_tracks(spec.pieces))
    path = Path(spec.path)
    try:
        tracks, notices = _listed(spec, path)
        tracks = with_digests(path, tracks)
        if spec.is_leaky:
            return Dataset.of(shuffled_segments(tracks), [LEAKY_NOTICE, *notices])
        if isinstance(spec, Folder | Csv | Fma):
            how = (_FMA_FRACTIONS, 0) if isinstance(spec, Fma) else (spec.fractions, spec.split_seed)
            tracks, more = complete_split(tracks, *how)
            notices += more
        return Dataset.of(tracks, notices)
    except (InputError, OSError) as error:
        raise InputError(f"{path}: {cause_of(error)}") from None


def _listed(spec: DatasetSpec, path: Path) -> tuple[list[Track], list[str]]:
    match spec:
        case Gtzan():
            return gtzan.list_tracks(path, filtered=not spec.is_leaky)
        case Fma():
            return fma.list_tracks(path, spec.subset)
        case Folder():
            return folder.list_tracks(path), []
        case Csv():
            return manifest.list_tracks(path), []
    return folder.list_unlabelled(path), []
