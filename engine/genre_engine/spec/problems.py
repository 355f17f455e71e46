"""What is wrong with a preset, in its author's terms."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from genre_engine.errors import InputError, did_you_mean
from genre_engine.spec.base import Setting, Spec, Table, settings_of


@dataclass(frozen=True)
class Problem:
    """`message` continues the sentence that `key` starts."""

    key: str
    message: str

    def __str__(self) -> str:
        return f"{self.key} {self.message}"


class PresetError(InputError):
    """Every problem of one preset, a line each."""

    def __init__(self, source: str, problems: Iterable[Problem]) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__("\n".join(f"{source}: {problem}" for problem in self.problems))


def shown(value: object) -> str:
    text = json.dumps(value, default=str, ensure_ascii=False)
    return text if len(text) <= 200 else f"{text[:200]}…"


def unknown_key(where: str, key: str, known: Iterable[str]) -> Problem:
    known = list(known)
    message = f"is not a setting; the settings here are {', '.join(known)}{did_you_mean(key, known)}"
    return Problem(f"{where}.{key}".lstrip("."), message)


def wrong_value(key: str, value: object, described: Setting) -> Problem:
    hint = did_you_mean(value, described.names)
    return Problem(key, f"is {shown(value)} but must be {described.allowed}{hint}")


def problems_in(error: ValidationError, model: type[Spec], table: Table, where: str) -> list[Problem]:
    """One problem for each key of `table` that pydantic refused."""
    found: dict[str, Problem] = {}
    for detail in error.errors():
        key = str(detail["loc"][0]) if detail["loc"] else detail["ctx"]["key"]
        described, place = settings_of(model)[key], f"{where}.{key}"
        if detail["type"] == "rule":
            found[key] = Problem(place, f"is {shown(table.get(key, described.default))} but {detail['msg']}")
        elif key not in table:
            found[key] = Problem(place, f"is missing. {described.help}")
        else:
            found.setdefault(key, wrong_value(place, table[key], described))
    return list(found.values())


def path_problems(model: type[Spec], table: Table, where: str) -> list[Problem]:
    """Paths in `table` that lead nowhere."""
    found = []
    for key, described in settings_of(model).items():
        value = table.get(key)
        if described.form != "path" or not isinstance(value, str) or described.is_name(value):
            continue
        try:
            Path(value).stat()
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else "not a path"
            hint = did_you_mean(Path(value).name, described.names)
            message = f"is {shown(value)}: {reason}. {described.help.rstrip('.')}{hint or '.'}"
            found.append(Problem(f"{where}.{key}", message))
    return found
