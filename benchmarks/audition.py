"""Hearing an effect: a written file, a rendered preview, and a key in the TUI to new sound in Chromium."""

import itertools
import shutil
import statistics
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from benchmarks import sides
from benchmarks.bench import spread, timed, timed_script, with_variables
from benchmarks.inputs import DEMO, GTZAN, LONG, TWO_GENRES, Inputs, Skipped
from benchmarks.peers import audition as peers
from benchmarks.rows import API, CLI, TUI, Case, Row
from benchmarks.terminal import DOWN, LEFT, RIGHT, UP, Terminal
from benchmarks.timing import warm
from benchmarks.tui import bare_key
from genre_engine.audio.cache import audio_of
from genre_engine.spec.run import KINDS
from genretui import api
from genretui.audition.previews import PREVIEW_SAMPLES, Request, track_from

# Notes, by the wall clock, when each sound is due to start.
_SPY = """
window.due = [];
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (when, offset) {
  window.due.push(Date.now() / 1000 + when - this.context.currentTime);
  start.call(this, when, offset);
};
"""
_HEARD = ("radio", "distortion", "compression", "pitch", "reverb")
_PREVIEW = "the best peer's effect, pyloudnorm and librosa's mel"
_NOTE = "The peer stops when it has the preview in its own process: it takes no key, and plays nothing."


def _file(inputs: Inputs, name: str) -> str:
    return inputs.files(TWO_GENRES if name == DEMO else name, 1)[0]


def writing(inputs: Inputs, name: str) -> Iterator[Row]:
    file, output = _file(inputs, name), f"{inputs.own}/heard.wav"
    with with_variables({"GENRETUI_CACHE": f"{inputs.own}/cache"}):
        seconds = timed("audition", file, "--augment", "reverb", "-o", output)
    others = {"soundfile, soxr and pedalboard": timed_script("audition.write_reverb", file, output)}
    yield Row("audition, a whole file with reverb, written", name, CLI, seconds, others)


@cache
def _peer_preview(inputs: Inputs, kind: str, file: str | None, samples: int | None) -> dict[str, float]:
    audio = audio_of(track_from(Path(file) if file else None))
    clip = audio.clip(0, samples or len(audio))
    return {_PREVIEW: sides.peer_on_one_core(peers.preview_seconds, kind, clip, inputs.seconds)}


def rendering(inputs: Inputs, name: str, samples: int | None, *kinds: str) -> Iterator[Row]:
    """Each preview has another `p`, which changes nothing of its sound or its crop."""
    file, shares = None if name == DEMO else _file(inputs, name), itertools.cycle((0.5, 1.0))
    track = track_from(Path(file) if file else None)
    with api.Audition() as audition:

        def render(kind: str) -> None:
            audition.render(Request(track, KINDS["augment"][kind](p=next(shares)), samples=samples))

        for kind in kinds:
            seconds = warm(partial(render, kind), inputs.seconds)
            feature = f"audition, {'5 s' if samples else 'a whole file'} with {kind}, rendered"
            yield Row(feature, name, API, seconds, _peer_preview(inputs, kind, file, samples), note=_NOTE)


def _delays(terminal: Terminal, page: Any, keys: list[str]) -> list[float]:
    found = []
    for key in keys:
        page.evaluate("window.due = []")
        sent = terminal.send(key)
        terminal.drain(0.3)
        page.wait_for_function("() => window.due.length > 0", polling=50)
        found.append(page.evaluate("window.due[0]") - sent)
    return found


def listening(inputs: Inputs) -> Iterator[Row]:
    if not (chromium := shutil.which("chromium")):
        raise Skipped("it needs chromium on the path")
    from playwright.sync_api import sync_playwright

    kinds, presses, changes = list(KINDS["augment"]), inputs.size(5, 1), {}
    with with_variables({"GENRETUI_AUDIO": "browser"}), Terminal(inputs.own) as terminal, sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=["--disable-quic"]).new_page()
        page.add_init_script(_SPY)
        terminal.expect("Start from")
        terminal.respond("\r", "14 cells")
        opened = terminal.send("4")
        address = terminal.expect(r"http://127\S+token=[\w-]{22}")[1]
        opening = terminal.expect("LUFS")[0] - opened
        page.goto(address)
        page.mouse.click(5, 5)
        terminal.respond(" ", "playing", 0.5)
        switches = _delays(terminal, page, ["b"] * 2 * presses)
        for before, kind in itertools.pairwise(("radio", *_HEARD)):
            steps = kinds.index(kind) - kinds.index(before)
            terminal.send((RIGHT if steps > 0 else LEFT) * abs(steps) + DOWN)
            terminal.drain(1.5)
            changes[kind] = _delays(terminal, page, [RIGHT, LEFT] * presses)
            terminal.send(UP)
    first = {"a script with SciPy, pyloudnorm and librosa": timed_script("audition.first_preview", _file(inputs, DEMO))}
    yield Row("audition, to the first preview", DEMO, TUI, opening, first, note=_NOTE)
    median = statistics.median(switches)
    yield Row("audition, A/B to sound", DEMO, TUI, median, bare_key(inputs), is_limit=True, detail=spread(switches))
    for kind, times in changes.items():
        feature, others = f"audition, a change of {kind} to sound", _peer_preview(inputs, kind, None, PREVIEW_SAMPLES)
        yield Row(feature, DEMO, TUI, statistics.median(times), others, note=_NOTE, detail=spread(times))


def cases(inputs: Inputs) -> Iterator[Case]:
    yield from (partial(writing, inputs, name) for name in (DEMO, GTZAN, LONG))
    yield partial(rendering, inputs, DEMO, PREVIEW_SAMPLES, *_HEARD)
    yield from (partial(rendering, inputs, name, None, "reverb") for name in (GTZAN, LONG))
    yield partial(listening, inputs)
