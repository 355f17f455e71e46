"""One batch over several processes. Each function also serves a process that works alone."""

from typing import Any

import torch
from torch import Tensor, distributed
from torch.nn import functional


def is_shared() -> bool:
    return distributed.is_available() and distributed.is_initialized()


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Sum.forward(context, gradient)


def summed(values: Tensor) -> Tensor:
    """Over the ranks. If each then takes the same loss, DDP's mean of their gradients is that loss's gradient."""
    total: Tensor = _Sum.apply(values) if is_shared() else values
    return total


def own_rows(count: int) -> slice:
    """This rank's share of a batch."""
    rank, ranks = (distributed.get_rank(), distributed.get_world_size()) if is_shared() else (0, 1)
    return slice(count * rank // ranks, count * (rank + 1) // ranks)


def gathered(own: Tensor, count: int) -> Tensor:
    """[count, width], from each rank's `own_rows`."""
    rows = own_rows(count)
    return summed(functional.pad(own, (0, 0, rows.start, count - rows.stop)))
