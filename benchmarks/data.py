"""Decoding, opening and checking data sets: python -m benchmarks.data GTZAN FMA_CLIPS

FMA_CLIPS is a folder with any number of FMA's mp3s. Larger sets are made from these and from GTZAN.
"""

import csv
import itertools
import json
import os
import subprocess
import sys
import time
import wave
from pathlib import Path

import numpy as np
import psutil

from benchmarks.bench import GENRETUI, TUNED_MALLOC, report, scratch, spread, timed, timed_with_memory, with_variables
from genre_engine import SAMPLE_RATE
from genre_engine.audio.cache import audio_of
from genre_engine.audio.survey import decode_all
from genre_engine.cache import clear
from genre_engine.datasets import list_dataset
from genre_engine.spec.datasets import Folder
from genretui.jobs.submit import WORKER_VARIABLES

FILES = 240


def write(path: Path, samples: np.ndarray, rate: int = SAMPLE_RATE) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())


def librosa_rate(files: list[str]) -> float:
    import librosa

    librosa.load(files[0])
    began = time.perf_counter()
    for file in files:
        librosa.load(file)
    return len(files) / (time.perf_counter() - began)


def first_decode(clips: str, folder: Path) -> None:
    """Each file gets a tag of its own, so that none is passed over as identical. `scaling` times the copy search."""
    from benchmarks.baseline import apart  # it loads torch, and each decoding process imports this module

    for number, clip in zip(range(FILES), itertools.cycle(sorted(Path(clips).rglob("*.mp3"))), strict=False):
        (folder / f"{number % 2}").mkdir(exist_ok=True, parents=True)
        (folder / f"{number % 2}/{number}.mp3").write_bytes(clip.read_bytes() + b"TAG%125d" % number)
    with with_variables(TUNED_MALLOC):
        theirs = apart(librosa_rate, [str(file) for file in sorted(folder.glob("*/*"))[:96]])
    report("a librosa.load loop, with malloc tuned", f"{theirs:.1f} files/s")
    for processes in sorted({1, psutil.cpu_count()}):
        clear(["audio", "listings"])
        began = time.perf_counter()
        with with_variables(WORKER_VARIABLES):
            sum(decode_all(list_dataset(Folder(path=str(folder))).tracks, processes))
        rate = FILES / (time.perf_counter() - began)
        report(f"digest, decode, mark and cache, {processes} cores", f"{rate:.1f} files/s: {rate / theirs:.1f}×")


def opening(folder: Path) -> None:
    """FMA medium's layout and count, with a second of noise for each clip."""
    rng = np.random.default_rng(0)
    (folder / "fma_metadata").mkdir(parents=True)
    with (folder / "fma_metadata/tracks.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerows([["", "artist", "set", "set", "track"], ["", "id", "split", "subset", "genre_top"]])
        for number in range(25_000):
            split, genre = (*["training"] * 8, "validation", "test")[number // 16 % 10], f"genre {number % 16}"
            table.writerow([number, number % 4800, split, "medium", genre])
            clip = folder / f"fma_medium/{number // 1000:03}/{number:06}.mp3"
            write(clip, rng.normal(0, 3000, 4000), 4000)
            (folder / "own" / genre).mkdir(parents=True, exist_ok=True)
            os.link(clip, folder / "own" / genre / clip.name)
    timed("data", "check", str(folder))
    for kind, settings in (("fma", [f"path={folder}", "subset=medium"]), ("folder", [f"path={folder}/own"])):
        words = [word for setting in (f"kind={kind}", *settings) for word in ("--set", f"dataset.{setting}")]
        times = [timed("run", "gtzan-quick", "--dry-run", *words) for _ in range(6)]
        report(f"run --dry-run on 25,000 decoded tracks, {kind}", spread(times[1:]))


def scaling(gtzan: str, folder: Path) -> None:
    """GTZAN at ten speeds, which makes ten times the recordings, and keeps its repeats."""
    tracks = list_dataset(Folder(path=gtzan)).tracks
    for speed in range(10):
        for track in tracks:
            rate = round(SAMPLE_RATE / 4 * 1.04 ** (speed - 5))
            write(folder / f"{track.genre}/{speed}-{Path(track.name).stem}.wav", audio_of(track).samples[::4], rate)
        if speed in (0, 9):
            seconds, gigabytes = timed_with_memory("data", "check", str(folder))
            found = json.loads(subprocess.check_output([GENRETUI, "data", "check", folder, "--json"]))
            size = f"{found['tracks']:,} tracks, {found['hours']:.0f} hours"
            report(
                f"data check, cold, {size}", f"{seconds:.0f} s, {gigabytes:.2f} GB; {len(found['duplicates'])} repeats"
            )
            clear(["listings", "audio"])


if __name__ == "__main__":
    with scratch() as empty:
        first_decode(sys.argv[2], empty / "data")
    with scratch() as empty:
        opening(empty / "data")
    with scratch() as empty:
        scaling(str(Path(sys.argv[1]).resolve()), empty / "data")
