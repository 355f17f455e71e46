"""Cross-validation: a cell's folds as one result."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from genre_engine.keys import digest
from genre_engine.training.scoring import scores_of
from genretui.analysis.cells import cells_of
from genretui.store.index import SECTIONS
from genretui.store.layout import Store
from genretui.store.runs import DamagedRun, RunFolder, scores_in
from genretui.store.summary import Run

_ENCODER = SECTIONS.index("encoder")


@dataclass(frozen=True)
class Pooled:
    """The predictions for every track from the fold that held it out, scored together."""

    runs: Sequence[Run]  # one for each fold
    split: str  # what the held-out folds were
    scores: dict[str, Any]


def with_folds_joined(store: Store, runs: Sequence[Run]) -> list[Run]:
    """Runs that each start from their own fold's pre-training differ in their weights, yet are one cell."""
    cells = cells_of(run for run in runs if run.fold and run.parent)
    joined: dict[str, Run] = {}
    for cell in (cell for cell in cells if len({run.fold for run in cell.runs}) == 1):
        first = cell.runs[0]
        with contextlib.suppress(DamagedRun):  # the runs may have been copied here without it
            if (parent := RunFolder(store, str(first.parent)).read())["fold"] == first.fold:
                keys, settings = list(first.cell), first.parts[_ENCODER].replace(parent["id"], "")
                keys[_ENCODER] = digest([settings, parent["keys"], parent["spec"]["seed"]], 16)
                joined |= {run.id: run._replace(keys=" ".join(keys)) for run in cell.runs}
    return [joined.get(run.id, run) for run in runs]


def _pooled(store: Store, runs: Sequence[Run]) -> Pooled:
    records = [RunFolder(store, run.id).read() for run in runs]
    split = records[0]["data"]["folded"]
    matrix = np.sum([scores_in(record, split)["confusion"] for record in records], 0)
    return Pooled(runs, split, scores_of(matrix, intervals=True))


def out_of_fold(store: Store, runs: Sequence[Run]) -> list[Pooled]:
    """For each cell and seed whose folds have all finished."""
    found = []
    for cell in cells_of(run for run in with_folds_joined(store, runs) if run.fold and run.ranks):
        folds = list(range(1, cell.runs[0].section("dataset")["folds"] + 1))
        for seed in dict.fromkeys(run.seed for run in cell.runs):
            own = sorted((run for run in cell.runs if run.seed == seed), key=lambda run: run.fold or 0)
            if [run.fold for run in own] == folds:
                found.append(_pooled(store, own))
    return found
