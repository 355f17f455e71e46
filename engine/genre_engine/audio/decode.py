"""Any audio file as mono float32 at the engine's sample rate."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import av
import numpy as np
import soxr
from av.container import InputContainer
from av.stream import Disposition

from genre_engine import SAMPLE_RATE
from genre_engine.audio.containers import Section, artist_in_trailing_tags, opened_rifx, sections_of
from genre_engine.audio.marks import Samples
from genre_engine.audio.synthesis import synthesize
from genre_engine.datasets.findings import FileFacts
from genre_engine.datasets.tracks import SYNTHETIC
from genre_engine.errors import InputError, cause_of

LONGEST_HOURS = 3
_BLOCK = 1 << 15
# A channel that correlates with the first one below this was wired with the wrong polarity.
_INVERTED_CORRELATION = -0.5
# ID3v1 and RIFF tags are Latin-1, whose bytes arrive escaped.
_LATIN_1 = {0xDC00 + byte: byte for byte in range(128, 256)}


class UnreadableAudio(InputError):
    """A file that holds no usable audio."""


@dataclass
class _Reading:
    """What becomes known about a file while it is decoded."""

    facts: FileFacts = field(default_factory=FileFacts)
    stated_seconds: float = 0
    stated_bytes: int = 0
    decoded_bytes: int = 0
    is_lossy: bool = False
    is_repaired: bool = False


def decode(source: str, take: Callable[[Samples], object]) -> FileFacts:
    """Hand the audio of a file or a synthetic piece to `take`, block by block. Mono is the mean of the channels."""
    reading, length, low, high = _Reading(), 0, math.inf, -math.inf
    is_synthetic = source.startswith(SYNTHETIC)
    for block in filter(len, [synthesize(source.removeprefix(SYNTHETIC))] if is_synthetic else _read(source, reading)):
        if not np.isfinite(block).all():
            raise UnreadableAudio("holds samples that are not numbers")
        length, low, high = length + len(block), min(low, float(block.min())), max(high, float(block.max()))
        _check_length(length / SAMPLE_RATE)
        take(block)
    if not length:
        raise UnreadableAudio("holds no audio")
    seconds, facts = length / SAMPLE_RATE, reading.facts
    # Neither sign is enough alone: a header may only guess the length, and a cover may fill half the file.
    if 2 * seconds < reading.stated_seconds and 2 * reading.decoded_bytes < reading.stated_bytes:
        raise UnreadableAudio(f"is damaged: only {seconds:.1f} s of its {reading.stated_seconds:.1f} s can be decoded")
    bit_rate = round(8 * reading.decoded_bytes / seconds / facts.channels) if reading.is_lossy else 0
    return facts._replace(seconds=seconds, swing=high - low, bit_rate=bit_rate, is_repaired=reading.is_repaired)


def stated_seconds(source: str) -> float:
    """The length that a file's header gives, without decoding it."""
    with contextlib.suppress(av.FFmpegError), _open(Section(source)) as container:
        return min(float((container.duration or 0) / av.time_base), LONGEST_HOURS * 3600)
    return 0


def _open(section: Section) -> InputContainer:
    # A playlist under an audio file's name must not reach for the network.
    return av.open(section.url, options={"protocol_whitelist": "file,subfile"})


def _check_length(seconds: float) -> None:
    if seconds > LONGEST_HOURS * 3600:
        raise UnreadableAudio(f"is longer than the limit of {LONGEST_HOURS} hours")


def _read(source: str, reading: _Reading) -> Iterator[Samples]:
    """Whatever goes wrong in here is this file's fault alone, and must not stop its data set."""
    try:
        sections = sections_of(source)
        reading.is_repaired = len(sections) > 1 or sections[0].is_big_endian
        frames_of = _big_endian_frames if sections[0].is_big_endian else _frames
        yield from _blocks((frame for section in sections for frame in frames_of(section, reading)), reading)
        if not reading.facts.artist:
            reading.facts = reading.facts._replace(artist=_tidy_tag(artist_in_trailing_tags(source)))
    except UnreadableAudio:
        raise
    except Exception as error:
        reason = error.strerror if isinstance(error, av.FFmpegError | OSError) else cause_of(error)
        raise UnreadableAudio(f"cannot be read as audio ({reason})") from None


def _tidy_tag(text: str) -> str:
    return text.strip()[:200].translate(_LATIN_1)


def _frames(section: Section, reading: _Reading) -> Iterator[av.AudioFrame]:
    with _open(section) as container:
        reading.stated_seconds += (container.duration or 0) / av.time_base
        reading.stated_bytes += container.size or 0
        _check_length(reading.stated_seconds)
        # A video may have several sound tracks, of which a player takes the default one.
        streams = sorted(container.streams.audio, key=lambda stream: Disposition.default not in stream.disposition)
        if not streams or (decoder := (stream := streams[0]).codec_context) is None:
            return
        reading.is_repaired |= stream is not container.streams.audio[0]
        for packet in container.demux(stream):
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:
                continue  # as players do: many files have a bad frame or a stray tag
            if frames:  # a parser may have packed junk in with the frame, hence the cap
                reading.decoded_bytes += min(packet.size, 16 * frames[0].samples)
            yield from frames
        tags = {key.lower(): value for key, value in (container.metadata | stream.metadata).items()}
        artist = reading.facts.artist or _tidy_tag(tags.get("artist") or tags.get("album_artist", ""))
        codec, rate, channels = decoder.codec.canonical_name, decoder.sample_rate, decoder.layout.nb_channels
        reading.facts = FileFacts(codec=codec, rate=rate, channels=channels, artist=artist)
        reading.is_lossy = not decoder.codec.lossless


def _big_endian_frames(section: Section, reading: _Reading) -> Iterator[av.AudioFrame]:
    """Through libsndfile, since FFmpeg misreads some RIFX files and refuses the others."""
    with opened_rifx(section.path) as file:
        _check_length(file.frames / file.samplerate)
        for block in file.blocks(_BLOCK, dtype="float32"):
            frame = av.AudioFrame.from_ndarray(block.reshape(1, -1), "flt", f"{file.channels}c")
            frame.sample_rate = file.samplerate
            yield frame
        reading.facts = FileFacts(codec=file.subtype.lower(), rate=file.samplerate, channels=file.channels)


def _blocks(decoded: Iterable[av.AudioFrame], reading: _Reading) -> Iterator[Samples]:
    """A codec's frames are too small to convert one by one; a block is as large as stays in a core's cache."""
    stretches = itertools.groupby(decoded, lambda f: (f.sample_rate, f.format.name, f.layout.name))
    for (rate, sample_format, _), frames in stretches:
        queue, resampler, mixer = av.AudioFifo(), soxr.ResampleStream(rate, SAMPLE_RATE, 1), _MonoMixer()
        to_float = None if sample_format == "fltp" else av.AudioResampler("flt")
        for frame in itertools.chain(frames, [None]):
            if frame is not None:
                frame.pts = None
                queue.write(frame)
            if frame is None or queue.samples >= _BLOCK:
                block = queue.read()
                mono = np.zeros(0, np.float32) if block is None else mixer.mix(_channels(block, to_float))
                yield mono if rate == SAMPLE_RATE else resampler.resample_chunk(mono, last=frame is None)
        reading.is_repaired |= mixer.has_inverted


def _channels(frame: av.AudioFrame, to_float: av.AudioResampler | None) -> list[Samples]:
    if to_float:
        (interleaved,) = to_float.resample(frame)
        return list(np.asarray(interleaved.to_ndarray(), np.float32).reshape(frame.samples, -1).T)
    return [np.frombuffer(plane, np.float32, frame.samples) for plane in frame.planes]


class _MonoMixer:
    """Takes the mean of the channels. One that has so far been the inverse of the first is negated, or they cancel."""

    def __init__(self) -> None:
        self.has_inverted = False
        self._sums = np.zeros((2, 1))  # of each channel's products with the first one, and of its squares

    def mix(self, channels: list[Samples]) -> Samples:
        first = mono = channels[0]
        if len(channels) > 1:
            self._sums = self._sums + np.array([[one @ first, one @ one] for one in channels]).T
            products, squares = self._sums
            is_inverted = products < _INVERTED_CORRELATION * np.sqrt(squares * squares[0])
            self.has_inverted |= bool(is_inverted.any())
            for channel, negate in zip(channels[1:], is_inverted[1:], strict=True):
                mono = mono - channel if negate else mono + channel
        return mono * np.float32(1 / len(channels))
