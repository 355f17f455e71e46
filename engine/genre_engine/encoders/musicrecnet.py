"""MusicRecNet's convolutions (Elbir and Aydin, 2020), as Goemans rebuilt them."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDTHS = (3, 32, 64, 128)


def _dropped(x: Tensor, share: float) -> Tensor:
    """Dropout of channels-last maps from one random byte for each value, which is a tenth of torch's cost on a CPU."""
    level = round(share * 256)
    words = torch.empty(x.numel() // 8, dtype=torch.int64, device=x.device).random_(-(2**63), None)
    kept = words.view(torch.uint8).view(x.permute(0, 2, 3, 1).shape).permute(0, 3, 1, 2) >= level
    return x * kept.to(x.dtype).mul_(256 / (256 - level))


class MusicRecNetBlocks(nn.Module):
    """Grey images [clips, 1, size, size] → [clips, features]. It starts as Keras does: Glorot, and zero biases."""

    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.convolutions = nn.ModuleList(nn.Conv2d(a, b, 3) for a, b in itertools.pairwise(_WIDTHS))
        for name, parameter in self.named_parameters():
            (nn.init.xavier_uniform_ if name.endswith("weight") else nn.init.zeros_)(parameter)

    def forward(self, images: Tensor) -> Tensor:
        x = images.expand(-1, _WIDTHS[0], -1, -1).contiguous(memory_format=torch.channels_last)
        for convolution in self.convolutions:
            x = functional.max_pool2d(convolution(x), 2, ceil_mode=True).relu()
            x = _dropped(x, self.dropout) if self.training else x
        return x.permute(0, 2, 3, 1).flatten(1).float()
