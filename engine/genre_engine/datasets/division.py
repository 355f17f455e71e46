"""From a listing to a data set: bad files and leaks out, and every track in a split."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

from genre_engine.datasets.findings import Findings
from genre_engine.datasets.groups import artist_key, crossing_artists, groups_of
from genre_engine.datasets.splits import LEAKY_NOTICE, SPLIT_VERSION, TrackGroups, cut, shuffled_segments
from genre_engine.datasets.tracks import SPLITS, Dataset, Listing, Track, listed
from genre_engine.errors import InputError
from genre_engine.keys import digest
from genre_engine.spec.datasets import DatasetSpec, Gtzan, OwnDataset

MOST_GENRES = 1000
MOST_BAD = 0.05
_FRACTIONS = (0.8, 0.1, 0.1)  # as in FMA's official splits


def usable(listing: Listing, findings: Findings | None) -> tuple[list[Track], dict[str, str]]:
    """The tracks, with their tags' artists where they had none; and why each other file is no track."""
    if findings is None:
        return list(listing.tracks), dict(listing.unopened)
    tracks, bad = [], dict(listing.unopened)
    for track in listing.tracks:
        facts = findings.files[track.digest]
        if fault := facts.fault:
            bad[track.name] = fault
        else:
            is_tagged = facts.artist and not artist_key(track.artist)
            tracks.append(track._replace(artist=facts.artist) if is_tagged else track)
    return tracks, bad


def divide(spec: DatasetSpec, listing: Listing, findings: Findings | None, fold: int | None = None) -> Dataset:
    """Without findings the result is a draft. `fold` counts from 1."""
    try:
        return _divide(spec, listing, findings, fold or 1)
    except InputError as error:
        raise InputError(f"{getattr(spec, 'path', spec.kind)}: {error}") from None


def _divide(spec: DatasetSpec, listing: Listing, findings: Findings | None, fold: int) -> Dataset:
    tracks, left_out = usable(listing, findings)
    if len(left_out) > MOST_BAD * (files := len(tracks) + len(left_out)):
        raise InputError(
            f"{len(left_out):,} of its {files:,} files cannot be used, which is over {MOST_BAD:.0%}: "
            f"{listed([f'{name} {why}' for name, why in left_out.items()])}. `genretui data check` lists them all"
        )
    dataset = Dataset(tuple(tracks), tuple(listing.notices), left_out, listing, listing.digest, is_draft=not findings)
    if spec.has_labels:
        _check_genres(tracks)
        recordings = findings.recordings if findings else {}
        dataset = _by_segment(dataset) if spec.is_leaky else _by_track(spec, dataset, recordings, fold)
        dataset = _noting(dataset, *_gaps(dataset.tracks))
    if len(dataset.tracks) < 2:
        raise InputError("needs at least two audio files")
    return replace(dataset, tracks=tuple(sorted(dataset.tracks)), left_out=dict(sorted(dataset.left_out.items())))


def _noting(dataset: Dataset, *notices: str) -> Dataset:
    return replace(dataset, notices=(*dataset.notices, *notices))


def _by_segment(dataset: Dataset) -> Dataset:
    return replace(
        dataset,
        tracks=tuple(shuffled_segments(dataset.tracks)),
        notices=(LEAKY_NOTICE, *dataset.notices),
        family=digest([dataset.listing.digest, ["segments"]]),
    )


def _by_track(spec: DatasetSpec, dataset: Dataset, recordings: Mapping[str, str], fold: int) -> Dataset:
    """The held-out parts that the data gives stay, and the others are cut from training."""
    given = {track.split for track in dataset.listing.tracks} - {""}
    if getattr(spec, "folds", 1) > 1:
        dataset, given = replace(dataset, fold=fold, folded="valid" if "test" in given else "test"), given - {"valid"}
    dataset = replace(
        dataset, tracks=tuple(t if t.split in given else t._replace(split="train") for t in dataset.tracks)
    )
    copies = _copies_across(dataset.tracks, recordings)
    if not isinstance(spec, Gtzan):
        kept = tuple(track for track in dataset.tracks if track.name not in copies)
        dataset = replace(dataset, tracks=kept, left_out={**dataset.left_out, **copies})
    elif copies:
        dataset = _noting(dataset, f"Kept as published, though copies of later splits' tracks: {listed(list(copies))}.")
    if not given >= {"valid", "test"}:
        dataset = _cut_from_training(spec, dataset, recordings, given)
    if crossing := crossing_artists(dataset.tracks):
        dataset = _noting(dataset, f"Artists on more than one side of the split: {listed(crossing)}.")
    return dataset


def _cut_from_training(spec: DatasetSpec, dataset: Dataset, recordings: Mapping[str, str], given: Set[str]) -> Dataset:
    own, folds = spec if isinstance(spec, OwnDataset) else None, getattr(spec, "folds", 1)
    fractions, seed, by_artist = (own.fractions, own.split_seed, own.by_artist) if own else (_FRACTIONS, 0, True)
    shares = {s: share for s, share in zip(SPLITS, fractions, strict=True) if s == "train" or s not in given}
    groups = groups_of(dataset.part("train"), recordings, by_artist=by_artist)
    if dataset.fold and dataset.folded:
        made = _cut_fold(groups, shares, seed, folds, dataset.fold, dataset.folded)
    else:
        made = cut(groups, shares, seed)
    tracks = [track for track in dataset.tracks if track.split != "train"]
    tracks += [t._replace(split=split) for split, part in made.items() for group in part.values() for t in group]
    recipe = [SPLIT_VERSION, fractions, seed, by_artist, folds, [track.artist for track in dataset.listing.tracks]]
    return replace(dataset, tracks=tuple(tracks), family=digest([dataset.listing.digest, recipe]), is_cut=True)


def _check_genres(tracks: Sequence[Track]) -> None:
    if not 2 <= len(genres := {track.genre for track in tracks}) <= MOST_GENRES:
        raise InputError(f"needs 2 to {MOST_GENRES} genres but has {listed(sorted(genres)) or 'none'}")


def _copies_across(tracks: Sequence[Track], recordings: Mapping[str, str]) -> dict[str, str]:
    """Of one recording in several splits, the tracks in all but the latest split."""
    latest = {recordings.get(t.digest, t.digest): t for split in SPLITS[1:] for t in tracks if t.split == split}
    twins = ((track, latest.get(recordings.get(track.digest, track.digest), track)) for track in tracks)
    return {t.name: f"is a copy of the {twin.split} track {twin.name}" for t, twin in twins if twin.split != t.split}


def _cut_fold(
    groups: TrackGroups, shares: Mapping[str, float], seed: int, folds: int, fold: int, folded: str
) -> Mapping[str, TrackGroups]:
    held = cut(groups, {str(number): 1 for number in range(1, folds + 1)}, seed)[str(fold)]
    rest = {key: group for key, group in groups.items() if key not in held}
    return {folded: held, **cut(rest, {split: s for split, s in shares.items() if split != folded}, seed + fold)}


def _gaps(tracks: Sequence[Track]) -> list[str]:
    """Notices of genres that a given split lacks, or an error where it cannot be trained and scored."""
    present = {(track.genre, track.split) for track in tracks}
    genres = sorted({genre for genre, _ in present})
    absent = {split: [genre for genre in genres if (genre, split) not in present] for split in SPLITS}
    if absent["train"]:
        raise InputError(f"has no training track of {listed(absent['train'])} that is not a copy of a held-out one")
    if empty := [split for split in SPLITS if absent[split] == genres]:
        raise InputError(f"has no usable {empty[0]} track")
    return [f"No {split} track of {listed(missing)}." for split, missing in absent.items() if missing]
