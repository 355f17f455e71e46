"""Networks on mel images: a frozen front, and the blocks after it that train."""

import copy
import itertools
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from genre_engine.audio.mel import MelDecibels, mel_images
from genre_engine.onednn import FrozenConvolution
from genre_engine.spec.encoders import EfficientNet, Vgg

_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_VGG_BLOCKS = ((3, 64, 64), (64, 128, 128), (128, 256, 256, 256), (256, 512, 512, 512), (512, 512, 512, 512))


class Vgg16(nn.Module):
    """The convolutions, under timm's names. Each block pools before its last ReLU, which gives the same for less."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        self.starts = []
        for widths in _VGG_BLOCKS:
            self.starts.append(len(layers))
            for before, width in itertools.pairwise(widths):
                layers += [nn.Conv2d(before, width, 3, padding=1), nn.ReLU(inplace=True)]
            layers.insert(-1, nn.MaxPool2d(2))
        self.features = nn.Sequential(*layers)


def plain_network(spec: EfficientNet | Vgg) -> nn.Module:
    """Without weights."""
    if isinstance(spec, Vgg):
        return Vgg16().eval()
    import timm  # takes seconds

    return timm.create_model("tf_efficientnetv2_b0", num_classes=0, global_pool="").eval()


def split(plain: nn.Module, free_blocks: int) -> tuple[nn.Sequential, nn.Sequential]:
    """The frozen layers and the free ones. A layer's name is its path in `plain`, with hyphens for dots."""
    if isinstance(plain, Vgg16):
        names = [f"features.{index}" for index in range(len(plain.features))]
        cut = [*plain.starts, len(names)][-1 - free_blocks]
    else:
        names = ["conv_stem", "bn1", *(f"blocks.{index}" for index in range(6)), "conv_head", "bn2"]
        cut = names.index("conv_head") - free_blocks if free_blocks else len(names)

    def part(chosen: Sequence[str]) -> nn.Sequential:
        return nn.Sequential(OrderedDict((name.replace(".", "-"), plain.get_submodule(name)) for name in chosen))

    return part(names[:cut]), part(names[cut:])


class _SamePadded(FrozenConvolution):
    """For timm's convolution that pads by its input's size, as TensorFlow does."""

    def forward(self, x: Tensor) -> Tensor:
        from timm.layers.padding import pad_same

        return super().forward(pad_same(x, list(self.weight.shape[2:]), list(self._stride)))


def _folded(plain: nn.Module) -> nn.Module:
    """A copy in which each convolution has taken in the batch norm and the activation that follow it."""
    folded = copy.deepcopy(plain)
    for parent in list(folded.modules()):
        for (name, module), (next_name, following) in itertools.pairwise(list(parent.named_children())):
            if isinstance(module, nn.Conv2d) and isinstance(following, nn.BatchNorm2d | nn.ReLU | nn.SiLU):
                if isinstance(following, nn.BatchNorm2d):
                    module, following = fuse_conv_bn_eval(module, following), following.get_submodule("act")
                kind = FrozenConvolution if type(module) is nn.Conv2d else _SamePadded
                setattr(parent, name, kind(module, following))
                setattr(parent, next_name, nn.Identity())
    return folded


def pooled(maps: Tensor, pool: str) -> Tensor:
    """[clips, channels, height, width] → [clips, features]."""
    return maps.float().mean((2, 3)) if pool == "mean" else maps.float().flatten(1)


class MelFront:
    """[clips, samples] → [clips, 1, size, size], in fp32."""

    def __init__(self, size: int, device: torch.device) -> None:
        self.size, self.mel = size, MelDecibels().to(device)

    def __call__(self, audio: Tensor) -> Tensor:
        return mel_images(self.mel(audio), self.size)


class FrozenFront:
    """[clips, samples] → the feature maps after the frozen layers."""

    def __init__(self, layers: nn.Module, size: int, dtype: torch.dtype, device: torch.device) -> None:
        self.images, self.dtype = MelFront(size, device), dtype
        self.mean = torch.tensor(_IMAGENET_MEAN, device=device).view(3, 1, 1)
        self.deviation = torch.tensor(_IMAGENET_DEVIATION, device=device).view(3, 1, 1)
        self.layers = _folded(layers).to(device, dtype, memory_format=torch.channels_last)  # type: ignore

    def __call__(self, audio: Tensor) -> Tensor:
        images = (self.images(audio) - self.mean) / self.deviation
        maps: Tensor = self.layers(images.to(self.dtype, memory_format=torch.channels_last))
        return maps.float()


def _in_fp32(forward: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    with torch.autocast(x.device.type, enabled=False):
        return forward(x.float()).to(x.dtype)


class FreeBlocks(nn.Module):
    """A copy of the free layers, from the front's maps to features."""

    def __init__(self, layers: nn.Module, pool: str) -> None:
        super().__init__()
        self.layers, self.pool = copy.deepcopy(layers), pool
        for layer in self.layers.modules():
            # On a CPU, the gradient of a strided depthwise convolution takes 200 times as long in bf16.
            if isinstance(layer, nn.Conv2d) and layer.groups > 1 and layer.stride != (1, 1):
                layer.forward = partial(_in_fp32, layer.forward)  # type: ignore[method-assign]

    def forward(self, maps: Tensor) -> Tensor:
        return pooled(self.layers(maps.contiguous(memory_format=torch.channels_last)), self.pool)
