"""FFTs over the last axis, in few distinct shapes.

cuFFT makes a plan for each pair of a length and a number of rows, and that takes milliseconds. The number of clips
that reach an effect changes with every batch, so the rows are padded with zeros to a power of two.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

_FEWEST_ROWS = 64


def power_of_two(count: float) -> int:
    """The least that holds `count`."""
    return 1 << (math.ceil(count) - 1).bit_length()


def _in_buckets(transform: Callable[[Tensor, int | None], Tensor], values: Tensor, size: int | None) -> Tensor:
    if values.is_cpu and len(values) == 1:  # a CPU takes its clips one by one, and has no plans to reuse
        return transform(values, size)
    rows = values.flatten(0, -2)
    padded = functional.pad(rows, (0, 0, 0, power_of_two(max(len(rows), _FEWEST_ROWS)) - len(rows)))
    return transform(padded, size)[: len(rows)].view(*values.shape[:-1], -1)


def rfft(values: Tensor, size: int | None = None) -> Tensor:
    return _in_buckets(torch.fft.rfft, values, size)


def irfft(spectra: Tensor, size: int | None = None) -> Tensor:
    return _in_buckets(torch.fft.irfft, spectra, size)
