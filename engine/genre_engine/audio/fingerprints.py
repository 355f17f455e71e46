"""Knowing a recording again, also after it was encoded anew. Free of torch.

After Haitsma and Kalker (2002): the sign of how the difference between neighbouring bands changes over time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from genre_engine import SAMPLE_RATE
from genre_engine.audio.cache import audio_of
from genre_engine.datasets.tracks import Track

_SIZE, _HOP, _FRAMES = 8192, 4096, 96  # the first 18 s
_EDGES = (np.geomspace(200, 3000, 10) * _SIZE / SAMPLE_RATE).astype(int)
# The share by which agreeing signs must outnumber the others, and the least such margin, which chance doesn't reach.
_ALIKE, _LEAST_MARGIN = 0.6, 64


def _signs(track: Track) -> NDArray[np.int8]:
    """±1, and 0 in silence."""
    samples = audio_of(track).clip(0, _SIZE + _FRAMES * _HOP, "peak")
    frames = np.lib.stride_tricks.sliding_window_view(samples, _SIZE)[::_HOP] * np.hanning(_SIZE).astype(np.float32)
    bands = np.add.reduceat(np.abs(np.fft.rfft(frames)[:, : _EDGES[-1]]) ** 2, _EDGES[:-1], 1)
    change = np.diff(np.diff(np.log(bands + 1e-3), axis=1), axis=0)
    return np.asarray(np.sign(change) * (np.abs(change) > 1e-3), np.int8).ravel()


@dataclass(frozen=True)
class Fingerprints:
    digests: NDArray[np.uint8]  # [files, 16]
    signs: NDArray[np.int8]  # [files, bits]

    @classmethod
    def of(cls, tracks: Sequence[Track], earlier: "Fingerprints | None" = None) -> "Fingerprints":
        digests = [np.frombuffer(bytes.fromhex(track.digest), np.uint8) for track in tracks]
        signs = [_signs(track) for track in tracks]
        if earlier:
            digests, signs = [*earlier.digests, *digests], [*earlier.signs, *signs]
        return cls(np.stack(digests), np.stack(signs))

    @classmethod
    def read(cls, path: Path) -> "Fingerprints":
        return cls(**safetensors.numpy.load(path.read_bytes()))

    def saved(self) -> bytes:
        return safetensors.numpy.save({"digests": self.digests, "signs": self.signs})

    @property
    def files(self) -> set[str]:
        return {row.tobytes().hex() for row in self.digests}

    def heard(self, tracks: Sequence[Track]) -> list[Track]:
        """The tracks that are one of these files, or sound the same from the same start."""
        known, files, found = self.signs.astype(np.float32), self.files, []
        sizes = np.abs(known).sum(1)
        for track in tracks:
            signs = _signs(track).astype(np.float32)
            needed = np.maximum(_LEAST_MARGIN, _ALIKE * np.minimum(sizes, np.abs(signs).sum()))
            if track.digest in files or (known @ signs >= needed).any():
                found.append(track)
        return found
