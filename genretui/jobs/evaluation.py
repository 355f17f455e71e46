"""A finished run's scores on another data set."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from genre_engine.datasets import gtzan, list_dataset
from genre_engine.datasets.artists import artist_key, artists_in
from genre_engine.datasets.caveats import FORMAT_LEAK, NO_ARTISTS
from genre_engine.datasets.division import usable
from genre_engine.datasets.findings import Findings
from genre_engine.datasets.groups import Groups
from genre_engine.datasets.layouts import find_layout
from genre_engine.datasets.name_hints import possible_songs, with_artists
from genre_engine.datasets.tracks import SPLITS, Listing, Track, listed
from genre_engine.errors import InputError, did_you_mean
from genre_engine.spec.datasets import Gtzan
from genre_engine.training.scoring import confusion_matrix, f1_by_genre, scores_of
from genretui.jobs.predictor import Predictor, Progress
from genretui.store.artists import read_artists


@dataclass(frozen=True)
class Evaluation:
    genres: Sequence[str]  # the data's mapped ones, then those that only the run has
    mapping: Mapping[str, Sequence[str]]  # from the data's genres to the run's
    scores: Mapping[str, Any]  # as in run.json
    left_out: Mapping[str, str]  # why, by track
    caveats: Sequence[str]  # why the scores may overstate


def _plain(genre: str) -> str:
    return re.sub(r"[\W_]+", "", genre.casefold()) or genre


def _mapping(theirs: Sequence[str], ours: Sequence[str], asked: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Names that differ only in case and punctuation map by themselves."""

    def named(name: str, known: Sequence[str], whose: str) -> str:
        if not (
            found := [genre for genre in known if name == genre] or [g for g in known if _plain(g) == _plain(name)]
        ):
            raise InputError(
                f'{whose} has no genre "{name}"{did_you_mean(name, known) or f"; it has {listed(known, 20)}"}'
            )
        return found[0]

    mapping = {genre: [own for own in ours if _plain(own) == _plain(genre)] for genre in theirs}
    for name, targets in asked.items():
        mapping[named(name, theirs, "the data")] = [named(target, ours, "the run") for target in targets]
    if not any(mapping.values()):
        raise InputError(
            f"no genre of the data ({listed(theirs, 20)}) is one of the run's ({listed(ours, 20)}); map them"
        )
    return {genre: targets for genre, targets in mapping.items() if targets}


def evaluate(
    predictor: Predictor,
    path: str | Path,
    mapping: Mapping[str, Sequence[str]] | None = None,
    split: str | None = None,
    progress: Progress = lambda *_: None,
) -> Evaluation:
    """On every track of a mapped genre whose recording and artist are new to the run, or on those of one `split`.

    Genres that are mapped together are scored as one, with their probabilities added.
    """
    listing = list_dataset(spec := find_layout(path))
    tracks = [track for track in listing.tracks if split in (None, track.split)]
    if not tracks or not tracks[0].genre:
        raise InputError(
            f"{path} gives no {split} split; a split is one of {listed(SPLITS)}"
            if not tracks
            else f"{path} names no genres"
        )
    mapped = _mapping(sorted({track.genre for track in tracks}), predictor.genres, mapping or {})
    unmapped = {track.name: "has a genre that is not mapped" for track in tracks if track.genre not in mapped}
    tracks = [track for track in tracks if track.genre in mapped]
    facts = dict(zip((track.digest for track in tracks), predictor.ask("facts", tracks), strict=True))
    tracks, unusable = usable(Listing(tracks), Findings(facts, {}))
    tracks, trained = with_artists(tracks, for_split=False)[0], read_artists(predictor.folder, predictor.record)
    heard = dict.fromkeys(_by_artists(tracks, trained.training), "is by an artist of the run's training or validation")
    if songs := set(trained.training_songs):
        pieces = (track.name for track in tracks if possible_songs(track) & songs)
        heard |= dict.fromkeys(pieces, "is named as a piece of a song of the run's training or validation")
    heard |= {track.name: "was heard in the run's training or validation" for track in predictor.ask("heard", tracks)}
    rows, skipped = predictor.scored([track for track in tracks if track.name not in heard], progress)
    if not rows:
        raise InputError(
            f"{path} has no usable track of a mapped genre whose recording and artist the run has not heard"
        )
    are_known = any(map(artist_key, trained.training)) and any(artist_key(track.artist) for track in rows)
    caveats = [NO_ARTISTS] * (not are_known and not predictor.record["data"]["synthetic"])
    caveats += [FORMAT_LEAK] * (FORMAT_LEAK in predictor.record["data"].get("caveats", ()))  # it has learnt formats
    genres, scores = _scores(rows, mapped, predictor.genres)
    files = gtzan.files_in(Path(spec.path)).values() if isinstance(spec, Gtzan) and not split else ()
    faulty = {track.name: "is not in GTZAN's fault-filtered split" for track in files if not track.split}
    return Evaluation(
        genres, mapped, scores, {**listing.unopened, **faulty, **unmapped, **unusable, **skipped, **heard}, caveats
    )


def _by_artists(tracks: Sequence[Track], credits: Sequence[str]) -> list[str]:
    """The names of the tracks that share an artist with any of the credits."""
    artists = artists_in([*credits, *(track.artist for track in tracks)])
    known = {key for credit in credits for key in artists[credit]}
    return [track.name for track in tracks if not known.isdisjoint(artists[track.artist])]


def _scores(
    rows: Mapping[Track, Sequence[float]], mapped: Mapping[str, Sequence[str]], ours: Sequence[str]
) -> tuple[list[str], dict[str, Any]]:
    """The classes that the mapping leaves, and the scores over them."""
    groups = Groups()
    for genre, targets in mapped.items():
        for target in targets:
            groups.join(f"data {genre}", f"run {target}")
    names: dict[str, list[str]] = {}
    for genre in mapped:
        names.setdefault(groups.root(f"data {genre}"), []).append(genre)
    for genre in ours:
        names.setdefault(groups.root(f"run {genre}"), [f"({genre})"])
    classes = list(names)
    shares = (
        np.array(list(rows.values()))
        @ np.eye(len(classes))[[classes.index(groups.root(f"run {genre}")) for genre in ours]]
    )
    labels = np.array([classes.index(groups.root(f"data {track.genre}")) for track in rows])
    matrix = confusion_matrix(labels, shares.argmax(1), len(classes))
    # A genre without a scored track can only be a mistake, so it has no F1 of its own.
    scores = scores_of(matrix, intervals=True) | {"macro_f1": float(f1_by_genre(matrix)[matrix.any(1)].mean())}
    del scores["macro_f1_interval"]
    return ["/".join(own) for own in names.values()], scores
