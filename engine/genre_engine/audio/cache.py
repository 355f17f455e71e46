"""Decoded audio, one shard for each file: a header, its marks, int16 samples, and its facts.

Shards are read and never memory-mapped. On NFS, touching a mapped file that another machine has deleted kills the
process, whereas a read raises an error, after which the shard is made again.
"""

import contextlib
import errno
import json
import os
import struct
import tempfile
import weakref
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from genre_engine import SAMPLE_RATE
from genre_engine.audio import marks
from genre_engine.audio.bandwidth import bandwidth_of, low_passed
from genre_engine.audio.decode import UnreadableAudio, decode
from genre_engine.audio.marks import Samples
from genre_engine.audio.room import audio_folder
from genre_engine.cache import make_room, mark_used
from genre_engine.checksums import checksum
from genre_engine.datasets.digests import file_digest
from genre_engine.datasets.findings import FileFacts
from genre_engine.datasets.folder import suffix_of
from genre_engine.datasets.tracks import SYNTHETIC, Track
from genre_engine.errors import InputError
from genre_engine.files import has_vanished, replacing, unless_vanished

# The peak, the number of samples, the number of landmarks, and the checksum of the samples.
_HEADER = struct.Struct("<dqqq")
# The checksum of everything but the samples, so that what needs none of them need not read them.
_FOOTER = struct.Struct("<I")
_FULL_SCALE = 32767
_BLOCK_BYTES = 1 << 22
_SPOOL_BYTES = 1 << 26  # 12 minutes; longer audio waits on disk until its peak is known
# The shards whose samples this process has verified, each with its stamp at that time.
_verified: dict[Path, tuple[int, int]] = {}


def scale_of(peak: float, normalize: str) -> float:
    """What turns a track's int16 samples into floats."""
    return (1 if normalize == "peak" else peak) / _FULL_SCALE


class _OpenShard:
    """A shard that stays open for as long as something refers to it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._fd = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._fd)

    def read(self, offset: int, size: int) -> bytes:
        content = os.pread(self._fd, size, offset)
        if len(content) < size:
            raise OSError(errno.ESTALE, "the cached audio is shorter than it was")
        return content


@dataclass(frozen=True)
class Audio:
    """A file's samples, scaled so that its peak is full scale."""

    track: Track
    length: int
    peak: float
    signs: NDArray[np.int8]
    landmarks: NDArray[np.void]
    facts: FileFacts
    shard: _OpenShard
    samples_offset: int  # in the shard

    def __len__(self) -> int:
        return self.length

    def read(self, start: int, length: int) -> NDArray[np.int16]:
        """Up to `length` samples. If the shard has vanished, it is made again."""
        offset, size = self.samples_offset + 2 * start, 2 * max(0, min(length, self.length - start))
        try:
            content = self.shard.read(offset, size)
        except OSError as error:
            if not has_vanished(error):
                raise
            content = audio_of(self.track).shard.read(offset, size)
        return np.frombuffer(content, np.int16)

    @property
    def samples(self) -> NDArray[np.int16]:
        return self.read(0, self.length)

    def clip(self, start: int, length: int, normalize: str = "off") -> Samples:
        """`length` samples, with silence after the track's end."""
        clip = np.zeros(length, np.float32)
        part = self.read(start, length)
        clip[: len(part)] = part
        clip *= scale_of(self.peak, normalize)
        return clip


def _shard(track: Track) -> Path:
    return audio_folder() / f"{track.audio_key}.shard"


def _stamp(file: IO[bytes]) -> tuple[int, int]:
    stat = os.fstat(file.fileno())
    return stat.st_ino, stat.st_mtime_ns


def _opened(file: IO[bytes], track: Track, *, verify_samples: bool) -> Audio:
    """Raises `ValueError` or `OSError` if the shard is damaged."""
    shard, size = _OpenShard(file), os.fstat(file.fileno()).st_size
    peak, length, count, samples_checksum = _HEADER.unpack(shard.read(0, _HEADER.size))
    start = _HEADER.size + marks.SIGNS + count * marks.LANDMARK.itemsize
    end = start + 2 * length
    if not _HEADER.size < start <= end <= size - _FOOTER.size:
        raise ValueError("the shard's header is damaged")
    head, tail = shard.read(0, start), shard.read(end, size - end)
    facts = tail[: -_FOOTER.size]
    if _FOOTER.unpack(tail[-_FOOTER.size :]) != (checksum(track.audio_key.encode(), head, facts),):
        raise ValueError("the shard is damaged")
    if verify_samples:
        found = 0
        for offset in range(start, end, _BLOCK_BYTES):
            found = zlib.crc32(shard.read(offset, min(_BLOCK_BYTES, end - offset)), found)
        if found != samples_checksum:
            raise ValueError("the shard's samples are damaged")
    signs = np.frombuffer(head, np.int8, marks.SIGNS, _HEADER.size)
    landmarks = np.frombuffer(head, marks.LANDMARK, count, _HEADER.size + marks.SIGNS)
    return Audio(track, length, peak, signs, landmarks, FileFacts(*json.loads(facts)), shard, start)


def _cached(track: Track, *, for_samples: bool) -> Audio | None:
    path = _shard(track)
    with contextlib.suppress(OSError, ValueError), path.open("rb") as file:
        is_verified = _verified.get(path) == _stamp(file)
        audio = _opened(file, track, verify_samples=for_samples and not is_verified)
        mark_used(path)
        if for_samples or is_verified:
            _verified[path] = _stamp(file)
        # A file that could not be read gets another try under another suffix.
        return None if audio.facts.error and audio.facts.suffix != suffix_of(track.source) else audio
    return None


def _write(file: IO[bytes], track: Track, raw: IO[bytes], peak: float, facts: FileFacts) -> None:
    """`raw` holds the float32 samples."""
    length = 0 if facts.error else raw.tell() // 4
    raw.seek(0)
    opening = np.frombuffer(raw.read(4 * min(length, marks.LONGEST)), np.float32) / peak
    facts = facts._replace(
        bandwidth_hz=bandwidth_of(opening, facts.rate or SAMPLE_RATE), suffix=suffix_of(track.source)
    )
    landmarks = marks.landmarks_of(slow := marks.slowed(opening))
    fingerprints, samples_checksum = marks.signs_of(slow).tobytes() + landmarks.tobytes(), 0
    raw.seek(0)
    file.seek(_HEADER.size + len(fingerprints))
    while length and (block := raw.read(_BLOCK_BYTES)):
        samples = np.rint(np.frombuffer(block, np.float32) / peak * _FULL_SCALE).astype(np.int16).data
        samples_checksum = zlib.crc32(samples, samples_checksum)
        file.write(samples)
    head, tail = _HEADER.pack(peak, length, len(landmarks), samples_checksum) + fingerprints, json.dumps(facts).encode()
    file.write(tail + _FOOTER.pack(checksum(track.audio_key.encode(), head, tail)))
    file.seek(0)
    file.write(head)
    file.flush()


def _store(track: Track, produce: Callable[[Callable[[Samples], None]], FileFacts]) -> Audio:
    """Make the track's shard from the blocks that `produce` hands to its argument."""
    path, peaks, audio = _shard(track), [0.0], None
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES, dir=os.fspath(path.parent)) as raw:

        def take(block: Samples) -> None:
            peaks.append(np.abs(block).max(initial=0))
            raw.write(block.data)

        try:
            facts = produce(take)
        except UnreadableAudio as error:
            facts = FileFacts(str(error))
        with unless_vanished():  # the cache was deleted meanwhile
            make_room(path, raw.tell() // 2)
            with replacing(path, durable=False) as file:
                _write(file, track, raw, float(max(peaks)) or 1.0, facts)
                audio = _opened(file, track, verify_samples=False)
    return _store(track, produce) if audio is None else audio


def _decode(track: Track) -> Audio:
    if not track.source.startswith(SYNTHETIC) and file_digest(track.source) != track.digest:
        raise InputError(f"{track.source} changed after the run was queued; run the preset again")
    return _store(track, lambda take: decode(track.source, take))


def _limit_bandwidth(track: Track) -> Audio:
    original = audio_of(track._replace(bandwidth_hz=0))

    def produce(take: Callable[[Samples], None]) -> FileFacts:
        size, remaining = _BLOCK_BYTES // 4, len(original)
        blocks = (original.clip(start, size) for start in range(0, len(original) + SAMPLE_RATE, size))
        for block in low_passed(blocks, track.bandwidth_hz):  # the silence at the end makes up for rounding
            take(block[:remaining])
            remaining -= len(block[:remaining])
        return original.facts

    return _store(track, produce)


def remember_unreadable(track: Track, reason: str) -> None:
    """For a file that must not be decoded again."""
    _store(track, lambda take: FileFacts(reason))


def decoded(track: Track) -> Audio:
    """The length, fingerprints and facts of the track's file, which is decoded now if the cache lacks it.

    The facts say whether it holds any audio. The samples are not verified, so take those from `audio_of`.
    """
    track = track._replace(bandwidth_hz=0)
    audio = _cached(track, for_samples=False)
    return _decode(track) if audio is None else audio


def audio_of(track: Track) -> Audio:
    """The track's verified samples, within its bandwidth. A damaged shard is made again."""
    if (audio := _cached(track, for_samples=True)) is None:
        audio = _limit_bandwidth(track) if track.bandwidth_hz else _decode(track)
    if audio.facts.error:
        raise UnreadableAudio(audio.facts.error)
    return audio
