"""Decoded audio, one memory-mapped shard for each file: a header, its marks, int16 samples, and its facts."""

import contextlib
import json
import mmap
import os
import struct
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from genre_engine.audio import marks
from genre_engine.audio.decode import UnreadableAudio, decode
from genre_engine.audio.marks import Samples
from genre_engine.audio.room import audio_folder
from genre_engine.cache import make_room, mark_used
from genre_engine.datasets.digests import file_digest
from genre_engine.datasets.findings import FileFacts
from genre_engine.datasets.tracks import SYNTHETIC, Track
from genre_engine.errors import InputError
from genre_engine.files import replacing

_HEADER = struct.Struct("<dqq")  # the peak, the number of samples, and the number of landmarks
_FULL_SCALE = 32767
_BLOCK_BYTES = 1 << 22
_SPOOL_BYTES = 1 << 26  # 12 minutes; longer audio waits on disk until its peak is known


def scale_of(peak: float, normalize: str) -> float:
    """What turns a track's int16 samples into floats."""
    return (1 if normalize == "peak" else peak) / _FULL_SCALE


@dataclass(frozen=True)
class Audio:
    """A file's samples, scaled so that its peak is full scale."""

    samples: NDArray[np.int16]
    peak: float
    signs: NDArray[np.int8]
    landmarks: NDArray[np.void]
    facts: FileFacts

    def __len__(self) -> int:
        return len(self.samples)

    def clip(self, start: int, length: int, normalize: str = "off") -> Samples:
        """`length` samples, with silence after the track's end."""
        clip = np.zeros(length, np.float32)
        part = self.samples[start : start + length]
        clip[: len(part)] = part
        clip *= scale_of(self.peak, normalize)
        return clip


def _shard(track: Track) -> Path:
    return audio_folder() / f"{track.digest}.shard"


def _mapped(file: IO[bytes]) -> Audio:
    """The facts come last, so a shard that was cut short raises."""
    content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    peak, length, count = _HEADER.unpack_from(content)
    signs = np.frombuffer(content, np.int8, marks.SIGNS, at := _HEADER.size)
    landmarks = np.frombuffer(content, marks.LANDMARK, count, at := at + signs.nbytes)
    samples = np.frombuffer(content, np.int16, length, at := at + landmarks.nbytes)
    return Audio(samples, peak, signs, landmarks, FileFacts(*json.loads(content[at + samples.nbytes :])))


def cached(track: Track) -> Audio | None:
    path = _shard(track)
    with contextlib.suppress(FileNotFoundError, ValueError, struct.error), path.open("rb") as file:
        mark_used(path)
        return _mapped(file)
    return None


def _write(file: IO[bytes], raw: IO[bytes], peak: float, facts: FileFacts) -> None:
    length = 0 if facts.error else raw.tell() // 4
    raw.seek(0)
    slow = marks.slowed(np.frombuffer(raw.read(4 * min(length, marks.LONGEST)), np.float32) / peak)
    landmarks = marks.landmarks_of(slow)
    file.write(_HEADER.pack(peak, length, len(landmarks)) + marks.signs_of(slow).tobytes() + landmarks.tobytes())
    raw.seek(0)
    while length and (block := raw.read(_BLOCK_BYTES)):
        file.write(np.rint(np.frombuffer(block, np.float32) / peak * _FULL_SCALE).astype(np.int16).data)
    file.write(json.dumps(facts).encode())
    file.flush()


def _decode(track: Track) -> Audio:
    if not track.source.startswith(SYNTHETIC) and file_digest(track.source) != track.digest:
        raise InputError(f"{track.source} changed after the run was queued; run the preset again")
    path, peaks, audio = _shard(track), [0.0], None
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES, dir=os.fspath(path.parent)) as raw:

        def take(block: Samples) -> None:
            peaks.append(np.abs(block).max())
            raw.write(block.data)

        try:
            facts = decode(track.source, take)
        except UnreadableAudio as error:
            facts = FileFacts(str(error))
        with contextlib.suppress(FileNotFoundError):  # the cache was deleted meanwhile
            make_room(path, raw.tell() // 2)
            with replacing(path, durable=False) as file:
                _write(file, raw, float(max(peaks)) or 1.0, facts)
                audio = _mapped(file)
    return _decode(track) if audio is None else audio


def decoded(track: Track) -> Audio:
    """What the track's file holds, decoded now if the cache lacks it. Its facts say whether that is any audio."""
    audio = cached(track)
    return _decode(track) if audio is None or audio.facts.error else audio


def audio_of(track: Track) -> Audio:
    if error := (audio := decoded(track)).facts.error:
        raise UnreadableAudio(error)
    return audio
