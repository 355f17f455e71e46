"""Products that a CPU does faster through oneDNN than by torch's default. Other devices get torch's own."""

from typing import Any

import torch
from torch import Tensor, nn

# Below this many values in a head's weight, the call costs more than it saves.
_LEAST_WEIGHT = 1 << 15
_HAS_AVX512 = torch._C._has_mkldnn and torch.backends.cpu.get_cpu_capability() == "AVX512"


def _applies(values: Tensor) -> bool:
    return values.is_cpu and values.dtype in (torch.float32, torch.bfloat16) and _HAS_AVX512


def _products(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b` for stacks of matrices. On AMD's cores, MKL leaves AVX-512 unused and takes twice as long."""
    each = [torch.ops.mkldnn._linear_pointwise(x, y, None, "none", [], "") for x, y in zip(a, b.mT, strict=True)]
    return each[0][None] if len(each) == 1 else torch.stack(each)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weight: Tensor, x: Tensor) -> Tensor:
        context.save_for_backward(weight, x)
        return _products(weight, x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
        weight, x = context.saved_tensors
        to_x = _products(gradient.mT, weight).mT.contiguous() if context.needs_input_grad[1] else None
        return _products(gradient, x.mT), to_x


def affine(weight: Tensor, bias: Tensor, x: Tensor) -> Tensor:
    """Of [heads, outputs, inputs], [heads, outputs] and [heads, inputs, clips]."""
    if weight.numel() < _LEAST_WEIGHT * len(weight) or not _applies(weight):
        return torch.baddbmm(bias.unsqueeze(2), weight, x)
    product: Tensor = _Product.apply(weight, x)
    return product + bias.unsqueeze(2)


class FrozenConvolution(nn.Module):
    """A convolution and its activation in one pass, with weights that are laid out once."""

    def __init__(self, layer: nn.Conv2d, activation: nn.Module | None = None) -> None:
        super().__init__()
        self.weight, self.bias, self.activation = layer.weight, layer.bias, activation or nn.Identity()
        self._padding, self._stride, self._rest = layer.padding, layer.stride, (layer.dilation, layer.groups)
        self._fused = {nn.SiLU: "swish", nn.ReLU: "relu", nn.Identity: "none"}[type(self.activation)]
        self._packed: dict[torch.Size, Tensor] = {}  # the best layout depends on the input's shape

    def forward(self, x: Tensor) -> Tensor:
        if not _applies(x):
            plain: Tensor = self.activation(
                nn.functional.conv2d(x, self.weight, self.bias, self._stride, self._padding, *self._rest)
            )
            return plain
        ops, settings = torch.ops.mkldnn, (self._padding, self._stride, *self._rest)
        if x.shape not in self._packed:
            self._packed[x.shape] = ops._reorder_convolution_weight(self.weight, *settings, x.shape)
        fused: Tensor = ops._convolution_pointwise(x, self._packed[x.shape], self.bias, *settings, self._fused, [], "")
        return fused
