"""A file written with an effect, and a preview: the effect, its loudness and its spectrogram."""

import numpy as np
import soundfile

from benchmarks.peers.decoding import read
from benchmarks.timing import warm
from genre_engine import SAMPLE_RATE


def write_reverb(file: str, output: str) -> None:
    import pedalboard

    soundfile.write(output, pedalboard.Reverb()(read(file), SAMPLE_RATE), SAMPLE_RATE, "FLOAT")


def _measure(audio: np.ndarray) -> None:
    import librosa
    import pyloudnorm

    pyloudnorm.Meter(SAMPLE_RATE).integrated_loudness(audio)
    librosa.power_to_db(librosa.feature.melspectrogram(y=audio[: 60 * SAMPLE_RATE], sr=SAMPLE_RATE), ref=np.max)


def first_preview(file: str) -> None:
    from benchmarks.peers.effects import radio

    for take in (clip := read(file)[: 5 * SAMPLE_RATE], radio(clip)):
        _measure(take)


def preview_seconds(kind: str, clip: np.ndarray, seconds: float) -> float:
    from benchmarks.peers.effects import fastest

    effect = fastest(kind, clip)
    return warm(lambda: _measure(effect(clip)), seconds)
