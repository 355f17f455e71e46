"""Where the work runs: a device, and the lanes that feed it."""

import contextlib
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import torch

from genre_engine.errors import InputError

# Enough to keep a card busy while other lanes crop and draw noise.
_CUDA_LANES = 4
_here = threading.local()
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def _on_one_core() -> None:
    torch.get_num_threads()  # torch sets a thread up at its first use, and would then undo the next line
    torch.set_num_threads(1)
    _here.is_lane = True


class Compute:
    """A lane is a thread that runs its own small batch on one core.

    A batch that stays in one core's cache is faster than a large one shared between cores, and its
    arithmetic is the same however many cores there are.
    """

    def __init__(self, device: str, threads: int) -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise InputError('train.device is "cuda" but torch finds no CUDA card; see `genretui doctor`')
        self.device = torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")
        self.lanes = threads if self.on_cpu else min(threads, _CUDA_LANES)
        torch.set_num_threads(1)
        torch.backends.cudnn.allow_tf32 = False  # fp32 means fp32
        self._pool = ThreadPoolExecutor(self.lanes, "lane", initializer=_on_one_core)

    @property
    def on_cpu(self) -> bool:
        return self.device.type == "cpu"

    @property
    def name(self) -> str:
        return "cpu" if self.on_cpu else torch.cuda.get_device_name(self.device)

    @property
    def precision(self) -> str:
        """The quickest that the hardware has. Cards before Volta have no matrix units, and gain nothing."""
        if self.on_cpu:
            return "bf16" if torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported() else "fp32"
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return "bf16"
        return "fp16" if torch.cuda.get_device_capability(self.device) >= (7, 0) else "fp32"

    @property
    def free_bytes(self) -> int:
        """Of a card's memory, with what this process has and does not use."""
        if self.device.type != "cuda":
            return 0
        return torch.cuda.mem_get_info(self.device)[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()

    def autocast(self, precision: str) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext() if precision == "fp32" else torch.autocast(self.device.type, DTYPES[precision])

    @contextlib.contextmanager
    def all_cores(self) -> Iterator[None]:
        """For a batch that cannot be parted, as under batch norm. Its rounding then depends on the cores."""
        torch.set_num_threads(self.lanes)
        try:
            yield
        finally:
            torch.set_num_threads(1)

    def map[T, R](self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Results in order. Only a few items are taken ahead, so memory does not grow with their number."""
        if hasattr(_here, "is_lane"):  # which must not wait for the other lanes
            yield from map(work, items)
            return
        ahead: deque[Future[R]] = deque()
        try:
            for item in items:
                ahead.append(self._pool.submit(work, item))
                if len(ahead) > 3 * self.lanes:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            for future in ahead:
                if not future.cancel():
                    future.exception()  # waits, so that no lane works on after its caller has left


def batched[T](items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(itertools.islice(remaining, size)):
        yield batch
