"""Settings that are each allowed, but not together."""

from collections.abc import Iterator, Sequence

from genre_engine.keys import RUN_ID
from genre_engine.spec.encoders import PRETRAINED, Joined, SampleCnn
from genre_engine.spec.heads import Svm
from genre_engine.spec.problems import Problem
from genre_engine.spec.run import RunSpec


def wants_pretraining(run: RunSpec) -> bool:
    return isinstance(run.encoder, SampleCnn) and run.encoder.weights == PRETRAINED


def _within(run: RunSpec) -> Iterator[Problem]:
    if isinstance(run.encoder, Joined):
        weights = {part.weights for part in run.encoder.parts if isinstance(part, SampleCnn)}
        if any(part.trains for part in run.encoder.parts):
            yield Problem("encoder.parts", "must all be frozen")
        if PRETRAINED in weights or len(list(filter(RUN_ID.fullmatch, weights))) > 1:
            yield Problem("encoder.parts", "may take the weights of one pre-training run, by its id")
    if isinstance(run.head, Svm) and run.head.refit and run.dataset.is_leaky:
        yield Problem("head.refit", 'must be false, since under "shuffled-segments" validation is the test')
    if run.dataset.is_leaky and getattr(run.dataset, "folds", 1) > 1:
        yield Problem("dataset.folds", 'must be 1, since the split is "shuffled-segments"')
    if run.is_pretraining:
        if not isinstance(run.encoder, SampleCnn):
            yield Problem("encoder.kind", f'is "{run.encoder.kind}", but the contrastive head needs "samplecnn"')
        if wants_pretraining(run):
            yield Problem("encoder.weights", f'is "{PRETRAINED}" for the pre-training itself; give it "random"')
        if run.dataset.is_leaky:
            yield Problem("dataset.split", 'is "shuffled-segments", which has no training tracks to pre-train on')
    elif not run.dataset.has_labels:
        yield Problem(
            "head.kind", f'must be "contrastive", since a data set of kind "{run.dataset.kind}" has no labels'
        )
    elif run.encoder.trains and isinstance(run.head, Svm):
        yield Problem("head.kind", f'is "svm", which cannot train {run.encoder.kind}; use "svm-d128" or "svm-output"')


def conflicts(runs: Sequence[RunSpec], *, is_whole: bool) -> list[Problem]:
    """`is_whole` says that no run of the preset is missing through another problem."""
    found = [problem for run in runs for problem in _within(run)]
    if is_whole and any(map(wants_pretraining, runs)) and not any(run.is_pretraining for run in runs):
        advice = 'add a [[variant]] with head.kind = "contrastive", or give a pre-training run\'s id'
        found.append(Problem("encoder.weights", f'is "{PRETRAINED}", but this preset has no pre-training; {advice}'))
    return found
