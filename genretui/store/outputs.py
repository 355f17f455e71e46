"""Files that the user asks us to write. We replace only what we wrote ourselves, and only if it is unchanged."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from genre_engine.datasets.digests import file_digest
from genre_engine.errors import InputError
from genre_engine.files import write_atomic, write_output
from genre_engine.keys import digest
from genretui.store.personal import state_folder


def _receipt(path: Path) -> Path:
    """Holds the digest of what we last wrote there."""
    return state_folder() / "outputs" / digest(os.path.realpath(path))


def refuse_to_replace(paths: Iterable[Path]) -> None:
    for path in filter(Path.exists, paths):
        with contextlib.suppress(OSError):
            if _receipt(path).read_text() == file_digest(path):
                continue
        raise InputError(f"{path} exists and is no unchanged output of genretui's; name another file, or pass --force")


def write_outputs(contents: dict[Path, bytes | str], *, force: bool) -> list[Path]:
    """Write all of them, or none if one would replace somebody's file."""
    if not force:
        refuse_to_replace(contents)
    for path, content in contents.items():
        write_output(path, content)
        with contextlib.suppress(OSError):  # without a receipt, the next write only asks for --force
            _receipt(path).parent.mkdir(parents=True, exist_ok=True)
            write_atomic(_receipt(path), file_digest(path), durable=False)
    return list(contents)
