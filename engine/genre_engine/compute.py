"""Where the work runs: a device, and the lanes that feed it."""

import contextlib
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import torch

from genre_engine.errors import InputError
from genre_engine.gpu_errors import is_fatal_to_cuda

# Enough to keep a GPU busy while other lanes crop and draw noise. Each holds a batch's activations in its memory.
_CUDA_LANES = 4
_here = threading.local()
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def _on_one_core(host_pool: ThreadPoolExecutor | None = None, host_threads: int = 1) -> None:
    torch.get_num_threads()  # torch sets a thread up at its first use, and would then undo the next line
    torch.set_num_threads(1)
    _here.is_lane, _here.host_pool, _here.host_threads = True, host_pool, host_threads


@contextlib.contextmanager
def _with_torch_threads(threads: int) -> Iterator[None]:
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(1)


def on_all_host_cores() -> contextlib.AbstractContextManager[None]:
    """Within a lane that feeds a GPU, torch may use every core for work that cannot be shared between threads."""
    threads = getattr(_here, "host_threads", 1)
    return _with_torch_threads(threads) if threads > 1 else contextlib.nullcontext()


def map_on_host[T, R](work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Within a lane that feeds a GPU, share this work on the CPU between all the cores. Elsewhere, just do it."""
    pool = getattr(_here, "host_pool", None)
    return list(pool.map(work, items) if pool else map(work, items))


class Compute:
    """A lane is a thread that runs its own small batch on one core.

    A batch that stays in one core's cache is faster than a large one shared between cores, and its
    arithmetic is the same however many cores there are.
    """

    def __init__(self, device: str, threads: int) -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise InputError('train.device is "cuda" but torch finds no GPU; see `genretui doctor`')
        self.device = torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")
        self.threads = threads
        self.saves_memory = False
        self.lanes = threads if self.on_cpu else min(threads, _CUDA_LANES)
        torch.set_num_threads(1)
        torch.backends.cudnn.allow_tf32 = False  # fp32 means fp32
        self._pool = self._host_pool = ThreadPoolExecutor(threads, "lane", _on_one_core)
        if not self.on_cpu:
            self._pool = ThreadPoolExecutor(self.lanes, "gpu-lane", _on_one_core, (self._host_pool, threads))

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
    def precisions(self) -> tuple[str, ...]:
        """All in which it can train. A GPU before Ampere has no bf16 kernels."""
        return tuple(DTYPES) if self.on_cpu or self.precision == "bf16" else ("fp32", "fp16")

    @property
    def free_bytes(self) -> int:
        """The GPU memory that may hold audio and features for speed, with what this process has and does not use."""
        if self.device.type != "cuda" or self.saves_memory:
            return 0
        return torch.cuda.mem_get_info(self.device)[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()

    def release_memory(self) -> None:
        """Give the GPU back what torch and cuFFT keep for later use."""
        if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            torch.backends.cuda.cufft_plan_cache.clear()
            torch.cuda.empty_cache()

    def is_broken_by(self, error: BaseException) -> bool:
        """Whether this process can no longer use its GPU. The error may be that of a later, innocent call."""
        try:
            if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
                torch.cuda.synchronize()
        except RuntimeError as later:
            return is_fatal_to_cuda(later) or is_fatal_to_cuda(error)
        return is_fatal_to_cuda(error)

    def autocast(self, precision: str) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext() if precision == "fp32" else torch.autocast(self.device.type, DTYPES[precision])

    def all_cores(self) -> contextlib.AbstractContextManager[None]:
        """For a batch that cannot be parted, as under batch norm. Its rounding then depends on the cores."""
        return _with_torch_threads(self.threads)

    def map[T, R](self, work: Callable[[T], R], items: Iterable[T], *, on_host: bool = False) -> Iterator[R]:
        """Results in order. Only a few items are taken ahead, so memory does not grow with their number.

        Work that is mostly `on_host` gets every core, also beside a GPU.
        """
        if hasattr(_here, "is_lane"):  # which must not wait for the other lanes
            yield from map(work, items)
            return
        pool, lanes = (self._host_pool, self.threads) if on_host else (self._pool, self.lanes)
        most_ahead = 0 if self.saves_memory else 3 * lanes
        ahead: deque[Future[R]] = deque()
        try:
            for item in items:
                ahead.append(pool.submit(work, item))
                if len(ahead) > most_ahead:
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
