"""Decoded audio, one memory-mapped shard for each track: a header, then int16 samples."""

import contextlib
import multiprocessing
import os
import struct
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from genre_engine.audio.decode import Samples, UnreadableAudio, decode
from genre_engine.cache import cache_root, mark_used, write_shard
from genre_engine.datasets.digests import file_digest
from genre_engine.datasets.tracks import SYNTHETIC, Dataset, Track, listed
from genre_engine.errors import InputError
from genre_engine.spec.run import AUDIO_VERSION

_HEADER = struct.Struct("<dq")  # the peak, and the number of samples
_FULL_SCALE = 32767


@dataclass(frozen=True)
class Audio:
    """A track's samples, scaled so that its peak is full scale."""

    samples: NDArray[np.int16]
    peak: float

    @classmethod
    def of(cls, samples: Samples) -> "Audio":
        peak = float(max(samples.max(), -samples.min())) or 1.0
        return cls(np.rint(samples / peak * _FULL_SCALE).astype(np.int16), peak)

    def __len__(self) -> int:
        return len(self.samples)

    def clip(self, start: int, length: int, normalize: str = "off") -> Samples:
        """`length` samples, with silence after the track's end."""
        clip = np.zeros(length, np.float32)
        part = self.samples[start : start + length]
        clip[: len(part)] = part
        clip *= (1 if normalize == "peak" else self.peak) / _FULL_SCALE
        return clip


def _shard(track: Track) -> Path:
    return cache_root() / "audio" / f"v{AUDIO_VERSION}" / f"{track.digest}.shard"


def _cached(track: Track) -> Audio | None:
    path = _shard(track)
    with contextlib.suppress(FileNotFoundError, ValueError, struct.error), path.open("rb") as file:
        peak, length = _HEADER.unpack(file.read(_HEADER.size))
        if length > 0:
            mark_used(path)
            return Audio(np.memmap(file, np.int16, "r", _HEADER.size, (length,)), peak)
    return None


def audio_of(track: Track) -> Audio:
    """The track's audio, decoded now if the cache lacks it."""
    if (audio := _cached(track)) is not None:
        return audio
    if not track.source.startswith(SYNTHETIC) and file_digest(track.source) != track.digest:
        raise InputError(f"{track.source} changed after the run was queued; run the preset again")
    audio = Audio.of(decode(track.source))
    write_shard(_shard(track), _HEADER.pack(audio.peak, len(audio)) + audio.samples.tobytes())
    return audio


def _fault(track: Track) -> str:
    try:
        audio_of(track)
    except UnreadableAudio as error:
        return str(error)
    return ""


def _end_with_parent() -> None:
    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def decode_all(tracks: Sequence[Track], processes: int) -> Iterator[Track]:
    """Fill the cache, yielding each track when it is done. PyAV holds the GIL, hence processes."""
    missing = []
    for track in tracks:
        if _cached(track) is None:
            missing.append(track)
        else:
            yield track
    if not missing:
        return
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _end_with_parent)
    try:
        for track, _ in zip(missing, pool.map(_fault, missing, chunksize=4), strict=True):
            yield track
    finally:
        pool.shutdown(cancel_futures=True)


def readable(dataset: Dataset) -> tuple[Dataset, dict[str, str]]:
    """The data set without the files that hold no audio, and why each was left out."""
    faults = {track.name: fault for track in dataset.tracks if (fault := _fault(track))}
    if not faults:
        return dataset, faults
    notice = f"Left out as unreadable: {listed(list(faults))}."
    try:
        return Dataset.of((t for t in dataset.tracks if t.name not in faults), [*dataset.notices, notice]), faults
    except InputError as error:
        raise InputError(f"the data set {error}. {notice}") from None
