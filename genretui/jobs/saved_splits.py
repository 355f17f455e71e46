"""A data set's split, saved as a manifest with each experiment that uses it."""

import contextlib
from collections.abc import Iterable

from genre_engine.datasets.caveats import NO_ARTISTS
from genre_engine.datasets.division import divide
from genre_engine.datasets.manifest import manifest_of
from genre_engine.datasets.tracks import Dataset, fold_digest
from genre_engine.errors import InputError
from genre_engine.files import write_atomic
from genre_engine.spec.datasets import DatasetSpec
from genretui.store.experiments import folder_of, read_experiments, read_split, split_file_name
from genretui.store.layout import Store


def save_split(store: Store, dataset: Dataset, names: Iterable[str], run_id: str = "") -> None:
    """For the named experiments, and any that lists the run.

    A draft's split is not known yet: another experiment may have it, and otherwise the worker saves it.
    """
    if not dataset.genres or dataset.synthetic or dataset.is_leaky:
        return
    file = split_file_name(dataset.digest)
    listing = (e.name for e in read_experiments(store)[0].values() if run_id in e.runs) if run_id else ()
    with contextlib.suppress(StopIteration):
        content = next(store.experiments.glob(f"*/{file}")).read_bytes() if dataset.is_draft else manifest_of(dataset)
        for name in {*names, *listing}:
            with contextlib.suppress(FileNotFoundError):  # the experiment has been removed
                write_atomic(folder_of(store, name) / file, content)


def stored_family(store: Store, spec: DatasetSpec, dataset: Dataset) -> str:
    """The data set's digest. Where release 0.1.0 gave this store the very same split and audio, it is that release's.

    So its runs are found again and can be resumed, unless today's rules would keep a leak out of them.
    """
    folds = range(1, getattr(spec, "folds", 1) + 1) if dataset.fold else [None]
    saved = [read_split(store, fold_digest(dataset.released_family, fold)) for fold in folds]
    if not dataset.released_family or not all(saved):
        return dataset.family
    from genre_engine.audio.survey import survey

    findings = survey(dataset.listing.tracks, processes=0)  # a process pool cannot start inside the TUI
    if any(facts.is_repaired for facts in findings.files.values()):
        return dataset.family
    with contextlib.suppress(InputError):
        for fold, rows in zip(folds, saved, strict=True):
            settled = divide(spec, dataset.listing, findings, fold)
            is_same = len(rows) == len(settled.tracks) and all(
                row["path"].endswith(track.name) and row["split"] == track.split
                for row, track in zip(rows, settled.tracks, strict=True)
            )
            # A leak that is known now must show on the runs, and so needs new ones.
            if not is_same or settled.bandwidth_hz or set(settled.caveats) - {NO_ARTISTS}:
                return dataset.family
        return dataset.released_family
    return dataset.family
