"""The study and pre-training on a CUDA card, against their baselines: python -m benchmarks.gpu [study] [pretraining]

It needs no download: its audio is synthetic, with GTZAN's counts and lengths.
"""

import statistics
import sys
import time
import wave
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.bench import report, scratch, timed
from genre_engine import SAMPLE_RATE
from genre_engine.audio.synthesis import STYLES, synthesize
from genretui import api
from genretui.jobs.cards import visible_cards
from genretui.jobs.launch import default_threads
from genretui.jobs.queue import all_jobs
from genretui.store.lines import Tail

SIZES = {"train": 443, "valid": 197, "test": 290}
BATCH, SHORT_EPOCHS, STEADY_SECONDS = 96, 150, 15


def write_track(path: Path, genre: int, number: int) -> None:
    """Ten genres are five styles at two speeds. A third are mislabelled, so that heads stop about as on real music."""
    rng = np.random.default_rng(number)
    sounds = genre if rng.random() < 2 / 3 else rng.integers(10)
    piece = synthesize(f"{list(STYLES)[sounds // 2]}/{number}")
    places = np.arange(30 * SAMPLE_RATE) * (0.8, 1.2)[sounds % 2] % (len(piece) - 1)
    samples = np.interp(places, np.arange(len(piece)), piece) + rng.normal(0, 0.003, len(places))
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((32_000 * samples).astype("<i2").tobytes())


def write_tracks(folder: Path) -> str:
    splits = [split for split, size in SIZES.items() for _ in range(size)]
    tracks = [(folder / f"{split}/genre-{n % 10}/{n}.wav", n % 10, n) for n, split in enumerate(splits)]
    with ProcessPoolExecutor() as pool:
        list(pool.map(write_track, *zip(*tracks, strict=True), chunksize=8))
    return f"dataset={{kind='folder',path='{folder}'}}"


def _steady(samples: list[dict], epochs: list[dict]) -> tuple[float, float]:
    """Clips a second and the card's mean use, from the tenth epoch on."""
    began, ended = epochs[9]["time"], epochs[-1]["time"]
    busy = statistics.mean(s["gpu"]["utilisation_percent"] for s in samples if began < s["time"] < ended)
    return 2 * SIZES["train"] * (len(epochs) - 10) / (ended - began), busy


def our_pretraining(data: str, epochs: int) -> tuple[float, str]:
    """Through a worker, whose own telemetry is read. A long run is stopped once it has been steady for a while."""
    store, settings = api.Store.open(), [data, f"train.epochs={epochs}", "head.knn_every=100000"]
    plan, began = api.plan(api.load_preset("clmr-mtat", settings)), time.time()
    api.submit(store, plan)
    tail, events = Tail(api.RunFolder(store, plan.ids[0]).events), []
    for (run,) in api.follow(api.Catalog(store), plan.ids):
        events += tail.events("epoch")
        if run.status == "running" and len(events) > 10 and time.time() - events[9]["time"] > STEADY_SECONDS:
            api.stop(store, plan.ids)
    if run.status not in ("finished", "stopped"):
        raise RuntimeError(f"the pre-training is {run.status}: {run.detail}")
    rate, busy = _steady(Tail(all_jobs(store)[-1].workers[0].events).events("telemetry"), events)
    return rate, f"{rate:,.0f} clips/s, the card {busy:.0f}% busy; {events[0]['time'] - began:.0f} s to its first epoch"


def pretraining(data: str) -> None:
    from benchmarks import baseline

    timed("data", "check", api.load_preset("demo", [data]).table["dataset"]["path"])
    plain = baseline.apart(baseline.time_pretraining, data, BATCH, max(1, default_threads() - 1))
    for precision, rate in plain.items():
        report(f"eager loop with DataLoader workers, {precision}", f"{rate:,.0f} clips/s")
    for name, epochs in (("a short run", SHORT_EPOCHS), ("a long run, compiled", 10_000)):
        rate, figures = our_pretraining(data, epochs)
        report(f"genretui's pre-training, {name}", f"{figures}; {rate / max(plain.values()):.1f}× the better loop")


def main(parts: list[str]) -> None:
    if not (cards := visible_cards()):
        sys.exit("there is no CUDA card; see `genretui doctor`")
    report("card and cores", f"{cards[0].name}, {default_threads()}")
    with scratch() as empty:
        data = write_tracks(empty / "data")
        if "study" in parts:
            from benchmarks.study import against_baseline

            against_baseline(data)
        if "pretraining" in parts:
            pretraining(data)


if __name__ == "__main__":
    main(sys.argv[1:] or ["study", "pretraining"])
