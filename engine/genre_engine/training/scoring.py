"""Scores of predictions, with their intervals."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genre_engine.keys import keyed_generator
from genre_engine.training.chance import against_chance, balanced_accuracy

Counts = NDArray[np.int64]
_Z = 1.959964  # 95%
_RESAMPLES = 1000


def confusion_matrix(labels: Counts, predicted: Counts, genres: int) -> Counts:
    """Rows are true genres, columns predicted ones."""
    return np.bincount(labels * genres + predicted, minlength=genres**2).reshape(genres, genres)


def _ratio(part: Counts, whole: Counts) -> NDArray[np.float64]:
    return part / np.maximum(whole, 1)


def f1_by_genre(matrix: Counts) -> NDArray[np.float64]:
    return _ratio(2 * matrix.diagonal(), matrix.sum(0) + matrix.sum(1))


def _macro_f1(matrix: Counts) -> float:
    """Over the genres that are labelled or predicted at all, as in scikit-learn."""
    return float(f1_by_genre(matrix)[matrix.sum(0) + matrix.sum(1) > 0].mean())


def headline(matrix: Counts) -> dict[str, float]:
    return {
        "accuracy": float(matrix.trace() / matrix.sum()),
        "balanced_accuracy": balanced_accuracy(matrix.diagonal().tolist(), matrix.sum(1).tolist()),
        "macro_f1": _macro_f1(matrix),
    }


def wilson_interval(correct: int, total: int) -> list[float]:
    centre = correct + _Z**2 / 2
    reach = _Z * math.sqrt(correct * (total - correct) / total + _Z**2 / 4)
    return [max(0, (centre - reach) / (total + _Z**2)), min(1, (centre + reach) / (total + _Z**2))]


def _bootstrap_interval(matrix: Counts) -> list[float]:
    """Drawing tracks with replacement is drawing the matrix's cells in proportion to their counts."""
    cells, genres = matrix.nonzero(), np.eye(len(matrix))
    counts = keyed_generator("bootstrap").multinomial(matrix.sum(), matrix[cells] / matrix.sum(), _RESAMPLES)
    labelled, predicted = (genres[index] for index in cells)
    hits, met = counts @ (labelled * predicted), counts @ (labelled + predicted)
    scores = (2 * hits / met.clip(1)).sum(1) / (met > 0).sum(1)
    return [float(end) for end in np.quantile(scores, [0.025, 0.975])]


def scores_of(matrix: Counts, *, intervals: bool) -> dict[str, Any]:
    """Intervals assume independent items: true of tracks, not of one track's segments."""
    hits, support, chosen = matrix.diagonal(), matrix.sum(1), matrix.sum(0)
    scores: dict[str, Any] = {"count": int(matrix.sum()), **headline(matrix), **against_chance(matrix.tolist())}
    if intervals:
        scores["accuracy_interval"] = wilson_interval(int(hits.sum()), int(matrix.sum()))
        scores["macro_f1_interval"] = _bootstrap_interval(matrix)
    return scores | {
        "precision": _ratio(hits, chosen).tolist(),
        "recall": _ratio(hits, support).tolist(),
        "f1": f1_by_genre(matrix).tolist(),
        "confusion": matrix.tolist(),
    }
