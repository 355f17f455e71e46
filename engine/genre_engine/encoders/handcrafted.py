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
    with _FIRST_USE:  # librosa imports its parts on first use, which two lanes must not do at once
        chroma_bank = _chroma_bank()
    power = torch.cat([_MEL.power(clip[None]) for clip in audio.cpu()])  # one clip's frames stay in a core's cache
    mel_db = _floored(_MEL.decibels(power).numpy())
    mfcc, onsets = mel_db @ _DCT, np.zeros(power.shape[:2], np.float32)
    onsets[:, _ONSET_DELAY:] = np.diff(mel_db, axis=1).clip(0).mean(2)[:, : power.shape[1] - _ONSET_DELAY]
    parts = [mfcc, _normalized(power.numpy() @ chroma_bank), _contrast(power.numpy()), onsets[..., None]]
    frames = np.concatenate(parts, 2, dtype=np.float64)
    statistics = [frames.mean(1), frames.std(1), np.diff(mfcc, axis=1).std(1), *_rhythm(onsets)]
    return torch.from_numpy(np.column_stack(statistics).astype(np.float32))


def _floored(decibels: Values) -> Values:
    return np.asarray(np.maximum(decibels, decibels.max((1, 2), keepdims=True) - TOP_DB))


def _normalized(values: Values) -> Values:
    peaks = np.abs(values).max(-1, keepdims=True)
    return np.asarray(values / np.where(peaks < np.finfo(np.float32).tiny, 1, peaks))


def _contrast(power: Values) -> Values:
    """In each octave, the loudest fiftieth of the magnitudes over the quietest."""
    ends = []
    for low, high in itertools.pairwise(_OCTAVES):
        ordered, count = np.sort(power[..., low:high]), max(1, round(0.02 * (high - low + 1)))
        ends.append([np.sqrt(end).mean(2) for end in (ordered[..., -count:], ordered[..., :count])])
    peaks, valleys = 10 * np.log10(np.maximum(np.moveaxis(np.array(ends), 0, -1), 1e-10))
    return _floored(peaks) - _floored(valleys)


def _rhythm(onsets: Values) -> list[Values]:
    centred = onsets - onsets.mean(1, keepdims=True)
    pulse = _normalized(np.array([np.correlate(own, own, "full")[len(own) - 1 :] for own in centred]))[:, _LAGS]
    beats_a_minute = 60 * SAMPLE_RATE / HOP / (_LAGS.start + pulse.argmax(1))
    return [pulse.reshape(len(pulse), -1, 4).max(2), pulse.max(1), pulse.std(1), np.log2(beats_a_minute)]
