"""Cells, which are the runs that differ only in their seed and fold, and the one way in which they are ranked."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from genretui.store.summary import Run
from genretui.text import counted

# How a table's heading names each score that can rank cells.
SCORE_TITLES = {"accuracy": "valid", "balanced_accuracy": "valid bal.", "macro_f1": "valid F1"}


@dataclass(frozen=True)
class Cell:
    runs: Sequence[Run]

    @property
    def finished(self) -> list[Run]:
        """Also those that keep their results while they are trained again."""
        return [run for run in self.runs if run.status == "finished" or run.valid]

    @property
    def ranks(self) -> bool:
        return any(run.ranks for run in self.runs)

    def mean(self, split: str, score: str = "accuracy") -> float | None:
        """Over the runs that have finished."""
        values = [scores[score] for run in self.finished if (scores := getattr(run, split))]
        return statistics.fmean(values) if values else None


def cells_of(runs: Iterable[Run]) -> list[Cell]:
    grouped: dict[tuple[str, ...], list[Run]] = {}
    for run in runs:
        grouped.setdefault(run.cell, []).append(run)
    return [Cell(same) for same in grouped.values()]


def by_data(runs: Iterable[Run]) -> list[list[Run]]:
    """The runs of each version of each data set. Scores on different ones cannot be ranked together."""
    grouped: dict[str, list[Run]] = {}
    for run in runs:
        grouped.setdefault(run.data, []).append(run)
    return list(grouped.values())


def selection_score(runs: Sequence[Run]) -> str:
    """The validation score that ranks these runs: their `train.select_by`, if they agree on one."""
    asked = {run.section("train").get("select_by") for run in runs} - {None}
    if "balanced_accuracy" in asked:
        return "balanced_accuracy"
    return "macro_f1" if asked == {"macro_f1"} else "accuracy"


@dataclass(frozen=True, eq=False)
class RankedCell:
    by_seed: Mapping[int, Sequence[Run]]  # of the seeds whose folds have all finished, in the order of the folds
    ranking_seeds: Sequence[int]
    score: str

    @property
    def runs(self) -> list[Run]:
        return [run for runs in self.by_seed.values() for run in runs]

    def valid(self, score: str = "", fold: int | None = None) -> list[float]:
        """The validation score for each seed that ranks: the mean over the folds, or that of the one at this index."""
        chosen = slice(None) if fold is None else slice(fold, fold + 1)
        by_seed = (self.by_seed[seed][chosen] for seed in self.ranking_seeds)
        return [statistics.fmean((run.valid or {})[score or self.score] for run in runs) for runs in by_seed]

    def sort_key(self, fold: int | None = None) -> tuple[float, bool, float, tuple[str, ...]]:
        """The best first. A tie goes to no augmentation, then to the accuracy by segment, then to the cell's keys.

        So the winner depends neither on test scores nor on the order in which the runs were listed.
        """
        score, by_segment = (-round(statistics.fmean(self.valid(name, fold)), 12) for name in ("", "segment_accuracy"))
        return score, self.runs[0].is_augmented, by_segment, self.runs[0].cell


def ranked_cells(runs: Sequence[Run]) -> list[RankedCell]:
    """The cells of one data set, best on validation first. Leaky runs and pre-training play no part.

    Cells are ranked on the seeds that they all have, if there are any. So more seeds for two of them change no choice.
    """
    cells = []
    for cell in cells_of(run for run in runs if run.ranks):
        by_seed: dict[int, list[Run]] = {}
        for run in sorted(cell.runs, key=lambda run: (run.seed, run.fold or 0)):
            by_seed.setdefault(run.seed, []).append(run)
        folds = cell.runs[0].section("dataset")["folds"] if cell.runs[0].fold else 1
        if whole := {seed: own for seed, own in by_seed.items() if len(own) == folds}:
            cells.append(whole)
    common = sorted(set.intersection(*map(set, cells))) if cells else []
    score = selection_score(runs)
    return sorted((RankedCell(own, common or list(own), score) for own in cells), key=RankedCell.sort_key)


def tie_notice(ranked: Sequence[RankedCell]) -> str:
    """A sentence if the best cell shares its validation score with others, and otherwise nothing."""
    tied = [cell.sort_key() for cell in ranked if cell.sort_key()[0] == ranked[0].sort_key()[0]]
    if len(tied) < 2:
        return ""
    reasons = (
        "it has no augmentation",
        "it does best by segment",
        "of a fixed order",
    )
    reason = next(reason for reason, a, b in zip(reasons, tied[0][1:], tied[1][1:], strict=True) if a != b)
    return f"It ties on validation with {counted(len(tied) - 1, 'cell')}, and wins because {reason}."


def in_ranked_order(runs: Sequence[Run]) -> list[Run]:
    """Each data set's runs by their cells' ranks. Runs that are not ranked come last, in the order that they had."""
    places = {run.id: at for own in by_data(runs) for at, cell in enumerate(ranked_cells(own)) for run in cell.runs}
    return [run for own in by_data(runs) for run in sorted(own, key=lambda run: places.get(run.id, len(places)))]


def rank_of(run: Run, split: str, score: str = "accuracy") -> float:
    """A sort key: the best first, and last the runs whose scores may not be set against others."""
    return -float(getattr(run, split)[score]) if run.ranks else 1
