"""Decoding, checking and opening data sets."""

import csv
import os
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import sides
from benchmarks.bench import timed, timed_python, timed_with_memory, with_variables
from benchmarks.inputs import DEMO, FMA, GTZAN, LONG, MANY_GENRES, TEN_TIMES, TWO_GENRES, Inputs, write_audio
from benchmarks.peers import decoding
from benchmarks.rows import API, CLI, TUI, Case, Row
from benchmarks.terminal import Terminal
from benchmarks.timing import once, warm
from genre_engine.audio.survey import decode_all, survey
from genre_engine.audio.synthesis import synthesize
from genre_engine.cache import clear
from genre_engine.datasets.tracks import SYNTHETIC
from genretui import api
from genretui.jobs.launch import WORKER_VARIABLES

_MORE_WORK = (
    "librosa only decodes, in processes that have already started, and is timed on a sample. genretui starts its "
    "processes, and also digests, marks and caches each file; `data check` then searches for copies."
)


def _librosa(inputs: Inputs, name: str) -> dict[str, float]:
    files = inputs.files(name, inputs.size(2 if name == LONG else 24, 1))
    return {"`librosa.load` on each core": sides.peer_on_each_core(decoding.load_seconds, files, inputs.seconds)}


def _check_in_tui(inputs: Inputs, path: str) -> float:
    with Terminal(inputs.own) as terminal:
        terminal.expect("Start from")
        terminal.respond("\r", "14 cells")
        terminal.respond("d", "Check the data in")
        terminal.respond(path, path[-5:])
        return terminal.respond("\r", "usable track")


def checking(inputs: Inputs, name: str, interface: str) -> Iterator[Row]:
    path, count, detail = str(inputs.path(name)), len(inputs.tracks(name)), ""
    clear(["audio", "listings"])
    if interface == CLI:
        seconds, gigabytes = timed_with_memory("data", "check", path)
        detail = f"{gigabytes:.2f} GB"
    elif interface == TUI:
        seconds = _check_in_tui(inputs, path)
    else:
        with with_variables(WORKER_VARIABLES):
            seconds = once(lambda: api.check_data(path, sides.CORES))
    peers, files = _librosa(inputs, name), f"{name}, {count:,} files"
    yield Row(
        "decoding, `data check`", files, interface, seconds / count, peers, "files", note=_MORE_WORK, detail=detail
    )


def first_decode(inputs: Inputs, name: str) -> Iterator[Row]:
    """Without the search for copies."""
    inputs.path(name)
    clear(["audio", "listings"])
    with with_variables(WORKER_VARIABLES):
        seconds = once(lambda: sum(decode_all(inputs.tracks(name), sides.CORES))) / len(inputs.tracks(name))
    yield Row("decoding", name, API, seconds, _librosa(inputs, name), "files", note=_MORE_WORK)


def _synthesis_seconds(pieces: list[str], seconds: float) -> float:
    return warm(lambda: [synthesize(piece) for piece in pieces], seconds) / len(pieces)


def demo_set(inputs: Inputs) -> Iterator[Row]:
    tracks = inputs.tracks(DEMO)[:: inputs.size(1, 16)]
    clear(["audio", "listings"])
    with with_variables(WORKER_VARIABLES):
        seconds = once(lambda: survey(tracks, sides.CORES)) / len(tracks)
    pieces = [track.source.removeprefix(SYNTHETIC) for track in tracks[::16]]
    limit = {"its synthesis alone, on each core": sides.peer_on_each_core(_synthesis_seconds, pieces, inputs.seconds)}
    yield Row("decoding", DEMO, API, seconds, limit, "pieces", is_limit=True)


def cases(inputs: Inputs) -> Iterator[Case]:
    yield from (partial(demo_set, inputs), *(partial(first_decode, inputs, name) for name in (FMA, GTZAN, LONG)))
    yield from (partial(checking, inputs, LONG, interface) for interface in (CLI, TUI, API))
    # Each empties the cache, so the largest comes last and stays decoded for the later groups.
    for name, interface in ((MANY_GENRES, TUI), (TWO_GENRES, API), (GTZAN, CLI), (TEN_TIMES, CLI)):
        yield partial(checking, inputs, name, interface)


def opening(inputs: Inputs) -> Iterator[Row]:
    """FMA medium's layout and count, with a second of noise for each clip."""
    rng, folder, count = np.random.default_rng(0), inputs.own / "data", inputs.size(25_000, 160)
    (folder / "fma_metadata").mkdir(parents=True)
    with (folder / "fma_metadata/tracks.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerows([["", "artist", "set", "set", "track"], ["", "id", "split", "subset", "genre_top"]])
        for number in range(count):
            split, genre = (*["training"] * 8, "validation", "test")[number // 16 % 10], f"genre {number % 16}"
            table.writerow([number, number % 4800, split, "medium", genre])
            clip = folder / f"fma_medium/{number // 1000:03}/{number:06}.mp3"
            write_audio(clip, rng.normal(0, 0.1, 4000), 4000, format="WAV")
            (folder / "own" / genre).mkdir(parents=True, exist_ok=True)
            os.link(clip, folder / "own" / genre / clip.name)
    timed("data", "check", str(folder))
    walk = f"import os; [os.stat(f'{{at}}/{{name}}') for at, _, names in os.walk('{folder}/own') for name in names]"
    limit = {"Python finding each file's size and time": inputs.median(partial(timed_python, walk))}
    for kind, settings in (("fma", [f"path={folder}", "subset=medium"]), ("folder", [f"path={folder}/own"])):
        words = [word for setting in (f"kind={kind}", *settings) for word in ("--set", f"dataset.{setting}")]
        dry_run = partial(timed, "run", "gtzan-quick", "--dry-run", *words)
        dry_run()
        name = f"{count:,} decoded tracks, as `{kind}`"
        yield Row("start-up, to a plan", name, CLI, inputs.median(dry_run), limit, is_limit=True)


def opening_cases(inputs: Inputs) -> Iterator[Case]:
    yield partial(opening, inputs)
