"""Pre-training runs as the weights of later runs, which must not be tested on what they heard. Free of torch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from genre_engine.datasets.tracks import Track, listed
from genre_engine.errors import InputError
from genretui.store.layout import Store
from genretui.store.runs import RunFolder

if TYPE_CHECKING:
    from genre_engine.audio.fingerprints import Fingerprints


def fingerprints_of(store: Store, run_id: str) -> "Fingerprints":
    """Of all that a finished pre-training run, and any that it started from, has heard."""
    from genre_engine.audio.fingerprints import Fingerprints

    folder = RunFolder(store, run_id)
    if not folder.path.exists():
        raise InputError(f"encoder.weights names the run {run_id}, which is not in {store.root}")
    record = folder.read()
    if record["kind"] != "pretraining":
        raise InputError(f"encoder.weights names the run {run_id}, which is no pre-training run")
    if record["status"] != "finished":
        raise InputError(f"the pre-training run {run_id} has not finished; wait for it, or resume it")
    try:
        return Fingerprints.read(folder.fingerprints)
    except Exception as error:
        raise folder.damaged(error, folder.fingerprints.name) from error


def refuse_if_any(heard: Sequence[Track], run_id: str) -> None:
    if heard:
        names = listed([track.name for track in heard])
        raise InputError(f"the pre-training run {run_id} heard test tracks, so a score would leak: {names}")
