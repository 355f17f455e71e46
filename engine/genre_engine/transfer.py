"""Copies to a card that the host does not wait for. A plain copy waits until the card has done all earlier work."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor


def staging(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """An empty tensor on the host that `sent` takes to `device` as it is."""
    return torch.empty(shape, dtype=dtype, pin_memory=device.type == "cuda")


def sent(values: Tensor | NDArray[Any], device: torch.device) -> Tensor:
    tensor = torch.as_tensor(values)
    if tensor.is_cpu and device.type == "cuda":
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
