"""Kill a grid's worker with SIGKILL at seeded moments, resume each time, and compare with an unbroken run.

python scripts/kill_and_resume.py [--kills 30] [--seed 0]
"""

import argparse
import os
import random
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from genretui import api
from genretui.jobs.queue import queued_jobs
from genretui.store.lines import Tail

# One round, on an empty store and cache. "write" is the gap between a run's weights and its record.
MOMENTS = ("decode", "encode", "train", "write", "train")


def _wait(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(what)
        time.sleep(0.001)


def _kill_at(moment: str, store: api.Store, plan: api.Plan, rng: random.Random) -> bool:
    """Whether the worker was still there to be killed."""
    (worker,) = queued_jobs(store)[-1].workers
    folders = [api.RunFolder(store, run_id) for run_id in plan.ids]
    unfinished = [folder for folder in folders if folder.read()["status"] != "finished"]
    shards = Path(os.environ["GENRETUI_CACHE"], "audio" if moment == "decode" else "features")
    share, epochs = rng.uniform(0.05, 0.7), rng.randint(1, 4)
    began = time.time()

    def is_time() -> bool:
        if moment == "write":
            return any(f.weights.exists() and f.weights.stat().st_mtime > began for f in unfinished)
        if moment == "train":
            started = [e for e in Tail(unfinished[-1].events).events("started") if e["time"] > began]
            return bool(started) and len(Tail(unfinished[-1].events).events("epoch")) >= epochs
        return len(list(shards.glob("*/*.shard"))) >= share * len(plan.datasets[0].tracks)

    if moment == "train":  # the first unfinished run is in the next group to train
        unfinished = unfinished[:1]
    _wait(lambda: not worker.is_alive() or (is_time() and worker.state().pid), moment)
    if not worker.is_alive():
        return False
    os.kill(worker.state().pid, signal.SIGKILL)
    _wait(lambda: not worker.is_alive(), "the worker to end")
    return True


def _results(store: api.Store, plan: api.Plan) -> list[tuple[bytes, list[dict]]]:
    """Each run's predictions, and its curves."""
    for _ in api.follow(api.Catalog(store), plan.ids):
        pass
    folders = [api.RunFolder(store, run_id) for run_id in plan.ids]
    return [(f.predictions.read_bytes(), [e | {"time": 0} for e in Tail(f.events).events("epoch")]) for f in folders]


def kill_and_resume(preset: api.Preset, folder: Path, moments: Sequence[str], kills: int, seed: int) -> list[str]:
    """Returns the moments at which a worker was killed. Raises if any result differs."""

    def begin(name: str) -> api.Store:
        os.environ["GENRETUI_CACHE"] = str(folder / f"cache-{name}")
        store = api.Store.open(folder / name)
        api.submit(store, plan)
        return store

    plan, rng, killed = api.plan(preset), random.Random(seed), []
    expected = _results(begin("unbroken"), plan)
    for number in range(kills):
        store = begin(f"round-{number}")
        for moment in moments:
            if len(killed) == kills or not queued_jobs(store) or not _kill_at(moment, store, plan, rng):
                break
            statuses = {run.status for run in api.Catalog(store).runs.values()}
            if not statuses <= {"lost", "finished"}:
                raise AssertionError(f"after a kill in {moment}, runs are {statuses}")
            killed.append(moment)
            api.resume(store, [preset.name])
        if _results(store, plan) != expected:
            raise AssertionError(f"results differ after kills in {killed}")
        print(f"{len(killed)} kills: predictions and curves are the unbroken run's", flush=True)
        if len(killed) == kills:
            break
    return killed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        done = kill_and_resume(api.load_preset("demo"), Path(scratch), MOMENTS, options.kills, options.seed)
    print(", ".join(f"{done.count(moment)} in {moment}" for moment in dict.fromkeys(done)))
