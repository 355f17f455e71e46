"""A user's own function as an effect or an encoder: `kind = "file.py:function"`. Nothing here runs it."""

import re
from collections.abc import Callable
from pathlib import PurePath
from typing import Any, Self

from genre_engine.spec.base import Range, Spec, Table, settings_of

_KIND = re.compile(r"(.+\.py):([^\W\d]\w*)")


def is_plugin(kind: object) -> bool:
    return isinstance(kind, str) and _KIND.fullmatch(kind) is not None


def short_kind(kind: str) -> str:
    return PurePath(kind).name if is_plugin(kind) else kind


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return _frozen(value["value"]) if set(value) == {"value"} else Range.model_validate(value)
    if isinstance(value, list):
        return tuple(map(_frozen, value))
    if not isinstance(value, str | int | float):
        raise ValueError("no number, text or list")
    return value


class Plugin(Spec):
    kind: str
    params: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def of(cls, table: Table) -> Self:
        own = {key: value for key, value in table.items() if key == "kind" or key in settings_of(cls)}
        params = tuple((key, _frozen(value)) for key, value in table.items() if key not in own)
        return cls.model_validate(own | {"params": params})

    def table(self) -> Table:
        dumped = self.model_dump(mode="json")
        params = {key: {"value": value} if isinstance(value, list) else value for key, value in dumped.pop("params")}
        return {"kind": dumped.pop("kind"), **params, **dumped}


def with_files(value: Any, change: Callable[[str], str]) -> Any:
    """Settings, or a whole preset, with `change` applied to each plug-in's file and to each text that it is given."""

    def texts(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: texts(item) for key, item in value.items()}
        if isinstance(value, list):
            return [texts(item) for item in value]
        return change(value) if isinstance(value, str) else value

    def kinds(kind: Any) -> Any:
        if isinstance(kind, list):
            return [kinds(item) for item in kind]
        return f"{change(kind.rpartition(':')[0])}:{kind.rpartition(':')[2]}" if is_plugin(kind) else kind

    if isinstance(value, list):
        return [with_files(item, change) for item in value]
    if not isinstance(value, dict):
        return value
    kind = value.get("kind")
    if any(map(is_plugin, kind if isinstance(kind, list) else [kind])):
        return {key: kinds(item) if key == "kind" else texts(item) for key, item in value.items()}
    return {key: with_files(item, change) for key, item in value.items()}


def texts_in(value: Any) -> list[str]:
    """The files of the plug-ins in some settings, and the texts that they are given, which may name other files."""
    found: list[str] = []

    def note(text: str) -> str:
        found.append(text)
        return text

    with_files(value, note)
    return found


def without_folders(table: Table) -> Table:
    """For a label that is the same wherever a plug-in's files lie."""
    return dict(with_files(table, lambda text: PurePath(text).name if text.startswith("/") else text))
