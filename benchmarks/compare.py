"""`compare` and `report`, on made-up predictions of the named data set's size."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import sides
from benchmarks.bench import timed, timed_script
from benchmarks.inputs import (
    DEMO,
    GTZAN,
    MANY_CELLS,
    MANY_CELLS_GRID,
    MANY_GENRES,
    TEN_TIMES,
    TWO_GENRES,
    Inputs,
    preset_of,
)
from benchmarks.peers import analysis
from benchmarks.rows import API, CLI, TUI, Case, Row
from benchmarks.terminal import Terminal
from benchmarks.timing import warm
from genretui import api
from genretui.analysis.tables import tables_of
from genretui.store.experiments import Experiment, Resources, write_experiment
from genretui.store.runs import Prediction

# Genres, validation tracks and test tracks.
_SIZES = {
    DEMO: (5, 20, 20),
    GTZAN: (10, 197, 290),
    TEN_TIMES: (10, 1970, 2900),
    MANY_GENRES: (40, 200, 280),
    TWO_GENRES: (2, 197, 290),
    MANY_CELLS: (10, 197, 290),
}
_NOTE = (
    "The predictions are made up. The peer gives only a ranking with paired t-tests, and for the report one figure. "
    "Beside the CLI and the TUI it is a new script; beside the API both sides are warm."
)


def _fill(store: api.Store, preset: api.Preset, genres: int, *sizes: int) -> int:
    from genre_engine.training.scoring import confusion_matrix, scores_of

    plan, rng, names = api.plan(preset), np.random.default_rng(0), [f"genre {number}" for number in range(genres)]
    with store.changing():
        write_experiment(store, Experiment("bench", tuple(plan.ids), 0, Resources()))
    for run in plan.runs:
        record, predictions = run.record() | {"status": "finished"}, []
        record["data"]["genres"] = names
        for split, size in zip(("valid", "test"), sizes, strict=True):
            labels = np.arange(size) % genres
            shares = rng.dirichlet([0.5] * genres, size) * 0.8 + 0.2 * np.eye(genres)[labels]
            scores = scores_of(confusion_matrix(labels, shares.argmax(1), genres), intervals=False)
            scores |= dict.fromkeys(("accuracy_interval", "macro_f1_interval"), (0, 1))
            record["scores"] += [
                {"split": split, "unit": u, "condition": "clean"} | scores for u in ("track", "segment")
            ]
            answers = zip(labels.tolist(), shares.argmax(1).tolist(), shares.tolist(), strict=True)
            predictions += [
                Prediction(f"{names[label]}/{split}.{n:05}.wav", split, names[label], names[guess], row)
                for n, (label, guess, row) in enumerate(answers)
            ]
        (folder := api.RunFolder(store, run.id)).create(record)
        folder.write_predictions(names, predictions)
        folder.weights.touch()
    return len(api.Catalog(store).runs)


def _by_api(store: api.Store, page: str) -> tuple[float, float]:
    def comparison() -> object:
        return api.compare(store, list(api.Catalog(store).runs.values()))

    return warm(lambda: tables_of(comparison()), 0), warm(lambda: api.write_report(comparison(), Path(page)), 0)


def _by_tui(inputs: Inputs) -> tuple[float, float]:
    """The report's time has the comparison's in it, as it has elsewhere."""
    (inputs.own / "report.html").unlink(missing_ok=True)
    with Terminal(inputs.own) as terminal:
        terminal.expect("finished")
        comparing = terminal.respond("5", "Chosen on validation")
        terminal.respond("s", "Save as")
        return comparing, comparing + terminal.respond("\r", "Saved")


def comparing(inputs: Inputs, name: str, *interfaces: str) -> Iterator[Row]:
    radio = {"kind": "radio", "low_hz": inputs.size([100, 200, 300], 100), "p": [0.2, 0.5, 0.8]}
    grid = {"head": {"kind": ["linear", "mlp", "residual"]}, "augment": [{"kind": "none"}, radio], "seeds": [0, 1, 2]}
    grid = MANY_CELLS_GRID | {"seeds": [0, 1]} if name == MANY_CELLS and not inputs.is_quick else grid
    store, page = api.Store.open(), f"{inputs.own}/report.html"
    count, root = _fill(store, preset_of(**grid), *_SIZES[name]), str(store.root)
    calls, scripts = (("analysis.compare", root), ("analysis.report", root, page)), []
    for interface in interfaces:
        if interface == API:
            ours, theirs = sides.ours(_by_api, store, page), sides.peer(analysis.warm_seconds, root, page)
        else:
            theirs = scripts = scripts or [timed_script(*call) for call in calls]
            commands = (partial(timed, "compare"), partial(timed, "report", "-o", page))
            ours = _by_tui(inputs) if interface == TUI else [inputs.median(command, 3) for command in commands]
        libraries = ("pandas and SciPy", "pandas, SciPy and Matplotlib")
        for feature, seconds, library, other in zip(("compare", "report"), ours, libraries, theirs, strict=True):
            yield Row(feature, f"{name}, {count:,} runs", interface, seconds, {library: other}, note=_NOTE)


def cases(inputs: Inputs) -> Iterator[Case]:
    yield partial(comparing, inputs, MANY_CELLS, CLI, TUI, API)
    for name, interface in ((DEMO, CLI), (GTZAN, CLI), (TEN_TIMES, API), (MANY_GENRES, TUI), (TWO_GENRES, API)):
        yield partial(comparing, inputs, name, interface)
