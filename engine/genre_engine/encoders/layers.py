"""Encoders whose every layer is kept, so that `layer` and `pool` cost no further pass."""

from collections.abc import Sequence

import torch
from torch import Tensor

from genre_engine.errors import InputError

# For each layer, its number of means, and of means and deviations together.
Widths = Sequence[tuple[int, int]]


def statistics(layer: Tensor) -> list[Tensor]:
    """Over the places of [clips, places, channels] or [clips, channels, height, width]. A vector is its own mean."""
    if layer.ndim == 2:
        return [layer.float()]
    places = layer.float().flatten(2).transpose(1, 2) if layer.ndim == 4 else layer.float()
    mean = places.mean(1)
    return [mean, (places - mean[:, None]).square().mean(1).sqrt()]


def side_by_side(layers: Sequence[Tensor]) -> Tensor:
    return torch.cat([part for layer in layers for part in statistics(layer)], 1)


def widths_of(layers: Sequence[Tensor]) -> Widths:
    return [(parts[0].shape[1], parts[0].shape[1] * len(parts)) for parts in map(statistics, layers)]


def columns(widths: Widths, layer: int, pool: str) -> slice:
    """Where one layer's features lie among them all."""
    if not -len(widths) <= layer < len(widths):
        raise InputError(f"encoder.layer is {layer}, but this model has layers 0 to {len(widths) - 1}")
    start = sum(width for _, width in widths[: layer % len(widths)])
    return slice(start, start + widths[layer][pool == "mean-std"])
