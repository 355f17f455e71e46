"""The disk space that decoded audio takes, known before it is decoded."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from genre_engine import SAMPLE_RATE
from genre_engine.cache import budget_bytes, cache_root, size_of
from genre_engine.datasets.findings import DECODER_VERSION
from genre_engine.datasets.tracks import SYNTHETIC, SYNTHETIC_SECONDS, Track
from genre_engine.errors import InputError
from genre_engine.files import free_bytes

BYTES_PER_SECOND = 2 * SAMPLE_RATE
_SAMPLED_FILES = 24
# No ordinary codec is so tight that its audio takes more than this many times its size.
_MOST_GROWTH = 50


def audio_folder() -> Path:
    return cache_root() / "audio" / f"v{DECODER_VERSION}"


def undecoded(tracks: Iterable[Track]) -> list[Track]:
    """One track for each content that the cache lacks."""
    present: set[str] = set()
    with contextlib.suppress(FileNotFoundError):
        present = set(os.listdir(audio_folder()))  # noqa: PTH208 (names are enough, and ten times as quick)
    return list({track.digest: track for track in tracks if f"{track.digest}.shard" not in present}.values())


def _sizes(tracks: Sequence[Track]) -> list[int]:
    return [os.path.getsize(track.source) for track in tracks if not track.source.startswith(SYNTHETIC)]  # noqa: PTH202


def estimated_seconds(tracks: Sequence[Track]) -> float:
    """From the headers of a few files, scaled by the size of all."""
    if not (sizes := _sizes(tracks)):
        return len(tracks) * SYNTHETIC_SECONDS
    from genre_engine.audio.decode import stated_seconds

    sample = sorted(tracks, key=lambda track: track.digest)[:_SAMPLED_FILES]
    return sum(stated_seconds(track.source) for track in sample) * sum(sizes) / max(1, sum(_sizes(sample)))


def check_room(tracks: Iterable[Track]) -> None:
    """Refuse a decode that would fill the cache's disk."""
    missing, free = undecoded(tracks), free_bytes(cache_root())
    if _MOST_GROWTH * sum(_sizes(missing)) < free:
        return
    needed = BYTES_PER_SECOND * estimated_seconds(missing)
    if min(needed, budget_bytes() - size_of()) > free:
        raise InputError(
            f"the decoded audio needs about {needed / 1e6:,.0f} MB but {cache_root()} has {free / 1e6:,.0f} MB free; "
            "free some space (see `genretui cache`), or set GENRETUI_CACHE to a folder on another disk"
        )
