"""CLMR's chain on one core, against its peers: python -m benchmarks.effects GTZAN

The peers are in the dependency group "peers".
"""

import random
import sys
import time
import warnings
from collections.abc import Callable

import numpy as np
import torch

from benchmarks import baseline
from benchmarks.bench import report, scratch, with_variables
from benchmarks.encoder import real_clips
from genre_engine import SAMPLE_RATE
from genre_engine.augment.batch import augment
from genre_engine.augment.draws import draw_steps
from genre_engine.spec.augments import Chain, Clmr, Pitch
from genretui.jobs.submit import WORKER_VARIABLES

Effect = Callable[[np.ndarray], object]
SHARED = Chain(chain=tuple(step for step in Clmr.steps if step.kind not in ("delay", "reverb")))


def ours(spec: object) -> Effect:
    def apply(clips: np.ndarray) -> None:
        for view, clip in enumerate(clips):
            augment(torch.from_numpy(clip[None]), [draw_steps(spec, 0, "track", view)])

    return apply


def audiomentations(only_pitch: bool) -> Effect:
    import audiomentations as peer
    import pedalboard

    def delay(clip: np.ndarray, _: int) -> np.ndarray:
        lag = random.randrange(200, 500, 50) * SAMPLE_RATE // 1000
        return (clip + 0.5 * np.pad(clip[:-lag], (lag, 0))) / 2

    def reverb(clip: np.ndarray, rate: int) -> np.ndarray:
        return pedalboard.Reverb(random.random(), random.random(), random.random())(clip, rate)

    order = {"min_rolloff": 12, "max_rolloff": 12, "p": 1}
    steps = [
        peer.PolarityInversion(p=0.8),
        peer.AddGaussianSNR(40, 80, p=0.01),
        peer.Gain(-20, -1, p=0.3),
        peer.OneOf([peer.HighPassFilter(200, 1200, **order), peer.LowPassFilter(2200, 4000, **order)], p=0.8),
        peer.Lambda(delay, p=0.3),
        peer.PitchShift(-7, 7, p=0.6),
        peer.Lambda(reverb, p=0.6),
    ]
    chain = peer.PitchShift(-7, 7, p=1) if only_pitch else peer.Compose(steps)
    return lambda clips: [chain(clip, SAMPLE_RATE) for clip in clips]


def torch_audiomentations() -> Effect:
    import torch_audiomentations as peer

    filters = [peer.HighPassFilter(200, 1200, p=1), peer.LowPassFilter(2200, 4000, p=1)]
    steps = [
        peer.PolarityInversion(p=0.8),
        peer.AddColoredNoise(40, 80, 0, 0, p=0.01),
        peer.Gain(-20, -1, p=0.3),
        peer.OneOf(filters, p=0.8),
        peer.PitchShift(-7, 7, p=0.6, sample_rate=SAMPLE_RATE),
    ]
    chain = peer.Compose(steps)
    return lambda clips: [chain(batch[:, None], SAMPLE_RATE) for batch in torch.from_numpy(clips).split(8)]


def rate_of(clips: np.ndarray, make: Callable[..., Effect], *arguments: object) -> float:
    warnings.simplefilter("ignore")
    random.seed(0), torch.manual_seed(0)
    apply = make(*arguments)
    apply(clips[:16])
    began = time.perf_counter()
    apply(clips)
    return len(clips) / (time.perf_counter() - began)


def main(gtzan: str) -> None:
    clips = real_clips(gtzan)
    for name, spec, peer in (
        ("the whole chain; audiomentations with pedalboard", Clmr(), (audiomentations, False)),
        ("pitch alone; audiomentations", Pitch(), (audiomentations, True)),
        ("without delay and reverb; torch-audiomentations", SHARED, (torch_audiomentations,)),
    ):
        with with_variables(WORKER_VARIABLES):
            own, theirs = (baseline.apart(rate_of, clips, *side) for side in ((ours, spec), peer))
        report(name, f"{own:.0f} against {theirs:.0f} clips/s: {own / theirs:.1f}×")


if __name__ == "__main__":
    with scratch():
        main(sys.argv[1])
