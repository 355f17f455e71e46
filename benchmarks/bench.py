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

GENRETUI = str(Path(sys.executable).with_name("genretui"))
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
        for variable in ("GENRETUI_RUNS", "GENRETUI_CACHE", "XDG_STATE_HOME"):
            os.environ[variable] = f"{name}/{variable.lower()}"
        yield Path(name)


def timed(*arguments: str) -> float:
    began = time.perf_counter()
    subprocess.run([GENRETUI, *arguments], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - began


def timed_with_memory(*arguments: str) -> tuple[float, float]:
    """Seconds, and the peak in GB of the resident memory of the command and all its processes together."""
    began, peak = time.perf_counter(), 0
    command = psutil.Popen([GENRETUI, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while command.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in (command, *command.children(recursive=True))))
        time.sleep(0.25)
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
