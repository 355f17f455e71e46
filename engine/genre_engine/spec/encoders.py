"""Settings of the encoders."""

import math
from typing import ClassVar, Literal

from genre_engine import SAMPLE_RATE
from genre_engine.spec.base import Spec, setting

SAMPLECNN_BLOCKS = 11
# As SampleCNN's weights: those of the contrastive runs in the same preset.
PRETRAINED = "pretrained"
_FREE = "How many of its last blocks train with the head; 0 is frozen."


class _Encoder(Spec):
    clip_samples: ClassVar[int] = 5 * SAMPLE_RATE

    @property
    def trains(self) -> bool:
        return bool(getattr(self, "free_blocks", 0))

    @property
    def cached_values(self) -> int:
        """What the feature cache holds for a clip."""
        raise NotImplementedError


class SampleCnn(_Encoder):
    """CLMR's convolutional network on 2.68 s of raw audio; 512 features."""

    clip_samples = 59_049

    kind: Literal["samplecnn"] = "samplecnn"
    weights: str = setting(
        "clmr",
        "CLMR's published weights, a fixed random start, this preset's pre-training, a pre-training run's whole id, "
        "or a checkpoint.",
        names=("clmr", "random", PRETRAINED),
        takes_run=True,
    )
    free_blocks: int = setting(0, _FREE, 0, SAMPLECNN_BLOCKS)

    @property
    def cached_values(self) -> int:
        return 0 if self.trains else 512


class _ImageNet(_Encoder):
    # The channels and the stride of the frozen part's last map, by the number of free blocks.
    maps: ClassVar[tuple[tuple[int, int], ...]]

    kind: str
    weights: str = setting("imagenet", "timm's weights, or a copy of their file.", names=("imagenet",))
    image_size: int = setting(224, "Side of the mel image.", 32, 512, unit="px")
    pool: Literal["mean", "flatten"] = setting("mean", "How the last feature map becomes a vector.")

    @property
    def cached_values(self) -> int:
        channels, stride = self.maps[getattr(self, "free_blocks", 0)]
        return channels * (math.ceil(self.image_size / stride) ** 2 if self.trains or self.pool == "flatten" else 1)


class EfficientNet(_ImageNet):
    """EfficientNetV2-B0, trained on ImageNet, on mel images of 5 s; 1,280 features."""

    maps = ((1280, 32), (112, 16), (96, 16), (48, 8), (32, 4), (16, 2), (32, 2))

    kind: Literal["efficientnetv2-b0"] = "efficientnetv2-b0"
    free_blocks: int = setting(0, _FREE, 0, 6)


class Vgg(_ImageNet):
    """VGG-16's convolutions, trained on ImageNet, on mel images of 5 s; 512 features."""

    maps = ((512, 32), (512, 16), (256, 8), (128, 4), (64, 2), (3, 1))

    kind: Literal["vgg16"] = "vgg16"
    free_blocks: int = setting(0, _FREE, 0, 5)


class MusicRecNet(_Encoder):
    """Three small convolutions on mel images of 5 s, trained from scratch with the head."""

    kind: Literal["musicrecnet"] = "musicrecnet"
    image_size: int = setting(128, "Side of the mel image.", 32, 512, unit="px")
    dropout: float = setting(0.25, "Share of each feature map dropped in training, in steps of 1/256.", 0, 0.95)

    @property
    def trains(self) -> bool:
        return True

    @property
    def cached_values(self) -> int:
        return self.image_size**2


class Handcrafted(_Encoder):
    """librosa's MFCC, chroma, contrast and rhythm statistics over 5 s."""

    kind: Literal["handcrafted"] = "handcrafted"

    @property
    def cached_values(self) -> int:
        return 117


EncoderSpec = SampleCnn | EfficientNet | Vgg | MusicRecNet | Handcrafted
