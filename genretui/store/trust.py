"""Which plug-ins this user has submitted or agreed to. A store may come from anybody, and a plug-in is code."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from genre_engine.datasets.digests import file_digest
from genre_engine.errors import InputError
from genre_engine.keys import digest
from genre_engine.spec.plugins import texts_in
from genre_engine.spec.preset import Preset
from genretui.store.copies import place_of
from genretui.store.layout import links_under
from genretui.store.personal import state_folder
from genretui.store.runs import Record, RunFolder


class UntrustedCode(InputError):
    """Going on would run plug-ins that this user did not submit. After `agree`, try again."""

    def __init__(self, files: Sequence[str], inputs: Sequence[str]) -> None:
        self.warning = f"This runs code that you did not submit: {', '.join(files)}."
        super().__init__(f"{self.warning} Read it, and if you trust it, pass --trust-plugins")
        self._inputs = inputs

    def agree(self) -> None:
        _remember(self._inputs)


def _marker(text: str) -> Path:
    return state_folder() / "trusted" / digest(text)


def _remember(inputs: Sequence[str]) -> None:
    for marker in map(_marker, set(inputs)):
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()


def _inputs(settings: Any, places: Mapping[str, str]) -> list[str]:
    """The plug-ins' code and what they are given. A file goes by its place in a store, which has its digest."""
    return [places.get(text, text) for text in texts_in(settings)]


def _require(inputs: Sequence[str], code_files: Sequence[str]) -> None:
    if not all(_marker(text).exists() for text in inputs):
        raise UntrustedCode(list(dict.fromkeys(code_files)), inputs)


def trust_submitted(settings: Any, places: Mapping[str, str]) -> None:
    _remember(_inputs(settings, places))


def require_trusted_run(folder: RunFolder, record: Record, settings: Any) -> None:
    """Before the plug-ins in `settings`, which are some of the run's, are run from the store's copies."""
    texts, places, root = texts_in(settings), record["files"], folder.store.root
    for text in texts:
        if text not in places:
            if text.endswith(".py"):
                raise folder.damaged(ValueError(f"the store has no copy of its plug-in {text}"))
        elif any(links_under(root / "files")) or not _is_intact(root / places[text]):
            raise folder.damaged(ValueError("it is missing or not as it was submitted"), places[text])
    _require(_inputs(settings, places), [str(root / places[text]) for text in texts if text.endswith(".py")])


def _is_intact(copy: Path) -> bool:
    return copy.is_file() and file_digest(copy) == copy.parent.name


def require_trusted_preset(preset: Preset) -> Preset:
    """For a preset that comes out of a store, and names its plug-ins where they first lay."""
    places = {text: place for text in texts_in(preset.table) if (place := place_of(text))}
    if code_files := [text for text in places if text.endswith(".py")]:
        _require(_inputs(preset.table, places), code_files)
    return preset
