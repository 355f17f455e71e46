"""A trained head, and what it says about the validation and test tracks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from genre_engine.errors import InputError
from genre_engine.training.scoring import confusion_matrix, scores_of
from genre_engine.training.table import Parts

Probabilities = NDArray[np.float64]


class NotFinite(InputError):
    """NaN or infinity where a score would come from."""


def scored(parts: Parts) -> list[str]:
    return [name for name in parts if name != "train"]


def log_softmax(logits: Probabilities) -> Probabilities:
    shifted = logits - logits.max(1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(1, keepdims=True)))


@dataclass(frozen=True)
class Outcome:
    weights: Mapping[str, Tensor]
    probabilities: Mapping[str, Probabilities]  # [tracks, genres] for each scored split
    scores: list[dict[str, Any]]
    epoch: int | None  # the one whose weights these are

    @classmethod
    def of(
        cls,
        weights: Mapping[str, Tensor],
        logits: Mapping[str, Probabilities],
        parts: Parts,
        epoch: int | None,
    ) -> "Outcome":
        """A track's probabilities are the mean of its clips'."""
        by_track, scores = {}, []
        for name in logits:
            split, _, condition = name.partition("|")
            if not np.isfinite(logits[name]).all():
                under = f" under {condition}" * bool(condition)
                raise NotFinite(f"the head's outputs for the {split} tracks{under} are not finite")
            part, by_clip = parts[name], np.exp(log_softmax(logits[name]))
            by_track[name] = part.by_track(by_clip)
            units = {"track": (part.track_labels, by_track[name]), "segment": (part.labels, by_clip)}
            for unit, (labels, probabilities) in units.items():
                matrix = confusion_matrix(labels, probabilities.argmax(1), by_clip.shape[1])
                place = {"split": split, "unit": unit, "condition": condition or "clean"}
                scores.append(place | scores_of(matrix, intervals=unit == "track"))
        return cls(weights, {name: rows for name, rows in by_track.items() if "|" not in name}, scores, epoch)
