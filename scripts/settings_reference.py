"""Write docs/settings.md from the spec models: python -m scripts.settings_reference"""

import inspect
import json
from collections.abc import Iterable
from pathlib import Path

from genre_engine.spec.base import Setting, settings_of
from genre_engine.spec.grid import NAME, SEEDS
from genre_engine.spec.run import DEFAULT_KINDS, KINDS, PLAIN
from genre_engine.spec.slurm import Slurm

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
_OPENING = """# Settings

Every key of a [preset](presets.md). `python -m scripts.settings_reference` writes this page from the spec models.
"""


def _default(value: object) -> str:
    if isinstance(value, dict):
        return f"`{{ min = {value['min']:g}, max = {value['max']:g} }}`"
    return "" if value is None else f"`{json.dumps(value).removesuffix('.0')}`"


def _table(settings: Iterable[Setting]) -> list[str]:
    rows = [f"| `{s.name}` | {_default(s.default)} | {s.allowed} | {s.help} |" for s in settings]
    return ["| key | default | allowed | meaning |", "| --- | --- | --- | --- |", *rows, ""] if rows else []


def reference() -> str:
    lines = [_OPENING, *_table([NAME, SEEDS])]
    for section, models in KINDS.items():
        default = f'The default `kind` is `"{DEFAULT_KINDS[section]}"`.' if section in DEFAULT_KINDS else ""
        lines += [f"## `{section}`", "", default or "`kind` is required.", ""]
        for kind, model in models.items():
            lines += [f"### `{kind}`", "", inspect.getdoc(model) or "", "", *_table(settings_of(model).values())]
    for section, model in {**PLAIN, "slurm": Slurm}.items():
        lines += [f"## `{section}`", "", inspect.getdoc(model) or "", "", *_table(settings_of(model).values())]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
