"""Laying `--set` and `[[variant]]` over a preset, and reading values that were typed."""

import copy
import itertools
import json
import re
import tomllib
from collections.abc import Sequence
from typing import Any

from genre_engine.errors import InputError
from genre_engine.spec.base import Setting, Table, settings_of
from genre_engine.spec.plugins import is_plugin
from genre_engine.spec.run import DEFAULT_KINDS, KINDS, PLAIN, SECTIONS

_KEY = re.compile(r"([\w-]+)(?:\[(\d{1,9})\])?")
_RANGE = re.compile(r"(\S+?)\s*\.\.\s*(\S+)")
_DECIMAL_COMMA = re.compile(r"-?0,\d+")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_TEXT_KEYS = ("name", "path", "weights", "model", "artist", "split_column", "fold_column")


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _settings_named(key: str) -> list[Setting]:
    models = (*PLAIN.values(), *(model for kinds in KINDS.values() for model in kinds.values()))
    return [own[key] for own in map(settings_of, models) if key in own]


def _is_whole(key: str) -> bool:
    return key == "seeds" or any(one.form == "integer" for one in _settings_named(key))


def _refuse_thousands(key: str, text: str) -> None:
    """1,500 may be one number or two. 64,128 is a list, since it is no number that anybody means."""
    if key == "seeds" or not _THOUSANDS.fullmatch(text):
        return
    first, second, *rest = groups = text.removeprefix("-").split(",")
    number = text.replace(",", "")
    is_allowed = all(abs(float(number)) <= (one.high or 0) for one in _settings_named(key))
    if any(group.startswith("0") for group in groups) or (is_allowed and not rest and float(second) > 10 * int(first)):
        raise InputError(f"{key} is {text}: write {number} for one value, or [{text.replace(',', ', ')}] for several")


def parse_value(key: str, text: str) -> Any:
    """TOML, or its shorthand: bare words, `a, b` for a list, and `1..5` for { min, max }."""
    text = text.strip()
    if key in _TEXT_KEYS and not text.startswith(('"', "'", "[")):
        return text
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        pass
    if key == "name" or (is_plugin(text) and "," not in text):
        return text
    _refuse_thousands(key, text)
    if text.startswith("[") and text.endswith("]") and "[" not in text[1:]:
        return [parse_value(key, item) for item in text[1:-1].split(",") if item.strip()]
    # "0,5" may be a decimal comma, so it stays text and is refused.
    if "," in text and not re.search(r"[\[\]{}]", text) and (_is_whole(key) or not _DECIMAL_COMMA.fullmatch(text)):
        return parse_value(key, f"[{text}]")
    if ends := _RANGE.fullmatch(text):
        return {"min": parse_value(key, ends[1]), "max": parse_value(key, ends[2])}
    return float(text) if re.fullmatch(r"-?\.\d+", text) else text


def format_value(key: str, value: Any) -> str:
    """The text that `parse_value` reads back as `value`."""
    if isinstance(value, dict) and set(value) == {"min", "max"}:
        return "..".join(format_value(key, value[end]) for end in ("min", "max"))
    if isinstance(value, dict) and set(value) == {"value"}:
        return format_value(key, value["value"])
    if isinstance(value, list) and key not in _TEXT_KEYS and not any(isinstance(v, list) for v in value):
        return ", ".join(format_value(key, item) for item in value)
    if isinstance(value, str) and not _THOUSANDS.fullmatch(value) and parse_value(key, value) == value:
        return value
    return json.dumps(value, ensure_ascii=False, default=str).removesuffix(".0")


def keys_taken(section: str, table: Table) -> set[str] | None:
    """The keys that a table's kinds take between them, or None if a kind is unknown."""
    if "chain" in table:
        return {"chain"}
    kinds = as_list(table.get("kind", DEFAULT_KINDS.get(section)))
    if any(map(is_plugin, kinds)):
        return {*table, "p"} if section == "augment" else set(table)
    models = KINDS.get(section, {})
    if not all(isinstance(kind, str) and kind in models for kind in kinds):
        return None
    return {"kind"}.union(*(settings_of(models[kind]) for kind in kinds))


def with_kind(section: str, table: Table, kind: Any) -> Table:
    """`table` as another kind, keeping the settings that carry over."""
    taken = keys_taken(section, {"kind": kind})
    # Weights belong to one network: "random" must not follow a switch to another.
    same = set(map(str, as_list(kind))) <= set(map(str, as_list(table.get("kind", DEFAULT_KINDS.get(section)))))
    kept = {
        k: v
        for k, v in table.items()
        if (taken is None or k in taken) and (same or k not in ("weights", "model", "pool"))
    }
    return kept | {"kind": kind}


def _merge_section(section: str, base: Any, changes: Table) -> Any:
    tables = as_list(base)
    if "chain" in changes or not all(isinstance(table, dict) for table in tables):
        return changes
    if "kind" in changes:
        tables = [with_kind(section, table, changes["kind"]) for table in tables]
    merged = [dict(table) for table in tables]
    for key, value in changes.items():
        # A key that no alternative takes goes to them all, to be reported.
        for table in [t for t in merged if key in (keys_taken(section, t) or ())] or merged:
            table[key] = value
    return merged if isinstance(base, list) else merged[0]


def merge(base: Table, changes: Table) -> Table:
    """A table changes the alternatives of its section that take its keys; anything else replaces."""
    return base | {
        key: _merge_section(key, base.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in changes.items()
    }


def assign(base: Table, assignments: Sequence[str]) -> Table:
    """Apply `KEY=VALUE` texts such as `train.epochs=5` or `augment[1].p=0.2,0.5`. They win over variants too."""
    table = copy.deepcopy(base)
    parsed: list[tuple[str, list[Any], Any]] = []
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        path = [_KEY.fullmatch(part) for part in key.strip().split(".")]
        if not equals or not all(path):
            raise InputError(f"--set {assignment}: write KEY=VALUE, such as train.epochs=20")
        steps = [step for m in path if m for step in ([m[1], int(m[2])] if m[2] else [m[1]])]
        parsed.append((assignment, steps, parse_value(str(steps[-1]), text)))
    # Kinds go first, since a change of kind drops settings.
    for assignment, steps, value in sorted(parsed, key=lambda item: item[1][-1] != "kind"):
        variants = _variants_with(table, steps[0])
        if len(steps) == 1:
            for variant in variants:
                del variant[steps[0]]
        if not _assign_within(table, variants if len(steps) > 1 else [], steps, value):
            raise InputError(f"--set {assignment}: the preset has no such place; indices start at 0")
    return table


def _assign_within(table: Table, variants: Sequence[Table], steps: list[Any], value: Any) -> bool:
    """In the preset and in the variants that change this section. Returns whether any of them has the place."""
    section, key = steps[0], steps[1:2]
    for variant in variants:
        merged = copy.deepcopy(merge(table, {section: variant[section]})[section])
        variant[section] = as_list(merged) if section in SECTIONS else merged  # so that nothing is laid over it again
    scopes = [table, *variants]
    if section in SECTIONS and key and isinstance(key[0], str):
        tables = [[one for one in as_list(scope.get(section, {})) if isinstance(one, dict)] for scope in scopes]
        takes = [any(key[0] in (keys_taken(section, one) or key) for one in own) for own in tables]
        # A key that nothing takes goes everywhere, to be reported.
        scopes = list(itertools.compress(scopes, takes)) if any(takes) and key != ["kind"] else scopes
    if len(steps) == 2 and isinstance(steps[1], str):
        for scope in scopes:
            scope |= merge(scope, {section: {steps[1]: value}})
        return True
    return any([_put(scope, steps, copy.deepcopy(value)) for scope in scopes])  # noqa: C419 (each one must be set)


def _variants_with(table: Table, key: Any) -> list[Table]:
    return [variant for variant in as_list(table.get("variant")) if isinstance(variant, dict) and key in variant]


def _put(node: Any, steps: Sequence[Any], value: Any, section: str = "") -> bool:
    """Returns whether the place is there. Without an index, each table of a list is tried."""
    step, *rest = steps
    if isinstance(step, str) and isinstance(node, list):
        return any([_put(one, steps, copy.deepcopy(value), section) for one in node])  # noqa: C419
    if isinstance(step, int):
        if step >= len(as_list(node)) or not (rest or isinstance(node, list)):
            return False
        node = as_list(node)
    elif not isinstance(node, dict):
        return False
    if rest:
        if isinstance(step, str) and step not in node and (default := _default_range(section, node, step)):
            node[step] = default
        return (isinstance(step, int) or step in node) and _put(node[step], rest, value, section or step)
    if step == "kind":
        changed = with_kind(section, node, value)
        node.clear()
        node.update(changed)
    else:
        node[step] = value
    return True


def _default_range(section: str, table: Table, key: str) -> Table | None:
    """The { min, max } that a setting has where the table leaves it out."""
    models = (KINDS.get(section, {}).get(str(kind)) for kind in as_list(table.get("kind")))
    defaults = (settings_of(model)[key].default for model in models if model and key in settings_of(model))
    return next((dict(default) for default in defaults if isinstance(default, dict)), None)
