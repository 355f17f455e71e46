"""Changing tempo, pitch and formants in the short-time spectrum, with a factor [clips, 1] for each clip."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from genre_engine.augment.fft import irfft, rfft
from genre_engine.transfer import sent

_SIZE, _OVERLAP = 2048, 4
_HOP = _SIZE // _OVERLAP
# The envelope keeps ripples wider than 735 Hz, so it passes over the harmonics of any lower note.
_QUEFRENCIES = 30
_PEAK_BINS = 31  # it rests on the highest peak within 160 Hz, and not on the gaps between harmonics
_MOST_ENVELOPE_CHANGE = math.log(100)


def _spectra(audio: Tensor) -> Tensor:
    """[clips, frames, bins]. Frame n is centred on sample n·hop, and the last two lie past the end."""
    frames = functional.pad(audio, (_SIZE // 2, _SIZE // 2 + 2 * _HOP)).unfold(1, _SIZE, _HOP)
    return rfft(frames * torch.hann_window(_SIZE, device=audio.device))


def _samples(spectra: Tensor, oversampling: int = 1) -> Tensor:
    """The inverse of `_spectra`, by overlap and add."""
    size = _SIZE * oversampling
    window = torch.hann_window(size, device=spectra.device) * (oversampling / 1.5)  # four squared windows add to 1.5
    quarters = irfft(spectra, size).mul_(window).view(*spectra.shape[:2], _OVERLAP, -1)
    clips, frames, _, hop = quarters.shape
    added: Tensor = quarters.new_zeros(clips, frames + _OVERLAP - 1, hop)
    for index in range(_OVERLAP):
        added[:, index : index + frames] += quarters[:, :, index]
    return added.flatten(1)[:, size // 2 :]


def _rows(values: Tensor, index: Tensor) -> Tensor:
    """`values[clip, index[clip]]` for each clip."""
    offsets = torch.arange(len(values), device=index.device)[:, None] * values.shape[1]
    return values.flatten(0, 1).index_select(0, (index + offsets).flatten()).view(*index.shape, -1)


def replayed(audio: Tensor, tempo: Tensor, speed: Tensor | None) -> Tensor:
    """A phase vocoder at `tempo`, whose result is then played at `speed`; both are on the host. The length stays."""
    length, device = audio.shape[1], audio.device
    spectra = _spectra(audio)
    # The tiny offset gives silent bins a phase.
    real, imaginary = spectra.real + 1e-15, spectra.imag.contiguous()
    magnitude = (real * real).addcmul_(imaginary, imaginary).sqrt_().clamp_min_(1e-18)
    phase = torch.complex(real.div_(magnitude), imaginary.div_(magnitude))
    advance = phase[:, 1:] * phase[:, :-1].conj()
    count = math.ceil(length * (1 if speed is None else float(speed.max())) / _HOP) + _OVERLAP
    times = torch.arange(count, device=device) * sent(tempo, device)
    times = times % (length / _HOP) if speed is None else times.clamp_max(advance.shape[1] - 1)
    before = times.long()
    loudness = torch.lerp(_rows(magnitude, before), _rows(magnitude, before + 1), times.frac().float()[..., None])
    turns = torch.cat([phase[:, :1], _rows(advance, before[:, :-1])], 1).cumprod_(1)
    if speed is None:
        return _samples(turns * loudness)[:, :length]
    speed = sent(speed, device)
    loudness *= torch.linspace(0, 1, spectra.shape[2], device=device) * speed.float()[..., None] <= 1  # no aliasing
    # At twice the rate, a cubic between four samples errs by under −50 dB up to 5 kHz.
    slow = functional.pad(_samples(turns * loudness, 2), (1, 0))
    places = torch.arange(length, device=device) * (2 * speed)
    index, t = places.long(), places.frac().float()
    a, b, c, d = (slow[:, tap:].gather(1, index) for tap in range(4))
    return b + 0.5 * t * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)))


def with_envelope_moved(audio: Tensor, factor: Tensor) -> Tensor:
    """Each frame's envelope, which is the low part of its cepstrum, stretched along the frequencies."""
    spectra = _spectra(audio)
    level = functional.max_pool1d(spectra.abs(), _PEAK_BINS, 1, _PEAK_BINS // 2).clamp_min(1e-7).log()
    bins = torch.linspace(0, 1, level.shape[2], device=audio.device)
    orders = torch.arange(_QUEFRENCIES, device=audio.device)[:, None] * math.pi
    cepstrum = irfft(level)[..., :_QUEFRENCIES]
    change = torch.cos(orders * (bins / factor).clamp_max(1)[:, None]) - torch.cos(orders * bins)
    gain = (2 * cepstrum @ change).clamp(-_MOST_ENVELOPE_CHANGE, _MOST_ENVELOPE_CHANGE).exp()
    return _samples(spectra * gain)[:, : audio.shape[1]]
