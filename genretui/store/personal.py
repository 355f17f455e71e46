"""What all of one user's stores share: locks on devices, recent stores, and measured speeds."""

import contextlib
import json
from pathlib import Path
from typing import Any

import platformdirs

from genre_engine.files import write_atomic
from genretui.store.layout import Store

_RECENT = 8


def state_folder() -> Path:
    """Not the cache, which may be deleted at any time, nor the runtime folder, which goes at logout."""
    return platformdirs.user_state_path("genretui")


def recall(name: str) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads((state_folder() / f"{name}.json").read_bytes()))
    return {}


def remember(name: str, values: dict[str, Any]) -> None:
    """These are conveniences, so failing to keep one fails nothing else."""
    with contextlib.suppress(OSError):
        state_folder().mkdir(parents=True, exist_ok=True)
        write_atomic(state_folder() / f"{name}.json", json.dumps(values), durable=False)


def recent_stores() -> list[Path]:
    paths = map(Path, recall("recent").get("stores", []))
    return [path for path in paths if (path / "store.json").exists()]


def remember_store(store: Store) -> None:
    paths = list(dict.fromkeys([store.root, *recent_stores()]))
    remember("recent", {"stores": [str(path) for path in paths[:_RECENT]]})
