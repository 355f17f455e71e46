"""The mel front end: librosa's spectrogram, batched on any device."""

import torch
from torch import Tensor, nn
from torchaudio.functional import melscale_fbanks

from genre_engine import SAMPLE_RATE

TOP_DB = 80.0
FFT, HOP, BANDS = 2048, 512, 128
_BINS = FFT // 2 + 1
# A band covers few bins, so the bank is applied in parts, each to its own bins. That is a quarter of the products.
_PARTS = 4


class MelDecibels(nn.Module):
    """[clips, samples] → [clips, 128 bands, frames], in dB below each clip's loudest bin."""

    def __init__(self) -> None:
        super().__init__()
        self.window = nn.Buffer(torch.hann_window(FFT), persistent=False)
        bank = melscale_fbanks(_BINS, 0, SAMPLE_RATE / 2, BANDS, SAMPLE_RATE, "slaney", "slaney")
        self.bank = nn.Buffer(bank, persistent=False)
        covered = (part.any(1).nonzero() for part in bank.chunk(_PARTS, 1))
        self._bins = [slice(int(bins[0]), int(bins[-1]) + 1) for bins in covered]

    def power(self, audio: Tensor) -> Tensor:
        """[clips, frames, bins]."""
        spectra = torch.fft.rfft(nn.functional.pad(audio, (FFT // 2, FFT // 2)).unfold(1, FFT, HOP) * self.window)
        # A complex `abs` guards against overflow, and takes longer than the transform.
        squares = torch.view_as_real(spectra).square_()
        return squares[..., 0] + squares[..., 1]

    def decibels(self, power: Tensor) -> Tensor:
        """[clips, frames, bands], with 0 dB at a power of 1."""
        parts = zip(self._bins, self.bank.chunk(_PARTS, 1), strict=True)
        return torch.cat([power[..., bins] @ part[bins] for bins, part in parts], 2).clamp_min_(1e-10).log10_().mul_(10)

    def forward(self, audio: Tensor) -> Tensor:
        decibels = self.decibels(self.power(audio)).transpose(1, 2)
        return (decibels - decibels.amax((1, 2), keepdim=True)).clamp_min(-TOP_DB)


def mel_images(decibels: Tensor, size: int) -> Tensor:
    """[clips, 1, size, size] from 0 to 1, with the low bands in the first rows."""
    grey = (decibels / TOP_DB + 1).unsqueeze(1)
    return nn.functional.interpolate(grey, (size, size), mode="bilinear", antialias=True)
