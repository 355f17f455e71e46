"""Plug-ins' files, copied into the store by their content, so that no later edit reaches a run."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from genre_engine.datasets.digests import file_digest
from genre_engine.errors import InputError
from genre_engine.files import replacing
from genretui.store.layout import Store


def place_of(text: str) -> str | None:
    """Where its copy goes, if the text is a file's absolute path."""
    if text.startswith("/") and os.path.isdir(text):  # noqa: PTH112
        raise InputError(
            f"a plug-in is given the folder {text}, which cannot be tracked; list its files as {{ value = [...] }}"
        )
    is_file = text.startswith("/") and os.path.isfile(text)  # noqa: PTH113 (any text may come)
    return f"files/{file_digest(text)}/{Path(text).name}" if is_file else None


def copies_in(store: Store, places: Mapping[str, str]) -> dict[str, str]:
    return {path: str(store.root / place) for path, place in places.items()}


def keep_copies(store: Store, places: Mapping[str, str]) -> None:
    for path, place in places.items():
        copy = store.root / place
        if copy.exists() and file_digest(copy) == copy.parent.name:
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        with Path(path).open("rb") as source, replacing(copy) as target:
            shutil.copyfileobj(source, target)
        if file_digest(copy) != copy.parent.name:
            copy.unlink()
            raise InputError(f"{path} changed while it was being submitted; try again")
