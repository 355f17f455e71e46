"""What a pre-training run keeps of its audio, to know it among later test tracks. Free of torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from genre_engine.audio.cache import audio_of
from genre_engine.audio.marks import tally
from genre_engine.datasets.tracks import Track

# The share by which agreeing signs must outnumber the others, and the least such margin, which chance doesn't reach.
_ALIKE, _LEAST_MARGIN = 0.6, 64
# Landmarks at one lag. The audio is not kept, so no waveform can confirm fewer.
_LEAST_VOTES = 6


@dataclass(frozen=True)
class Fingerprints:
    digests: NDArray[np.uint8]  # [files, 16]
    signs: NDArray[np.int8]  # [files, bits]
    keys: NDArray[np.uint32]  # of all the landmarks, file by file
    frames: NDArray[np.uint16]
    counts: NDArray[np.int64]  # each file's landmarks

    @classmethod
    def of(cls, tracks: Sequence[Track], earlier: "Fingerprints | None" = None) -> "Fingerprints":
        def one(track: Track) -> Fingerprints:
            audio, digest = audio_of(track), np.frombuffer(bytes.fromhex(track.digest), np.uint8)
            marks = audio.landmarks.copy()
            return cls(digest[None], audio.signs[None].copy(), marks["key"], marks["frame"], np.array([len(marks)]))

        parts = [vars(part) for part in (*filter(None, [earlier]), *map(one, tracks))]
        return cls(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})

    @classmethod
    def read(cls, path: Path) -> "Fingerprints":
        return cls(**safetensors.numpy.load(path.read_bytes()))

    def saved(self) -> bytes:
        return safetensors.numpy.save(vars(self))

    @property
    def files(self) -> set[str]:
        return {row.tobytes().hex() for row in self.digests}

    def heard(self, tracks: Sequence[Track]) -> list[Track]:
        """The tracks that are one of these files, or have its sound, from the same start or from another."""
        known, files, found = self.signs.astype(np.float32), self.files, []
        sizes, order = np.abs(known).sum(1), np.argsort(self.keys)
        keys, places = self.keys[order], (np.repeat(np.arange(len(known)) << 17, self.counts) + self.frames)[order]
        for track in tracks:
            signs, marks = (audio := audio_of(track)).signs.astype(np.float32), audio.landmarks
            needed = np.maximum(_LEAST_MARGIN, _ALIKE * np.minimum(sizes, np.abs(signs).sum()))
            starts, ends = (np.searchsorted(keys, marks["key"], side) for side in ("left", "right"))
            lags = [places[starts[at] : ends[at]] - marks["frame"][at] for at in np.flatnonzero(ends > starts)]
            votes = tally(np.concatenate(lags))[1].max() if lags else 0
            if track.digest in files or (known @ signs >= needed).any() or votes >= _LEAST_VOTES:
                found.append(track)
        return found
