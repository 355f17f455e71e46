"""What decoding has found out about a data set's files. `audio.survey` finds it; this remembers it."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from genre_engine.cache import cache_root, write_shard
from genre_engine.datasets.tracks import Track
from genre_engine.keys import digest
from genre_engine.spec.run import AUDIO_VERSION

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
        with contextlib.suppress(OSError, ValueError, TypeError):
            files, recordings = json.loads(_memory(tracks).read_bytes())
            return cls({key: FileFacts(*facts) for key, facts in files.items()}, recordings)
        return None


def _memory(tracks: Sequence[Track]) -> Path:
    """A file's suffix can decide how FFmpeg opens it."""
    files = sorted({track.digest + track.source[-4:] for track in tracks})
    return cache_root() / "listings" / f"{digest([AUDIO_VERSION, files])}.findings"
