"""Filters such as `head=mlp p>0.2 status!=failed radio`. A run must match every term."""

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

from genre_engine.errors import InputError, did_you_mean
from genretui.analysis.differences import label_of, value_text
from genretui.store.index import SECTIONS, table_of
from genretui.store.summary import Run

_TERM = re.compile(r"([\w.]+)(!=|<=|>=|==|=|<|>)(.*)")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SCORES = {
    "valid": "accuracy",
    "test": "accuracy",
    "valid_f1": "macro_f1",
    "test_f1": "macro_f1",
    "valid_balanced": "balanced_accuracy",
    "test_balanced": "balanced_accuracy",
}
_OWN: dict[str, Callable[[Run], Iterable[Any]]] = {
    "id": lambda run: [run.id],
    "status": lambda run: [run.status],
    "seed": lambda run: [run.seed],
    "fold": lambda run: [run.fold],
    "tag": lambda run: run.tags,
    "experiment": lambda run: run.experiments,
}


def _steps(part: str) -> list[dict[str, Any]]:
    table = table_of(part)
    return list(table.get("chain", [table]))


def _number(text: str) -> float | None:
    try:
        return float(text.removesuffix("%"))
    except ValueError:
        return None


def _test(key: str, sign: str, text: str) -> Callable[[Any], bool]:
    """Whether one value meets the term. For !=, whether it equals."""
    choices = text.casefold().split(",")
    numbers = [_number(choice) for choice in choices]
    if key in _SCORES:  # as a fraction, or in percent as it is shown
        numbers = [n / 100 if n is not None and (n > 1 or "%" in text) else n for n in numbers]
    if sign not in _ORDERS:
        return lambda value: (
            (type(value) in (int, float) and value in numbers) or value_text(value).casefold() in choices
        )
    if (bound := numbers[0]) is None:
        raise InputError(f'{key}{sign} needs a number, not "{text}"')
    return lambda value: type(value) in (int, float) and _ORDERS[sign](value, bound)


def _setting_matcher(key: str, test: Callable[[Any], bool], parts: Sequence[set[str]]) -> Callable[[Run], bool]:
    section, _, name = (f"{key}.kind" if key in SECTIONS else key).rpartition(".")
    places = [index for index, known in enumerate(SECTIONS) if section in ("", known)]
    values = {(i, part): [s[name] for s in _steps(part) if name in s] for i in places for part in parts[i]}
    if not any(values.values()):
        known = {setting for each in parts for part in each for step in _steps(part) for setting in step}
        raise InputError(f'no run has a setting "{key}"{did_you_mean(name, [*known, *SECTIONS, *_OWN, *_SCORES])}')
    hits = {place for place, found in values.items() if any(map(test, found))}
    places = sorted({index for index, _ in hits})
    return lambda run: any((index, run.parts[index]) in hits for index in places)


def _word_matcher(word: str) -> Callable[[Run], bool]:
    @cache
    def in_part(part: str) -> bool:
        return any(word in label_of(step, {step.get("kind", ""): {"path"}}).casefold() for step in _steps(part))

    def matches(run: Run) -> bool:
        own = " ".join((run.status, run.note, *run.tags, *run.experiments)).casefold()
        return run.id.startswith(word) or word in own or any(map(in_part, run.parts))

    return matches


def matching(runs: Sequence[Run], query: str) -> list[Run]:
    """A bare word is looked for in ids, kinds, names, tags and notes. A term with no value yet is ignored."""
    kept = list(runs)
    parts: list[set[str]] = []
    for term in re.sub(r"\s*(!=|[<>=]=?)\s*", r"\1", query).split():
        parsed = _TERM.fullmatch(term)
        if not parsed:
            kept = list(filter(_word_matcher(term.casefold()), kept))
        elif parsed[3] and runs:
            key, sign = parsed[1].lower(), parsed[2]
            parts = parts or [{run.parts[index] for run in runs} for index in range(len(SECTIONS))]
            matches = _term_matcher(key, _test(key, sign, parsed[3]), parts)
            kept = [run for run in kept if matches(run) != (sign == "!=")]
    return kept


def _term_matcher(key: str, test: Callable[[Any], bool], parts: Sequence[set[str]]) -> Callable[[Run], bool]:
    if key in _OWN:
        return lambda run: any(map(test, _OWN[key](run)))
    if key in _SCORES:
        split = key.partition("_")[0]
        return lambda run: bool(scores := getattr(run, split)) and test(scores[_SCORES[key]])
    return _setting_matcher(key, test, parts)
