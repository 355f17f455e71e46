"""Scores that hold up when the classes are unequal, and what guessing would get. Listing runs uses it, so no NumPy."""

import math
from collections.abc import Sequence
from typing import Any

_Z = 1.644854  # one-sided, at 5%


def balanced_accuracy(hits: Sequence[float], support: Sequence[float]) -> float:
    """The mean recall over the classes that have any item, as in scikit-learn."""
    recalls = [hit / count for hit, count in zip(hits, support, strict=True) if count]
    return math.fsum(recalls) / len(recalls)


def against_chance(confusion: Sequence[Sequence[float]]) -> dict[str, Any]:
    """`chance` is the accuracy of always naming the commonest class.

    Any guesser has an expected balanced accuracy of 1 over the number of classes. `beats_chance` is a test against
    that, with the larger of two variances: that of guessing evenly, and that of guessing as often as this model does.
    """
    support, predicted = [sum(row) for row in confusion], [sum(column) for column in zip(*confusion, strict=True)]
    present, total = [at for at, count in enumerate(support) if count], sum(support)
    score = balanced_accuracy([row[at] for at, row in enumerate(confusion)], support)
    even = 1 / max(2, len(present))
    variance = max(
        sum(share * (1 - share) / support[at] for at, share in zip(present, shares, strict=True))
        for shares in ([even] * len(present), [predicted[at] / total for at in present])
    )
    beats_chance = score - even > _Z * math.sqrt(variance) / len(present)
    return {"balanced_accuracy": score, "chance": max(support) / total, "beats_chance": beats_chance}
