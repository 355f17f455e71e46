"""Cells: the runs that differ only in their seed and fold."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from genretui.store.summary import Run


@dataclass(frozen=True)
class Cell:
    runs: Sequence[Run]

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.status == "finished"]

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


def selection_score(runs: Sequence[Run]) -> str:
    """The validation score that ranks these runs: their `train.select_by`, if they agree on one."""
    asked = {run.section("train").get("select_by") for run in runs} - {None}
    return "macro_f1" if asked == {"macro_f1"} else "accuracy"


def best_cells(runs: Sequence[Run]) -> list[Cell]:
    """For each data set, the cell with the best validation score. Test scores and leaky ones play no part."""
    score = selection_score(runs)
    by_dataset: dict[str, list[Cell]] = {}
    for cell in cells_of(runs):
        if cell.ranks:
            by_dataset.setdefault(cell.runs[0].data, []).append(cell)
    return [max(cells, key=lambda cell: cell.mean("valid", score) or 0) for cells in by_dataset.values()]


def rank_of(run: Run, split: str, score: str = "accuracy") -> float:
    """A sort key: the best first, and last the runs whose scores may not be set against others."""
    return -float(getattr(run, split)[score]) if run.ranks else 1
