"""Augmentations as one line of text: `radio low_hz=300 high_hz=3000 + gain gain_db=-20..-1`."""

import re

from genre_engine.errors import InputError
from genre_engine.spec.base import Table
from genre_engine.spec.overrides import format_value, parse_value
from genre_engine.spec.plugins import is_plugin, without_folders

_NEXT_STEP = re.compile(r"\s*[|;]\s*|\s*\+\s*(?=[A-Za-z])")
_NEXT_SETTING = re.compile(r",?\s+(?=[\w-]+\s*=(?![^{]*}))")


def parse_phrase(phrase: str) -> Table:
    """The `[[augment]]` table that a phrase stands for."""
    steps = []
    for step in _NEXT_STEP.split(phrase.strip()):
        kind, *settings = _NEXT_SETTING.split(step)
        if not re.fullmatch(r"[\w-]+", kind) and not is_plugin(kind):
            raise InputError(f"cannot read {step!r}: write an effect and its settings, as in 'radio low_hz=300'")
        pairs = [setting.split("=", 1) for setting in settings]
        steps.append({"kind": kind} | {key.strip(): parse_value(key.strip(), text) for key, text in pairs})
    return steps[0] if len(steps) == 1 else {"chain": steps}


def phrase_of(table: Table) -> str:
    """The phrase for one augmentation, without a p of 1."""
    if "chain" in table:
        return " + ".join(map(phrase_of, table["chain"]))
    settings = (f"{k}={format_value(k, v)}" for k, v in table.items() if k != "kind" and (k, v) != ("p", 1))
    return " ".join([format_value("kind", table.get("kind", "none")), *settings])


def short_phrase(table: Table) -> str:
    return phrase_of(without_folders(table))
