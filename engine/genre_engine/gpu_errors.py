"""Telling CUDA's errors apart. torch raises most of them as a plain `RuntimeError`, so their text decides."""

from collections.abc import Iterator

# cuFFT reports a failed allocation of its own as an internal error.
_OUT_OF_MEMORY = (
    "CUDA out of memory",
    "CUDA error: out of memory",
    "CUFFT_ALLOC_FAILED",
    "CUFFT_INTERNAL_ERROR",
    "CUBLAS_STATUS_ALLOC_FAILED",
    "CUDNN_STATUS_ALLOC_FAILED",
    "DEVICE_ALLOCATION_FAILED",
)
_BUSY = ("busy or unavailable",)
_FATAL = (
    "device-side assert",
    "illegal memory access",
    "illegal instruction",
    "misaligned address",
    "unspecified launch failure",
    "launch timed out",
    "uncorrectable ECC",
)


class BrokenCuda(BaseException):
    """This process can no longer use its GPU, so a new one must do what is left. No handler of errors may stop it."""


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _mentions(error: BaseException, phrases: tuple[str, ...]) -> bool:
    texts = [str(cause) for cause in _with_causes(error) if isinstance(cause, RuntimeError)]
    return any(phrase in text for text in texts for phrase in phrases)


def is_out_of_memory(error: BaseException) -> bool:
    names = {type(cause).__name__ for cause in _with_causes(error)}
    return "OutOfMemoryError" in names or _mentions(error, _OUT_OF_MEMORY)


def is_gpu_busy(error: BaseException) -> bool:
    """Whether another process holds a GPU that is in exclusive compute mode."""
    return _mentions(error, _BUSY)


def is_fatal_to_cuda(error: BaseException) -> bool:
    """Whether every later CUDA call of this process will fail too."""
    return _mentions(error, _FATAL)
