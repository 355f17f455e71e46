"""EfficientNetV2-B0 on mel images."""

import copy
import itertools

import timm
import torch
from timm.layers.norm_act import BatchNormAct2d
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from genre_engine.audio.mel import MelDecibels, mel_images
from genre_engine.spec.encoders import EfficientNet

_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def network() -> nn.Module:
    """timm's network up to its last feature map, without weights."""
    return timm.create_model("tf_efficientnetv2_b0", num_classes=0, global_pool="").eval()


def _folded(plain: nn.Module) -> nn.Module:
    """A copy in which each batch norm is part of the convolution before it."""
    folded = copy.deepcopy(plain)
    for parent in list(folded.modules()):
        for (name, module), (next_name, following) in itertools.pairwise(list(parent.named_children())):
            if isinstance(module, nn.Conv2d) and isinstance(following, BatchNormAct2d):
                setattr(parent, name, fuse_conv_bn_eval(module, following))
                setattr(parent, next_name, following.act)
    return folded


class FrozenEfficientNet:
    """[clips, samples] → [clips, features]. The front end stays in fp32."""

    def __init__(self, plain: nn.Module, spec: EfficientNet, dtype: torch.dtype, device: torch.device) -> None:
        self.spec, self.dtype = spec, dtype
        self.mel = MelDecibels().to(device)
        self.mean = torch.tensor(_IMAGENET_MEAN, device=device).view(3, 1, 1)
        self.deviation = torch.tensor(_IMAGENET_DEVIATION, device=device).view(3, 1, 1)
        self.network = _folded(plain).to(device, dtype, memory_format=torch.channels_last)  # type: ignore

    def __call__(self, audio: Tensor) -> Tensor:
        images = (mel_images(self.mel(audio), self.spec.image_size) - self.mean) / self.deviation
        maps: Tensor = self.network(images.to(self.dtype, memory_format=torch.channels_last)).float()
        return maps.mean((2, 3)) if self.spec.pool == "mean" else maps.flatten(1)
