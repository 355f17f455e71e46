"""The effects. Each takes audio [clips, samples] and its drawn values [clips, 1], and keeps the shape."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from genre_engine import SAMPLE_RATE
from genre_engine.augment.filters import butterworth, fft_size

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
    return (butterworth(audio, 4, low_hz, high_hz) + noise * gaussian(audio.shape[1])).clamp(-1, 1)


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
    # One at a time, since each clip is stretched to a length of its own.
    shifts = semitones.flatten().tolist()
    return torch.stack([_shifted(c, 2 ** (s / 12)) if s else c for c, s in zip(audio, shifts, strict=True)])


def _shifted(clip: Tensor, factor: float) -> Tensor:
    """Stretch with a phase vocoder, then resample back to the clip's length."""
    size, hop = 2048, 512
    window = torch.hann_window(size, device=clip.device)
    padded = torch.nn.functional.pad(clip, (0, 2 * size))
    spectrum = torch.stft(padded, size, hop, window=window, pad_mode="constant", return_complex=True).T
    times = torch.arange(0, len(spectrum) - 2, 1 / factor, dtype=torch.float64, device=clip.device)
    frames, magnitude, angle = times.long(), spectrum.abs(), spectrum.angle()
    loudness = torch.lerp(magnitude[frames], magnitude[frames + 1], times.frac().float()[:, None])
    advance = torch.cat([angle[:1], angle.diff(dim=0)[frames[:-1]]])
    phase = (advance.cumsum(0, dtype=torch.float64) % math.tau).float()
    stretched = torch.istft(torch.polar(loudness, phase).T, size, hop, window=window)
    length = fft_size(len(padded))
    shifted = torch.fft.irfft(torch.fft.rfft(stretched, round(length * factor)), length)
    return _at_level_of(clip[None], shifted[None, : len(clip)])[0]


def reverb(audio: Tensor, reverberance: Tensor, damping: Tensor, room_size: Tensor, gaussian: Gaussian) -> Tensor:
    """Convolve with decaying noise whose treble dies sooner than its bass."""
    length = 3 * SAMPLE_RATE
    seconds = torch.arange(length, device=audio.device) / SAMPLE_RATE - (0.005 + 0.035 * room_size / 100)
    fall_60_db = 0.15 + 2.8 * (0.25 + 0.75 * reverberance / 100) * (0.2 + 0.8 * room_size / 100)
    decay = -math.log(1000) * seconds.clamp_min(0) / fall_60_db
    white = gaussian(length)
    bass = butterworth(white, 2, high_hz=torch.full_like(damping, 1500))
    tail = (bass * decay.exp() + (white - bass) * (decay * (1 + 4 * damping / 100)).exp()) * (seconds >= 0)
    tail *= (0.15 + 0.75 * reverberance / 100) / tail.norm(dim=1, keepdim=True)
    size = fft_size(audio.shape[1] + length)
    wet = torch.fft.irfft(torch.fft.rfft(audio, size) * torch.fft.rfft(tail, size), size)
    return _at_level_of(audio, audio + wet[:, : audio.shape[1]])
