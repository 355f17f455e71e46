"""The runs that a preset stands for, with their ids. No torch, and nothing is written to a store."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cache

from genre_engine.datasets import load_dataset
from genre_engine.datasets.tracks import Dataset, Track
from genre_engine.encoders.weights import weights_id
from genre_engine.spec.datasets import DatasetSpec
from genre_engine.spec.preset import Preset
from genre_engine.spec.run import RunSpec
from genretui.store.layout import FORMAT
from genretui.store.runs import Record


@dataclass(frozen=True, eq=False)
class PlannedRun:
    id: str
    spec: RunSpec
    dataset: Dataset
    weights: str  # their pinned name or digest

    def record(self) -> Record:
        """The run's record as it is queued."""
        return {
            "format": FORMAT,
            "id": self.id,
            "kind": "classifier",
            "status": "queued",
            "spec": self.spec.settings(),
            "fold": None,
            "parent": None,
            "data": {
                "digest": self.dataset.digest,
                "genres": self.dataset.genres,
                "synthetic": self.dataset.synthetic,
                "notices": self.dataset.notices,
                "unreadable": {},
            },
            "encoder_weights": {"id": self.weights, "file": None},
            "created": time.time(),
            "started": None,
            "ended": None,
            "job": None,
            "device": None,
            "precision": None,
            "versions": {},
            "epoch": None,
            "scores": [],
            "cause": None,
        }


@dataclass(frozen=True)
class Plan:
    preset: Preset
    runs: Sequence[PlannedRun]

    @property
    def ids(self) -> list[str]:
        return [run.id for run in self.runs]

    @property
    def cells(self) -> int:
        return len({replace(run.spec, seed=0) for run in self.runs})

    @property
    def datasets(self) -> list[Dataset]:
        return list({run.dataset.digest: run.dataset for run in self.runs}.values())


def plan_runs(specs: Iterable[RunSpec], loaded: Mapping[DatasetSpec, Dataset] | None = None) -> list[PlannedRun]:
    """Settings that decide the same result are one run."""
    dataset_of, weights_of = cache(lambda spec: (loaded or {}).get(spec) or load_dataset(spec)), cache(weights_id)
    planned: dict[str, PlannedRun] = {}
    for spec in specs:
        dataset, weights = dataset_of(spec.dataset), weights_of(spec.encoder)
        run_id = spec.id(dataset.digest, weights)
        planned.setdefault(run_id, PlannedRun(run_id, spec, dataset, weights))
    return list(planned.values())


def plan(preset: Preset) -> Plan:
    """Check a preset and its data, and work out its runs."""
    return Plan(preset, plan_runs(preset.runs()))


def runs_to_json(runs: Sequence[PlannedRun]) -> str:
    """All that a worker needs, so that it sees the data as its submitter did."""
    datasets = {run.dataset.digest: run.dataset for run in runs}
    return json.dumps(
        {
            "datasets": {key: [[astuple(t) for t in d.tracks], d.notices] for key, d in datasets.items()},
            "runs": [[run.id, run.spec.settings(), run.dataset.digest, run.weights] for run in runs],
        }
    )


def runs_from_json(text: bytes) -> list[PlannedRun]:
    saved = json.loads(text)
    datasets = {
        key: Dataset(tuple(Track(*track) for track in tracks), tuple(notices))
        for key, (tracks, notices) in saved["datasets"].items()
    }
    return [PlannedRun(i, RunSpec.from_settings(spec), datasets[data], w) for i, spec, data, w in saved["runs"]]
