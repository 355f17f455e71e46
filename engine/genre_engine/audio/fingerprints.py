"""What a pre-training run keeps of its audio, to know it among later test tracks. Free of torch."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from genre_engine.audio.cache import decoded
from genre_engine.audio.marks import tally
from genre_engine.checksums import checksum
from genre_engine.datasets.tracks import Track

# The share by which agreeing signs must outnumber the others, and the least such margin, which chance doesn't reach.
_ALIKE, _LEAST_MARGIN = 0.6, 64
# Landmarks at one lag. The audio is not kept, so no waveform can confirm fewer.
_LEAST_VOTES = 6
# The tensor of bytes in which a weights file carries the fingerprints of all that it was trained on.
FINGERPRINTS_TENSOR = "fingerprints"


def fingerprints_in(weights: Path) -> bytes | None:
    """Those that a safetensors file carries. Release 0.1.0 kept them only beside a run's weights."""
    with contextlib.suppress(safetensors.SafetensorError, OSError):
        with safetensors.safe_open(weights, "numpy") as file:
            if FINGERPRINTS_TENSOR in file.keys():  # noqa: SIM118 (it is no mapping)
                return bytes(file.get_tensor(FINGERPRINTS_TENSOR).data)
        return weights.with_name("fingerprints.safetensors").read_bytes()
    return None


def _checksum_of(arrays: Mapping[str, NDArray[Any]]) -> int:
    return checksum(*(arrays[name].tobytes() for name in sorted(arrays)))


@dataclass(frozen=True)
class Fingerprints:
    digests: NDArray[np.uint8]  # [files, 16]
    signs: NDArray[np.int8]  # [files, bits]
    keys: NDArray[np.uint32]  # of all the landmarks, file by file
    frames: NDArray[np.uint16]
    counts: NDArray[np.int64]  # each file's landmarks

    @classmethod
    def of(cls, tracks: Sequence[Track], earlier: Sequence["Fingerprints"] = ()) -> "Fingerprints":
        def one(track: Track) -> Fingerprints:
            audio, digest = decoded(track), np.frombuffer(bytes.fromhex(track.digest), np.uint8)
            marks = audio.landmarks.copy()
            return cls(digest[None], audio.signs[None].copy(), marks["key"], marks["frame"], np.array([len(marks)]))

        parts = [vars(part) for part in (*earlier, *map(one, tracks))]
        return cls(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})

    @classmethod
    def read(cls, content: bytes) -> "Fingerprints":
        """Raises `ValueError` if they are damaged."""
        try:
            arrays = safetensors.numpy.load(content)
            expected = arrays.pop("checksum", None)  # release 0.1.0 wrote none
            found = cls(**arrays)
        except (safetensors.SafetensorError, TypeError) as error:
            raise ValueError("the fingerprints cannot be read") from error
        if not found.digests.any() or (expected is not None and expected[0] != _checksum_of(arrays)):
            raise ValueError("the fingerprints are not as they were written")
        return found

    def saved(self) -> bytes:
        return safetensors.numpy.save(vars(self) | {"checksum": np.array([_checksum_of(vars(self))])})

    @property
    def files(self) -> set[str]:
        return {row.tobytes().hex() for row in self.digests}

    def heard(self, tracks: Sequence[Track]) -> list[Track]:
        """The tracks that are one of these files, or have its sound, from the same start or from another."""
        known, files, found = self.signs.astype(np.float32), self.files, []
        sizes, order = np.abs(known).sum(1), np.argsort(self.keys)
        keys, places = self.keys[order], (np.repeat(np.arange(len(known)) << 17, self.counts) + self.frames)[order]
        for track in tracks:
            signs, marks = (audio := decoded(track)).signs.astype(np.float32), audio.landmarks
            needed = np.maximum(_LEAST_MARGIN, _ALIKE * np.minimum(sizes, np.abs(signs).sum()))
            starts, ends = (np.searchsorted(keys, marks["key"], side) for side in ("left", "right"))
            lags = [places[starts[at] : ends[at]] - marks["frame"][at] for at in np.flatnonzero(ends > starts)]
            votes = tally(np.concatenate(lags))[1].max() if lags else 0
            if track.digest in files or (known @ signs >= needed).any() or votes >= _LEAST_VOTES:
                found.append(track)
        return found
