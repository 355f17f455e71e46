"""From a listing to a data set: bad files and leaks out, and every track in a split."""

import contextlib
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

from genre_engine.datasets import formats
from genre_engine.datasets.artists import artist_key
from genre_engine.datasets.caveats import FORMAT_LEAK, Caveat, split_caveats
from genre_engine.datasets.findings import Findings
from genre_engine.datasets.groups import groups_of
from genre_engine.datasets.name_hints import with_artists, with_songs
from genre_engine.datasets.splits import LEAKY_NOTICE, SPLIT_VERSION, TooSmall, TrackGroups, cut, shuffled_segments
from genre_engine.datasets.tracks import SPLITS, Dataset, Listing, Track, listed
from genre_engine.errors import InputError
from genre_engine.keys import digest
from genre_engine.spec.datasets import MOST_FOLDS, DatasetSpec, Demo, Gtzan, OwnDataset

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


def with_given_folds(spec: DatasetSpec, listing: Listing) -> DatasetSpec:
    """The spec with as many folds as its data gives, if it gives any."""
    if not listing.folds:
        return spec
    if not 2 <= listing.folds <= MOST_FOLDS or getattr(spec, "folds", 1) not in (1, listing.folds):
        raise InputError(
            f"{getattr(spec, 'path', '')}: it gives {listing.folds} folds, which must be from 2 to {MOST_FOLDS} and "
            f"agree with dataset.folds" + '; to make new ones, set dataset.fold_column = ""' * (spec.kind == "csv")
        )
    return spec.model_copy(update={"folds": listing.folds})


def divide(spec: DatasetSpec, listing: Listing, findings: Findings | None, fold: int | None = None) -> Dataset:
    """Without findings the result is a draft. `fold` counts from 1."""
    spec = with_given_folds(spec, listing)
    try:
        with contextlib.suppress(*[] if findings else [TooSmall]):
            return _divide(spec, listing, findings, fold or 1, artists_from_names=True)
        # The files' tags, which a draft lacks, may name more artists than their folders do.
        return _divide(spec, listing, findings, fold or 1, artists_from_names=False)
    except InputError as error:
        remedy = f". {_remedy(spec, listing, error)}" if isinstance(error, TooSmall) else ""
        raise InputError(f"{getattr(spec, 'path', spec.kind)}: {error}{remedy}") from None


def _remedy(spec: DatasetSpec, listing: Listing, error: TooSmall) -> str:
    """It names only settings that this kind of data set takes."""
    ways = ["Raise dataset.pieces" if isinstance(spec, Demo) else "Add tracks to it"]
    if isinstance(spec, OwnDataset) and error.is_grouped:
        ways += ["set dataset.by_artist = false"] * spec.by_artist
        if spec.by_song and any(track.song for track in with_songs(listing.tracks)):
            ways.append("set dataset.by_song = false")
    ways += ["lower dataset.folds"] * (getattr(spec, "folds", 1) > 2 and not listing.folds)
    return " or ".join(ways + ["take the genre out"] * isinstance(spec, OwnDataset))


def _divide(
    spec: DatasetSpec, listing: Listing, findings: Findings | None, fold: int, *, artists_from_names: bool
) -> Dataset:
    tracks, left_out = usable(listing, findings)
    if len(left_out) > max(1, MOST_BAD * (files := len(tracks) + len(left_out))):
        raise InputError(
            f"{len(left_out):,} of its {files:,} files cannot be used, which is over {MOST_BAD:.0%}: "
            f"{listed([f'{name} {why}' for name, why in left_out.items()])}. `genretui data check` lists them all"
        )
    notices = list(listing.notices)
    if isinstance(spec, OwnDataset):
        tracks = with_songs(tracks) if spec.by_song else tracks
        tracks, more = with_artists(tracks) if artists_from_names else (tracks, [])
        notices += more
    dataset = Dataset(tuple(tracks), tuple(notices), left_out, listing, listing.digest, is_draft=not findings)
    if spec.has_labels:
        _check_genres(tracks)
        recordings = findings.recordings if findings else {}
        dataset = _by_segment(dataset) if spec.is_leaky else _by_track(spec, dataset, recordings, fold)
        dataset = _noting(dataset, *_gaps(dataset.tracks))
        if findings and not (spec.is_leaky or dataset.synthetic):
            dataset = _with_caveats(dataset, *split_caveats(dataset.tracks))
            dataset = _with_formats_equalized(spec, dataset, formats.files_by_genre(tracks, findings.files))
    if len(dataset.tracks) < 2:
        raise InputError("needs at least two audio files")
    return replace(dataset, tracks=tuple(sorted(dataset.tracks)), left_out=dict(sorted(dataset.left_out.items())))


def _with_formats_equalized(spec: DatasetSpec, dataset: Dataset, files: formats.FilesByGenre) -> Dataset:
    """The audio of the public data sets stays as published, so that their scores can be compared."""
    giveaways = formats.codec_giveaways(files)
    if not (isinstance(spec, OwnDataset) and spec.equalize_bandwidth):
        giveaways += formats.bandwidth_giveaways(files)
    elif hz := formats.common_bandwidth_hz(files):
        dataset = _noting(
            replace(dataset, tracks=tuple(track._replace(bandwidth_hz=hz) for track in dataset.tracks)),
            f"All audio is low-passed at {hz / 1000:.1f} kHz, the bandwidth that the files share, since "
            f"{formats.bandwidth_giveaways(files)[0]}. dataset.equalize_bandwidth = false turns this off.",
        )
    if not giveaways:
        return dataset
    notice = f"Leaky: a model can tell genres by their files' format, since {giveaways[0]}. Use files of one kind."
    return _with_caveats(dataset, (FORMAT_LEAK, notice))


def _with_caveats(dataset: Dataset, *caveats: Caveat) -> Dataset:
    marked = replace(dataset, caveats=(*dataset.caveats, *(caveat for caveat, _ in caveats)))
    return _noting(marked, *(notice for _, notice in caveats))


def _without(dataset: Dataset, reasons: Mapping[str, str]) -> Dataset:
    kept = tuple(track for track in dataset.tracks if track.name not in reasons)
    return replace(dataset, tracks=kept, left_out={**dataset.left_out, **reasons})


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
        dataset = _with_one_label_each(_without(dataset, copies), recordings)
    elif copies:
        dataset = _noting(dataset, f"Kept as published, though copies of later splits' tracks: {listed(list(copies))}.")
    if dataset.folded and dataset.listing.folds:
        tracks = tuple(t._replace(split=dataset.folded) if t.fold == fold else t for t in dataset.tracks)
        given |= {dataset.folded}
        dataset = _without(replace(dataset, tracks=tracks), _copies_across(tracks, recordings))
    if not given >= {"valid", "test"}:
        dataset = _cut_from_training(spec, dataset, recordings, given)
    return _identified(spec, dataset)


def _with_one_label_each(dataset: Dataset, recordings: Mapping[str, str]) -> Dataset:
    """A recording that stands under two genres is left out, since either label may be the wrong one."""
    copies: dict[str, list[Track]] = {}
    for track in dataset.tracks:
        copies.setdefault(recordings.get(track.digest, track.digest), []).append(track)
    reasons = {
        track.name: f"is the same recording as {other.name}, which has another genre"
        for same in copies.values()
        if len({track.genre for track in same}) > 1
        for track in same
        for other in [min(one for one in same if one.genre != track.genre)]
    }
    if 2 * len(reasons) > len(dataset.tracks):  # then it is by design, as with dry and processed versions
        return _noting(dataset, "Most recordings stand under several genres. Each one's versions stay on one side.")
    return _without(dataset, reasons)


def _cutting_settings(spec: DatasetSpec) -> tuple[Sequence[float], int, bool, int]:
    """The fractions, the seed, whether artists stay together, and the number of folds."""
    folds = getattr(spec, "folds", 1)
    if isinstance(spec, OwnDataset):
        return spec.fractions, spec.split_seed, spec.by_artist, folds
    return _FRACTIONS, 0, True, folds


def _cut_from_training(spec: DatasetSpec, dataset: Dataset, recordings: Mapping[str, str], given: Set[str]) -> Dataset:
    fractions, seed, by_artist, folds = _cutting_settings(spec)
    shares = {s: share for s, share in zip(SPLITS, fractions, strict=True) if s == "train" or s not in given}
    groups = groups_of(dataset.part("train"), recordings, by_artist=by_artist)
    if dataset.fold and dataset.folded and dataset.folded not in given:
        made = _cut_fold(groups, shares, seed, folds, dataset.fold, dataset.folded)
    else:
        made = cut(groups, shares, seed + (dataset.fold or 0))
    tracks = [track for track in dataset.tracks if track.split != "train"]
    tracks += [t._replace(split=split) for split, part in made.items() for group in part.values() for t in group]
    return replace(dataset, tracks=tuple(tracks), is_cut=True)


def _identified(spec: DatasetSpec, dataset: Dataset) -> Dataset:
    """With a digest of all that decides its split, its audio and its caveats, which is known before decoding."""
    listing, cutting = dataset.listing, _cutting_settings(spec) if dataset.is_cut else ()
    artists = [track.artist for track in listing.tracks]
    released = digest([listing.digest, [1, *cutting, artists]]) if cutting else listing.digest
    if isinstance(spec, Demo) or (isinstance(spec, Gtzan) and not cutting):  # no later rule changes these
        return replace(dataset, family=released)
    own = (spec.by_song, spec.equalize_bandwidth) if isinstance(spec, OwnDataset) else ()
    recipe = [SPLIT_VERSION, cutting, own, artists, [track.fold for track in listing.tracks]]
    if any(songs := [track.song for track in listing.tracks]):  # from a manifest's column
        recipe.append(songs)
    return replace(dataset, family=digest([listing.digest, recipe]), released_family=released)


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
