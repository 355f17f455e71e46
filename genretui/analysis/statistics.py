"""How sure a mean over seeds and tracks is. docs/comparing.md has the method and its measured error rates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

Values = NDArray[np.float64]
LEVEL, POWER = 0.05, 0.8
# Two or three seeds may agree by luck. So their variance is moderated, as if two more seeds had shown six times the
# variance that the noise of single predictions alone would cause, up to a deviation of 7 points.
# benchmarks/verdicts.py measures the error rates.
_PRIOR_FREEDOM, _PRIOR_RATIO, _LARGEST_PRIOR = 2, 6, 0.07


@dataclass(frozen=True)
class Estimate:
    mean: float
    error: float
    freedom: float

    @property
    def interval(self) -> tuple[float, float]:
        reach = float(stdtrit(self.freedom, 1 - LEVEL / 2)) * self.error
        return self.mean - reach, self.mean + reach

    @property
    def p_value(self) -> float:
        return 2 * float(stdtr(self.freedom, -abs(self.mean) / self.error))

    @property
    def smallest_gain(self) -> float:
        """The true difference that the test would find with the chance `POWER`."""
        return float(stdtrit(self.freedom, 1 - LEVEL / 2) + stdtrit(self.freedom, POWER)) * self.error


def estimate(values: Values, groups: NDArray[np.intp], heaviest: float = 1) -> Estimate:
    """The mean of [seeds, tracks], by a jackknife over seeds and one over `groups`, which numbers each track's.

    Each has the noise of single predictions in it, which is counted once (Cameron, Gelbach and Miller, 2011).
    `heaviest` is the largest weight by which a track's values were multiplied.
    """
    seeds, tracks = values.shape
    sizes, mean = np.bincount(groups), float(values.mean())
    sums = np.stack([np.bincount(groups, row) for row in values])
    without = (mean * tracks - sums.mean(0)) / np.maximum(1, tracks - sizes)
    # One more track each way, or four tracks gained and none lost would pass for certainty.
    by_groups = (len(sizes) - 1) * float(without.var()) + 2 * (heaviest / tracks) ** 2
    variance, doubt = by_groups, by_groups**2 / max(1, tracks**2 / (sizes**2).sum() - 1)
    if seeds > 1:
        residuals = sums - sums.mean(0) - np.outer(values.mean(1) - mean, sizes)
        twice = float((residuals**2).sum()) / (seeds - 1) / tracks**2
        freedom, prior = seeds - 1 + _PRIOR_FREEDOM, min(_PRIOR_RATIO * twice, (heaviest * _LARGEST_PRIOR) ** 2)
        noise = ((seeds - 1) * float(values.mean(1).var(ddof=1)) + _PRIOR_FREEDOM * prior) / freedom
        variance, doubt = variance + max(0, noise - twice) / seeds, doubt + (noise / seeds) ** 2 / freedom
    return Estimate(mean, variance**0.5, max(1, variance**2 / doubt))  # Satterthwaite's


def holm(p_values: Sequence[float]) -> list[float]:
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1)).clip(0, 1)
    return list(adjusted.tolist())


def verdict(difference: float, p_value: float) -> str:
    return "can't tell" if p_value >= LEVEL else "better" if difference > 0 else "worse"
