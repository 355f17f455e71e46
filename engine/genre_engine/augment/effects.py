"""The effects. Each takes audio [clips, samples] and its drawn values [clips, 1], and keeps the shape."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from genre_engine import SAMPLE_RATE
from genre_engine.augment import vocoder
from genre_engine.augment.filters import butterworth, convolve, power_of_two
from genre_engine.transfer import sent

# Each clip's own N(0, 1) noise, [clips, n]. An effect whose spec sets `uses_noise` gets it as `gaussian`.
Gaussian = Callable[[int], Tensor]


def _rms(audio: Tensor) -> Tensor:
    return audio.square().mean(1, keepdim=True).sqrt()


def _at_level_of(original: Tensor, changed: Tensor) -> Tensor:
    return changed * (_rms(original) / _rms(changed).clamp_min(1e-20))


def distortion(audio: Tensor, amount: Tensor) -> Tensor:
    return torch.where(amount > 0, _at_level_of(audio, torch.tanh((1 + 20 * amount) * audio)), audio)


def compression(audio: Tensor, threshold_db: Tensor, ratio: Tensor) -> Tensor:
    threshold = 10 ** (threshold_db / 20)
    below = audio.clamp(-threshold, threshold)
    return below + (audio - below) / ratio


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
    lag = (delay_ms.double() * SAMPLE_RATE / 1000).round().long()
    earlier = torch.arange(audio.shape[1], device=audio.device) - lag
    return (audio + 0.5 * audio.gather(1, earlier.clamp_min(0)) * (earlier >= 0)) / 2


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
    return (places < start) | (places >= start + share)


def time_mask(audio: Tensor, share: Tensor, position: Tensor) -> Tensor:
    return audio * _outside(torch.arange(audio.shape[1], device=audio.device) / audio.shape[1], share, position)


def frequency_mask(audio: Tensor, share: Tensor, position: Tensor) -> Tensor:
    size = power_of_two(audio.shape[1])
    kilohertz = torch.fft.rfftfreq(size, 1000 / SAMPLE_RATE, device=audio.device)
    mels = torch.where(kilohertz < 1, 15 * kilohertz, 15 + 27 * kilohertz.log() / math.log(6.4))  # Slaney's
    kept = _outside(mels / mels[-1] * (1 - 1e-6), share, position)
    masked: Tensor = torch.fft.irfft(torch.fft.rfft(audio, size) * kept, size)
    return masked[:, : audio.shape[1]]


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
    bass = torch.nn.functional.interpolate(coarse, length, mode="linear")[:, 0]
    tail = (bass * decay.exp() + (white - bass) * (decay * (1 + 4 * damping / 100)).exp()) * (falls >= 0) * (falls < 1)
    tail *= (0.15 + 0.75 * reverberance / 100) / tail.norm(dim=1, keepdim=True)
    return _at_level_of(audio, audio + convolve(audio, tail))


# These get their values on the host, since they size their work by them and must not wait for a card to learn them.
SIZED_BY_VALUES = (radio, filter, pitch, stretch, reverb)
