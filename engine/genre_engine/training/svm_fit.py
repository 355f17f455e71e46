"""Fitting an SVM head to one run's features."""

import numpy as np
import torch

from genre_engine.heads.svm import fit_svm, svm_scores
from genre_engine.spec.heads import SvmSettings
from genre_engine.spec.run import RunSpec
from genre_engine.training.outcome import SCORED, NotFinite, Outcome, log_softmax
from genre_engine.training.table import FeatureTable, Parts

_TEMPERATURES = np.geomspace(0.1, 10, 41)


def fit_and_score_svm(spec: RunSpec, table: FeatureTable, parts: Parts) -> Outcome:
    """Probabilities are a softmax of the SVM's votes, at the temperature that suits the validation clips."""
    assert isinstance(spec.head, SvmSettings)
    train, valid = parts["train"], parts["valid"]
    scaler = table.scaler(train.rows, standardize=spec.train.standardize)
    x = table.take(train.rows).sub_(scaler["mean"]).mul_(scaler["scale"])
    if not x.isfinite().all():
        raise NotFinite("the training features are not finite")
    svm = fit_svm(spec.head, x, train.labels, balanced=spec.train.class_weight == "balanced")
    votes = {}
    for split in SCORED:
        blocks = [svm_scores(svm, (b - scaler["mean"]) * scaler["scale"]) for b in table.blocks(parts[split].rows)]
        votes[split] = torch.cat(blocks).double().cpu().numpy()
    truth = np.arange(len(valid.labels)), valid.labels
    temperature = max(_TEMPERATURES, key=lambda t: log_softmax(votes["valid"] / t)[truth].mean())
    weights = svm | scaler | {"temperature": torch.tensor(temperature)}
    return Outcome.of(weights, {split: v / temperature for split, v in votes.items()}, parts, None)
