"""A blind ABX test: X is the original or the augmented take, at random."""

import math
import secrets

# Fixed beforehand, since stopping on a lucky streak would prove nothing.
TRIALS = 12
_SIGNIFICANCE = 0.05


class Abx:
    def __init__(self) -> None:
        self.answered = self.correct = 0
        self.hidden = secrets.randbelow(2)

    @property
    def is_over(self) -> bool:
        return self.answered >= TRIALS

    def answer(self, side: int) -> None:
        if not self.is_over:
            self.answered, self.correct = self.answered + 1, self.correct + (side == self.hidden)
            self.hidden = secrets.randbelow(2)

    @property
    def chance(self) -> float:
        """Of doing this well or better by guessing."""
        ways = sum(math.comb(self.answered, hits) for hits in range(self.correct, self.answered + 1))
        return ways / (1 << self.answered)

    @property
    def verdict(self) -> str:
        finding = "You can hear it" if self.chance < _SIGNIFICANCE else "No evidence that you can hear it"
        return f"{finding}: {self.correct} of {self.answered} right, p = {self.chance:.2g}."
