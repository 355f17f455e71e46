"""Each frozen network in eager PyTorch with torch's own threads, behind its usual front end. Weights are random."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.timing import warm
from genre_engine import SAMPLE_RATE
from genre_engine.compute import DTYPES, Compute
from genre_engine.encoders.samplecnn import SampleCNN

_TIMM = {"efficientnetv2-b0": "tf_efficientnetv2_b0", "vgg16": "vgg16", "timm": "resnet18"}
Encode = Callable[[Tensor], Tensor]


class Timing(NamedTuple):
    seconds: float  # for a clip
    precision: str
    batch: int
    operations: int = 0  # of a clip's convolutions and matrix products


def precisions() -> list[str]:
    threads, has_bf16 = torch.get_num_threads(), Compute("cpu", 1).precision == "bf16"
    torch.set_num_threads(threads)
    return ["fp32", "bf16"] if has_bf16 else ["fp32"]


def samplecnn(dtype: torch.dtype) -> Encode:
    (network := SampleCNN()).randomize()
    network.to(dtype)
    return lambda audio: network(audio.to(dtype))


def _on_images(name: str, dtype: torch.dtype) -> Encode:
    import timm
    from torchaudio import transforms

    network = timm.create_model(name, features_only=True, out_indices=[-1]).eval()
    network.to(dtype, memory_format=torch.channels_last)
    front = nn.Sequential(
        transforms.MelSpectrogram(SAMPLE_RATE, 2048, hop_length=512, norm="slaney", mel_scale="slaney"),
        transforms.AmplitudeToDB(top_db=80),
    )

    def encode(audio: Tensor) -> Tensor:
        images = nn.functional.interpolate(front(audio[:, None]) / 80, (224, 224), mode="bilinear", antialias=True)
        return network(images.expand(-1, 3, -1, -1).to(dtype, memory_format=torch.channels_last))[0].mean((2, 3))

    return encode


def _whisper(dtype: torch.dtype) -> Encode:
    import soxr
    from transformers import WhisperConfig, WhisperFeatureExtractor
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    base = {"d_model": 512, "encoder_layers": 6, "encoder_attention_heads": 8, "encoder_ffn_dim": 2048}
    network = WhisperEncoder(WhisperConfig(**base, max_source_positions=250, attn_implementation="sdpa"))
    network, front = network.eval().to(dtype), WhisperFeatureExtractor(chunk_length=5)

    def encode(audio: Tensor) -> Tensor:
        clips = [soxr.resample(clip, SAMPLE_RATE, 16_000) for clip in audio.numpy()]
        mels = front(clips, sampling_rate=16_000, return_tensors="pt").input_features
        return network(mels.to(dtype)).last_hidden_state.mean(1)

    return encode


def operation_seconds(precision: str, seconds: float) -> float:
    """Within a large matrix product, or a convolution if that is faster."""
    x, kernels = torch.randn(4, 256, 28, 28), torch.randn(256, 256, 3, 3)
    x, kernels = (one.to(DTYPES[precision], memory_format=torch.channels_last) for one in (x, kernels))
    matrix = torch.randn(1024, 1024, dtype=DTYPES[precision])
    products = warm(lambda: matrix @ matrix, seconds / 2) / (2 * 1024**3)
    return min(products, warm(lambda: torch.conv2d(x, kernels), seconds / 2) / (2 * 4 * 26**2 * kernels.numel()))


@torch.no_grad()
def timing(kind: str, precision: str, clips: np.ndarray, seconds: float) -> Timing:
    build = {"samplecnn": samplecnn, "transformers": _whisper}.get(kind) or partial(_on_images, _TIMM[kind])
    encode, audio = build(DTYPES[precision]), torch.from_numpy(clips)

    def clip_seconds(batch: int, seconds: float) -> float:
        return warm(partial(encode, audio[:batch]), seconds) / batch

    batch = min((size for size in (1, 4, 16) if size <= len(clips)), key=partial(clip_seconds, seconds=seconds / 6))
    with FlopCounterMode(display=False) as counter:
        encode(audio[:1])
    with torch.inference_mode():
        return Timing(clip_seconds(batch, seconds), precision, batch, counter.get_total_flops())
