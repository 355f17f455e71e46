"""The preset being edited, as the fields of a form."""

import contextlib
import copy
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from genre_engine.errors import InputError
from genre_engine.files import write_atomic
from genre_engine.spec.base import Form, Setting, Table, settings_of
from genre_engine.spec.grid import NAME, SEEDS
from genre_engine.spec.overrides import as_list, with_kind
from genre_engine.spec.plugins import is_plugin
from genre_engine.spec.preset import Preset, read_preset
from genre_engine.spec.run import DEFAULT_KINDS, KINDS, PLAIN, PLUGINS, SECTIONS
from genre_engine.spec.slurm import Slurm
from genretui.store.personal import state_folder

# The way from the preset to one of its tables, such as ("augment", 1, "chain", 0).
Place = tuple[Any, ...]
BLANK: Table = {"name": "untitled", "dataset": {"kind": "demo"}}
_NEW_KINDS = DEFAULT_KINDS | {"dataset": "folder", "augment": "distortion"}
# The tables that have no kind.
KINDLESS = {**PLAIN, "slurm": Slurm}
_VARIANT = Setting("variant", "text", None, "Overrides for the rest, as an inline TOML table.", 1, 100_000)
_MOST_UNDOS = 200


@dataclass(frozen=True)
class Field:
    place: Place
    key: Any
    label: str
    setting: Setting | None  # None for a heading, and for a key that its table does not take
    value: Any  # None when it is left at its default
    is_heading: bool = False

    @property
    def path(self) -> str:
        """As a problem names it."""
        return "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in (*self.place, self.key)).strip(".")

    @property
    def shown(self) -> Any:
        return self.setting.default if self.value is None and self.setting else self.value


def _as_alternatives(preset: Preset) -> Table:
    """The preset with every section, and its variants, as a list of tables."""
    table = copy.deepcopy(preset.table)
    for section in (*SECTIONS, "variant"):
        table[section] = as_list(table.get(section, [] if section == "variant" else {}))
        chains = [one.get("chain", [{}]) if isinstance(one, dict) else None for one in table[section]]
        steps = [step for chain in chains for step in (chain if isinstance(chain, list) and chain else [None])]
        if not all(isinstance(step, dict) for step in steps) or not (table[section] or section == "variant"):
            preset.runs()  # says what is wrong
            raise InputError(f"{preset.source}: {section} cannot be shown as a form")
    return table


class Draft:
    """`table` is replaced by each edit and never changed, so it can be undone, and read from any thread."""

    def __init__(self, preset: Preset | None = None) -> None:
        self.table = self._saved = _as_alternatives(preset or Preset(BLANK, ""))
        self.is_begun = preset is not None
        self._undo: list[Table] = []
        self._keeping = threading.Lock()
        self._kept: Table | None = None

    @staticmethod
    def _backup() -> Path:
        return state_folder() / "unsaved-design.toml"

    @classmethod
    def recovered(cls) -> Draft:
        """The design that was last left unsaved, else a blank one."""
        with contextlib.suppress(InputError):
            draft = cls(read_preset(cls._backup()))
            draft._saved, draft._kept = {}, draft.table
            return draft
        return cls()

    def keep(self) -> None:
        """Back an unsaved design up, so that neither quitting nor a dropped connection loses it."""
        with self._keeping:
            table = self.table if self.is_unsaved else None
            if table is None and self._kept is not None:
                self._backup().unlink(missing_ok=True)
            elif table is not None and table is not self._kept:
                state_folder().mkdir(parents=True, exist_ok=True)
                write_atomic(self._backup(), self.preset(table).toml())
            self._kept = table

    @property
    def is_unsaved(self) -> bool:
        return self.table != self._saved

    def mark_saved(self, table: Table) -> None:
        self._saved = table

    def preset(self, table: Table | None = None) -> Preset:
        """As a person would write it: no empty section, and no list of one."""
        tidy = {}
        for key, value in (table or self.table).items():
            if key in SECTIONS and len(value) == 1:
                value = value[0]
            if value or key not in (*SECTIONS, "variant"):
                tidy[key] = value
        return Preset(tidy, "the design").anchored(Path.cwd())

    def open(self, preset: Preset) -> None:
        self._replace(_as_alternatives(preset))
        self._saved = self.table

    def undo(self) -> None:
        if self._undo:
            self.table = self._undo.pop()

    def _replace(self, table: Table) -> None:
        if table != self.table:
            self._undo = [*self._undo[-_MOST_UNDOS:], self.table]
        self.table, self.is_begun = table, True

    @contextlib.contextmanager
    def _editing(self, place: Place) -> Iterator[Any]:
        node = table = copy.deepcopy(self.table)
        for step in place:
            node = node[step]
        yield node
        self._replace(table)

    def set(self, field: Field, value: Any) -> None:
        """None puts the default back."""
        with self._editing(field.place) as node:
            if field.key == "kind" and value is not None:
                changed = with_kind(field.place[0], node, value)
                node.clear()
                node.update({"kind": value} | changed)
            elif value is not None:
                node[field.key] = value
            elif field.value is not None:
                del node[field.key]

    def add(self, section: str, table: Table | None = None) -> Place:
        """Another alternative."""
        with self._editing((section,)) as tables:
            tables.append(table or ({"kind": _NEW_KINDS[section]} if section in KINDS else {}))
        return section, len(tables) - 1

    def add_step(self, index: int) -> Place:
        """Another effect after those of an augmentation."""
        with self._editing(("augment",)) as tables:
            steps = tables[index].get("chain", [{"kind": "none"} | tables[index]])
            tables[index] = {"chain": [*steps, {"kind": "gain"}]}
        return "augment", index, "chain", len(steps)

    def add_slurm(self) -> None:
        with self._editing(()) as table:
            table["slurm"] = {}

    def remove(self, place: Place) -> None:
        """An alternative, a step or the Slurm table. A section's last alternative goes back to the defaults."""
        if place == ("slurm",):
            self._replace({key: value for key, value in self.table.items() if key != "slurm"})
            return
        section, index, *step = place
        with self._editing((section,)) as tables:
            if step and len(chain := tables[index]["chain"]) > 1:
                del chain[step[1]]
                tables[index] = tables[index] if len(chain) > 1 else chain[0]
            elif len(tables) > 1:
                del tables[index]
            else:
                tables[0] = dict(BLANK.get(section, {}))

    def fields(self) -> list[Field]:
        table = self.table
        fields = [Field((), setting.name, setting.name, setting, table.get(setting.name)) for setting in (NAME, SEEDS)]
        for section in SECTIONS:
            for index, one in enumerate(table[section]):
                label = f"{section} {index + 1}" if len(table[section]) > 1 else section
                if "chain" not in one:
                    fields += _fields_of((section, index), label, one)
                    continue
                for number, step in enumerate(one["chain"]):
                    fields += _fields_of((section, index, "chain", number), "+ then" if number else label, step)
                fields += [Field((section, index), key, key, None, v) for key, v in one.items() if key != "chain"]
        fields += [
            Field(("variant",), i, f"variant {i + 1}", _VARIANT, v, True) for i, v in enumerate(table["variant"])
        ]
        known = ["name", "seeds", "variant", *SECTIONS]
        if isinstance(table.get("slurm"), dict):
            fields += _fields_of(("slurm",), "slurm", table["slurm"])
            known.append("slurm")
        return fields + [Field((), key, key, None, value) for key, value in table.items() if key not in known]


def _param(key: str, value: Any) -> Setting:
    form: Form = "switch" if type(value) is bool else "integer" if type(value) is int else "number"
    return Setting(key, "text" if isinstance(value, str) else form, None, "Given to the plug-in.", -1e9, 1e9)


def _fields_of(place: Place, label: str, table: Table) -> list[Field]:
    section, params = place[0], {}
    if section in KINDLESS:
        heading, models = Field(place, "", label, None, None, True), [KINDLESS[section]]
    else:
        kind = Setting("kind", "choice", DEFAULT_KINDS.get(section), "", names=tuple(KINDS[section]))
        heading = Field(place, "kind", label, kind, table.get("kind"), True)
        models = [KINDS[section][name] for name in as_list(heading.shown) if name in kind.names]
        if any(map(is_plugin, as_list(heading.shown))) and section in PLUGINS:
            models.append(PLUGINS[section])
            params = {key: _param(key, value) for key, value in table.items() if key != "kind"}
    settings = params | {name: setting for model in models for name, setting in settings_of(model).items()}
    # What is required comes first, and what every kind has comes last.
    names = sorted(settings, key=lambda name: (settings[name].default is not None, name in ("p", "folds", "normalize")))
    for name, setting in settings.items():
        if any(settings_of(model).get(name, setting).default != setting.default for model in models):
            settings[name] = replace(setting, default=None, help=f"{setting.help} Left empty, each kind has its own.")
    unknown = [key for key in table if key not in settings and key != heading.key]
    return [heading, *(Field(place, key, key, settings.get(key), table.get(key)) for key in (*names, *unknown))]
