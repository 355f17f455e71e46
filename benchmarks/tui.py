"""The TUI with 10,000 runs in the store, beside a Textual app that only lists lines."""

import json
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from benchmarks.bench import report, spread
from benchmarks.inputs import Inputs
from benchmarks.rows import TUI, Case, Row
from benchmarks.store import fill
from benchmarks.terminal import BARE_APP, DOWN, HOME, UP, Terminal
from genretui import api
from genretui.store.lines import Tail, append_event

_PAGES = {"1": "cells", "2": "valid %", "3": "test F1"}
_FILTER = "head=mlp p>0.2"


@cache
def bare_key(inputs: Inputs) -> dict[str, float]:
    with Terminal(inputs.own, BARE_APP) as terminal:
        terminal.expect("line 0")
        times = [terminal.respond(DOWN, f"line {number + 1} ") for number in range(inputs.size(15, 2))]
    return {"a key in a bare Textual app": statistics.median(times)}


def _row(inputs: Inputs, feature: str, name: str, times: Sequence[float]) -> Row:
    return Row(feature, name, TUI, statistics.median(times), bare_key(inputs), is_limit=True, detail=spread(times))


def _open_pages(terminal: Terminal) -> None:
    terminal.expect("Audition")
    terminal.respond("1", "Start from")
    terminal.respond("\r", "14 cells")
    for key in "23":
        terminal.send(key)
        terminal.drain(2)


def _keys(inputs: Inputs, terminal: Terminal, name: str) -> Iterator[Row]:
    moves, switches = [], []
    for _ in range(inputs.size(3, 1)):
        for key, marker in _PAGES.items():
            switches.append(terminal.respond(key, marker, 0.4))
            terminal.drain(0.5)
            moves += [terminal.respond(arrow, "▸") for arrow in [DOWN] * 4 + [UP] * 4]
    terminal.send("/")
    typed = [terminal.respond(letter, _FILTER[: i + 1]) for i, letter in enumerate(_FILTER)]
    terminal.send("\x1b")
    terminal.drain(0.5)
    for feature, times in (("moving the cursor", moves), ("typing a filter", typed), ("changing screen", switches)):
        yield _row(inputs, feature, name, times)


def _curves(inputs: Inputs, terminal: Terminal, store: api.Store, name: str) -> Iterator[Row]:
    first, second = (api.RunFolder(store, i).events for i in api.Catalog(store).experiments["large"].runs[:2])
    for path, count, last in ((first, 100, "0.111"), (second, 100_000, "0.222")):
        losses = ((n, float(last) + abs(math.sin(n)) * (count - n) / count) for n in range(1, count + 1))
        point = {"event": "epoch", "time": 0, "lr": 0.001, "train_accuracy": 0.5, "valid_accuracy": 0.5}
        path.write_text(
            "".join(json.dumps(point | {"epoch": n, "train_loss": v, "valid_loss": v}) + "\n" for n, v in losses)
        )
    opened = {"0.111": [], "0.222": []}
    terminal.respond(HOME + DOWN, "▸")
    for _ in range(inputs.size(4, 2)):
        for last, arrow in (("0.111", DOWN), ("0.222", UP)):
            opened[last].append(terminal.respond("\r", f"valid {last}", 0.5))
            terminal.drain(0.3)
            terminal.send("\x1b")
            terminal.drain(0.3)
            terminal.send(arrow)
    yield _row(inputs, "opening a run with 100 points", name, opened["0.111"][1:])
    yield _row(inputs, "opening a run with 100,000 points", name, opened["0.222"][1:])
    terminal.respond("\r", "valid 0.111", 0.5)
    delays = []
    for step in range(inputs.size(20, 2)):
        terminal.drain(0.1 + step / 77)
        written = time.time()
        append_event(first, "epoch", epoch=101 + step, valid_loss=0.301 + step / 1000)
        delays.append(terminal.expect(f"valid {0.301 + step / 1000:.3f}")[0] - written)
    yield _row(inputs, "an event to the screen", name, delays)


def at_rest(inputs: Inputs) -> Iterator[Row]:
    name, frames, rows = fill(inputs, store := api.Store.open()), [], []
    api.Catalog(store)
    bare_key(inputs)
    for _ in range(inputs.size(5, 1)):
        with Terminal(inputs.own) as terminal:
            rows.append(terminal.expect("finished")[0] - terminal.began)
        with Terminal(inputs.own, BARE_APP) as terminal:
            frames.append(terminal.expect("line 0")[0] - terminal.began)
    limit = {"a bare Textual app": statistics.median(frames)}
    yield Row("start-up, to the runs' rows", name, TUI, statistics.median(rows), limit, is_limit=True)
    with Terminal(inputs.own) as terminal:
        _open_pages(terminal)
        yield from _keys(inputs, terminal, name)
        yield from _curves(inputs, terminal, store, name)


def cases(inputs: Inputs) -> Iterator[Case]:
    yield partial(at_rest, inputs)


def _idle(inputs: Inputs) -> None:
    seconds = inputs.size(31, 1)
    with Terminal(inputs.own) as terminal:
        _open_pages(terminal)
        for key, page in (("2", "Live"), ("3", "Runs")):
            terminal.send(key)
            terminal.drain(2)
            before = sum(terminal.process.cpu_times()[:2])
            terminal.drain(seconds)
            report(f"idle on {page}", f"{(sum(terminal.process.cpu_times()[:2]) - before) / seconds:.1%} of a core")


def while_training(inputs: Inputs) -> Iterator[Row]:
    """Heads that train without end on a small data set give the screen the most to draw."""
    name, seconds = fill(inputs, store := api.Store.open()) + ", training", inputs.size(10, 1)
    bare_key(inputs)
    _idle(inputs)
    settings = ["head.kind=mlp", "train.epochs=1000000", "train.early_stopping=false"]
    plan = api.plan(api.load_preset("demo", settings + inputs.size([], ["dataset.pieces=4", "train.views=1"])))
    api.submit(store, plan)
    tail = Tail(api.RunFolder(store, plan.ids[0]).events)
    while not tail.events("epoch"):
        time.sleep(0.5)

    def epochs_in(wait: Callable[[float], object]) -> int:
        tail.events("epoch")
        wait(seconds)
        return len(tail.events("epoch"))

    alone, watched, received = [], [], []
    for _ in range(inputs.size(4, 1)):
        alone.append(epochs_in(time.sleep))
        with Terminal(inputs.own) as terminal:
            terminal.expect("loss  train")
            terminal.drain(1)
            watched.append(epochs_in(lambda wait, t=terminal: received.append(t.drain(wait))))
    limit = {"the same with no TUI": seconds / statistics.fmean(alone)}
    taken, detail = seconds / statistics.fmean(watched), f"{max(received) / seconds / 1000:.1f} kB/s to the terminal"
    yield Row("training with Live open", name, TUI, taken, limit, "epochs", is_limit=True, detail=detail)
    with Terminal(inputs.own) as terminal:
        _open_pages(terminal)
        yield from _keys(inputs, terminal, name)
    api.stop(store, ["demo"])


def watching_cases(inputs: Inputs) -> Iterator[Case]:
    yield partial(while_training, inputs)
