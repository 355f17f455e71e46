"""Which tracks a data set has, with their genres and splits. Nothing here imports torch."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from genre_engine.datasets import demo, fma, folder, gtzan, manifest
from genre_engine.datasets.digests import with_digests
from genre_engine.datasets.division import divide
from genre_engine.datasets.findings import Findings
from genre_engine.datasets.tracks import Dataset, Listing, Track
from genre_engine.errors import InputError, cause_of
from genre_engine.spec.datasets import Csv, DatasetSpec, Demo, Fma, Folder, Gtzan


def load_dataset(spec: DatasetSpec, fold: int | None = None) -> Dataset:
    """List, digest and split a data set. It decodes nothing, so the result is a draft until something has."""
    listing = list_dataset(spec)
    return divide(spec, listing, Findings.recall(listing.tracks), fold)


def list_dataset(spec: DatasetSpec) -> Listing:
    if isinstance(spec, Demo):
        return Listing(sorted(demo.list_tracks(spec.pieces)))
    path = Path(spec.path)
    try:
        tracks, notices = _listed(spec, path)
        tracks, unopened = with_digests(path, sorted(_one_spelling(tracks)))
        return Listing(tracks, notices, unopened)
    except (InputError, OSError) as error:
        raise InputError(f"{path}: {cause_of(error)}") from None


def _listed(spec: DatasetSpec, path: Path) -> tuple[list[Track], list[str]]:
    match spec:
        case Gtzan():
            return gtzan.list_tracks(path, filtered=not spec.is_leaky)
        case Fma():
            return fma.list_tracks(path, spec.subset)
        case Folder():
            return folder.list_tracks(path)
        case Csv():
            return manifest.list_tracks(spec)
    return folder.list_unlabelled(path)


def _one_spelling(tracks: Sequence[Track]) -> Sequence[Track]:
    """Genres that differ only in case or spacing take their most common spelling."""
    written = Counter(track.genre for track in tracks)
    tidy = {genre: " ".join(unicodedata.normalize("NFC", genre).split()) or genre for genre in written}
    counts: Counter[str] = Counter()
    for genre, count in written.items():
        counts[tidy[genre]] += count
    chosen = {genre.casefold(): genre for genre in sorted(counts, key=lambda genre: (counts[genre], genre))}
    names = {genre: chosen[tidy[genre].casefold()] for genre in written}
    return [
        track if names[track.genre] == track.genre else track._replace(genre=names[track.genre]) for track in tracks
    ]
