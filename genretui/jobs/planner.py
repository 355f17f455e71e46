"""The runs that a preset stands for, with their ids. No torch, and nothing is written to a store."""

import contextlib
import json
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from genre_engine.datasets import list_dataset
from genre_engine.datasets.division import divide, with_given_folds
from genre_engine.datasets.findings import Findings
from genre_engine.datasets.tracks import Dataset, Listing, Track
from genre_engine.encoders.weights import parent_of, weights_id
from genre_engine.errors import InputError
from genre_engine.spec.conflicts import wants_pretraining
from genre_engine.spec.datasets import DatasetSpec
from genre_engine.spec.grid import MOST_RUNS
from genre_engine.spec.preset import Preset
from genre_engine.spec.run import RunSpec
from genretui.jobs.parents import fingerprints_of, refuse_if_any, trained_weights
from genretui.jobs.saved_splits import stored_family
from genretui.store.copies import copies_in, place_of
from genretui.store.layout import FORMAT, Store
from genretui.store.runs import Record


def data_record(dataset: Dataset) -> Record:
    return {
        "digest": dataset.family,
        "genres": dataset.genres,
        "synthetic": dataset.synthetic,
        "leaky": dataset.is_leaky,
        "folded": dataset.folded,
        "notices": dataset.notices,
        "caveats": dataset.caveats,
        "bandwidth_hz": dataset.bandwidth_hz,
        "left_out": dataset.left_out,
    }


@dataclass(frozen=True, eq=False)
class PlannedRun:
    id: str
    spec: RunSpec
    dataset: Dataset  # perhaps a draft, which the worker settles
    weights: str  # their pinned name or digest
    keys: Sequence[str]  # what its id is made of, with the seed and the fold
    files: Mapping[str, str] = field(default_factory=dict)  # where in the store its plug-ins' files are copied to
    written: RunSpec | None = None  # in a worker, whose `spec` names those copies: the spec as it was submitted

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
            "spec": (self.written or self.spec).settings(),
            "keys": self.keys,
            "fold": self.spec.fold,
            "parent": self.parent,
            "data": data_record(self.dataset),
            "encoder_weights": {"id": self.weights, "files": []},
            "files": self.files,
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
        return len({replace(run.spec, seed=0, fold=None) for run in self.runs if run.spec.fold in (None, 1)})

    @property
    def datasets(self) -> list[Dataset]:
        return list({run.dataset.digest: run.dataset for run in self.runs}.values())


def _for_listing(spec: RunSpec, listing: Listing) -> list[RunSpec]:
    """With the settings that the data decides: the weighting of its classes, and a run for each fold that it gives."""
    train = spec.train.for_classes(are_unequal=listing.has_unequal_classes)
    spec = replace(spec, dataset=with_given_folds(spec.dataset, listing), train=train)
    return [spec] if spec.fold else spec.by_fold()


def plan_runs(
    specs: Iterable[RunSpec],
    store: Store,
    listed: Mapping[DatasetSpec, Listing] | None = None,
    copied: Mapping[str, str] | None = None,
) -> list[PlannedRun]:
    """Settings that decide the same result are one run. Pre-training comes first.

    `copied` has the store's copies of the plug-ins' files, to be taken whatever has become of the originals.
    """
    listing_of = cache(lambda spec: (listed or {}).get(spec) or list_dataset(spec))
    findings_of, weights_of = cache(lambda spec: Findings.recall(listing_of(spec).tracks)), cache(weights_id)
    divided = cache(lambda spec, fold: divide(spec, listing_of(spec), findings_of(spec), fold))
    family_of = cache(lambda spec, fold: stored_family(store, spec, divided(spec, fold)))
    dataset_of = cache(lambda spec, fold: replace(divided(spec, fold), family=family_of(spec, fold and 1)))
    copy_of = cache(place_of) if copied is None else copied.get
    planned: dict[str, PlannedRun] = {}

    def add(spec: RunSpec) -> None:
        dataset, weights = dataset_of(spec.dataset, spec.fold), weights_of(spec.encoder)
        files = {path: copy for path in spec.files() if (copy := copy_of(path))}
        keys = spec.relocated(files).keys(dataset.family, weights)
        planned.setdefault(spec.id(keys), PlannedRun(spec.id(keys), spec, dataset, weights, keys, files))

    specs = [one for spec in specs for one in _for_listing(spec, listing_of(spec.dataset))]
    for spec in (spec for spec in specs if spec.is_pretraining):
        add(spec)
    pretraining = list(planned.values())
    for spec in (spec for spec in specs if not spec.is_pretraining):
        # Another fold's pre-training has heard this fold's held-out tracks.
        parents = [run.id for run in pretraining if run.spec.fold in (None, spec.fold or run.spec.fold)]
        for parent in parents if wants_pretraining(spec) else [None]:
            add(replace(spec, encoder=spec.encoder.model_copy(update={"weights": parent})) if parent else spec)
            if len(planned) > MOST_RUNS:
                raise InputError(
                    f"with each fold and each pre-training run's weights the grid has over {MOST_RUNS:,} runs; split it"
                )
    _check_parents(planned, store)
    return list(planned.values())


def _check_parents(planned: Mapping[str, PlannedRun], store: Store) -> None:
    """By the files' digests, where the split is known. The worker also listens for copies that were encoded anew."""

    def known_part(dataset: Dataset, split: str) -> list[Track]:
        return [] if dataset.is_draft and dataset.is_cut else dataset.part(split)

    @cache
    def files_heard(weights: str) -> set[str]:
        if not (run := planned.get(weights)):
            return found.files if (found := fingerprints_of(store, weights)) else set()
        own = {track.digest for track in known_part(run.dataset, "train")}
        return own.union(*map(files_heard, trained_weights(run.spec.encoder)))

    for run in {(r.spec.encoder, r.dataset.digest, r.spec.is_pretraining): r for r in planned.values()}.values():
        for weights in trained_weights(run.spec.encoder):
            heard = files_heard(weights)
            if not run.spec.is_pretraining:
                refuse_if_any([track for track in known_part(run.dataset, "test") if track.digest in heard], weights)


def plan(preset: Preset, store: Store | None = None) -> Plan:
    """Check a preset and its data, and work out its runs. The store has any pre-training runs that it names."""
    return Plan(preset, plan_runs(preset.runs(), store or Store.open()))


def runs_to_json(runs: Sequence[PlannedRun]) -> str:
    """All that a worker needs, so that it sees the data as its submitter did."""
    numbers = {listing: number for number, listing in enumerate(dict.fromkeys(run.dataset.listing for run in runs))}
    return json.dumps(
        {
            "listings": [[listing.tracks, listing.notices, listing.unopened] for listing in numbers],
            "runs": [
                [
                    run.id,
                    run.spec.settings(),
                    numbers[run.dataset.listing],
                    run.dataset.family,
                    run.weights,
                    run.keys,
                    run.files,
                ]
                for run in runs
            ],
        }
    )


def runs_from_json(text: bytes, store: Store) -> list[PlannedRun]:
    saved = json.loads(text)
    listings = [Listing([Track(*track) for track in tracks], *rest) for tracks, *rest in saved["listings"]]
    findings = [Findings.recall(listing.tracks) for listing in listings]

    @cache
    def dataset_of(spec: DatasetSpec, fold: int | None, number: int, family: str) -> Dataset:
        with contextlib.suppress(InputError):  # the runs fail with it when they settle their data
            return replace(divide(spec, listings[number], findings[number], fold), family=family)
        return replace(divide(spec, listings[number], None, fold), family=family)

    runs = []
    for run_id, settings, number, family, weights, keys, files in saved["runs"]:
        spec = RunSpec.from_settings(settings)
        dataset = dataset_of(spec.dataset, spec.fold, number, family)
        runs.append(PlannedRun(run_id, spec.relocated(copies_in(store, files)), dataset, weights, keys, files, spec))
    return runs
