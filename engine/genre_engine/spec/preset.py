"""A preset as a file: reading it, resolving its paths, and writing it back."""

import copy
import os
import tomllib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from genre_engine.errors import InputError, cause_of
from genre_engine.files import path_from
from genre_engine.spec.augments import AugmentSpec
from genre_engine.spec.base import Setting, Table, settings_of
from genre_engine.spec.grid import expand, expand_section, variants_of
from genre_engine.spec.overrides import as_list, assign
from genre_engine.spec.plugins import is_plugin, with_files
from genre_engine.spec.run import KINDS, RunSpec

LARGEST_BYTES = 1_000_000
_PATH_KEYS = {"dataset": "path", "encoder": "weights"}


@dataclass(frozen=True)
class Preset:
    """A whole experiment as its TOML holds it. `source` names it in messages."""

    table: Table
    source: str

    @property
    def name(self) -> str:
        return str(self.table.get("name", "unnamed")).strip()

    def runs(self) -> list[RunSpec]:
        return expand(self.table, self.source)

    def augments(self) -> list[AugmentSpec]:
        """The grid's augmentations, which need none of its data."""
        sections = (variant.get("augment", {}) for variant in variants_of(self.table, []))
        return list(dict.fromkeys(a for value in sections for a in expand_section("augment", value, self.source)))

    def anchored(self, folder: Path) -> "Preset":
        """The preset with its relative paths starting from `folder`."""
        table = copy.deepcopy(self.table)
        for scope in _tables([table, *as_list(table.get("variant"))]):
            for section, key in _PATH_KEYS.items():
                described = [found for model in KINDS[section].values() if (found := settings_of(model).get(key))]
                outer = _tables(scope.get(section))
                for part in (*outer, *(inner for one in outer for inner in _tables(one.get("parts")))):
                    if key in part and not is_plugin(part.get("kind")):
                        part[key] = _absolute(part[key], folder, described)
                    if "model" in part and not is_plugin(part.get("kind")) and part.get("kind") != "timm":
                        models = [_if_there(name, folder, os.path.isdir) for name in as_list(part["model"])]
                        part["model"] = models if isinstance(part["model"], list) else models[0]
        return Preset(with_files(table, lambda text: _if_there(text, folder, os.path.exists)), self.source)

    def with_settings(self, assignments: Sequence[str]) -> "Preset":
        """The preset after `--set`, whose paths start from the shell's folder."""
        if not assignments:
            return self
        return Preset(assign(self.table, assignments), f"{self.source} with --set").anchored(Path.cwd())

    def toml(self) -> str:
        return tomli_w.dumps(self.table)


def _tables(value: Any) -> list[Table]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def _if_there(value: Any, folder: Path, is_there: Callable[[str], bool]) -> Any:
    """Text that is a path only if something is there."""
    is_path = isinstance(value, str) and value and is_there(path_from(folder, value))
    return os.path.realpath(path_from(folder, value)) if is_path else value


def _absolute(value: Any, folder: Path, described: Sequence[Setting]) -> Any:
    if isinstance(value, list):
        return [_absolute(item, folder, described) for item in value]
    if not isinstance(value, str) or not value or "\0" in value or any(one.is_name(value) for one in described):
        return value
    return os.path.realpath(path_from(folder, value))


def _in_lower_case(table: Table) -> Table:
    """`[Dataset]` is `[dataset]`, unless both are there; and so for its split."""
    counts = Counter(key.lower() for key in table)
    table = {key.lower() if counts[key.lower()] == 1 else key: value for key, value in table.items()}
    for dataset in _tables(table.get("dataset")):
        if isinstance(dataset.get("split"), str):
            dataset["split"] = dataset["split"].strip().lower()
    return table


def read_preset(path: Path, source: str | None = None) -> Preset:
    source = source or str(path)
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(LARGEST_BYTES + 1)
        if len(text) > LARGEST_BYTES:
            raise InputError(f"{source}: a preset may be at most {LARGEST_BYTES:,} bytes")
        table = tomllib.loads(text)
    except UnicodeDecodeError:
        raise InputError(f"{source}: not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        hint = "; write a Windows path with / or in 'single quotes'" * ("escape" in str(error) or "hex" in str(error))
        raise InputError(f"{source}: not valid TOML: {error}{hint}") from None
    except OSError as error:
        raise InputError(cause_of(error)) from None
    return Preset({"name": path.stem} | _in_lower_case(table), source).anchored(path.absolute().parent)
