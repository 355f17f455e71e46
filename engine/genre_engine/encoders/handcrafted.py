"""Statistics of librosa's timbre, harmony and rhythm features. They are computed on the CPU."""

import threading
from functools import cache

import librosa
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from genre_engine import SAMPLE_RATE

_FFT, _HOP = 2048, 512
# Beat periods from 0.19 s to 1.5 s, in frames: 320 to 40 beats a minute.
_LAGS = slice(8, 64)
_FIRST_USE = threading.Lock()


@cache
def _filter_banks() -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    # librosa imports its parts on first use, which two lanes must not do at once.
    _ = librosa.feature.mfcc, librosa.onset.onset_strength, librosa.stft
    return librosa.filters.mel(sr=SAMPLE_RATE, n_fft=_FFT), librosa.filters.chroma(sr=SAMPLE_RATE, n_fft=_FFT)


def handcrafted(audio: Tensor) -> Tensor:
    """[clips, samples] → [clips, 117]."""
    return torch.from_numpy(np.stack([_statistics(clip) for clip in audio.cpu().numpy()]))


def _statistics(clip: NDArray[np.float32]) -> NDArray[np.float32]:
    with _FIRST_USE:
        mel_bank, chroma_bank = _filter_banks()
    magnitude = np.abs(librosa.stft(clip, n_fft=_FFT, hop_length=_HOP))
    power = magnitude**2
    mel_db = librosa.power_to_db(mel_bank @ power)
    mfcc = librosa.feature.mfcc(S=mel_db, n_mfcc=20)
    onsets = librosa.onset.onset_strength(S=mel_db, sr=SAMPLE_RATE)
    frames = np.vstack(
        [
            mfcc,
            librosa.util.normalize(chroma_bank @ power),
            librosa.feature.spectral_contrast(S=magnitude, sr=SAMPLE_RATE),
            onsets,
        ]
    )
    pulse = librosa.util.normalize(librosa.autocorrelate(onsets - onsets.mean()))[_LAGS]
    beats_a_minute = 60 * SAMPLE_RATE / _HOP / (_LAGS.start + pulse.argmax())
    rhythm = [*pulse.reshape(-1, 4).max(1), pulse.max(), pulse.std(), np.log2(beats_a_minute)]
    return np.concatenate([frames.mean(1), frames.std(1), np.diff(mfcc).std(1), rhythm]).astype(np.float32)
