"""The cache folder: shards that can be made again, within a size budget."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

import platformdirs

from genre_engine.checksums import checksum
from genre_engine.errors import InputError
from genre_engine.files import unless_vanished, write_atomic

DEFAULT_BUDGET_GB = 100.0
# Only what matches is ever deleted, since the folder may hold other things too. The last star takes in drafts.
PARTS = {
    "audio": ("audio/v*/*.shard*",),
    "features": ("features/*/*.shard*",),
    "listings": ("listings/*.digests*", "listings/*.findings*", "listings/*.rows*"),
    "weights": ("weights/*clmr_checkpoint*.zip", "weights/*clmr_checkpoint*.unzip/**/*.pt"),
}
_BUDGETED = ("audio", "features")
# A process looks at the cache's size each time it has added this share of the budget.
_STRIDE = 0.02
_CHECKSUM_BYTES = 4
_unchecked_bytes = 0


def cache_root() -> Path:
    chosen = os.environ.get("GENRETUI_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("genretui")


def budget_bytes() -> float:
    text = os.environ.get("GENRETUI_CACHE_GB") or DEFAULT_BUDGET_GB
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise InputError(f"GENRETUI_CACHE_GB is {text!r} but must be a number of gigabytes")


def make_room(path: Path, size: int) -> None:
    """Before a shard of this size is written."""
    global _unchecked_bytes
    _unchecked_bytes += size
    if _unchecked_bytes > (stride := _STRIDE * budget_bytes()):
        _unchecked_bytes = 0
        prune(spare=size + stride)
    path.parent.mkdir(parents=True, exist_ok=True)


def _checksum_of(path: Path, content: bytes) -> bytes:
    """It covers the shard's name too, so that one shard's content is never taken for another's."""
    return checksum(f"{path.parent.name}/{path.name}".encode(), content).to_bytes(_CHECKSUM_BYTES)


def write_shard(path: Path, content: bytes | str) -> None:
    """Store a shard, unless the cache is deleted under it: the next reader then makes it again."""
    content = content.encode() if isinstance(content, str) else content
    with unless_vanished():
        make_room(path, len(content))
        write_atomic(path, content + _checksum_of(path, content), durable=False)


def read_shard(path: Path) -> bytes | None:
    """What `write_shard` stored, or None if the shard is missing or damaged and must be made again."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    content = stored[:-_CHECKSUM_BYTES]
    return content if stored[-_CHECKSUM_BYTES:] == _checksum_of(path, content) else None


def mark_used(path: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(path)


def shards(parts: Iterable[str] = _BUDGETED) -> list[tuple[Path, os.stat_result]]:
    """Least recently used first."""
    found = []
    for pattern in (pattern for part in parts for pattern in PARTS[part]):
        for path in cache_root().glob(pattern):
            with unless_vanished():
                found.append((path, path.stat()))
    return sorted(found, key=lambda shard: shard[1].st_mtime)


def size_of(parts: Iterable[str] = _BUDGETED) -> int:
    return sum(stat.st_size for _, stat in shards(parts))


def prune(spare: float = 0) -> None:
    """Delete the least recently used shards until the cache fits its budget.

    A worker touches each shard that it reads, so those in use go last. One that goes anyway is made again.
    """
    found = shards()
    excess = sum(stat.st_size for _, stat in found) + spare - budget_bytes()
    for path, stat in found:
        if excess <= 0:
            return
        with unless_vanished():
            path.unlink()
        excess -= stat.st_size


def clear(parts: Iterable[str]) -> int:
    """Returns the bytes freed. Running work goes on, and makes again what it needs."""
    found = shards(parts)
    for path, _ in found:
        with unless_vanished():
            path.unlink()
    return sum(stat.st_size for _, stat in found)
