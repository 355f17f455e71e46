"""The process that renders previews, with the code and the draws that training uses."""

import contextlib
import math
from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
import torch

from genre_engine import SAMPLE_RATE
from genre_engine.audio.cache import audio_of
from genre_engine.audio.crops import random_start
from genre_engine.audio.decode import UnreadableAudio
from genre_engine.augment.batch import augment
from genre_engine.augment.draws import draw_steps
from genre_engine.errors import InputError, cause_of
from genretui.audition.previews import Preview, Request, Samples, Take
from genretui.child import parent_connection

_MEL_SAMPLES = 60 * SAMPLE_RATE


@cache
def _meter() -> Callable[[Samples], tuple[float | None, Samples]]:
    """It gives a take's loudness and its mel."""
    import pyloudnorm

    from genre_engine.audio.mel import TOP_DB, MelDecibels

    decibels, meter = MelDecibels(), pyloudnorm.Meter(SAMPLE_RATE)

    def measure(audio: Samples) -> tuple[float | None, Samples]:
        # BS.1770 measures blocks of 0.4 s, so a shorter take is repeated.
        with np.errstate(divide="ignore"):
            loudness = float(meter.integrated_loudness(np.resize(audio, max(len(audio), SAMPLE_RATE))))
        mel = decibels(torch.from_numpy(audio[None, :_MEL_SAMPLES]))[0].numpy() / TOP_DB + 1
        return loudness if math.isfinite(loudness) else None, mel * audio.any()

    return measure


def _take(audio: Samples, request: Request) -> Take:
    loudness, mel = _meter()(audio) if request.is_measured else (None, np.zeros((0, 0), np.float32))
    size = np.abs(audio)
    return Take(audio, float(size.max()), loudness, np.count_nonzero(size >= 1) / len(size), mel)


@lru_cache(maxsize=1)
def _original(request: Request) -> tuple[int, Take]:
    audio = audio_of(request.track)
    length = request.samples or len(audio)
    start = random_start(len(audio), length, request.seed, request.track.digest, request.view)
    clip = audio.clip(start, length if request.is_padded else min(length, len(audio)), request.normalize)
    return start, _take(clip, request)


@torch.inference_mode()
def render(request: Request) -> Preview:
    """Every step is applied, whatever its p."""
    track = request.track
    try:
        start, original = _original(request.crop)
    except UnreadableAudio as error:
        raise InputError(f"{track.name} {error}") from None
    steps = draw_steps(request.augment, request.seed, track.digest, request.view, always=True)
    augmented = augment(torch.from_numpy(original.audio[None]), [steps])[0].numpy()
    if not np.isfinite(augmented).all():
        raise InputError("these settings overflow the audio; use less gain")
    return Preview(request, start, steps, original, _take(augmented, request))


def main() -> None:
    connection = parent_connection()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request = connection.recv()
            try:
                answer: Preview | str = render(request)
            except Exception as error:
                answer = cause_of(error)
            connection.send(answer)


if __name__ == "__main__":
    main()
