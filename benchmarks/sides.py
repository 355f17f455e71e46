"""The processes in which each side is timed. They last for a group, so that its cases share their imports."""

import contextlib
import os
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ProcessPoolExecutor
from multiprocessing import get_context
from typing import TypeVar

import psutil

from benchmarks.bench import TUNED_MALLOC, with_variables
from genretui.jobs.launch import WORKER_VARIABLES, default_threads

T = TypeVar("T")
CORES = default_threads()


class Side:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = dict(variables)
        self._pool: ProcessPoolExecutor | None = None

    def submit(self, function: Callable[..., T], *arguments: object) -> Future[T]:
        if self._pool is None:
            with with_variables(self._variables):
                pool = ProcessPoolExecutor(1, get_context("spawn"))
                self._process, self._pool = psutil.Process(pool.submit(os.getpid).result()), pool
        return self._pool.submit(function, *arguments)

    def __call__(self, function: Callable[..., T], *arguments: object) -> T:
        return self.submit(function, *arguments).result()

    def close(self) -> None:
        if self._pool:
            with contextlib.suppress(psutil.NoSuchProcess):
                self._process.kill()
            self._pool.shutdown()
        self._pool = None


ours = Side(WORKER_VARIABLES)
peer = Side(TUNED_MALLOC | {"OMP_NUM_THREADS": str(CORES)})
_single_threaded = [Side(WORKER_VARIABLES) for _ in range(CORES)]
peer_on_one_core = _single_threaded[0]


def peer_on_each_core(function: Callable[..., float], *arguments: object) -> float:
    """The seconds for an item when every core runs `function`, which gives its own. A first round does the imports."""
    for _ in range(2):
        seconds = [future.result() for future in [side.submit(function, *arguments) for side in _single_threaded]]
    return 1 / sum(1 / own for own in seconds)


def close() -> None:
    for side in (ours, peer, *_single_threaded):
        side.close()
