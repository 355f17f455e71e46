"""Each frozen encoder on all cores, from the audio cache to the feature cache."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cache, partial

import numpy as np

from benchmarks import baseline, sides
from benchmarks.inputs import RANDOM_SAMPLECNN, Inputs, spec_of
from benchmarks.peers import encoders as peers
from benchmarks.peers import handcrafted
from benchmarks.rows import API, Case, Row
from benchmarks.timing import warm
from genre_engine.cache import clear
from genre_engine.compute import Compute
from genre_engine.datasets.tracks import Track
from genre_engine.encoders.weights import weights_id
from genre_engine.training.clips import Clip
from genre_engine.training.features import Features

FROZEN = {
    "samplecnn": RANDOM_SAMPLECNN,
    "efficientnetv2-b0": {"kind": "efficientnetv2-b0"},
    "vgg16": {"kind": "vgg16"},
    "handcrafted": {"kind": "handcrafted"},
    "timm": {"kind": "timm", "model": "resnet18.a1_in1k", "weights": "random"},
    "transformers": {"kind": "transformers", "model": "openai/whisper-base"},
}
_CLIPS_OF_A_TRACK = 4
_NOTE = (
    "The peer has its clips in memory, keeps no features, and takes its best batch size and precision. Its Whisper "
    "hears just the clip, as genretui's does. The peak is the time that the network's products would take at the "
    "rate of one large product."
)


def _ours(kind: str, precision: str, tracks: Sequence[Track], seconds: float) -> tuple[float, str, np.ndarray]:
    """The seconds for a clip, the precision, and the features of each track's start."""
    spec, starts = spec_of(encoder=FROZEN[kind], train={"precision": precision}), itertools.count()
    features = Features(spec, weights_id(spec.encoder), Compute("cpu", sides.CORES))
    clear(["features"])

    def work() -> None:
        clips = [Clip(next(starts)) for _ in range(_CLIPS_OF_A_TRACK)]
        list(features.prepare((track, clips) for track in tracks))

    taken = warm(work, seconds) / len(tracks) / _CLIPS_OF_A_TRACK
    return taken, features.precision, np.concatenate([features.of(track, [Clip(0)]) for track in tracks])


@cache
def _plain_samplecnn(inputs: Inputs) -> tuple[np.ndarray, float, int]:
    return sides.peer(baseline.time_encoder, np.tile(inputs.clips(baseline.CLIP), (inputs.size(4, 1), 1)))


@cache
def peer_timings(inputs: Inputs, kind: str) -> list[peers.Timing]:
    """In each precision, fastest first."""
    clips, timings = inputs.clips(spec_of(encoder=FROZEN[kind]).encoder.clip_samples), []
    if kind == "handcrafted":
        return [peers.Timing(sides.peer_on_each_core(handcrafted.clip_seconds, clips, inputs.seconds), "fp32", 1)]
    for precision in sides.peer(peers.precisions):
        if (kind, precision) == ("samplecnn", "fp32"):
            _, rate, batch = _plain_samplecnn(inputs)
            timings.append(peers.Timing(1 / rate, precision, batch))
        else:
            timings.append(sides.peer(peers.timing, kind, precision, clips, 2 * inputs.seconds))
    return sorted(timings)


@cache
def _operation_seconds(inputs: Inputs, precision: str) -> float:
    return sides.peer_on_each_core(peers.operation_seconds, precision, inputs.seconds)


def encoder(inputs: Inputs, kind: str, asked: str) -> Iterator[Row]:
    seconds, precision, features = sides.ours(_ours, kind, asked, inputs.sample, 4 * inputs.seconds)
    library, details = "librosa on each core" if kind == "handcrafted" else "eager PyTorch", []
    timings = [one for one in peer_timings(inputs, kind) if precision == "bf16" or one.precision == "fp32"]
    operations = max(one.operations for one in timings)
    if least := operations and operations * _operation_seconds(inputs, precision):
        details.append(f"{least / seconds:.0%} of the cores' peak")
    if kind == "samplecnn":
        exact = _plain_samplecnn(inputs)[0][: len(features)]
        errors = np.abs(features - exact) / (exact - exact.mean(0)).std()
        details.append(f"error {np.sqrt(np.mean(errors**2)):.1e} of the spread, at most {errors.max():.1e}")
    name, detail = f"encoder, {FROZEN[kind].get('model', kind)}, {precision}", "; ".join(details)
    others = {f"{library}, {one.precision}": one.seconds for one in timings}
    yield Row(name, inputs.music, API, seconds, others, "clips", note=_NOTE, detail=detail, least_seconds=least)


def cases(inputs: Inputs) -> Iterator[Case]:
    yield partial(encoder, inputs, "samplecnn", "fp32")
    yield from (partial(encoder, inputs, kind, "auto") for kind in FROZEN)
