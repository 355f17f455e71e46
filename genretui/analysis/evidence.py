"""What a cell's runs predicted, track by track."""

import contextlib
import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genre_engine.datasets.groups import artist_key
from genre_engine.datasets.tracks import fold_digest
from genre_engine.sheets import to_cell
from genre_engine.training.scoring import Counts, confusion_matrix, f1_by_genre
from genretui.analysis.statistics import Values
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
        self.folds = list(range(1, run.section("dataset")["folds"] + 1)) if self.folded else [0]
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

    def groups(self, tracks: int) -> NDArray[np.intp]:
        """A number for each test track, which those of one artist share, by the splits that experiments keep."""
        artists: list[str] = []
        for fold in self.folds if self.folded == "test" else self.folds[:1]:
            files = self.store.experiments.glob(f"*/split-{fold_digest(self.data, fold)[:8]}.csv")
            with (
                contextlib.suppress(StopIteration, KeyError),
                next(files).open(newline="", encoding="utf-8-sig", errors="replace") as file,
            ):
                artists += [artist_key(row["artist"] or "") for row in csv.DictReader(file) if row["split"] == "test"]
        names = [artist or f" {number}" for number, artist in enumerate(artists)]
        is_known = len(names) == tracks and len(set(names)) > 1
        return np.unique(names, return_inverse=True)[1] if is_known else np.arange(tracks)


@dataclass(frozen=True, eq=False)
class Evidence:
    exam: Exam
    by_seed: Mapping[int, Sequence[Run]]  # each seed's run, or its runs in the order of their folds

    @cached_property
    def runs(self) -> list[Run]:
        return [run for runs in self.by_seed.values() for run in runs]

    def valid(self, score: str) -> Values:
        return np.array([np.mean([(run.valid or {})[score] for run in runs]) for runs in self.by_seed.values()])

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


def evidence_of(exam: Exam, runs: Sequence[Run]) -> Evidence | None:
    """Of the seeds whose folds have all finished."""
    by_seed: dict[int, list[Run]] = {}
    for run in sorted(runs, key=lambda run: (run.seed, run.fold or 0)):
        by_seed.setdefault(run.seed, []).append(run)
    whole = {seed: own for seed, own in by_seed.items() if [run.fold or 0 for run in own] == exam.folds}
    return Evidence(exam, whole) if whole else None
