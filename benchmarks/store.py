"""A store of 10,000 runs: python -m benchmarks.store"""

import json
import shutil
import statistics
import time
from pathlib import Path

from benchmarks.bench import report, scratch, spread, timed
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


def fill(store: api.Store) -> None:
    """Fifty experiments of 100 runs, and the newest of 5,000."""
    groups = {f"small-{n}": planned(range(n, n + 1)) for n in range(50)} | {"large": planned(range(50, 100))}
    with store.changing():
        for name, runs in groups.items():
            for run in runs:
                record(store, run, durable=False)
            write_experiment(store, Experiment(name, tuple(run.id for run in runs), time.time(), Resources()))


def recording(store: api.Store, seed: int) -> str:
    store.changing().release()
    times = []
    for run in planned(range(seed, seed + 1)):
        began = time.perf_counter()
        record(store, run, durable=True)
        times.append(time.perf_counter() - began)
    return f"median {1000 * statistics.median(times):.1f} ms"


def main(folder: Path) -> None:
    store = api.Store.open()
    report("ls, empty store", spread([timed("ls") for _ in range(5)]))
    fill(store)
    report("ls, 10,000 runs, rebuilding the index", f"{timed('ls'):.2f} s")
    for options in ([], ["--json"], ["--filter", "head=mlp p>0.2"]):
        report(f"ls {' '.join(options)}", spread([timed("ls", *options) for _ in range(7)]))
    catalog, seen, listed = api.Catalog(store), [], []
    for run_id in list(catalog.runs)[:7]:
        run = api.RunFolder(store, run_id)
        run.write(run.read() | {"status": "stopped"})
        began = time.perf_counter()
        catalog.refresh()
        seen.append(time.perf_counter() - began)
        assert catalog.runs[run_id].status == "stopped"
        listed.append(timed("ls"))
    report("a status change, in an open viewer's next refresh", spread(seen))
    report("a status change, in a new ls", spread(listed))
    report("recording a run, empty store", recording(api.Store(folder / "empty"), 100))
    report("recording a run, 10,000 runs", recording(store, 100))
    report("run demo --detach, 10,000 runs", f"{timed('run', 'demo', '--detach'):.2f} s")
    api.stop(store, ["demo"])


if __name__ == "__main__":
    with scratch() as empty:
        main(empty)
