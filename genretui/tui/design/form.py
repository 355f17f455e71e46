"""A draft's fields as rows that are edited in place, with each problem beside its field."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from textual import on
from textual.binding import Binding
from textual.message import Message

from genre_engine.errors import InputError
from genre_engine.spec.base import Setting
from genre_engine.spec.overrides import as_list, format_value, parse_value
from genre_engine.spec.plugins import short_kind
from genre_engine.spec.problems import Problem
from genre_engine.spec.run import KINDS
from genretui.tui.design.draft import KINDLESS, Draft, Field, Place
from genretui.tui.widgets.dialogs import Ask, Choose
from genretui.tui.widgets.lines import Line, fitted, width_of, wrapped
from genretui.tui.widgets.rows import RowList

if TYPE_CHECKING:
    from genretui.tui.app import Genretui

_LABEL_WIDTH = 17


def text_of(field: Field) -> str:
    value = field.shown
    if value is None:
        return ""
    if field.place == ("variant",) or (field.setting and field.setting.of):
        return _inline(value) if value != [] else ""
    if field.key == "kind" and field.place[0] == "dataset":
        value = ["demo (synthetic)" if kind == "demo" else kind for kind in as_list(value)]
    return format_value(
        field.key,
        [short_kind(k) if isinstance(k, str) else k for k in as_list(value)] if field.key == "kind" else value,
    )


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_inline(item)}" for key, item in value.items()) + " }"
    return f"[{', '.join(map(_inline, value))}]" if isinstance(value, list) else json.dumps(value, default=str)


def _about(section: str, kind: Any = None) -> str:
    model = KINDLESS.get(section) or KINDS[section].get(str(kind))
    return (inspect.getdoc(model) or "") if model else ""


def help_for(field: Field) -> str:
    setting = field.setting
    if field.is_heading and field.place[0] != "variant":
        kinds = as_list(field.shown)
        return _about(field.place[0], kinds[0]) if len(kinds) == 1 else "Each of these kinds is a cell of the grid."
    if setting is None:
        return "This is not a setting here; x removes it."
    if setting.form in ("integer", "number", "drawn"):
        return f"{setting.help} From {setting.low:.10g} to {f'{setting.high:.10g} {setting.unit}'.strip()}."
    return setting.help


def _nudged(value: Any, setting: Setting, direction: int) -> Any:
    """The next choice or number, within the setting's limits."""
    if setting.form == "switch":
        return not value
    if setting.names and value in setting.names:
        return setting.names[(setting.names.index(value) + direction) % len(setting.names)]
    if isinstance(value, dict) and setting.form == "drawn":
        return {end: _nudged(number, setting, direction) for end, number in value.items()}
    if type(value) not in (int, float) or setting.low is None or setting.high is None:
        return value
    if setting.form == "integer":
        return int(min(setting.high, max(setting.low, value + direction)))
    moved = value + direction * setting.step if setting.step else value * 2.0**direction
    return float(f"{min(setting.high, max(setting.low, round(moved, 12))):.6g}")


class SettingsForm(RowList[Field | Line]):
    app: Genretui
    BINDINGS = [
        Binding("enter", "choose", "Edit", tooltip="Edit the setting: 1, 2 is a grid axis, and 1..2 is drawn."),
        Binding("right", "nudge(1)", "Turn", show=False, key_display="← →", tooltip="Turn the setting down or up."),
        Binding("left", "nudge(-1)", show=False),
        Binding("c", "chain", "Chain", show=False, tooltip="Chain another effect after this augmentation."),
        Binding("x,delete", "remove", "Remove", show=False, tooltip="Remove a table or a step, or reset a setting."),
        Binding("u", "undo", "Undo", show=False, tooltip="Undo the last edit."),
    ]

    class Edited(Message):
        pass

    def __init__(self, draft: Draft, shows: Callable[[Field], bool] = lambda field: True) -> None:
        super().__init__(self._draw_row)
        self.draft, self._shows = draft, shows
        self.problems: Sequence[Problem] = ()
        self.remarks: Mapping[str, str] = {}  # by a field's path
        self._beside: dict[str, str] = {}

    @property
    def field(self) -> Field | None:
        return self.current if isinstance(self.current, Field) else None

    def is_stop(self, row: Field | Line) -> bool:
        return isinstance(row, Field)

    def on_resize(self) -> None:
        self.rebuild()

    def rebuild(self, at: str | None = None) -> None:
        """The cursor stays on its field, or goes to the one with the path `at`."""
        at = at or (self.field.path if self.field else None)
        rows: list[Field | Line] = []
        self._beside = {}
        for field in filter(self._shows, self.draft.fields()):
            rows.append(field)
            for problem in [p for p in self.problems if p.key == field.path][:2]:
                text = f"✗ {problem.message}"
                if field.path not in self._beside and width_of([text_of(field) + text]) + 24 < self.room:
                    self._beside[field.path] = text
                else:
                    rows += [[("    ", ""), *line] for line in wrapped(text, self.room - 4, "bad")]
        stops = {row.path: index for index, row in enumerate(rows) if isinstance(row, Field)}
        self.show(rows, stops.get(at or "", max((i for i in stops.values() if i <= self.cursor), default=0)))

    def _draw_row(self, row: Field | Line, width: int) -> Line:
        if not isinstance(row, Field):
            return row
        label = row.label if row.is_heading or not row.place else f"  {row.label}"
        text, unit = text_of(row), f" {row.setting.unit}" if row.setting and row.setting.unit else ""
        if row.setting and row.setting.form == "path" and width_of([text]) > width - _LABEL_WIDTH:
            text = fitted(text, width - _LABEL_WIDTH, keep_end=True)
        remark = (
            (self._beside[row.path], "bad") if row.path in self._beside else (self.remarks.get(row.path, ""), "muted")
        )
        return [
            (fitted(label, _LABEL_WIDTH), "bold" if row.is_heading or not row.place else ""),
            (text or "–" * (row.setting is not None), "muted" if row.value is None else "accent"),
            (f"{unit}  " * bool(unit or remark[0]), "muted"),
            remark,
        ]

    def edited(self, at: Place | None = None) -> None:
        self.rebuild(Field(at, "kind", "", None, None).path if at else None)
        self.post_message(self.Edited())

    def _set(self, field: Field, value: Any) -> None:
        self.draft.set(field, value)
        self.edited()

    def _typed(self, field: Field, text: str) -> None:
        try:
            value = parse_value(str(field.key), text) if text.strip() else None
        except InputError as error:
            self.app.complain(str(error))
            return
        if field.key == "seeds" and isinstance(value, dict) and all(type(end) is int for end in value.values()):
            value = list(range(value.get("min", 0), value.get("max", -1) + 1)[:10_001])
        self._set(field, as_list(value) if field.key == "seeds" and value is not None else value)

    @on(RowList.Chosen)
    def edit(self) -> None:
        if not (field := self.field) or not (setting := field.setting):
            return
        title = field.label if field.is_heading or not field.place else f"{field.place[0]}.{field.key}"
        if setting.form in ("choice", "switch"):
            values = setting.names or (True, False)
            options = [(v, format_value("", v), _about(field.place[0], v) if field.is_heading else "") for v in values]
            dialog = Choose(f"{title}. {setting.help}".rstrip(". "), options, as_list(field.shown))
            self.app.ask(dialog, lambda picked: self._set(field, picked if len(picked) > 1 else picked[0]))
            return
        forms = {
            "drawn": " Write 1, 2 for a grid axis, or 1..2 to draw for each clip.",
            "text": "",
            "path": "",
            "tables": "",
        }
        is_axis = setting.form != "parts" and field.place != ("slurm",)
        remark = help_for(field) + forms.get(setting.form, " Write 1, 2 for a grid axis." * is_axis)
        self.app.ask(Ask(title, text_of(field), remark, is_path=setting.form == "path"), partial(self._typed, field))

    def action_nudge(self, direction: int) -> None:
        if (field := self.field) and field.setting and not isinstance(field.shown, list):
            self._set(field, _nudged(field.shown, field.setting, direction))

    def action_chain(self) -> None:
        if (field := self.field) and field.place[:1] == ("augment",):
            self.edited(self.draft.add_step(field.place[1]))
            self.edit()
        else:
            self.app.tell("Move to an augmentation first.")

    def action_remove(self) -> None:
        if (field := self.field) and field.is_heading and field.place[0] != "variant":
            self.draft.remove(field.place)
            self.edited()
        elif field:
            self._set(field, None)

    def action_undo(self) -> None:
        self.draft.undo()
        self.edited()
