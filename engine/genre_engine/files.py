"""Writing a file so that a reader, or a crash, sees all of it or none."""

import contextlib
import errno
import os
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from genre_engine.errors import InputError


@contextlib.contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """A file that becomes `path` at the end. A durable write also survives a power cut, and costs a disk flush."""
    draft = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_native_id()}.tmp")
    try:
        draft.unlink(missing_ok=True)  # one that a crash left, or a link
        with draft.open("x+b") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_atomic(path: Path, content: bytes | str, *, durable: bool = True) -> None:
    with replacing(path, durable=durable) as file:
        file.write(content.encode(errors="surrogateescape") if isinstance(content, str) else content)


def write_output(path: Path, content: bytes | str) -> Path:
    """To a path that the user named, so one that cannot be written is bad input."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(path.resolve(), content)
    except (FileExistsError, FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    return path


def has_vanished(error: OSError) -> bool:
    """Whether the file was deleted. On NFS, one that another machine deletes goes stale even while it is open."""
    return error.errno in (errno.ENOENT, errno.ESTALE)


def remove_folder(folder: Path) -> None:
    """On NFS a file that is still open stays under a hidden name until it is closed, and so does its folder."""

    def tolerate(function: object, path: str, error: BaseException) -> None:
        if not isinstance(error, OSError) or not (has_vanished(error) or error.errno in (errno.EBUSY, errno.ENOTEMPTY)):
            raise error

    shutil.rmtree(folder, onexc=tolerate)


@contextlib.contextmanager
def unless_vanished() -> Iterator[None]:
    """Leave the block quietly if a file that it uses is deleted."""
    try:
        yield
    except OSError as error:
        if not has_vanished(error):
            raise


def free_bytes(path: Path) -> int:
    """On the disk where `path` is, or would be made."""
    stat = os.statvfs(next(folder for folder in (path, *path.parents) if folder.exists()))
    return stat.f_bavail * stat.f_frsize


def path_from(folder: str | Path, written: str) -> str:
    """A path as a person wrote it in a file in `folder`: with ~, or with Windows's separators."""
    # Unlike Path.expanduser, this leaves an unknown ~user to be reported as a missing file.
    as_is, converted = (os.path.join(folder, os.path.expanduser(p)) for p in (written, written.replace("\\", "/")))  # noqa: PTH111, PTH118
    return as_is if as_is == converted or os.path.lexists(as_is) else converted
