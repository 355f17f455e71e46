"""A run as lists and tables show it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from genre_engine.keys import digest
from genretui.store.experiments import Experiment
from genretui.store.index import SECTIONS, parts_of, table_of

NO_EXPERIMENT = "(no experiment)"
ACTIVE = ("queued", "running")


class Run(NamedTuple):
    id: str
    status: str  # queued, running, finished, failed, stopped or lost
    detail: str  # what it is doing or waiting for, or why it ended
    parts: Sequence[str]  # its settings as JSON, in the order of SECTIONS
    seed: int
    valid: Mapping[str, Any] | None
    test: Mapping[str, Any] | None
    experiments: Sequence[str]
    tags: Sequence[str]
    note: str
    parent: str | None
    fold: int | None = None
    left_out: int = 0  # files of its data set
    data: str = ""  # its data set's digest, which the folds have in common
    keys: str = ""  # a digest for each section, which goes by files' contents and not by their paths
    caveats: Sequence[str] = ()  # why its scores may overstate

    @classmethod
    def planned(cls, run_id: str, spec: dict[str, Any]) -> "Run":
        """A run that is in no store yet."""
        return cls(run_id, "planned", "", parts_of(spec), spec["seed"], None, None, (), (), "", None, spec.get("fold"))

    def section(self, name: str) -> dict[str, Any]:
        return table_of(self.parts[SECTIONS.index(name)])

    @property
    def cell(self) -> tuple[str, ...]:
        """What it has in common with the runs that differ only in their seed and fold."""
        return tuple(self.keys.split() or self.parts)

    @property
    def version(self) -> str:
        """Tells apart the cells whose weights or plug-ins changed under the same settings."""
        return digest(self.cell[1:], 4)

    @property
    def data_version(self) -> str:
        """The name of its data set's files and split, as every table shows it."""
        return self.data[:8]

    @property
    def is_augmented(self) -> bool:
        return self.section("augment").get("kind") != "none"

    @property
    def is_random(self) -> bool:
        """Whether another seed may give another result."""
        is_solved = self.section("head")["kind"] == "svm" and self.section("train")["crops"] == "segments"
        return self.is_augmented or not is_solved

    @property
    def is_leaky(self) -> bool:
        return self.section("dataset").get("split") == "shuffled-segments"

    @property
    def is_pretraining(self) -> bool:
        return bool(self.section("head")["kind"] == "contrastive")

    @property
    def ranks(self) -> bool:
        """Whether its scores may be set against those of others."""
        return self.valid is not None and not self.is_leaky and not self.is_pretraining

    @property
    def spec(self) -> dict[str, Any]:
        """The resolved settings, in a preset's keys."""
        spec = dict(zip(SECTIONS, map(table_of, self.parts), strict=True), seed=self.seed)
        return spec | {"fold": self.fold} if self.fold else spec


def by_experiment(runs: Iterable[Run], experiments: Mapping[str, Experiment]) -> dict[str, list[Run]]:
    """The runs under each experiment that lists them, in its grid's order."""
    by_id = {run.id: run for run in runs}
    groups = {NO_EXPERIMENT: [run for run in by_id.values() if not run.experiments]}
    groups |= {name: [by_id[i] for i in experiment.runs if i in by_id] for name, experiment in experiments.items()}
    return {name: group for name, group in groups.items() if group}
