"""Encoders that train, on all cores: an epoch after the first, with its validation."""

from collections.abc import Iterator
from functools import cache, partial

from benchmarks import sides
from benchmarks.inputs import RANDOM_SAMPLECNN, Inputs, preset_of
from benchmarks.peers import encoders
from benchmarks.peers import training as peers
from benchmarks.rows import API, Case, Row
from benchmarks.timing import warm
from genre_engine.compute import Compute
from genre_engine.datasets.tracks import SPLITS, Dataset
from genre_engine.spec.base import Table
from genre_engine.training.clips import clips_of
from genre_engine.training.contrastive import Pretraining
from genre_engine.training.end_to_end import EndToEnd
from genre_engine.training.features import Features
from genretui import api

_IMAGES = {"head": {"kind": "dense"}, "train": {"crops": "segments", "optimizer": "rmsprop", "lr": 1e-4}}
_TUNED = {"image_size": peers.IMAGE_SIZE, "pool": "flatten"}
# A preset's sections, by the kind of encoder.
TRAINED = {
    "samplecnn": {"encoder": RANDOM_SAMPLECNN, "head": {"kind": "contrastive"}, "augment": {"kind": "clmr"}},
    "musicrecnet": _IMAGES | {"encoder": {"kind": "musicrecnet", "image_size": peers.IMAGE_SIZE}},
    "vgg16": _IMAGES | {"encoder": _TUNED | {"kind": "vgg16", "free_blocks": 1}},
    "efficientnetv2-b0": _IMAGES | {"encoder": _TUNED | {"kind": "efficientnetv2-b0", "free_blocks": 3}},
}
_NOTE = (
    "The peer has its inputs ready in memory, applies no effects, and is scaled from single batches. It runs frozen "
    "layers in every epoch, where genretui reads their output from the cache."
)


def sections_of(inputs: Inputs, kind: str, **train: object) -> Table:
    return TRAINED[kind] | {"train": TRAINED[kind].get("train", {}) | {"batch_size": _batch(inputs, kind)} | train}


def _batch(inputs: Inputs, kind: str) -> int:
    """In pre-training a track gives two clips."""
    return inputs.size(16 if kind == "samplecnn" else 32, 2)


def _ours(preset: api.Preset, most: int) -> tuple[float, int, int]:
    """The seconds of an epoch on so many training tracks, and its training and validation clips."""
    (run,), compute = api.plan(preset).runs, Compute("cpu", sides.CORES)
    parts = zip(map(run.dataset.part, SPLITS), (most, most // 2, 1), strict=True)
    dataset = Dataset(tuple(t for tracks, count in parts for t in tracks[:: max(1, len(tracks) // count)][:count]))
    kind = Pretraining if run.spec.is_pretraining else EndToEnd
    with compute.all_cores():
        trainee = kind(run.spec, dataset, Features(run.spec, run.weights, compute), lambda clips: None)
        seconds = warm(trainee.train_epoch, 0)
    train, valid = (sum(len(clips_of(run.spec, t, trainee.lengths[t])) for t in dataset.part(s)) for s in SPLITS[:2])
    return seconds, train, 0 if run.spec.is_pretraining else valid


@cache
def _peer_clip_seconds(inputs: Inputs, kind: str) -> dict[str, tuple[float, float]]:
    return {
        precision: sides.peer(peers.clip_seconds, kind, precision, _batch(inputs, kind), inputs.seconds)
        for precision in sides.peer(encoders.precisions)
    }


def peer_seconds(inputs: Inputs, kind: str, trained: int, scored: int) -> dict[str, float]:
    """For so many clips, by the peer's name."""
    return {
        f"eager PyTorch, {precision}": trained * training + scored * scoring
        for precision, (training, scoring) in _peer_clip_seconds(inputs, kind).items()
    }


def epoch(inputs: Inputs, kind: str) -> Iterator[Row]:
    preset = preset_of(dataset=inputs.table(inputs.music), **sections_of(inputs, kind))
    seconds, train, valid = sides.ours(_ours, preset, inputs.size(48, 2))
    others = {name: taken / train for name, taken in peer_seconds(inputs, kind, train, valid).items()}
    feature = "pre-training, with CLMR's chain" if kind == "samplecnn" else f"encoder, {kind}, training at 128 px"
    yield Row(feature, inputs.music, API, seconds / train, others, "clips", note=_NOTE)


def cases(inputs: Inputs) -> Iterator[Case]:
    return (partial(epoch, inputs, kind) for kind in TRAINED)
