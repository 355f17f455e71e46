"""Weights that were trained here, whose later runs must not be tested on the same audio. Free of torch."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from genre_engine.datasets.digests import file_digest
from genre_engine.datasets.tracks import Track, listed
from genre_engine.errors import InputError
from genre_engine.keys import RUN_ID
from genre_engine.spec.base import settings_of
from genre_engine.spec.encoders import EncoderSpec, SampleCnn, parts_of
from genretui.store.layout import Store
from genretui.store.runs import DamagedRun, RunFolder

if TYPE_CHECKING:
    from genre_engine.audio.fingerprints import Fingerprints


def trained_weights(encoder: EncoderSpec) -> Iterator[str]:
    """The run ids and the files among its weights, which may have been trained here."""
    named = settings_of(SampleCnn)["weights"].names
    return (part.weights for part in parts_of(encoder) if isinstance(part, SampleCnn) and part.weights not in named)


def fingerprints_of(store: Store, weights: str, carried: bytes | None = None) -> "Fingerprints | None":
    """Of all the audio that a pre-training run or a weights file was trained on, or None if a file does not say.

    `carried` has those that were found when the weights were loaded.
    """
    from genre_engine.audio.fingerprints import Fingerprints, fingerprints_in

    if RUN_ID.fullmatch(weights):
        return _of_run(store, weights)
    if content := carried or fingerprints_in(Path(weights)):
        try:
            return Fingerprints.read(content)
        except ValueError as error:
            raise InputError(f"{weights} is damaged: {error}") from None
    source = _run_with_weights(store, Path(weights))
    return _of_run(store, source) if source else None


def _run_with_weights(store: Store, file: Path) -> str | None:
    """The pre-training run that the file was copied from, for weights from before they carried fingerprints."""
    for found in store.root.glob("*/fingerprints.safetensors"):
        try:
            own = RunFolder(store, found.parent.name).weights
            if own.stat().st_size == file.stat().st_size and file_digest(own) == file_digest(file):
                return found.parent.name
        except (DamagedRun, OSError):
            continue
    return None


def _of_run(store: Store, run_id: str) -> "Fingerprints":
    from genre_engine.audio.fingerprints import Fingerprints

    folder = RunFolder(store, run_id)
    if not folder.path.exists():
        raise InputError(f"encoder.weights names the run {run_id}, which is not in {store.root}")
    record = folder.read_verified()
    if record["kind"] != "pretraining":
        raise InputError(f"encoder.weights names the run {run_id}, which is no pre-training run")
    if record["status"] != "finished":
        raise InputError(f"the pre-training run {run_id} has not finished; wait for it, or resume it")
    try:
        return Fingerprints.read(folder.fingerprints.read_bytes())
    except (OSError, ValueError) as error:
        raise folder.damaged(error, folder.fingerprints.name) from error


def refuse_if_any(heard: Sequence[Track], weights: str) -> None:
    if heard:
        origin = f"the pre-training run {weights}" if RUN_ID.fullmatch(weights) else f"the training of {weights}"
        raise InputError(f"{origin} heard test tracks, so a score would leak: {listed([t.name for t in heard])}")
