"""Expanding a preset's lists, alternatives and variants into runs."""

import itertools
import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from genre_engine.spec.augments import LONGEST_CHAIN, Chain, Effect, applied_by_default
from genre_engine.spec.base import Range, Setting, Spec, Table, settings_of
from genre_engine.spec.conflicts import conflicts
from genre_engine.spec.overrides import as_list, merge
from genre_engine.spec.plugins import Plugin, is_plugin
from genre_engine.spec.problems import (
    PresetError,
    Problem,
    path_problems,
    problems_in,
    shown,
    unknown_key,
    wrong_value,
)
from genre_engine.spec.run import DEFAULT_KINDS, KINDS, PLAIN, PLUGINS, SECTIONS, RunSpec
from genre_engine.spec.slurm import slurm_of

MOST_RUNS = 10_000
LONGEST_NAME = 100
NAME = Setting("name", "text", None, "The experiment's name; the file's by default.", 1, LONGEST_NAME)
SEEDS = Setting("seeds", "integer", [0], "Each cell runs once with each seed.", 0, 2**32 - 1)


@dataclass(frozen=True)
class _Options:
    """Values that are counted before any is made, so that a huge grid is refused at once."""

    count: int
    make: Callable[[], Iterator[Any]]

    @staticmethod
    def either(options: list["_Options"]) -> "_Options":
        return _Options(sum(o.count for o in options), lambda: (v for o in options for v in o.make()))

    @staticmethod
    def crossed(options: list["_Options"], join: Callable[[tuple[Any, ...]], Any]) -> "_Options":
        def make() -> Iterator[Any]:
            return map(join, itertools.product(*(list(o.make()) for o in options)))

        # An axis that is empty through an error must not hide how large the others are.
        return _Options(math.prod(max(o.count, 1) for o in options), make)


class _Reader:
    """Turns raw tables into options, noting every problem on the way."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []

    def refuse(self, problem: Problem) -> _Options:
        self.problems.append(problem)
        return _Options.either([])

    def runs(self, table: Table) -> _Options:
        known = ("name", "seeds", *SECTIONS, "variant", "slurm")
        self.problems += [unknown_key("", key, known) for key in table if key not in known]
        axes = [self.section(name, table.get(name, {})) for name in SECTIONS]
        seeds = self.seeds(table.get("seeds", SEEDS.default))
        return _Options.crossed([*axes, seeds], lambda parts: RunSpec(*parts).resolved())

    def seeds(self, value: Any) -> _Options:
        seeds = as_list(value["value"] if isinstance(value, dict) and "value" in value else value)
        if not seeds or not all(type(seed) is int and 0 <= seed < 2**32 for seed in seeds):
            message = f"is {shown(value)} but must be a list, each {SEEDS.allowed}"
            return self.refuse(Problem("seeds", message))
        return _Options(len(seeds), lambda: iter(seeds))

    def section(self, name: str, value: Any) -> _Options:
        if isinstance(value, list) and value:
            return _Options.either([self.table(name, t, f"{name}[{i}]") for i, t in enumerate(value)])
        return self.table(name, value, name)

    def table(self, section: str, table: Any, where: str, *, in_chain: bool = False) -> _Options:
        if not isinstance(table, dict):
            example = f", such as {{ kind = {shown(table)} }}" if isinstance(table, str) else ""
            return self.refuse(Problem(where, f"is {shown(table)} but must be a table{example}"))
        if section == "augment" and "chain" in table and not in_chain:
            return self.chain(table, where)
        kinds = as_list(table.get("kind"))
        if plugins := [kind for kind in kinds if is_plugin(kind) and section in PLUGINS]:
            return self.plugins(section, table, where, plugins, [kind for kind in kinds if kind not in plugins])
        models = [PLAIN[section]] if section in PLAIN else self.models(section, table, where)
        known = dict.fromkeys(key for model in models for key in model.model_fields)
        if models:
            self.problems += [unknown_key(where, key, known) for key in table if key not in known]
        return _Options.either([self.model(model, table, where) for model in models])

    def plugins(self, section: str, table: Table, where: str, kinds: list[str], others: list[Any]) -> _Options:
        """A plug-in takes every key. Built-in kinds beside it take those that they have."""
        model, settings = PLUGINS[section], settings_of(PLUGINS[section])
        axes = {key: _axis(value, None) for key, value in (table | {"kind": kinds}).items()}
        for file in {kind.rpartition(":")[0] for kind in kinds if not os.path.isfile(kind.rpartition(":")[0])}:  # noqa: PTH113
            self.refuse(Problem(f"{where}.kind", f"names {shown(file)}, which is no file"))

        def make() -> Iterator[Spec]:
            for values in itertools.product(*axes.values()):
                cell = dict(zip(axes, values, strict=True))
                wrong = [key for key in cell if key != "kind" and not _takes(model, {"kind": "", key: cell[key]})]
                for key in wrong:
                    described = settings.get(key)
                    allowed = (
                        described.allowed
                        if described
                        else "a number, text, { value = [...] } or an effect's { min, max }"
                    )
                    self.refuse(Problem(f"{where}.{key}", f"is {shown(cell[key])} but must be {allowed}"))
                if not wrong:
                    yield model.of(cell)

        built_in = self.models(section, table | {"kind": others}, where) if others else []
        own = _Options(math.prod(map(len, axes.values())), make)
        return _Options.either([*(self.model(one, table, where) for one in built_in), own])

    def models(self, section: str, table: Table, where: str) -> list[type[Spec]]:
        described = Setting("kind", "choice", None, "", names=tuple(KINDS[section]))
        value = table.get("kind", DEFAULT_KINDS.get(section))
        if value is None:
            self.refuse(Problem(f"{where}.kind", f"is missing; it must be {described.allowed}"))
            return []
        kinds = as_list(value) or [value]
        self.problems += [wrong_value(f"{where}.kind", k, described) for k in kinds if k not in described.names]
        return [KINDS[section][kind] for kind in kinds if kind in described.names]

    def chain(self, table: Table, where: str) -> _Options:
        for key in table.keys() - {"chain"}:
            self.refuse(Problem(f"{where}.{key}", "cannot stand beside chain; set it on the chain's steps"))
        steps = table["chain"]
        if not isinstance(steps, list) or not 0 < len(steps) <= LONGEST_CHAIN:
            return self.refuse(Problem(f"{where}.chain", f"must be a list of 1 to {LONGEST_CHAIN} effects"))
        axes = [self.table("augment", s, f"{where}.chain[{i}]", in_chain=True) for i, s in enumerate(steps)]
        return _Options.crossed(axes, lambda chain: Chain(chain=chain))

    def tables(self, value: Any, described: Setting, where: str) -> _Options:
        """Joined encoders' axes cross. Degradations are no axis: each run takes all that they expand to."""
        if not isinstance(value, list) or len(value) > (described.high or 0):
            return self.refuse(wrong_value(where, value, described))
        each = [self.table(described.of, table, f"{where}[{index}]") for index, table in enumerate(value)]
        if described.of == "encoder":
            return _Options.crossed(each, tuple)
        if (every := _Options.either(each)).count > (described.high or 0):
            return self.refuse(Problem(where, f"expands to {every.count:,} but must be {described.allowed}"))
        return _Options(1, lambda: iter([tuple(dict.fromkeys(map(applied_by_default, every.make())))]))

    def model(self, model: type[Spec], table: Table, where: str) -> _Options:
        settings, axes = settings_of(model), {}
        for key in (key for key in table if key in settings):
            if settings[key].of:
                axes[key] = self.tables(table[key], settings[key], f"{where}.{key}")
            else:
                values = _axis(table[key], settings[key])
                axes[key] = _Options(len(values), values.__iter__)

        def make() -> Iterator[Spec]:
            for values in itertools.product(*(axis.make() for axis in axes.values())):
                cell = dict(zip(axes, values, strict=True))
                self.problems += path_problems(model, cell, where)
                try:
                    yield model.model_validate(cell)
                except ValidationError as error:
                    self.problems += problems_in(
                        error, model, table | {k: v for k, v in cell.items() if not settings[k].of}, where
                    )

        return _Options(math.prod(axis.count for axis in axes.values()), make)


def _takes(model: type[Plugin], table: Table) -> bool:
    try:
        drawn = any(isinstance(value, Range) for _, value in model.of(table).params)
    except ValueError:
        return False
    return issubclass(model, Effect) or not drawn


def _axis(value: Any, described: Setting | None) -> list[Any]:
    """The values that a setting takes across the grid."""
    is_axis = isinstance(value, list) and len(value) > 0
    if is_axis and described and described.form == "parts":
        is_axis = isinstance(value[0], list | dict)
    values = value if is_axis else [value]
    return [v["value"] if isinstance(v, dict) and set(v) == {"value"} else v for v in values]


def _too_many(count: int) -> Problem:
    return Problem("the grid", f"has {count:,} runs, but the limit is {MOST_RUNS:,}; shorten a list or split it")


def variants_of(table: Table, problems: list[Problem]) -> list[Table]:
    variants = as_list(table.get("variant", {}))
    if not variants or not all(isinstance(v, dict) and not v.keys() & {"name", "variant"} for v in variants):
        problems.append(Problem("variant", "must be [[variant]] tables, without a name or variants of their own"))
        return [table]
    if any("slurm" in variant for variant in variants):
        problems.append(Problem("variant", "cannot change slurm, which holds for the whole experiment"))
    return [merge(table, variant) for variant in variants]


def expand(table: Mapping[str, Any], source: str) -> list[RunSpec]:
    """Every distinct run of a preset, in its order. Raises `PresetError` with all that is wrong."""
    problems: list[Problem] = []
    name = table.get("name", "unnamed")
    if not isinstance(name, str) or not name.strip() or len(name) > LONGEST_NAME:
        problems.append(wrong_value("name", name, NAME))
    try:
        slurm_of(table.get("slurm", {}), source)
    except PresetError as error:
        problems += error.problems
    variants = variants_of(dict(table), problems)
    readers = [_Reader() for _ in variants]
    grid = _Options.either([reader.runs(variant) for reader, variant in zip(readers, variants, strict=True)])
    runs: list[RunSpec] = []
    if grid.count > MOST_RUNS:
        problems.append(_too_many(grid.count))
    else:
        runs = list(dict.fromkeys(grid.make()))
        if (count := sum(getattr(run.dataset, "folds", 1) for run in runs)) > MOST_RUNS:
            problems.append(_too_many(count))
    shared = set.intersection(*(set(reader.problems) for reader in readers))
    for index, reader in enumerate(readers):
        problems += [p if p in shared else Problem(f"variant[{index}].{p.key}", p.message) for p in reader.problems]
    problems += conflicts(runs, is_whole=not problems)
    if len({run.train.device for run in runs}) > 1:
        problems.append(Problem("train.device", "must be one value: an experiment queues for one kind of device"))
    if problems:
        raise PresetError(source, problems)
    return [one for run in runs for one in run.by_fold()]


def size_of(table: Table) -> tuple[int, int]:
    """The cells and the runs that a preset's lists multiply out to, whatever else is wrong with it."""
    sizes = [(_Reader().runs(v | {"seeds": 0}).count, _Reader().runs(v).count) for v in variants_of(table, [])]
    return sum(cells for cells, _ in sizes), sum(runs for _, runs in sizes)


def expand_section(name: str, value: Any, source: str) -> list[Any]:
    """The distinct models of one section, whatever is wrong with the rest of its preset."""
    reader = _Reader()
    options = reader.section(name, value)
    if options.count > MOST_RUNS:
        raise PresetError(source, [_too_many(options.count)])
    models = list(dict.fromkeys(options.make()))
    if reader.problems:
        raise PresetError(source, reader.problems)
    return models
