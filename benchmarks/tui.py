"""The TUI at 160×45, with 10,000 runs in the store: python -m benchmarks.tui"""

import json
import math
import statistics
import time

from benchmarks.bench import report, scratch, spread
from benchmarks.store import fill
from benchmarks.terminal import DOWN, UP, Terminal
from genretui import api
from genretui.store.lines import Tail, append_event

PAGES = {"1": "cells", "2": "valid %", "3": "test F1"}


def first_paint() -> None:
    frames, rows = [], []
    for _ in range(7):
        with Terminal() as terminal:
            frames.append(terminal.expect("Audition")[0] - terminal.began)
            rows.append(terminal.expect("finished")[0] - terminal.began)
    report("first paint", spread(frames))
    report("first paint of the runs", spread(rows))


def open_pages(terminal: Terminal) -> None:
    terminal.expect("Audition")
    terminal.respond("1", "Start from")
    terminal.respond("\r", "14 cells")
    for key in "23":
        terminal.send(key)
        terminal.drain(2)


def keys(terminal: Terminal, when: str) -> None:
    moves, switches = [], []
    for _ in range(4):
        for key, marker in PAGES.items():
            switches.append(terminal.respond(key, marker, 0.4))
            terminal.drain(0.5)
            moves += [terminal.respond(arrow, "▸") for arrow in [DOWN] * 6 + [UP] * 6]
    terminal.send("/")
    typed = [terminal.respond(letter, "head=mlp p>0.2"[: i + 1]) for i, letter in enumerate("head=mlp p>0.2") if letter]
    terminal.send("\x1b")
    terminal.drain(0.5)
    report(f"key to repaint, {when}: all keys", spread(moves + switches + typed))
    for name, times in (("cursor", moves), ("typing a filter", typed), ("changing screen", switches)):
        report(f"  {name}", spread(times))


def idle(terminal: Terminal) -> None:
    for key, name in (("2", "Live"), ("3", "Runs")):
        terminal.send(key)
        terminal.drain(2)
        before = sum(terminal.process.cpu_times()[:2])
        terminal.drain(31)
        report(f"idle on {name}", f"{100 * (sum(terminal.process.cpu_times()[:2]) - before) / 31:.1f}% of a core")


def curves(terminal: Terminal, store: api.Store) -> None:
    first, second = (api.RunFolder(store, i).events for i in api.Catalog(store).experiments["large"].runs[:2])
    for path, count, last in ((first, 100, "0.111"), (second, 100_000, "0.222")):
        losses = ((n, float(last) + abs(math.sin(n)) * (count - n) / count) for n in range(1, count + 1))
        point = {"event": "epoch", "time": 0, "lr": 0.001, "train_accuracy": 0.5, "valid_accuracy": 0.5}
        path.write_text(
            "".join(json.dumps(point | {"epoch": n, "train_loss": v, "valid_loss": v}) + "\n" for n, v in losses)
        )
    opened = {"0.111": [], "0.222": []}
    terminal.respond("\x1b[H" + DOWN, "▸")
    for _ in range(6):
        for last, arrow in (("0.111", DOWN), ("0.222", UP)):
            opened[last].append(terminal.respond("\r", f"valid {last}", 0.5))
            terminal.drain(0.3)
            terminal.send("\x1b")
            terminal.drain(0.3)
            terminal.send(arrow)
    report("opening a run with 100 points", spread(opened["0.111"][1:]))
    report("opening a run with 100,000 points", spread(opened["0.222"][1:]))
    terminal.respond("\r", "valid 0.111", 0.5)
    delays = []
    for step in range(20):
        terminal.drain(0.3 + step / 77)
        written = time.time()
        append_event(first, "epoch", epoch=101 + step, valid_loss=0.301 + step / 1000)
        delays.append(terminal.expect(f"valid {0.301 + step / 1000:.3f}")[0] - written)
    report("an event on screen", spread(delays))
    terminal.send("\x1b")
    terminal.drain(0.3)


def training(store: api.Store) -> None:
    """Heads that train without end on a small data set give the screen the most to draw."""
    plan = api.plan(api.load_preset("demo", ["head.kind=mlp", "train.epochs=1000000", "train.early_stopping=false"]))
    api.submit(store, plan)
    tail = Tail(api.RunFolder(store, plan.ids[0]).events)
    while not tail.events("epoch"):
        time.sleep(0.5)

    def epochs_in(wait) -> int:
        tail.events("epoch")
        wait(10)
        return len(tail.events("epoch"))

    alone, watched, rates = [], [], []
    for _ in range(4):
        alone.append(epochs_in(time.sleep))
        with Terminal() as terminal:
            terminal.expect("loss  train")
            terminal.drain(1)
            watched.append(epochs_in(lambda seconds, t=terminal: rates.append(t.drain(seconds) / seconds)))
    report("to the terminal, on Live during training", f"{max(rates) / 1000:.1f} kB/s")
    slower = 1 - statistics.fmean(watched) / statistics.fmean(alone)
    report("training with Live open", f"{100 * slower:.1f}% slower (epochs in 10 s: {alone} alone, {watched} watched)")
    with Terminal() as terminal:
        open_pages(terminal)
        keys(terminal, "while training")
    api.stop(store, ["demo"])


def main() -> None:
    store = api.Store.open()
    fill(store)
    api.Catalog(store)
    first_paint()
    with Terminal() as terminal:
        open_pages(terminal)
        keys(terminal, "at rest")
        idle(terminal)
        curves(terminal, store)
    training(store)


if __name__ == "__main__":
    with scratch():
        main()
