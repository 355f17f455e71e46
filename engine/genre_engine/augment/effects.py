"""The effects. Each takes audio [clips, samples] and its drawn values [clips, 1], and keeps the shape."""

import math
from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from genre_engine import SAMPLE_RATE
from genre_engine.augment import vocoder
from genre_engine.augment.fft import irfft, power_of_two, rfft
from genre_engine.augment.filters import butterworth, convolve
from genre_engine.transfer import sent

# Each clip's own N(0, 1) noise, [clips, n]. An effect whose spec sets `uses_noise` gets it as `gaussian`.
Gaussian = Callable[[int], Tensor]


def _at_level_of(original: Tensor, changed: Tensor) -> Tensor:
    before, after = (torch.linalg.vector_norm(audio, dim=1, keepdim=True) for audio in (original, changed))
    return torch.mul(changed, before / after.clamp_min(1e-18))


def distortion(audio: Tensor, amount: Tensor) -> Tensor:
    half_tanh = ((2 + 40 * amount) * audio).sigmoid_().sub_(0.5)  # torch's own tanh takes nine times as long
    return torch.lerp(audio, _at_level_of(audio, half_tanh), amount.sign())


def compression(audio: Tensor, threshold_db: Tensor, ratio: Tensor) -> Tensor:
    threshold = 10 ** (threshold_db / 20)
    return audio.minimum(threshold).maximum(-threshold).lerp_(audio, 1 / ratio)


def radio(audio: Tensor, low_hz: Tensor, high_hz: Tensor, noise: Tensor, gaussian: Gaussian) -> Tensor:
    hiss = sent(noise, audio.device) * gaussian(audio.shape[1])
    return (butterworth(audio, 4, low_hz, high_hz) + hiss).clamp(-1, 1)


def polarity(audio: Tensor) -> Tensor:
    return -audio


def noise(audio: Tensor, level: Tensor, gaussian: Gaussian) -> Tensor:
    return audio + level * audio.std(1, correction=0, keepdim=True) * gaussian(audio.shape[1])


def gain(audio: Tensor, gain_db: Tensor) -> Tensor:
    return audio * torch.pow(10, gain_db / 20)


def filter(audio: Tensor, highpass_hz: Tensor | None = None, lowpass_hz: Tensor | None = None) -> Tensor:
    return butterworth(audio, 2, highpass_hz, lowpass_hz)


def delay(audio: Tensor, delay_ms: Tensor) -> Tensor:
    lags = [min(round(ms * SAMPLE_RATE / 1000), audio.shape[1]) for (ms,) in delay_ms.tolist()]
    echoes = functional.pad(audio, (max(lags), 0))
    late = torch.stack([echo[max(lags) - lag :][: audio.shape[1]] for echo, lag in zip(echoes, lags, strict=True)])
    return late.mul_(0.25).add_(audio, alpha=0.5)


def pitch(audio: Tensor, semitones: Tensor) -> Tensor:
    factor = 2 ** (semitones.double() / 12)
    shifted = _at_level_of(audio, vocoder.replayed(audio, 1 / factor, factor))
    return torch.where(sent(semitones != 0, audio.device), shifted, audio)


def stretch(audio: Tensor, rate: Tensor) -> Tensor:
    stretched = _at_level_of(audio, vocoder.replayed(audio, rate.double(), None))
    return torch.where(sent(rate != 1, audio.device), stretched, audio)


def formant(audio: Tensor, semitones: Tensor) -> Tensor:
    return _at_level_of(audio, vocoder.with_envelope_moved(audio, 2 ** (semitones / 12)))


def _outside(places: Tensor, share: Tensor, position: Tensor) -> Tensor:
    """Which of `places`, from 0 to 1, a mask leaves."""
    start = position * (1 - share)
    # Signs stay floats, which a CPU goes through several times as fast as booleans.
    return (start - places).sign_().relu_().add_(1).sub_((start + share - places).sign_().relu_())


@lru_cache(maxsize=4)
def _times(length: int, device: torch.device) -> Tensor:
    return torch.arange(length, device=device) / length


@lru_cache(maxsize=4)
def _mels(size: int, device: torch.device) -> Tensor:
    """Of each bin of an FFT, from 0 to just under 1."""
    kilohertz = torch.fft.rfftfreq(size, 1000 / SAMPLE_RATE, device=device)
    mels = torch.where(kilohertz < 1, 15 * kilohertz, 15 + 27 * kilohertz.log() / math.log(6.4))  # Slaney's
    return mels / mels[-1] * (1 - 1e-6)


def time_mask(audio: Tensor, share: Tensor, position: Tensor) -> Tensor:
    return audio * _outside(_times(audio.shape[1], audio.device), share, position)


def frequency_mask(audio: Tensor, share: Tensor, position: Tensor) -> Tensor:
    size = power_of_two(audio.shape[1])
    kept = _outside(_mels(size, audio.device), share, position)
    return irfft(rfft(audio, size) * kept, size)[:, : audio.shape[1]]


def reverb(audio: Tensor, reverberance: Tensor, damping: Tensor, room_size: Tensor, gaussian: Gaussian) -> Tensor:
    """Convolve with decaying noise whose treble dies sooner than its bass."""
    gap = 0.005 + 0.035 * room_size / 100
    fall_60_db = 0.15 + 2.8 * (0.25 + 0.75 * reverberance / 100) * (0.2 + 0.8 * room_size / 100)
    length = 8 * (math.ceil(float((gap + fall_60_db).max()) * SAMPLE_RATE / 8) + 2)
    gap, fall_60_db, reverberance, damping = sent(torch.stack([gap, fall_60_db, reverberance, damping]), audio.device)
    falls = (torch.arange(length, device=audio.device) / SAMPLE_RATE - gap) / fall_60_db
    decay = -math.log(1000) * falls.clamp(0, 1)
    white = gaussian(length)
    coarse = white.view(len(white), 1, -1, 8).mean(3)  # what lies under about 1.4 kHz
    bass = functional.interpolate(coarse, length, mode="linear")[:, 0]
    tail = (bass * decay.exp() + (white - bass) * (decay * (1 + 4 * damping / 100)).exp()) * (falls >= 0) * (falls < 1)
    tail *= (0.15 + 0.75 * reverberance / 100) / tail.norm(dim=1, keepdim=True)
    return _at_level_of(audio, audio + convolve(audio, tail))


# These get their values on the host, since they size their work by them and must not wait for a card to learn them.
SIZED_BY_VALUES = (radio, filter, delay, pitch, stretch, reverb)
