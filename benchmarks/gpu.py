"""The GPU path against its baselines: python -m benchmarks.gpu [PART ...]

It needs no download: its audio is synthetic, with GTZAN's counts and lengths. It fails without a usable GPU.
"""

import argparse
import os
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
from genretui.jobs.cards import driver_cuda_version, visible_cards
from genretui.jobs.launch import default_threads
from genretui.jobs.queue import all_jobs
from genretui.jobs.usable_gpus import LIBRARIES, probe, usable_gpus
from genretui.store.lines import Tail

PARTS = ("device", "queued", "study", "pretraining", "gains")
REHEARSAL_SIZES, REHEARSAL_SECONDS = {"train": 10, "valid": 10, "test": 10}, 6
SIZES = {"train": 443, "valid": 197, "test": 290}
BATCH, SHORT_EPOCHS, STEADY_SECONDS = 96, 150, 15


def write_track(path: Path, genre: int, number: int, seconds: int) -> None:
    """Ten genres are five styles at two speeds. A third are mislabelled, so that heads stop about as on real music."""
    rng = np.random.default_rng(number)
    sounds = genre if rng.random() < 2 / 3 else rng.integers(10)
    piece = synthesize(f"{list(STYLES)[sounds // 2]}/{number}")
    places = np.arange(seconds * SAMPLE_RATE) * (0.8, 1.2)[sounds % 2] % (len(piece) - 1)
    samples = np.interp(places, np.arange(len(piece)), piece) + rng.normal(0, 0.003, len(places))
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((32_000 * samples).astype("<i2").tobytes())


def write_tracks(folder: Path, *, rehearse: bool) -> str:
    """Returns the setting that names them. A folder that an earlier part filled is used as it is."""
    sizes, seconds = (REHEARSAL_SIZES, REHEARSAL_SECONDS) if rehearse else (SIZES, 30)
    splits = [split for split, size in sizes.items() for _ in range(size)]
    tracks = [(folder / f"{split}/genre-{n % 10}/{n}.wav", n % 10, n, seconds) for n, split in enumerate(splits)]
    if missing := [track for track in tracks if not track[0].exists()]:
        with ProcessPoolExecutor() as pool:
            list(pool.map(write_track, *zip(*missing, strict=True), chunksize=8))
    return f"dataset={{kind='folder',path='{folder}'}}"


def require_gpu() -> None:
    """Exits unless a kernel runs on a GPU. The answer is remembered, as it is for a user after their first run."""
    try:
        usable = usable_gpus(visible_cards())
    except api.InputError as error:
        sys.exit(str(error))
    if not usable:
        sys.exit("there is no GPU; see `genretui doctor`")
    if usable != visible_cards():  # the baselines take whichever is first
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpu.uuid for gpu in usable)


def describe_device() -> None:
    found = probe(None, LIBRARIES[1:])
    versions = ", ".join(f"{name} {one['version'] or one['error']}" for name, one in found.libraries.items())
    report(f"Python {sys.version.split()[0]}", versions)
    report("device and cores", f"{next((gpu.name for gpu in visible_cards()), 'the CPU')}, {default_threads()}")
    if driver := driver_cuda_version():
        report("CUDA of torch and of the driver", f"{found.cuda_version}, {driver[0]}.{driver[1]}")


def _gpu_samples(store: api.Store) -> list[dict]:
    return [sample for sample in Tail(all_jobs(store)[-1].workers[0].events).events("telemetry") if "gpu" in sample]


def queued_run(*, rehearse: bool) -> None:
    """The demo through the queue, from its submission to its scores, with NVML's readings."""
    store, began = api.Store.open(), time.perf_counter()
    runs = api.run(api.load_preset("demo", [f"train.device={'cpu' if rehearse else 'cuda'}"]), store)
    if unfinished := [run for run in runs if run.status != "finished"]:
        print(all_jobs(store)[-1].workers[0].log.read_text())
        sys.exit(f"{len(unfinished)} runs did not finish: {unfinished[0].detail}")
    record, accuracy = api.RunFolder(store, runs[0].id).read(), statistics.mean(run.test["accuracy"] for run in runs)
    report(f"{len(runs)} runs on {record['device']} in {record['precision']}", f"{time.perf_counter() - began:.1f} s")
    report("their mean test accuracy", f"{accuracy:.1%}, where chance is {runs[0].test['chance']:.1%}")
    if accuracy < 2 * runs[0].test["chance"]:
        sys.exit("the runs have learnt next to nothing")
    if not rehearse:
        if not any(sample["gpu"].get("memory_bytes") for sample in _gpu_samples(store)):
            sys.exit("the worker logged no reading of its GPU's memory")
        report("the last reading from NVML", str(_gpu_samples(store)[-1]["gpu"]))


def our_pretraining(settings: list[str], train_tracks: int) -> tuple[float, str]:
    """Through a worker, whose own telemetry is read. Figures are from the tenth epoch on, for some seconds."""
    store = api.Store.open()
    plan, submitted = api.plan(api.load_preset("clmr-mtat", [*settings, "head.knn_every=100000"])), time.time()
    api.submit(store, plan)
    tail, epochs = Tail(api.RunFolder(store, plan.ids[0]).events), []
    for (run,) in api.follow(api.Catalog(store), plan.ids):
        epochs += tail.events("epoch")
        if run.status == "running" and len(epochs) > 10 and time.time() - epochs[9]["time"] > STEADY_SECONDS:
            api.stop(store, plan.ids)
    if run.status not in ("finished", "stopped"):
        raise RuntimeError(f"the pre-training is {run.status}: {run.detail}")
    epochs += tail.events("epoch")
    began, ended = epochs[9]["time"], epochs[-1]["time"]
    rate = 2 * train_tracks * (len(epochs) - 10) / (ended - began)
    figures = f"{rate:,.0f} clips/s, {epochs[0]['time'] - submitted:.0f} s to its first epoch"
    if readings := [sample["gpu"] for sample in _gpu_samples(store) if began < sample["time"] < ended]:
        figures += f", the GPU {statistics.mean(one['utilisation_percent'] for one in readings):.0f}% busy"
        peak, estimate = max(one["memory_bytes"] for one in readings), all_jobs(store)[-1].gpu_bytes
        figures += f", {peak / 1e9:.1f} GB in use of an estimated {estimate / 1e9:.1f}"
    return rate, figures


def pretraining(data: str, *, rehearse: bool) -> None:
    from benchmarks import baseline

    timed("data", "check", api.load_preset("demo", [data]).table["dataset"]["path"])
    batch, tracks = (2, REHEARSAL_SIZES["train"]) if rehearse else (BATCH, SIZES["train"])
    plain = baseline.apart(baseline.time_pretraining, data, batch, max(1, default_threads() - 1))
    for precision, rate in plain.items():
        report(f"eager loop with DataLoader workers, {precision}", f"{rate:,.0f} clips/s")
    lengths = {"a short run": 12} if rehearse else {"a short run": SHORT_EPOCHS, "a long run, compiled": 10_000}
    for name, epochs in lengths.items():
        rate, figures = our_pretraining([data, f"train.epochs={epochs}", f"train.batch_size={batch}"], tracks)
        report(f"genretui's pre-training, {name}", f"{figures}; {rate / max(plain.values()):.1f}× the better loop")


def run_part(part: str, folder: Path, *, rehearse: bool) -> None:
    if not rehearse:
        require_gpu()
    if part == "device":
        describe_device()
    elif part == "queued":
        queued_run(rehearse=rehearse)
    elif part == "study":
        from benchmarks.study import against_baseline

        against_baseline(write_tracks(folder, rehearse=rehearse))
    elif part == "pretraining":
        pretraining(write_tracks(folder, rehearse=rehearse), rehearse=rehearse)
    elif part == "gains":
        from benchmarks.gpu_gains import report_gains

        report_gains("cpu" if rehearse else "cuda")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--data", type=Path, help="a folder in which to keep the synthetic audio")
    parser.add_argument("--rehearse", action="store_true", help="use the CPU and tiny inputs")
    options = parser.parse_args()
    if options.rehearse:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    for part in options.parts or PARTS:
        with scratch() as empty:
            try:
                run_part(part, options.data or empty / "music", rehearse=options.rehearse)
            finally:
                store = api.Store.open()
                api.stop(store, list(api.Catalog(store).experiments))


if __name__ == "__main__":
    main()
