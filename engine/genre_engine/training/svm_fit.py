"""Fitting an SVM head to one run's features."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from genre_engine.heads.svm import fit_svm, svm_scores
from genre_engine.spec.heads import Svm, SvmSettings
from genre_engine.spec.run import RunSpec
from genre_engine.training.outcome import NotFinite, Outcome, Probabilities, log_softmax, scored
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
    balanced = spec.train.class_weight == "balanced"

    def votes(svm: Mapping[str, Tensor], part: str) -> Probabilities:
        blocks = [svm_scores(svm, (b - scaler["mean"]) * scaler["scale"]) for b in table.blocks(parts[part].rows)]
        return torch.cat(blocks).double().cpu().numpy()

    svm = fit_svm(spec.head, x, train.labels, balanced=balanced)
    found, truth = {"valid": votes(svm, "valid")}, (np.arange(len(valid.labels)), valid.labels)
    # Under a leaky split the validation clips are the test clips, so nothing is fitted to them.
    candidates = [1.0] if spec.dataset.is_leaky else _TEMPERATURES.tolist()
    temperature = max(candidates, key=lambda t: log_softmax(found["valid"] / t)[truth].mean())
    if isinstance(spec.head, Svm) and spec.head.refit:
        x = torch.cat([x, (table.take(valid.rows) - scaler["mean"]) * scaler["scale"]])
        svm = fit_svm(spec.head, x, np.concatenate([train.labels, valid.labels]), balanced=balanced)
    found |= {part: votes(svm, part) for part in scored(parts) if part != "valid"}
    weights = svm | scaler | {"temperature": torch.tensor(temperature, dtype=torch.float64)}
    return Outcome.of(weights, {part: own / temperature for part, own in found.items()}, parts, None)
