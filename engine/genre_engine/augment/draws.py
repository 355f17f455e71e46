"""What an augmentation does to one clip, decided by (seed, track, view, step of the chain) alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from genre_engine.keys import Place, keyed_bits, keyed_uniform
from genre_engine.spec.augments import AugmentSpec, Effect, steps_of


@dataclass(frozen=True)
class Step:
    """One effect with its drawn values. Equal steps give equal audio, whatever p or cell they came from."""

    kind: str
    version: int
    values: tuple[tuple[str, Any], ...]  # numbers, except for a plug-in
    noise_key: int


def draw_steps(
    augment: AugmentSpec, seed: int, track: str, view: int, *, always: bool = False, purpose: str = "augment"
) -> tuple[Step, ...]:
    """The steps whose draw u is under their p, so the clips of a low p are among those of a higher one."""
    return tuple(_drawn(steps_of(augment), (seed, purpose, track, view), always))


def _drawn(chain: Sequence[object], outer: tuple[Place, ...], always: bool) -> Iterator[Step]:
    for index, effect in enumerate(chain):
        where = (*outer, index)
        if not isinstance(effect, Effect) or not (always or keyed_uniform(*where) < effect.p):
            continue
        if effect.steps:
            yield from _drawn(effect.steps, where, always)
        else:
            values = effect.draw(partial(keyed_uniform, *where, "value"))
            noise_key = keyed_bits(*where, "noise") if effect.uses_noise else 0
            yield Step(effect.kind, effect.version, tuple(values.items()), noise_key)
