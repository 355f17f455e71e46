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
    places = layer.flatten(2).permute(2, 0, 1) if layer.ndim == 4 else layer.transpose(0, 1)
    # Batch norm's kernel finds both in fp32, without an fp32 copy of the layer. Each clip's channels are its own.
    unused = torch.zeros(2, places[0].numel(), device=layer.device)
    mean, variance = torch.batch_norm_update_stats(places.flatten(1), unused[0], unused[1], 0)
    return [mean.view(len(layer), -1), variance.sqrt().view(len(layer), -1)]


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
