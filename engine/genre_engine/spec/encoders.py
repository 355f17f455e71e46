"""Settings of the encoders."""

from typing import ClassVar, Literal

from genre_engine import SAMPLE_RATE
from genre_engine.spec.base import Spec, setting


class _Encoder(Spec):
    clip_samples: ClassVar[int] = 5 * SAMPLE_RATE


class SampleCnn(_Encoder):
    """CLMR's convolutional network on 2.68 s of raw audio; 512 features."""

    clip_samples = 59_049

    kind: Literal["samplecnn"] = "samplecnn"
    weights: str = setting(
        "clmr", "CLMR's published weights, a fixed random start, or a checkpoint.", names=("clmr", "random")
    )


class EfficientNet(_Encoder):
    """EfficientNetV2-B0, trained on ImageNet, on mel images of 5 s; 1,280 features."""

    kind: Literal["efficientnetv2-b0"] = "efficientnetv2-b0"
    weights: str = setting("imagenet", "timm's weights, or a copy of their file.", names=("imagenet",))
    image_size: int = setting(224, "Side of the mel image.", 32, 512, unit="px")
    pool: Literal["mean", "flatten"] = setting("mean", "How the last feature map becomes a vector.")


class Handcrafted(_Encoder):
    """librosa's MFCC, chroma, contrast and rhythm statistics over 5 s."""

    kind: Literal["handcrafted"] = "handcrafted"


EncoderSpec = SampleCnn | EfficientNet | Handcrafted
