"""Any audio file as mono float32 at the engine's sample rate."""

import itertools
from collections.abc import Iterator

import av
import numpy as np
import soxr
from av.container import InputContainer
from numpy.typing import NDArray

from genre_engine import SAMPLE_RATE
from genre_engine.audio.synthesis import synthesize
from genre_engine.datasets.tracks import SYNTHETIC
from genre_engine.errors import InputError

Samples = NDArray[np.float32]
LONGEST_HOURS = 3
_BLOCK = 1 << 20


class UnreadableAudio(InputError):
    """A file that holds no usable audio."""


def decode(source: str) -> Samples:
    """The audio of a file or a synthetic piece. Mono is the mean of the channels."""
    if source.startswith(SYNTHETIC):
        return synthesize(source.removeprefix(SYNTHETIC))
    blocks: list[Samples] = []
    try:
        # A playlist under an audio file's name must not reach for the network.
        options = {"protocol_whitelist": "file"}
        with av.open(f"file:{source}", options=options) as container:
            _check_length((container.duration or 0) / av.time_base)
            for block in _blocks(container):
                blocks.append(block)
                _check_length(sum(map(len, blocks)) / SAMPLE_RATE)
    except av.FFmpegError as error:
        raise UnreadableAudio(f"cannot be read as audio ({error.strerror})") from None
    if not sum(map(len, blocks)):
        raise UnreadableAudio("holds no audio")
    samples = np.concatenate(blocks)
    if not np.isfinite(samples).all():
        raise UnreadableAudio("holds samples that are not numbers")
    return samples


def _check_length(seconds: float) -> None:
    if seconds > LONGEST_HOURS * 3600:
        raise UnreadableAudio(f"is longer than the limit of {LONGEST_HOURS} hours")


def _frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    if not container.streams.audio:
        return
    for packet in container.demux(container.streams.audio[0]):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            continue  # as players do: many MP3s have a bad frame or a stray tag


def _blocks(container: InputContainer) -> Iterator[Samples]:
    """Large blocks, since a codec's frames are too small to convert one by one."""
    stretches = itertools.groupby(_frames(container), lambda f: (f.sample_rate, f.format.name, f.layout.name))
    for (rate, _, _), frames in stretches:
        queue = av.AudioFifo()
        resampler = soxr.ResampleStream(rate, SAMPLE_RATE, 1)
        for frame in itertools.chain(frames, [None]):
            if frame is not None:
                frame.pts = None
                queue.write(frame)
            if frame is None or queue.samples >= _BLOCK:
                mono = _mono(queue.read())
                yield mono if rate == SAMPLE_RATE else resampler.resample_chunk(mono, last=frame is None)


def _mono(frame: av.AudioFrame | None) -> Samples:
    if frame is None:
        return np.zeros(0, np.float32)
    (interleaved,) = av.AudioResampler("flt").resample(frame)
    channels = interleaved.to_ndarray().reshape(interleaved.samples, -1)
    return np.asarray(channels @ np.full(channels.shape[1], 1 / channels.shape[1], np.float32), np.float32)
