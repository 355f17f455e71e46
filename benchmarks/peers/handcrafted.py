"""The handcrafted features by librosa's own functions, from one spectrogram and filter banks that are made once."""

import librosa
import numpy as np

from benchmarks.timing import warm
from genre_engine import SAMPLE_RATE


def features(clip: np.ndarray, mel_bank: np.ndarray, chroma_bank: np.ndarray) -> np.ndarray:
    magnitude = np.abs(librosa.stft(clip))
    power = magnitude**2
    mel_db = librosa.power_to_db(mel_bank @ power)
    mfcc, onsets = librosa.feature.mfcc(S=mel_db), librosa.onset.onset_strength(S=mel_db, sr=SAMPLE_RATE)
    contrast = librosa.feature.spectral_contrast(S=magnitude, sr=SAMPLE_RATE)
    frames = np.vstack([mfcc, librosa.util.normalize(chroma_bank @ power), contrast, onsets])
    pulse = librosa.util.normalize(librosa.autocorrelate(onsets - onsets.mean()))[8:64]
    tempo = np.log2(60 * SAMPLE_RATE / 512 / (8 + pulse.argmax()))
    rhythm = [*pulse.reshape(-1, 4).max(1), pulse.max(), pulse.std(), tempo]
    return np.concatenate([frames.mean(1), frames.std(1), np.diff(mfcc).std(1), rhythm])


def filter_banks() -> tuple[np.ndarray, np.ndarray]:
    return librosa.filters.mel(sr=SAMPLE_RATE, n_fft=2048), librosa.filters.chroma(sr=SAMPLE_RATE, n_fft=2048)


def clip_seconds(clips: np.ndarray, seconds: float) -> float:
    banks = filter_banks()
    return warm(lambda: [features(clip, *banks) for clip in clips], seconds) / len(clips)
