"""The runs that a preset stands for, with their ids. No torch, and nothing is written to a store."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cache

from genre_engine.datasets import load_dataset
from genre_engine.datasets.tracks import Dataset, Track
from genre_engine.encoders.weights import parent_of, weights_id
from genre_engine.errors import InputError
from genre_engine.spec.conflicts import wants_pretraining
from genre_engine.spec.datasets import DatasetSpec
from genre_engine.spec.grid import MOST_RUNS
from genre_engine.spec.preset import Preset
from genre_engine.spec.run import RunSpec
from genretui.jobs.parents import fingerprints_of, refuse_if_any
from genretui.store.layout import FORMAT, Store
from genretui.store.runs import Record


@dataclass(frozen=True, eq=False)
class PlannedRun:
    id: str
    spec: RunSpec
    dataset: Dataset
    weights: str  # their pinned name or digest

    @property
    def parent(self) -> str | None:
        return parent_of(self.spec.encoder)

    def record(self) -> Record:
        """The run's record as it is queued."""
        return {
            "format": FORMAT,
            "id": self.id,
            "kind": "pretraining" if self.spec.is_pretraining else "classifier",
            "status": "queued",
            "spec": self.spec.settings(),
            "fold": None,
            "parent": self.parent,
            "data": {
                "digest": self.dataset.digest,
                "genres": self.dataset.genres,
                "synthetic": self.dataset.synthetic,
                "leaky": self.dataset.is_leaky,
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


def plan_runs(
    specs: Iterable[RunSpec], store: Store, loaded: Mapping[DatasetSpec, Dataset] | None = None
) -> list[PlannedRun]:
    """Settings that decide the same result are one run. Pre-training comes first."""
    dataset_of, weights_of = cache(lambda spec: (loaded or {}).get(spec) or load_dataset(spec)), cache(weights_id)
    planned: dict[str, PlannedRun] = {}

    def add(spec: RunSpec) -> None:
        dataset, weights = dataset_of(spec.dataset), weights_of(spec.encoder)
        run_id = spec.id(dataset.digest, weights)
        planned.setdefault(run_id, PlannedRun(run_id, spec, dataset, weights))

    specs = list(specs)
    for spec in (spec for spec in specs if spec.is_pretraining):
        add(spec)
    parents = list(planned)
    for spec in (spec for spec in specs if not spec.is_pretraining):
        for parent in parents if wants_pretraining(spec) else [None]:
            add(replace(spec, encoder=spec.encoder.model_copy(update={"weights": parent})) if parent else spec)
            if len(planned) > MOST_RUNS:
                raise InputError(f"with each pre-training run's weights the grid has over {MOST_RUNS:,} runs; split it")
    _check_parents(planned, store)
    return list(planned.values())


def _check_parents(planned: Mapping[str, PlannedRun], store: Store) -> None:
    """By the files' digests. The worker also listens for copies that were encoded anew."""

    @cache
    def files_heard(run_id: str | None) -> set[str]:
        if run_id is None or run_id not in planned:
            return fingerprints_of(store, run_id).files if run_id else set()
        return {track.digest for track in planned[run_id].dataset.part("train")} | files_heard(planned[run_id].parent)

    for run in {(run.parent, run.dataset.digest, run.spec.is_pretraining): run for run in planned.values()}.values():
        heard = files_heard(run.parent)
        if run.parent and not run.spec.is_pretraining:
            refuse_if_any([track for track in run.dataset.part("test") if track.digest in heard], run.parent)


def plan(preset: Preset, store: Store | None = None) -> Plan:
    """Check a preset and its data, and work out its runs. The store has any pre-training runs that it names."""
    return Plan(preset, plan_runs(preset.runs(), store or Store.open()))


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
