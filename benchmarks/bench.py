"""What the benchmarks share."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest import mock

import psutil

GENRETUI = [sys.executable, "-m", "genretui"]
# A plain network's activations are large. In many processes glibc gives their pages back and faults them in again for
# each layer, which can halve its speed. These settings rule that out.
TUNED_MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(16 << 30)}


def with_variables(variables: dict[str, str]) -> contextlib.AbstractContextManager:
    """For the processes that start within it."""
    return mock.patch.dict(os.environ, variables)


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """An empty store, cache and state folder for this process and its children."""
    with tempfile.TemporaryDirectory() as name:
        variables = ("GENRETUI_RUNS", "GENRETUI_CACHE", "XDG_STATE_HOME")
        with with_variables({variable: f"{name}/{variable.lower()}" for variable in variables}):
            yield Path(name)


def _timed_command(*words: str) -> float:
    began = time.perf_counter()
    done = subprocess.run(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)[:300]} exited with {done.returncode}: {done.stderr[-2000:]}")
    return time.perf_counter() - began


def timed(*arguments: str) -> float:
    return _timed_command(*GENRETUI, *arguments)


def timed_python(code: str) -> float:
    """In a new interpreter, with its start."""
    with with_variables(TUNED_MALLOC):
        return _timed_command(sys.executable, "-c", code)


def timed_script(function: str, *arguments: object) -> float:
    """A peer's `module.function` as a script of its own."""
    module, name = function.split(".")
    return timed_python(f"from benchmarks.peers.{module} import {name}; {name}(*{arguments!r})")


def timed_with_memory(*arguments: str) -> tuple[float, float]:
    """Seconds, and the peak in GB of the resident memory of the command and all its processes together."""
    began, peak = time.perf_counter(), 0
    command = subprocess.Popen([*GENRETUI, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    process = psutil.Process(command.pid)
    try:
        while command.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))
            with contextlib.suppress(subprocess.TimeoutExpired):
                command.wait(0.25)
    finally:
        command.kill()
    if command.returncode:
        raise RuntimeError(f"genretui {' '.join(arguments)} exited with {command.returncode}")
    return time.perf_counter() - began, peak / 1e9


def report(name: str, value: str) -> None:
    print(f"{name:62}{value}", flush=True)


def spread(seconds: Sequence[float]) -> str:
    ordered = sorted(seconds)
    high = ordered[min(len(ordered) - 1, int(0.95 * len(ordered)))]
    label = "95th percentile" if len(ordered) >= 20 else "worst"
    return f"median {1000 * statistics.median(ordered):.0f} ms, {label} {1000 * high:.0f} ms, of {len(ordered)}"
