"""The neural heads, written for a stack of heads of one shape at once.

A head's parameters are one vector and its batch-norm statistics another, so heads stack into a batched model
and come apart again at no cost. Activations are [heads, units, clips].
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from genre_engine.keys import keyed_generator
from genre_engine.onednn import affine
from genre_engine.spec.heads import Dense, Linear, Mlp, NetworkSpec

# Vectors are padded to this, so that every head of a stack meets the same SIMD lanes, and rounds alike.
_ALIGNMENT = 64
_DROPPED = ("dense0", "hidden0", "hidden1", "hidden2", "block0a", "block1a")


@dataclass(frozen=True)
class Layout:
    """Where named tensors lie in a vector."""

    shapes: Mapping[str, tuple[int, ...]]

    @property
    def sizes(self) -> list[int]:
        sizes = [math.prod(shape) for shape in self.shapes.values()]
        return [*sizes, -sum(sizes) % _ALIGNMENT]

    def views(self, vectors: Tensor) -> dict[str, Tensor]:
        parts = torch.split(vectors, self.sizes, -1)
        return {
            name: part.view(*vectors.shape[:-1], *shape)
            for (name, shape), part in zip(self.shapes.items(), parts, strict=False)
        }


class Network:
    """The shape of a head. Its tensors have the names and layouts of `torch.nn`'s."""

    def __init__(self, spec: NetworkSpec, features: int, genres: int) -> None:
        self.spec = spec
        hidden: dict[str, tuple[int, int]] = {}  # the layers that have a batch norm, as (outputs, inputs)
        if isinstance(spec, Linear):
            self.linears = {"out": (genres, features)}
        elif isinstance(spec, Dense):
            sizes = {"dense0": (spec.width, features), "dense1": (spec.width, spec.width)}
            self.linears = sizes | {"out": (genres, spec.width)}
        elif isinstance(spec, Mlp):
            widths = [features, spec.width, spec.width // 2, spec.width // 4]
            hidden = {f"hidden{i}": (widths[i + 1], widths[i]) for i in range(3)}
            self.linears = hidden | {"out": (genres, widths[3])}
        else:
            hidden = {f"block{i}{half}": (spec.width, spec.width) for i in range(2) for half in "ab"}
            self.linears = {"stem": (spec.width, features)} | hidden | {"out": (genres, spec.width)}
        self._dropped = [shape[0] for name, shape in self.linears.items() if name in _DROPPED]
        shapes: dict[str, tuple[int, ...]] = {}
        for name, shape in self.linears.items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
        norms = {f"{name}_norm": shape[:1] for name, shape in hidden.items()}
        self.parameters = Layout(shapes | {f"{n}.{p}": s for n, s in norms.items() for p in ("weight", "bias")})
        self.statistics = Layout({f"{n}.running_{p}": s for n, s in norms.items() for p in ("mean", "var")})

    def initial(self, seed: int) -> tuple[Tensor, Tensor]:
        """Parameters and statistics, distributed as `torch.nn` starts them."""
        parameters, statistics = (
            torch.zeros(sum(self.parameters.sizes)),
            torch.zeros(sum(self.statistics.sizes)),
        )
        for name, view in self.named(parameters, statistics).items():
            layer = name.partition(".")[0]
            if layer in self.linears:
                bound = self.linears[layer][1] ** -0.5
                drawn = keyed_generator(seed, "init", name).uniform(-bound, bound, tuple(view.shape))
                view.copy_(torch.from_numpy(drawn))
            elif name.endswith((".weight", ".running_var")):
                view.fill_(1)
        return parameters, statistics

    def named(self, parameters: Tensor, statistics: Tensor) -> dict[str, Tensor]:
        return self.parameters.views(parameters) | self.statistics.views(statistics)

    def masks(self, generator: np.random.Generator, clips: int) -> NDArray[np.float32]:
        """[dropped layers' units, clips]: one step's dropout, which all the heads of a stack share."""
        share = getattr(self.spec, "dropout", 0)
        kept = generator.random((sum(self._dropped), clips), np.float32) >= share
        return kept * np.float32(1 / (1 - share))

    def logits(self, tensors: Mapping[str, Tensor], x: Tensor, masks: Tensor | None) -> Tensor:
        """Only training has masks."""
        return self.out(tensors, self.hidden(tensors, x, masks))

    def out(self, tensors: Mapping[str, Tensor], hidden: Tensor) -> Tensor:
        return _linear(tensors, "out", hidden)

    def hidden(self, tensors: Mapping[str, Tensor], x: Tensor, masks: Tensor | None) -> Tensor:
        """What the last layer gets."""
        linear = partial(_linear, tensors)
        in_turn = iter(() if masks is None else torch.split(masks, self._dropped))

        def norm(name: str, x: Tensor) -> Tensor:
            # The heads' units side by side are the channels of one batch norm.
            parts = [tensors[f"{name}_norm.{p}"] for p in ("running_mean", "running_var", "weight", "bias")]
            mean, variance, weight, bias = (part.reshape(-1) for part in parts)
            channels = x.reshape(1, len(mean), -1)
            return functional.batch_norm(channels, mean, variance, weight, bias, masks is not None).view_as(x)

        def dropout(x: Tensor) -> Tensor:
            return x if masks is None else x * next(in_turn)

        if isinstance(self.spec, Mlp):
            for name in ("hidden0", "hidden1", "hidden2"):
                x = dropout(norm(name, linear(name, x).relu()))
        elif isinstance(self.spec, Dense):
            x = linear("dense1", dropout(linear("dense0", x).relu())).relu()
        elif not isinstance(self.spec, Linear):
            x = linear("stem", x).relu()
            for a, b in (("block0a", "block0b"), ("block1a", "block1b")):
                x = (x + norm(b, linear(b, dropout(norm(a, linear(a, x)).relu())))).relu()
        return x


def _linear(tensors: Mapping[str, Tensor], name: str, x: Tensor) -> Tensor:
    return affine(tensors[f"{name}.weight"], tensors[f"{name}.bias"], x)
