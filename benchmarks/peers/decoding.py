"""Reading audio as mono at the engine's rate."""

import numpy as np
import soundfile
import soxr

from benchmarks.timing import warm
from genre_engine import SAMPLE_RATE


def load_seconds(files: list[str], seconds: float) -> float:
    import librosa

    return warm(lambda: [librosa.load(file, sr=SAMPLE_RATE) for file in files], seconds) / len(files)


def read(file: str) -> np.ndarray:
    """What `librosa.load` does, without the seconds that its import takes."""
    samples, rate = soundfile.read(file, dtype="float32", always_2d=True)
    mono = samples @ np.full(samples.shape[1], 1 / samples.shape[1], np.float32)
    return mono if rate == SAMPLE_RATE else soxr.resample(mono, rate, SAMPLE_RATE)
