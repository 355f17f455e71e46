"""What decoding has found out about a data set's files. `audio.survey` finds it; this remembers it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from genre_engine.cache import cache_root, read_shard, write_shard
from genre_engine.datasets.tracks import Track
from genre_engine.keys import digest

# Raised whenever a file would be decoded or described otherwise, which renews the cached audio and features.
DECODER_VERSION = 2
SHORTEST_SECONDS = 1
# The swing of the samples, as a share of full scale, that dither alone stays under: −80 dB either way.
_SILENT_SWING = 2e-4


class FileFacts(NamedTuple):
    error: str = ""  # why it gives no samples
    seconds: float = 0
    swing: float = 0  # from its lowest sample to its highest
    codec: str = ""
    rate: int = 0
    channels: int = 0
    artist: str = ""  # from its tags
    bandwidth_hz: int = 0  # up to which the decoded audio has content
    bit_rate: int = 0  # in bits a second for each channel; 0 for a lossless codec
    is_repaired: bool = False  # whether FFmpeg and a plain mix-down alone would have misread it
    suffix: str = ""  # of its name, which can decide how FFmpeg opens it

    @property
    def fault(self) -> str:
        """Why it is no track, if it is none."""
        if self.error or round(self.seconds, 3) < SHORTEST_SECONDS:
            return self.error or f"is too short ({self.seconds:.3g} s; a track needs {SHORTEST_SECONDS} s)"
        return "is silent" * (self.swing < _SILENT_SWING)


@dataclass(frozen=True)
class Findings:
    files: Mapping[str, FileFacts]  # by digest
    recordings: Mapping[str, str]  # for each digest that has a copy in another form, one digest that stands for all

    def remember(self, tracks: Sequence[Track]) -> None:
        write_shard(_memory(tracks), json.dumps([self.files, self.recordings]))

    @classmethod
    def recall(cls, tracks: Sequence[Track]) -> "Findings | None":
        if not (stored := read_shard(_memory(tracks))):
            return None
        files, recordings = json.loads(stored)
        return cls({key: FileFacts(*facts) for key, facts in files.items()}, recordings)


def _memory(tracks: Sequence[Track]) -> Path:
    """A file's suffix can decide how FFmpeg opens it."""
    files = sorted({track.digest + track.source[-4:] for track in tracks})
    return cache_root() / "listings" / f"{digest([DECODER_VERSION, files])}.findings"
