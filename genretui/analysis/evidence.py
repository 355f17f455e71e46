"""What a cell's runs predicted, track by track."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genre_engine.datasets.groups import groups_of
from genre_engine.datasets.tracks import Track
from genre_engine.sheets import to_cell
from genre_engine.training.chance import against_chance
from genre_engine.training.scoring import Counts, confusion_matrix, f1_by_genre
from genretui.analysis.statistics import Values
from genretui.store.artists import read_artists
from genretui.store.layout import Store
from genretui.store.runs import RunFolder
from genretui.store.summary import Run


@dataclass(frozen=True)
class Answers:
    """One run's, for one split. Genres are numbers."""

    tracks: Sequence[str]  # as cells of the file
    labels: Counts
    predicted: Counts


class Exam:
    """The tracks of one data set that its runs are scored on."""

    def __init__(self, store: Store, run: Run) -> None:
        self.store, self.data = store, run.data
        record = RunFolder(store, run.id).read()["data"]
        self.genres: Sequence[str] = record["genres"]
        self.folded: str | None = record["folded"]
        self._numbers = {name: number for number, genre in enumerate(self.genres) for name in (genre, to_cell(genre))}
        self._read: dict[str, dict[str, Answers]] = {}

    def answers(self, run: Run) -> Mapping[str, Answers]:
        if run.id not in self._read:
            folder = RunFolder(self.store, run.id)
            try:
                with folder.open_predictions() as file:  # NumPy passes over the probabilities, and csv would not
                    rows = np.loadtxt(file, object, None, ",", usecols=range(4), ndmin=2, quotechar='"')
                scores = {"valid": run.valid, "test": run.test}
                self._read[run.id] = {split: self._part(rows, split, own or {}) for split, own in scores.items()}
            except (OSError, KeyError, ValueError) as error:
                raise folder.damaged(error, folder.predictions.name) from error
        return self._read[run.id]

    def _part(self, rows: NDArray[np.object_], split: str, scores: Mapping[str, Any]) -> Answers:
        tracks, _, *genres = rows[rows[:, 1] == split].T.tolist()
        if len(tracks) != scores["count"]:
            raise ValueError("it has not one row for each track")
        return Answers(tracks, *(np.fromiter(map(self._numbers.__getitem__, own), np.int64) for own in genres))

    def groups(self, runs: Sequence[Run]) -> NDArray[np.intp]:
        """A number for each test track, which those of one artist or song share. `runs` are one seed's, by fold."""
        credits, count = [], 0
        for run in runs if self.folded == "test" else runs[:1]:
            folder = RunFolder(self.store, run.id)
            credits += read_artists(folder, folder.read()).test
            count += len(self.answers(run)["test"].tracks)
        tracks = [
            Track("", "", "", artist=artist, digest=str(at), song=song) for at, (artist, song) in enumerate(credits)
        ]
        groups, numbers = groups_of(tracks, {}, by_artist=True), np.arange(count)
        for number, group in enumerate(groups.values()) if len(tracks) == count and len(groups) > 1 else ():
            numbers[[int(track.digest) for track in group]] = number
        return numbers


@dataclass(frozen=True, eq=False)
class Evidence:
    exam: Exam
    by_seed: Mapping[int, Sequence[Run]]  # each seed's run, or its runs in the order of their folds

    @cached_property
    def runs(self) -> list[Run]:
        return [run for runs in self.by_seed.values() for run in runs]

    @property
    def is_random(self) -> bool:
        return any(run.is_random for run in self.runs)

    @cached_property
    def class_weights(self) -> Values:
        """For each test track, the weight under which the mean of `correct` is the balanced accuracy."""
        runs = next(iter(self.by_seed.values()))[: None if self.exam.folded == "test" else 1]
        labels = np.concatenate([self.exam.answers(run)["test"].labels for run in runs])
        return np.asarray(len(labels) / (len(set(labels.tolist())) * np.bincount(labels)[labels]))

    @cached_property
    def test_scores(self) -> dict[str, Any]:
        """Against chance, of the mean confusion matrix. More seeds are not more tracks."""
        repeats = len(self.by_seed) if self.exam.folded == "test" else len(self.runs)
        return against_chance((self.confusion("test") / repeats).tolist())

    @cached_property
    def correct(self) -> Values:
        """[seeds, test tracks]. Folds that are the test stand side by side; folds that share one are averaged."""
        rows = []
        for runs in self.by_seed.values():
            each = [(own := self.exam.answers(run)["test"]).labels == own.predicted for run in runs]
            rows.append(np.concatenate(each) if self.exam.folded != "valid" else np.mean(each, 0))
        return np.array(rows, float)

    def confusion(self, split: str, runs: Sequence[Run] = ()) -> Counts:
        answers = (self.exam.answers(run)[split] for run in runs or self.runs)
        return np.asarray(sum(confusion_matrix(a.labels, a.predicted, len(self.exam.genres)) for a in answers))

    def f1(self, split: str) -> Values:
        """For each genre, the mean over seeds."""
        return np.asarray(np.mean([f1_by_genre(self.confusion(split, runs)) for runs in self.by_seed.values()], 0))
