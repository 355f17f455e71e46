"""Digests of files, remembered by size and time so that each file is read once."""

import hashlib
import json
import os
import stat
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from genre_engine.cache import cache_root, read_shard, write_shard
from genre_engine.datasets.tracks import Track
from genre_engine.keys import digest


def file_digest(path: str | Path) -> str:
    if not stat.S_ISREG(Path(path).stat().st_mode):  # opening a pipe would wait for ever
        raise OSError(0, "Not a file", str(path))
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _stamp(path: str) -> str:
    try:
        found = os.stat(path)  # noqa: PTH116 (pathlib would triple the time)
    except OSError:
        return path
    return f"{path}:{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}"


def _attempt(path: str) -> str | OSError:
    try:
        return file_digest(path)
    except OSError as error:
        return error


def _digests(root: Path, paths: Sequence[str]) -> list[str | OSError]:
    """`root` names the memory that the files share."""
    memory = cache_root() / "listings" / f"{digest(str(root))}.digests"
    known: dict[str, str | OSError] = json.loads(read_shard(memory) or "{}")
    stamps = [_stamp(path) for path in paths]
    if new := {stamp: path for stamp, path in zip(stamps, paths, strict=True) if stamp not in known}:
        with ThreadPoolExecutor(8) as pool:
            known.update(zip(new, pool.map(_attempt, new.values()), strict=True))
        # Another subset of the same folder keeps its entries; only those of files that changed go.
        changed, current = set(new.values()), set(stamps)
        kept = (stamp for stamp in known if stamp in current or stamp.rsplit(":", 3)[0] not in changed)
        write_shard(memory, json.dumps({stamp: known[stamp] for stamp in kept if isinstance(known[stamp], str)}))
    return [known[stamp] for stamp in stamps]


def remembered_digest(path: str) -> str:
    if isinstance(found := _digests(Path(path), [path])[0], OSError):
        raise found
    return found


def with_digests(root: Path, tracks: Sequence[Track]) -> tuple[list[Track], dict[str, str]]:
    """The tracks whose files open, and why each other one does not."""
    pairs = list(zip(tracks, _digests(root, [track.source for track in tracks]), strict=True))
    unopened = {t.name: f"cannot be opened ({found.strerror})" for t, found in pairs if isinstance(found, OSError)}
    return [track._replace(digest=found) for track, found in pairs if isinstance(found, str)], unopened
