"""Any audio file as mono float32 at the engine's sample rate."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator

import av
import numpy as np
import soxr
from av.container import InputContainer

from genre_engine import SAMPLE_RATE
from genre_engine.audio.marks import Samples
from genre_engine.audio.synthesis import synthesize
from genre_engine.datasets.findings import FileFacts
from genre_engine.datasets.tracks import SYNTHETIC
from genre_engine.errors import InputError

LONGEST_HOURS = 3
_BLOCK = 1 << 15


class UnreadableAudio(InputError):
    """A file that holds no usable audio."""


def decode(source: str, take: Callable[[Samples], object]) -> FileFacts:
    """Hand the audio of a file or a synthetic piece to `take`, block by block. Mono is the mean of the channels."""

    def measured(blocks: Iterable[Samples]) -> FileFacts:
        length, low, high = 0, math.inf, -math.inf
        for block in filter(len, blocks):
            if not np.isfinite(block).all():
                raise UnreadableAudio("holds samples that are not numbers")
            length, low, high = length + len(block), min(low, float(block.min())), max(high, float(block.max()))
            _check_length(length / SAMPLE_RATE)
            take(block)
        if not length:
            raise UnreadableAudio("holds no audio")
        return FileFacts("", length / SAMPLE_RATE, high - low)

    if source.startswith(SYNTHETIC):
        return measured([synthesize(source.removeprefix(SYNTHETIC))])
    try:
        with _open(source) as container:
            _check_length((container.duration or 0) / av.time_base)
            facts, stream = measured(_blocks(container)), container.streams.audio[0]
            codec = stream.codec_context
            tags = {key.lower(): value for key, value in (container.metadata | stream.metadata).items()}
            return facts._replace(
                codec=codec.codec.canonical_name,
                rate=codec.sample_rate,
                channels=codec.layout.nb_channels,
                artist=(tags.get("artist") or tags.get("album_artist", "")).strip()[:200],
            )
    except av.FFmpegError as error:
        raise UnreadableAudio(f"cannot be read as audio ({error.strerror})") from None


def stated_seconds(source: str) -> float:
    """The length that a file's header gives, without decoding it."""
    with contextlib.suppress(av.FFmpegError), _open(source) as container:
        return min(float((container.duration or 0) / av.time_base), LONGEST_HOURS * 3600)
    return 0


def _open(source: str) -> InputContainer:
    # A playlist under an audio file's name must not reach for the network.
    return av.open(f"file:{source}", options={"protocol_whitelist": "file"})


def _check_length(seconds: float) -> None:
    if seconds > LONGEST_HOURS * 3600:
        raise UnreadableAudio(f"is longer than the limit of {LONGEST_HOURS} hours")


def _frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    if not container.streams.audio or container.streams.audio[0].codec_context is None:
        return
    for packet in container.demux(container.streams.audio[0]):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            continue  # as players do: many MP3s have a bad frame or a stray tag


def _blocks(container: InputContainer) -> Iterator[Samples]:
    """A codec's frames are too small to convert one by one; a block is as large as stays in a core's cache."""
    stretches = itertools.groupby(_frames(container), lambda f: (f.sample_rate, f.format.name, f.layout.nb_channels))
    for (rate, sample_format, _), frames in stretches:
        queue, resampler = av.AudioFifo(), soxr.ResampleStream(rate, SAMPLE_RATE, 1)
        to_float = None if sample_format == "fltp" else av.AudioResampler("flt")
        for frame in itertools.chain(frames, [None]):
            if frame is not None:
                frame.pts = None
                queue.write(frame)
            if frame is None or queue.samples >= _BLOCK:
                mono = _mono(queue.read(), to_float)
                yield mono if rate == SAMPLE_RATE else resampler.resample_chunk(mono, last=frame is None)


def _mono(frame: av.AudioFrame | None, to_float: av.AudioResampler | None) -> Samples:
    if frame is None:
        return np.zeros(0, np.float32)
    channels: list[Samples]
    if to_float:
        (interleaved,) = to_float.resample(frame)
        channels = list(np.asarray(interleaved.to_ndarray(), np.float32).reshape(frame.samples, -1).T)
    else:
        channels = [np.frombuffer(plane, np.float32, frame.samples) for plane in frame.planes]  # type: ignore[call-overload]
    return sum(channels[1:], channels[0]) * np.float32(1 / len(channels))
