"""The cache folder: shards that can be made again, within a size budget."""

import contextlib
import os
import time
from pathlib import Path

import platformdirs

from genre_engine.errors import InputError
from genre_engine.files import write_atomic

DEFAULT_BUDGET_GB = 100.0
# A worker touches every shard that it reads, so one touched this recently counts as held.
HELD_SECONDS = 3600


def cache_root() -> Path:
    chosen = os.environ.get("GENRETUI_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("genretui")


def budget_bytes() -> float:
    text = os.environ.get("GENRETUI_CACHE_GB") or DEFAULT_BUDGET_GB
    try:
        return float(text) * 1e9
    except ValueError:
        raise InputError(f"GENRETUI_CACHE_GB is {text!r} but must be a number of gigabytes") from None


def write_shard(path: Path, content: bytes | str) -> None:
    """Store a shard, unless the cache is deleted under it: the next reader then makes it again."""
    with contextlib.suppress(FileNotFoundError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(path, content, durable=False)


def mark_used(path: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(path)


def shards() -> list[tuple[Path, os.stat_result]]:
    """Every audio and feature shard, least recently used first."""
    found = []
    for pattern in ("audio/*/*.shard*", "features/*/*.shard*"):
        for path in cache_root().glob(pattern):
            with contextlib.suppress(FileNotFoundError):
                found.append((path, path.stat()))
    return sorted(found, key=lambda shard: shard[1].st_mtime)


def prune() -> None:
    """Delete the least recently used shards that nobody holds, until the cache fits its budget."""
    found = shards()
    excess = sum(stat.st_size for _, stat in found) - budget_bytes()
    for path, stat in found:
        if excess <= 0 or stat.st_mtime > time.time() - HELD_SECONDS:
            return
        path.unlink(missing_ok=True)
        excess -= stat.st_size
