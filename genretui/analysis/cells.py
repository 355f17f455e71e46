"""Cells: the runs that differ only in their seed."""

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

    def mean(self, split: str, score: str = "accuracy") -> float | None:
        """Over the seeds that have finished."""
        values = [getattr(run, split)[score] for run in self.finished]
        return statistics.fmean(values) if values else None


def cells_of(runs: Iterable[Run]) -> list[Cell]:
    grouped: dict[tuple[str, ...], list[Run]] = {}
    for run in runs:
        grouped.setdefault(tuple(run.parts), []).append(run)
    return [Cell(same) for same in grouped.values()]


def selection_score(runs: Sequence[Run]) -> str:
    """The validation score that ranks these runs: their `train.select_by`, if they agree on one."""
    asked = {run.section("train").get("select_by") for run in runs}
    return "macro_f1" if asked == {"macro_f1"} else "accuracy"


def best_cells(runs: Sequence[Run]) -> list[Cell]:
    """For each data set, the cell with the best validation score. Test scores play no part."""
    score = selection_score(runs)
    by_dataset: dict[str, list[Cell]] = {}
    for cell in cells_of(runs):
        if cell.finished:
            by_dataset.setdefault(cell.runs[0].parts[0], []).append(cell)
    return [max(cells, key=lambda cell: cell.mean("valid", score) or 0) for cells in by_dataset.values()]
