"""A store of 10,000 runs."""

import json
import shutil
import statistics
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.bench import timed, timed_python
from benchmarks.inputs import Inputs
from benchmarks.rows import API, CLI, Case, Row
from benchmarks.timing import once
from genretui import api
from genretui.jobs.planner import PlannedRun
from genretui.store.experiments import Experiment, Resources, write_experiment

_TEMPLATE = Path(__file__).parents[1] / "tests/fixtures/store-format-1/427db842f4d0"
_SCORES = json.loads((_TEMPLATE / "run.json").read_text())["scores"]


def record(store: api.Store, run: PlannedRun, *, durable: bool) -> None:
    """The writes of a run's life, with another run's results standing in for its own."""
    folder = api.RunFolder(store, run.id)
    folder.create(run.record())
    for name in ("predictions.csv", "weights.safetensors", "events.jsonl", "log.txt"):
        shutil.copyfile(_TEMPLATE / name, folder.path / name)
    folder.write(run.record() | {"status": "finished", "scores": _SCORES}, durable=durable)


def planned(seeds: range) -> list[PlannedRun]:
    """100 runs for each seed."""
    augment = f"augment={{kind='distortion',amount={[n / 10 for n in range(1, 11)]},p=[0.2,0.4,0.6,0.8,1]}}"
    return list(api.plan(api.load_preset("demo", [augment, f"seeds={list(seeds)}"])).runs)


def fill(inputs: Inputs, store: api.Store) -> str:
    """Fifty experiments of 100 runs, and the newest of 5,000. Returns the store's description."""
    count = inputs.size(50, 1)
    groups = {f"small-{n}": planned(range(n, n + 1)) for n in range(count)} | {
        "large": planned(range(count, 2 * count))
    }
    with store.changing():
        for name, runs in groups.items():
            for run in runs:
                record(store, run, durable=False)
            write_experiment(store, Experiment(name, tuple(run.id for run in runs), time.time(), Resources()))
    return f"{sum(map(len, groups.values())):,} runs"


def _recording(store: api.Store) -> float:
    store.changing().release()
    return statistics.median(once(partial(record, store, run, durable=True)) for run in planned(range(100, 101)))


def large_store(inputs: Inputs) -> Iterator[Row]:
    name = fill(inputs, store := api.Store.open())
    reading = f"import glob, json; [json.load(open(file)) for file in glob.glob('{store.root}/*/run.json')]"
    plain = {"Python reading each `run.json`": inputs.median(partial(timed_python, reading), 3)}
    yield Row("`ls`, rebuilding the index", name, CLI, timed("ls"), plain)
    for options in ([], ["--json"], ["--filter", "head=mlp p>0.2"]):
        yield Row(
            f"`{' '.join(['ls', *options[:1]])}`", name, CLI, inputs.median(partial(timed, "ls", *options)), plain
        )
    catalog, seen, listed = api.Catalog(store), [], []
    for run_id in list(catalog.runs)[: inputs.size(7, 1)]:
        run = api.RunFolder(store, run_id)
        run.write(run.read() | {"status": "stopped"})
        seen.append(once(catalog.refresh))
        assert catalog.runs[run_id].status == "stopped"
        listed.append(timed("ls"))
    yield Row("a change of status, in an open viewer", name, API, statistics.median(seen), plain)
    yield Row("`ls` after a change of status", name, CLI, statistics.median(listed), plain)
    empty = {"the same in an empty store": _recording(api.Store(inputs.own / "empty"))}
    yield Row("recording a run", name, API, _recording(store), empty, is_limit=True)
    yield Row("`run --detach`", name, CLI, timed("run", "demo", "--detach"))
    api.stop(store, ["demo"])


def cases(inputs: Inputs) -> Iterator[Case]:
    yield partial(large_store, inputs)
