"""Each effect on one core, with its default settings and new draws for each clip."""

import itertools
from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from benchmarks import sides
from benchmarks.inputs import Inputs
from benchmarks.peers import effects as peers
from benchmarks.rows import API, Case, Row
from benchmarks.timing import warm
from genre_engine.augment.draws import draw_steps
from genre_engine.spec.encoders import SampleCnn
from genre_engine.spec.run import KINDS

EFFECTS = [kind for kind in KINDS["augment"] if kind != "none"]


def _ours(kind: str, clips: np.ndarray, seconds: float) -> float:
    """Clip by clip, as a lane does it."""
    import torch

    from genre_engine.augment.batch import augment

    spec, views = KINDS["augment"][kind](p=1), itertools.count()

    @torch.inference_mode()
    def work() -> None:
        for clip in clips:
            augment(torch.from_numpy(clip[None]), [draw_steps(spec, 0, "track", next(views))])

    return warm(work, seconds) / len(clips)


@cache
def peer_seconds(inputs: Inputs, kind: str) -> dict[str, float]:
    """For a clip on one core, by the peer's name."""
    return sides.peer_on_one_core(peers.clip_seconds, kind, inputs.clips(SampleCnn.clip_samples), inputs.seconds)


def effect(inputs: Inputs, kind: str) -> Iterator[Row]:
    seconds = sides.ours(_ours, kind, inputs.clips(SampleCnn.clip_samples), inputs.seconds)
    name, note = f"{inputs.music}, 2.7 s clips, one core", peers.NOTES.get(kind, "")
    yield Row(f"effect, {kind}", name, API, seconds, peer_seconds(inputs, kind), "clips", note=note)


def cases(inputs: Inputs) -> Iterator[Case]:
    return (partial(effect, inputs, kind) for kind in EFFECTS)
