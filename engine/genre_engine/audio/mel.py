"""The mel front end: librosa's spectrogram, batched on any device."""

import torch
from torch import Tensor, nn
from torchaudio.transforms import MelSpectrogram

from genre_engine import SAMPLE_RATE

TOP_DB = 80.0


class MelDecibels(nn.Module):
    """[clips, samples] → [clips, 128 bands, frames], in dB below each clip's loudest bin."""

    def __init__(self) -> None:
        super().__init__()
        self.power = MelSpectrogram(
            SAMPLE_RATE,
            2048,
            hop_length=512,
            n_mels=128,
            pad_mode="constant",
            norm="slaney",
            mel_scale="slaney",
        )

    def forward(self, audio: Tensor) -> Tensor:
        decibels = 10 * torch.log10(self.power(audio).clamp_min(1e-10))
        return (decibels - decibels.amax((1, 2), keepdim=True)).clamp_min(-TOP_DB)


def mel_images(decibels: Tensor, size: int) -> Tensor:
    """[clips, 1, size, size] from 0 to 1, with the low bands in the first rows."""
    grey = (decibels / TOP_DB + 1).unsqueeze(1)
    return nn.functional.interpolate(grey, (size, size), mode="bilinear", antialias=True)
