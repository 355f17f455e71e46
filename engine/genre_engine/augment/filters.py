"""Causal Butterworth filters as products in the frequency domain, with a cut-off for each clip.

A recursive filter is slow on a GPU. Its frequency response gives the same samples once the clip is padded for
longer than the filter rings.
"""

import math
from functools import lru_cache

import torch
from torch import Tensor

from genre_engine import SAMPLE_RATE


def fft_size(samples: int) -> int:
    """The least 2ⁿ or 3·2ⁿ that holds `samples`."""
    power = 1 << (samples - 1).bit_length()
    return power * 3 // 4 if power * 3 // 4 >= samples else power


def _warped(hz: Tensor) -> Tensor:
    """The analogue frequency that the bilinear transform maps to `hz`."""
    return torch.tan(hz.double() * (math.pi / SAMPLE_RATE))


@lru_cache(maxsize=4)
def _warped_bins(size: int, device: torch.device) -> Tensor:
    return _warped(torch.fft.rfftfreq(size, 1 / SAMPLE_RATE, dtype=torch.float64, device=device)).clamp_min(1e-12)


def butterworth(audio: Tensor, order: int, low_hz: Tensor | None = None, high_hz: Tensor | None = None) -> Tensor:
    """Keep what lies above `low_hz` and below `high_hz` ([clips, 1] each), like SciPy's butter and sosfilt."""
    size = fft_size(audio.shape[1] + SAMPLE_RATE)
    warped = _warped_bins(size, audio.device)
    if low_hz is not None and high_hz is not None:
        low, high = _warped(low_hz), _warped(high_hz)
        omega = (warped - low * high / warped) / (high - low)
    elif low_hz is not None:
        omega = -_warped(low_hz) / warped
    else:
        assert high_hz is not None
        omega = warped / _warped(high_hz)
    omega = omega.clamp(-1e8, 1e8).float()
    spectrum = torch.fft.rfft(audio, size)
    for pair in range(order // 2):
        damping = 2 * math.sin(math.pi * (2 * pair + 1) / (2 * order))
        real, imaginary = 1 - omega * omega, damping * omega
        power = real * real + imaginary * imaginary  # dividing by a complex number is several times slower
        spectrum *= torch.complex(real / power, -imaginary / power)
    filtered: Tensor = torch.fft.irfft(spectrum, size)
    return filtered[:, : audio.shape[1]]
