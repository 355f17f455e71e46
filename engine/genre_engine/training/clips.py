"""Which clips of a track a run needs."""

from dataclasses import dataclass

from genre_engine.audio.crops import random_start, segment_starts
from genre_engine.augment.draws import Step, draw_steps
from genre_engine.datasets.tracks import Track
from genre_engine.keys import keyed_bits
from genre_engine.spec.run import RunSpec


@dataclass(frozen=True)
class Clip:
    start: int
    steps: tuple[Step, ...] = ()

    @property
    def key(self) -> int:
        """With the track and the encoder, all that decides the clip's features."""
        return keyed_bits(self.start, *(ascii((s.kind, s.version, s.values, s.noise_key)) for s in self.steps))


def clips_of(spec: RunSpec, track: Track, length: int) -> list[Clip]:
    """Only training tracks are cropped at random and augmented."""
    size = spec.encoder.clip_samples
    if track.split != "train":
        return [Clip(start) for start in segment_starts(length, size)[: 1 if spec.score.chunks == "first" else None]]
    if spec.train.crops == "segments":
        starts = segment_starts(length, size)
    else:
        starts = [random_start(length, size, spec.seed, track.digest, view) for view in range(spec.train.views)]
    return [Clip(start, draw_steps(spec.augment, spec.seed, track.digest, i)) for i, start in enumerate(starts)]
