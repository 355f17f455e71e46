"""A data set's split, saved as a manifest with each experiment that uses it."""

import contextlib
from collections.abc import Iterable

from genre_engine.datasets.manifest import manifest_of
from genre_engine.datasets.tracks import Dataset
from genre_engine.files import write_atomic
from genretui.store.experiments import folder_of, read_experiments
from genretui.store.layout import Store


def save_split(store: Store, dataset: Dataset, names: Iterable[str], run_id: str = "") -> None:
    """For the named experiments, and any that lists the run.

    A draft's split is not known yet: another experiment may have it, and otherwise the worker saves it.
    """
    if not dataset.genres or dataset.synthetic or dataset.is_leaky:
        return
    file = f"split-{dataset.digest[:8]}.csv"
    listing = (e.name for e in read_experiments(store)[0].values() if run_id in e.runs) if run_id else ()
    with contextlib.suppress(StopIteration):
        content = next(store.experiments.glob(f"*/{file}")).read_bytes() if dataset.is_draft else manifest_of(dataset)
        for name in {*names, *listing}:
            with contextlib.suppress(FileNotFoundError):  # the experiment has been removed
                write_atomic(folder_of(store, name) / file, content)
