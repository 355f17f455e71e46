"""Previews as WAV files."""

import io
import re

import numpy as np
import soxr
from scipy.io import wavfile

from genre_engine import SAMPLE_RATE
from genretui.audition.previews import Samples


def wav_bytes(audio: Samples, gain: float = 1, rate: int = SAMPLE_RATE) -> bytes:
    """Mono 32-bit float, which keeps what passes full scale, as the encoder gets it."""
    content = io.BytesIO()
    at_rate = audio if rate == SAMPLE_RATE else soxr.resample(audio, SAMPLE_RATE, rate)
    wavfile.write(content, rate, at_rate * np.float32(gain))
    return content.getvalue()


def file_name(number: int, label: str) -> str:
    return f"{number:02}-{re.sub(r'[^a-z0-9.=_-]+', '_', label)[:150]}.wav"
