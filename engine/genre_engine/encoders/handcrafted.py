"""Statistics of librosa's timbre, harmony and rhythm features. They are computed on the CPU.

librosa's own functions spend most of their time on checks and on strided memory. Here a frame is a row.
"""

import itertools
import threading
from functools import cache

import librosa
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torchaudio.functional import create_dct

from genre_engine import SAMPLE_RATE
from genre_engine.audio.mel import BANDS, FFT, HOP, TOP_DB, MelDecibels

Values = NDArray[np.float32]
# Beat periods from 0.19 s to 1.5 s, in frames: 320 to 40 beats a minute.
_LAGS = slice(8, 64)
# The first bin of each band of `spectral_contrast`, which is the last one below 200 Hz and below its octaves.
_OCTAVES = [0, *(int(200 * 2**octave * FFT / SAMPLE_RATE) for octave in range(6)), FFT // 2 + 1]
_ONSET_DELAY = 1 + FFT // (2 * HOP)
_FIRST_USE = threading.Lock()
_MEL, _DCT = MelDecibels(), create_dct(20, BANDS, "ortho").numpy()


@cache
def _chroma_bank() -> Values:
    return librosa.filters.chroma(sr=SAMPLE_RATE, n_fft=FFT).T


def handcrafted(audio: Tensor) -> Tensor:
    """[clips, samples] → [clips, 117]."""
    power = _MEL.power(audio.cpu())
    return torch.from_numpy(np.stack(list(map(_statistics, power.numpy(), _MEL.decibels(power).numpy()))))


def _floored(decibels: Values) -> Values:
    return decibels.clip(decibels.max() - TOP_DB)


def _normalized(values: Values) -> Values:
    peaks = np.abs(values).max(-1, keepdims=True)
    return np.asarray(values / np.where(peaks < np.finfo(np.float32).tiny, 1, peaks))


def _contrast(power: Values) -> Values:
    """In each octave, the loudest fiftieth of the magnitudes over the quietest."""
    ends = []
    for low, high in itertools.pairwise(_OCTAVES):
        ordered, count = np.sort(power[:, low:high]), max(1, round(0.02 * (high - low + 1)))
        ends.append([np.sqrt(end).mean(1) for end in (ordered[:, -count:], ordered[:, :count])])
    peaks, valleys = 10 * np.log10(np.maximum(np.transpose(ends, (1, 2, 0)), 1e-10))
    return _floored(peaks) - _floored(valleys)


def _statistics(power: Values, mel_db: Values) -> Values:
    """Of [frames, bins] and [frames, bands]."""
    with _FIRST_USE:  # librosa imports its parts on first use, which two lanes must not do at once
        chroma_bank = _chroma_bank()
    mel_db = _floored(mel_db)
    mfcc, onsets = mel_db @ _DCT, np.zeros(len(power), np.float32)
    onsets[_ONSET_DELAY:] = np.diff(mel_db, axis=0).clip(0).mean(1)[: len(power) - _ONSET_DELAY]
    frames = np.column_stack([mfcc, _normalized(power @ chroma_bank), _contrast(power), onsets]).astype(np.float64)
    centred = onsets - onsets.mean()
    pulse = _normalized(np.correlate(centred, centred, "full")[len(centred) - 1 :])[_LAGS]
    beats_a_minute = 60 * SAMPLE_RATE / HOP / (_LAGS.start + pulse.argmax())
    rhythm = [*pulse.reshape(-1, 4).max(1), pulse.max(), pulse.std(), np.log2(beats_a_minute)]
    return np.concatenate([frames.mean(0), frames.std(0), np.diff(mfcc, axis=0).std(0), rhythm]).astype(np.float32)
