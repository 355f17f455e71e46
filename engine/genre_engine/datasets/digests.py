"""Digests of files, remembered by size and time so that each file is read once."""

import contextlib
import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from genre_engine.cache import cache_root, write_shard
from genre_engine.datasets.tracks import Track
from genre_engine.errors import InputError
from genre_engine.keys import digest


def file_digest(path: str | Path) -> str:
    if Path(path).exists() and not Path(path).is_file():
        raise InputError(f"{path} is not a file")
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _stamp(path: str) -> str:
    stat = Path(path).stat()
    return f"{path}:{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"


def remembered_digests(root: Path, paths: Sequence[str]) -> list[str]:
    """The digest of each file. `root` names the memory that they share."""
    memory = cache_root() / "digests" / f"{digest(str(root))}.json"
    known: dict[str, str] = {}
    with contextlib.suppress(OSError, ValueError):
        known = json.loads(memory.read_bytes())
    stamps = [_stamp(path) for path in paths]
    if new := {stamp: path for stamp, path in zip(stamps, paths, strict=True) if stamp not in known}:
        with ThreadPoolExecutor(8) as pool:
            known.update(zip(new, pool.map(file_digest, new.values()), strict=True))
        write_shard(memory, json.dumps({stamp: known[stamp] for stamp in stamps}))
    return [known[stamp] for stamp in stamps]


def with_digests(root: Path, tracks: Sequence[Track]) -> list[Track]:
    digests = remembered_digests(root, [track.source for track in tracks])
    return [replace(track, digest=found) for track, found in zip(tracks, digests, strict=True)]
