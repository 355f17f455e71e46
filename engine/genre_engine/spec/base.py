"""What every spec model shares: each setting's unit, range, default and help stand once, on its field."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator
from pydantic_core import PydanticCustomError

from genre_engine.keys import RUN_ID

Table = dict[str, Any]
Form = Literal["integer", "number", "drawn", "switch", "choice", "path", "parts", "tables", "text"]


class Spec(BaseModel):
    """A validated, immutable table of a preset."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)

    # Raised whenever the component's numbers change, which renews run ids and cache keys.
    version: ClassVar[int] = 1

    @field_validator("*")
    @classmethod
    def _within_limits(cls, value: object, info: ValidationInfo) -> object:
        described = settings_of(cls).get(info.field_name or "")
        if described and described.low is not None and described.high is not None:
            assert isinstance(value, int | float | Range | str | tuple)
            least, most = span(len(value) if isinstance(value, str | tuple) else value)
            if least < described.low or most > described.high:
                raise ValueError("out of range")
        return value

    def table(self) -> Table:
        return self.model_dump(mode="json")


class Range(Spec):
    """A value drawn uniformly for each clip."""

    min: float
    max: float

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min > self.max:
            raise broken_rule("min", "must not have min above max")
        return self


Drawn = float | Range


def span(value: Drawn) -> tuple[float, float]:
    return (value.min, value.max) if isinstance(value, Range) else (value, value)


def broken_rule(key: str, rule: str) -> PydanticCustomError:
    """The error for a rule that ties `key` to another setting; `rule` starts with "must"."""
    return PydanticCustomError("rule", "{rule}", {"key": key, "rule": rule})


def setting(default: Any, help: str, low: float | None = None, high: float | None = None, **more: Any) -> Any:
    """Declare a field. `more` holds any of `Setting`'s unit, step, names, takes_run, of and form."""
    return Field(default, description=help, json_schema_extra={"low": low, "high": high, **more})


@dataclass(frozen=True)
class Setting:
    """A field as messages, forms and the reference describe it."""

    name: str
    form: Form
    default: Any  # as TOML holds it; None when the setting is required
    help: str
    low: float | None = None
    high: float | None = None
    unit: str = ""
    step: float = 0  # one press of an arrow key
    names: tuple[str, ...] = ()  # the choices, or the words that a path setting also takes
    takes_run: bool = False  # a path setting that also takes a run's id
    of: str = ""  # the section whose tables a list of tables holds

    def is_name(self, value: str) -> bool:
        """Whether the value of a path setting stands for something other than a file."""
        return value in self.names or (self.takes_run and RUN_ID.fullmatch(value) is not None)

    @property
    def allowed(self) -> str:
        names = ", ".join(f'"{name}"' for name in self.names)
        if self.form == "choice":
            return f"one of {names}"
        if self.form == "path":
            return f"{names}{', a run id' * self.takes_run} or the path of a file" if names else "a path"
        if self.form == "text":
            return f"text of {self.low} to {self.high} characters"
        if self.form == "tables":
            return f"a list of {self.low} to {self.high} `{self.of}` tables"
        if self.form == "switch":
            return "true or false"
        if self.form == "parts":
            return "three positive numbers that add up to 1 or 100"
        limits = f"from {self.low:.10g} to {self.high:.10g} {self.unit}".rstrip()
        if self.form == "integer":
            return f"a whole number {limits}"
        return f"a number {limits}" + (", or { min, max } within that" if self.form == "drawn" else "")


_FORMS: Mapping[object, Form] = {int: "integer", float: "number", Drawn: "drawn", bool: "switch", str: "path"}


@cache
def settings_of(model: type[Spec]) -> Mapping[str, Setting]:
    """The model's settings, without `kind`."""
    found = {}
    for name, field in model.model_fields.items():
        if not isinstance(field.json_schema_extra, dict):
            continue
        more: Table = dict(field.json_schema_extra)
        form = more.pop("form", None) or ("tables" if "of" in more else _FORMS.get(field.annotation, "parts"))
        if get_origin(field.annotation) is Literal:
            form, more["names"] = "choice", get_args(field.annotation)
        default = None if field.is_required() else field.default
        if isinstance(default, Range | tuple):
            default = default.table() if isinstance(default, Range) else list(default)
        found[name] = Setting(name, form, default, field.description or "", **more)
    return found


def kinds_of(union: object) -> dict[str, Any]:
    """The models of a union, by their `kind`."""
    return {model.model_fields["kind"].default: model for model in get_args(union)}
