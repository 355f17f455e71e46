"""Each head on one core, on made-up features of the named data set's size."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
import torch

from benchmarks import sides
from benchmarks.inputs import DEMO, GTZAN, MANY_CELLS, MANY_GENRES, TEN_TIMES, TWO_GENRES, Inputs, spec_of
from benchmarks.peers import heads as peers
from benchmarks.peers.heads import Shape
from benchmarks.rows import API, Case, Row
from benchmarks.timing import once, warm
from genre_engine.compute import Compute
from genre_engine.heads.svm import fit_svm, svm_scores
from genre_engine.spec.heads import Svm
from genre_engine.training.epochs import train_epoch
from genre_engine.training.learner import Learner
from genre_engine.training.table import FeatureTable, Part

_SEGMENTS = "43,200 segments"  # nine tenths of FMA small
_SHAPES = {
    DEMO: Shape(5, 160, 40),
    MANY_CELLS: Shape(5, 160, 40),
    GTZAN: Shape(10, 3544, 2167),
    TEN_TIMES: Shape(10, 35_440, 21_670),
    MANY_GENRES: Shape(40, 3544, 2167),
    TWO_GENRES: Shape(2, 3544, 2167),
    _SEGMENTS: Shape(8, 43_200, 0, 128),
}
_MADE_UP = "The features are made up, of that data set's size. Both sides have one core."
_MOST_WHOLE = 10_000  # training clips of an SVM that is scored too, and whose peer is timed whole


def _shape(inputs: Inputs, name: str) -> Shape:
    return inputs.size(_SHAPES[name], _SHAPES[name]._replace(train=160, valid=40))


def _our_epoch(kind: str, shape: Shape, count: int, seconds: float) -> float:
    compute, (values, labels) = Compute("cpu", 1), shape.features()
    table = FeatureTable(torch.from_numpy(values), compute.device, shape.genres)
    rows = zip(("train", "valid"), np.split(np.arange(len(labels)), [shape.train]), strict=True)
    parts = {split: Part(own, np.ones_like(own), labels[own]) for split, own in rows}
    spec = spec_of(head={"kind": kind}, train={"lr_patience": 0})
    learners = [Learner(spec, table, parts) for _ in range(count)]
    return warm(lambda: list(train_epoch(learners, table, compute)), seconds) / count


@cache
def peer_epoch(inputs: Inputs, kind: str, shape: Shape) -> float:
    return sides.peer_on_one_core(peers.epoch_seconds, kind, shape, inputs.seconds)


def network(inputs: Inputs, kind: str, name: str, count: int) -> Iterator[Row]:
    shape = _shape(inputs, name)
    seconds = sides.ours(_our_epoch, kind, shape, inputs.size(count, min(count, 2)), inputs.seconds)
    feature = f"head, {kind}, {'alone' if count == 1 else f'{count} together'}"
    others = {"eager PyTorch, fused Adam": peer_epoch(inputs, kind, shape)}
    yield Row(feature, name, API, seconds, others, "epochs", note=_MADE_UP)


def _our_svm(shape: Shape) -> float:
    values, labels = shape.features()
    train, valid = torch.from_numpy(values).tensor_split([shape.train])

    def work() -> None:
        fitted = fit_svm(Svm(), train, labels[: shape.train], balanced=False)
        for block in valid.split(512) if shape.valid else ():
            svm_scores(fitted, block)

    return once(work) if shape.train > _MOST_WHOLE else warm(work, 0)


@cache
def peer_svm(shape: Shape) -> dict[str, float]:
    return sides.peer_on_one_core(peers.svm_seconds, shape)


def svm(inputs: Inputs, kind: str, name: str) -> Iterator[Row]:
    """Of the heads that first train `dense`, this is the rest."""
    shape = _shape(inputs, name)
    shape = shape._replace(width={"svm": shape.width, "svm-d128": 128, "svm-output": shape.genres}[kind])
    if _SHAPES[name].train > _MOST_WHOLE:
        shape = shape._replace(valid=0)
        feature, others = "fit", sides.peer_on_one_core(peers.svm_seconds_from_a_pair, shape)
    else:
        feature, others = "fit and validation", peer_svm(shape)
    yield Row(f"head, {kind}, the SVM's {feature}", name, API, sides.ours(_our_svm, shape), others, note=_MADE_UP)


def cases(inputs: Inputs) -> Iterator[Case]:
    for kind in ("linear", "mlp", "residual", "dense"):
        yield from (partial(network, inputs, kind, GTZAN, count) for count in (1, 28))
    for name, count in ((DEMO, 7), (TEN_TIMES, 4), (MANY_GENRES, 7), (TWO_GENRES, 7), (MANY_CELLS, 250)):
        yield partial(network, inputs, "mlp", name, count)
    yield from (partial(svm, inputs, kind, GTZAN) for kind in ("svm-d128", "svm-output"))
    yield from (partial(svm, inputs, "svm", name) for name in _SHAPES if name != MANY_CELLS)
