"""How often `compare` is wrong, in simulated studies of 27 cells and a baseline: python -m benchmarks.verdicts"""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from scipy.special import ndtr, ndtri

from benchmarks.bench import report
from genretui.analysis.comparison import Row, judge
from genretui.analysis.statistics import estimate

CELLS, TRACKS = 28, 290


@dataclass(frozen=True)
class World:
    """A track is right where a sum of normal draws is positive. These are their deviations."""

    seeds: int = 3
    seed: float = 0.08  # of one run on all tracks: about 2 points of accuracy
    artist: float = 0.25  # of one cell on one artist's tracks, in every seed
    artists: int = 70


def study(rng: np.random.Generator, world: World, gain: float = 0) -> tuple[Row, list[Row]]:
    """The headline and the other rows. The first cell after the baseline is truly better by `gain`."""
    groups = np.unique(rng.choice(world.artists, TRACKS, p=rng.dirichlet([2] * world.artists)), return_inverse=True)[1]
    ease = 0.35 + rng.normal(0, 0.7, world.artists)[groups] + rng.normal(0, 0.7, TRACKS)
    sums = ease + rng.normal(0, world.artist, (CELLS, 1, world.artists))[..., groups]
    sums = sums + rng.normal(0, world.seed, (CELLS, world.seeds, 1)) + rng.normal(0, 0.35, (CELLS, world.seeds, TRACKS))
    deviation = np.sqrt(0.7**2 * 2 + world.artist**2 + world.seed**2 + 0.35**2)
    sums[1] += deviation * ndtri(ndtr(0.35 / deviation) + gain) - 0.35
    seeds = dict.fromkeys(range(world.seeds))
    rows = [
        Row(SimpleNamespace(by_seed=seeds, correct=c, is_random=True), (), c, estimate(c, groups))
        for c in (sums > 0).astype(float)
    ]
    for row in rows:
        row.baseline = rows[0]
    # Validation is other tracks, so with no true effect its choice is as good as any.
    judge(rows, rows[1], groups)
    return rows[1], rows[2:]


def rates(world: World, studies: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    null = [study(rng, world) for _ in range(studies)]
    smallest = float(np.median([headline.gain.smallest_gain for headline, _ in null]))
    return {
        "headline better": np.mean([headline.verdict == "better" for headline, _ in null]),
        "any other better": np.mean([any(row.verdict == "better" for row in others) for _, others in null]),
        "smallest gain": smallest,
        "found": np.mean([study(rng, world, smallest)[0].verdict == "better" for _ in range(studies)]),
    }


if __name__ == "__main__":
    for world in (
        World(),
        World(seeds=2),
        World(seeds=5),
        World(seeds=10),
        World(seed=0.2),
        World(seed=0, artist=0),
        World(artists=20),
    ):
        report(str(world), ", ".join(f"{name} {value:.1%}" for name, value in rates(world, 1000).items()))
