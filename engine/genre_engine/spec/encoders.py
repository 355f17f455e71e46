"""Settings of the encoders."""

import math
from functools import cache
from typing import ClassVar, Literal

from genre_engine import SAMPLE_RATE
from genre_engine.spec.base import Spec, Table, setting
from genre_engine.spec.plugins import Plugin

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


class Layered(_Encoder):
    """One pass keeps the statistics of every layer."""

    kind: str
    model: str
    layer: int = setting(-1, "The layer whose output is used, from 0; −1 is the last. All share one pass.", -200, 200)
    pool: Literal["mean", "mean-std"] = setting("mean-std", "The layer's mean over the clip, or its deviation too.")


class Timm(Layered):
    """Any of timm's image models, frozen, on mel images of 5 s at the model's own size."""

    kind: Literal["timm"] = "timm"
    model: str = setting("resnet18.a1_in1k", "Its name in timm.", 1, 1000, form="text")
    weights: Literal["published", "random"] = setting("published", "timm's weights, or a fixed random start.")

    @property
    def cached_values(self) -> int:
        return 5000  # a guess, until the model is loaded


class Transformers(Layered):
    """Whisper's encoder, wav2vec 2, AST or CLAP, frozen, on 5 s at the model's own sample rate."""

    kind: Literal["transformers"] = "transformers"
    model: str = setting(
        "openai/whisper-base", "Its name on the Hugging Face hub, or its folder.", 1, 1000, form="text"
    )

    @property
    def cached_values(self) -> int:
        return 20_000  # twelve layers of 768, as most have


class PluginEncoder(Plugin, _Encoder):
    @property
    def cached_values(self) -> int:
        return 1000


BuiltInPart = SampleCnn | EfficientNet | Vgg | MusicRecNet | Handcrafted | Timm | Transformers
PartSpec = BuiltInPart | PluginEncoder


class Joined(_Encoder):
    """Several frozen encoders' features side by side, on the longest of their clips."""

    kind: Literal["joined"] = "joined"
    parts: tuple[PartSpec, ...] = setting(
        ..., 'Such as [{ kind = "transformers" }, { kind = "handcrafted" }].', 2, 16, of="encoder"
    )

    @property
    def clip_samples(self) -> int:  # type: ignore[override]
        return max(part.clip_samples for part in self.parts)

    @property
    def cached_values(self) -> int:
        return sum(source.cached_values for source in sources_of(self))

    def table(self) -> Table:
        return {"kind": self.kind, "parts": [part.table() for part in self.parts]}


EncoderSpec = PartSpec | Joined


def parts_of(encoder: EncoderSpec) -> tuple[PartSpec, ...]:
    return encoder.parts if isinstance(encoder, Joined) else (encoder,)


@cache
def source_of(part: PartSpec) -> PartSpec:
    """What is run to get its features, which every layer of one model has in common."""
    return part.model_copy(update={"layer": -1, "pool": "mean-std"}) if isinstance(part, Layered) else part


def sources_of(encoder: EncoderSpec) -> tuple[PartSpec, ...]:
    return tuple(dict.fromkeys(map(source_of, parts_of(encoder))))
