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
# ID3v1 and RIFF tags are Latin-1, whose bytes arrive escaped.
_LATIN_1 = {0xDC00 + byte: byte for byte in range(128, 256)}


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
            _check_length(stated := (container.duration or 0) / av.time_base)
            sound_bytes: list[int] = []
            facts, stream = measured(_blocks(_frames(container, sound_bytes))), container.streams.audio[0]
            # Neither sign is enough alone: a header may only guess the length, and a cover may fill half the file.
            if 2 * facts.seconds < stated and 2 * sum(sound_bytes) < (container.size or 0):
                raise UnreadableAudio(f"is damaged: only {facts.seconds:.1f} s of its {stated:.1f} s can be decoded")
            codec = stream.codec_context
            tags = {key.lower(): value for key, value in (container.metadata | stream.metadata).items()}
            return facts._replace(
                codec=codec.codec.canonical_name,
                rate=codec.sample_rate,
                channels=codec.layout.nb_channels,
                artist=(tags.get("artist") or tags.get("album_artist", "")).strip()[:200].translate(_LATIN_1),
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


def _frames(container: InputContainer, sound_bytes: list[int]) -> Iterator[av.AudioFrame]:
    """Notes the size of each packet that decodes. A parser may have packed junk in with it, hence the cap."""
    if not container.streams.audio or container.streams.audio[0].codec_context is None:
        return
    for packet in container.demux(container.streams.audio[0]):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            continue  # as players do: many MP3s have a bad frame or a stray tag
        if frames:
            sound_bytes.append(min(packet.size, 16 * frames[0].samples))
        yield from frames


def _blocks(decoded: Iterable[av.AudioFrame]) -> Iterator[Samples]:
    """A codec's frames are too small to convert one by one; a block is as large as stays in a core's cache."""
    stretches = itertools.groupby(decoded, lambda f: (f.sample_rate, f.format.name, f.layout.nb_channels))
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
        channels = [np.frombuffer(plane, np.float32, frame.samples) for plane in frame.planes]
    return sum(channels[1:], channels[0]) * np.float32(1 / len(channels))
