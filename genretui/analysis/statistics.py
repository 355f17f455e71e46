"""How sure a mean over seeds and tracks is. docs/comparing.md has the method and its measured error rates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

Values = NDArray[np.float64]
LEVEL, POWER = 0.05, 0.8
# The variance of one seed's mean, and its degrees of freedom.
SeedNoise = tuple[float, float]
# A cell's own seed variance is believed only where it is this many times its table's.
_OUTLYING = 4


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


def estimate(values: Values, groups: NDArray[np.intp], shared: SeedNoise | None = None) -> Estimate:
    """The mean of [seeds, tracks], by a jackknife over seeds and one over `groups`, which numbers each track's.

    Each has the noise of single predictions in it, which is counted once (Cameron, Gelbach and Miller, 2011).
    """
    seeds, tracks = values.shape
    sizes, mean = np.bincount(groups), float(values.mean())
    sums = np.stack([np.bincount(groups, row) for row in values])
    without = (mean * tracks - sums.mean(0)) / np.maximum(1, tracks - sizes)
    # One more track each way, or four tracks gained and none lost would pass for certainty.
    by_groups = (len(sizes) - 1) * float(without.var()) + 2 / tracks**2
    variance, doubt = by_groups, by_groups**2 / max(1, tracks**2 / (sizes**2).sum() - 1)
    if seeds > 1:
        noise, freedom = float(values.mean(1).var(ddof=1)), float(seeds - 1)
        if shared and noise < _OUTLYING * shared[0]:
            noise, freedom = shared
        residuals = sums - sums.mean(0) - np.outer(values.mean(1) - mean, sizes)
        twice = float((residuals**2).sum()) / (seeds - 1) / tracks**2
        if noise > twice:
            variance, doubt = variance + (noise - twice) / seeds, doubt + (noise / seeds) ** 2 / freedom
    return Estimate(mean, variance**0.5, max(1, variance**2 / doubt))  # Satterthwaite's


def shared_noise(means: Values) -> SeedNoise | None:
    """Of the difference between two cells, from the [cells, seeds] means of a whole table."""
    freedom = (means.shape[0] - 1) * (means.shape[1] - 1)
    residuals = means - means.mean(0) - means.mean(1, keepdims=True) + means.mean()
    return (2 * float((residuals**2).sum()) / freedom, freedom) if freedom else None


def holm(p_values: Sequence[float]) -> list[float]:
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1)).clip(0, 1)
    return list(adjusted.tolist())


def verdict(difference: float, p_value: float) -> str:
    return "can't tell" if p_value >= LEVEL else "better" if difference > 0 else "worse"
