"""Adding seeds to the chosen cell and its baseline only, which is the cheapest way to a verdict."""

import itertools
from collections.abc import Iterator, Sequence

from genre_engine.errors import InputError
from genretui.analysis.comparison import Ranking, Row, compare
from genretui.jobs.catalog import Catalog
from genretui.jobs.submit import add_runs, replan
from genretui.store.experiments import Experiment
from genretui.store.layout import Store
from genretui.store.summary import Run

DEFAULT_SEEDS = 5


def _rows_to_confirm(ranking: Ranking) -> list[Row]:
    """If the baseline itself was chosen, it is set against the best of the cells that it is the baseline of."""
    chosen_runs = {run.id for run in ranking.headline.evidence.runs}  # each fold may have chosen another cell
    chosen = [row for row in ranking.rows if any(run.id in chosen_runs for run in row.evidence.runs)]
    if not any(row.gain for row in chosen):
        chosen = [row for row in ranking.rows if row.gain and row.baseline in chosen][:1]
    return list(dict.fromkeys(one for row in chosen for one in (row, row.baseline) if one))


def _with_more_seeds(rows: Sequence[Row], count: int) -> Iterator[Run]:
    """The runs that the cells need to have `count` seeds in common. A cell without randomness needs none."""
    had = sorted({seed for row in rows for seed in row.evidence.by_seed})
    seeds = [*had, *itertools.islice((seed for seed in itertools.count() if seed not in had), count)][:count]
    for row in (row for row in rows if row.evidence.is_random):
        folds = next(iter(row.evidence.by_seed.values()))
        yield from (run._replace(seed=seed) for seed in seeds for run in folds)


def confirm(store: Store, experiment: str, *, seeds: int = DEFAULT_SEEDS, baseline: str = "") -> list[str]:
    """Queue the seeds that are missing, and return the ids of both cells' runs. `baseline` is as for `compare`."""
    catalog = Catalog(store)
    if not isinstance(found := catalog.find(experiment), Experiment):
        raise InputError(f'"{experiment}" is a run; name its experiment')
    if seeds < 2:
        raise InputError("a verdict needs at least 2 seeds")
    # Earlier versions of the data cannot be trained on any more.
    rankings = compare(store, catalog.runs_of(found.runs), baseline).rankings
    latest = {ranking.rows[0].run.parts[0]: ranking for ranking in rankings}.values()
    if not (pairs := [rows for ranking in latest if (rows := _rows_to_confirm(ranking))]):
        raise InputError(
            f"{experiment} has no finished cell with a baseline; add a cell without augmentation, "
            "or name a baseline, as in --baseline head=linear"
        )
    wanted = [run for rows in pairs for run in _with_more_seeds(rows, seeds)]
    planned = replan(store, wanted)
    if not {run.id for run in wanted} <= {run.id for run in replan(store, catalog.runs_of({run.id for run in wanted}))}:
        raise InputError(f"the data or the weights of {experiment} have changed since it ran; run its preset again")
    add_runs(catalog, experiment, planned)
    return list(
        dict.fromkeys([*(r.id for rows in pairs for row in rows for r in row.evidence.runs), *(r.id for r in planned)])
    )
