"""Writing a file so that a reader, or a crash, sees all of it or none."""

import os
import threading
from pathlib import Path


def write_atomic(path: Path, content: bytes | str, *, durable: bool = True) -> None:
    """Replace `path`. A durable write also survives a power cut, and costs a disk flush."""
    draft = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_native_id()}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content.encode(errors="surrogateescape") if isinstance(content, str) else content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from error
