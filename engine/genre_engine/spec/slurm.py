"""What an experiment asks of a Slurm cluster. It decides no result, so it is no axis and no part of a run's id."""

import datetime
import re
import shlex
from typing import Any, Self

from pydantic import ValidationError, ValidationInfo, field_validator, model_validator

from genre_engine.spec.base import Spec, broken_rule, setting
from genre_engine.spec.problems import PresetError, Problem, problems_in, shown, unknown_key

# sbatch's options that the settings above `options` decide, or that following and requeueing a job depend on.
_RESERVED = frozenset(
    (
        *("partition", "time", "cpus-per-task", "mem", "account", "qos", "constraint", "gres", "gpus", "gpus-per-node"),
        *("job-name", "output", "error", "open-mode", "signal", "requeue", "no-requeue", "export", "nodes", "ntasks"),
        *("array", "clusters", "wrap", "wait", "parsable", "quiet", "test-only"),
    )
)


def _text(help: str) -> Any:
    return setting("", help, 0, 500, form="text")


class Slurm(Spec):
    """What each worker asks of Slurm. These are no grid axes, and what is left empty is the cluster's default."""

    partition: str = _text("The partition, or several with commas between them.")
    time: str = _text('The limit of each job: minutes, "HH:MM:SS" or "D-HH". Work that needs longer is requeued.')
    gpus: int = setting(1, "Workers, each with one GPU; 0 is one worker without a GPU.", 0, 256)
    gpu_type: str = _text("The GPUs' type in the cluster's GRES, such as \"a100\".")
    cpus: int = setting(0, "Cores for each worker; 0 is the cluster's default.", 0, 1024)
    memory: str = _text('RAM for each worker, such as "32G".')
    account: str = _text("The account that is charged.")
    qos: str = _text("The quality of service.")
    constraint: str = _text('Features that the node must have, such as "ampere|hopper".')
    options: str = _text('Further long options of sbatch, such as "--exclude=node7 --mail-type=FAIL".')
    retries: int = setting(3, "Starts in a row without progress after which a worker gives up.", 1, 1000)

    @field_validator("time", "account", "partition", mode="before")
    @classmethod
    def _as_typed(cls, value: object, info: ValidationInfo) -> object:
        """Without quotes, TOML reads 02:00:00 as a time of day and 90 as a number, and `a,b` is a list."""
        if info.field_name == "partition" and isinstance(value, list):
            return ",".join(map(str, value))
        return str(value) if type(value) in (int, datetime.time) else value

    @model_validator(mode="after")
    def _as_sbatch_takes_it(self) -> Self:
        for key, value in self:
            if isinstance(value, str) and (not value.isprintable() or "\\" in value):
                raise broken_rule(key, "must be one line, without a backslash")
        if self.time and not self.seconds:
            raise broken_rule("time", 'must be minutes, "HH:MM:SS" or "D-HH", and above 0')
        if self.memory and not re.fullmatch(r"\d+[KMGT]B?", self.memory, re.IGNORECASE):
            raise broken_rule("memory", 'must be a whole number with its unit, such as "32G"')
        try:
            reserved = sorted(_RESERVED & self.further.keys())
        except ValueError:
            raise broken_rule("options", "must be words of the form --name or --name=value") from None
        if reserved:
            raise broken_rule("options", f"must leave --{reserved[0]} to genretui and the other settings")
        return self

    @property
    def seconds(self) -> int | None:
        """The time limit, read as sbatch reads it."""
        if not (found := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", self.time)):
            return None
        days, parts = found[1], found[2].split(":")
        units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
        return int(days or 0) * 86_400 + sum(int(part) * unit for part, unit in zip(parts, units, strict=False))

    @property
    def further(self) -> dict[str, str | bool]:
        """`options` by name. One without a value is True."""
        found: dict[str, str | bool] = {}
        for word in shlex.split(self.options):
            if not (option := re.fullmatch(r"--([a-z][a-z-]*)(?:=(.+))?", word)):
                raise ValueError(word)
            found[option[1]] = option[2] or True
        return found


def slurm_of(table: Any, source: str) -> Slurm:
    """Raises `PresetError`."""
    if not isinstance(table, dict):
        raise PresetError(source, [Problem("slurm", f"is {shown(table)} but must be one table")])
    problems = [unknown_key("slurm", key, Slurm.model_fields) for key in table if key not in Slurm.model_fields]
    try:
        slurm = Slurm.model_validate({key: value for key, value in table.items() if key in Slurm.model_fields})
    except ValidationError as error:
        problems += problems_in(error, Slurm, table, "slurm")
    if problems:
        raise PresetError(source, problems)
    return slurm
