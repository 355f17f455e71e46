"""Convolution, and causal Butterworth filters with a cut-off for each clip.

A recursive filter is slow on a GPU. Its impulse response gives the same samples, once it is longer than the filter
rings.
"""

import math
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from genre_engine import SAMPLE_RATE
from genre_engine.augment.fft import irfft, power_of_two, rfft
from genre_engine.transfer import sent

_LONGEST_BLOCK = 1 << 13
# A filter has died away after this many periods of its narrowest feature.
_RING_PERIODS = 20


def convolve(audio: Tensor, taps: Tensor) -> Tensor:
    """Each clip with its own taps, at the clip's length. In blocks, since torch plans a long FFT anew at each call."""
    block = min(_LONGEST_BLOCK, power_of_two(taps.shape[1]))

    def spectra(values: Tensor) -> Tensor:
        blocks = functional.pad(values, (0, -values.shape[1] % block)).view(len(values), -1, block)
        return rfft(blocks, 2 * block)

    dry, parts = spectra(audio), spectra(taps[:, : audio.shape[1]])
    wet = dry * parts[:, :1]
    for delay in range(1, parts.shape[1]):
        wet[:, delay:].addcmul_(dry[:, :-delay], parts[:, delay, None])
    own, spilled = irfft(wet).chunk(2, 2)
    own[:, 1:] += spilled[:, :-1]
    return own.flatten(1)[:, : audio.shape[1]]


def _warped(hz: Tensor) -> Tensor:
    """The analogue frequency that the bilinear transform maps to `hz`."""
    return torch.tan(hz.double() * (math.pi / SAMPLE_RATE))


@lru_cache(maxsize=16)
def _warped_bins(size: int, device: torch.device) -> Tensor:
    return _warped(torch.fft.rfftfreq(size, 1 / SAMPLE_RATE, dtype=torch.float64, device=device)).clamp_min(1e-12)


def butterworth(audio: Tensor, order: int, low_hz: Tensor | None = None, high_hz: Tensor | None = None) -> Tensor:
    """Keep what lies above `low_hz` and below `high_hz` ([clips, 1] on the host), like SciPy's butter."""
    edges = [edge for edge in (low_hz, high_hz) if edge is not None]
    gaps = torch.cat([torch.zeros_like(edges[0]), *edges, torch.full_like(edges[0], SAMPLE_RATE / 2)], 1).diff()
    size = power_of_two(max(_RING_PERIODS * SAMPLE_RATE / float(gaps.min()), 2048))
    warped = _warped_bins(size, audio.device)
    own = sent(_warped(torch.stack(edges)), audio.device)
    if len(edges) == 2:
        omega = (warped - own[0] * own[1] / warped) / (own[1] - own[0])
    else:
        omega = -own[0] / warped if high_hz is None else warped / own[0]
    omega = omega.clamp(-1e8, 1e8).float()
    response = torch.ones_like(omega, dtype=torch.complex64)
    for pair in range(order // 2):
        damping = 2 * math.sin(math.pi * (2 * pair + 1) / (2 * order))
        response /= torch.complex(1 - omega * omega, damping * omega)
    return convolve(audio, irfft(response))
