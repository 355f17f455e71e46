"""Which clips of a track a run needs."""

from dataclasses import dataclass
from functools import cache

from genre_engine import SAMPLE_RATE
from genre_engine.audio.crops import random_start, segment_starts
from genre_engine.augment.draws import Step, draw_steps
from genre_engine.datasets.tracks import SPLITS, Track
from genre_engine.keys import keyed_bits
from genre_engine.spec.augments import AugmentSpec
from genre_engine.spec.encoders import SampleCnn
from genre_engine.spec.phrases import short_phrase
from genre_engine.spec.protocol import Score
from genre_engine.spec.run import RunSpec

_SEGMENT = 5 * SAMPLE_RATE


@dataclass(frozen=True)
class Clip:
    start: int
    steps: tuple[Step, ...] = ()

    @property
    def key(self) -> int:
        """With the track and the encoder, all that decides the clip's features."""
        return keyed_bits(self.start, *(ascii((s.kind, s.version, s.values, s.noise_key)) for s in self.steps))


def _span(track: Track, length: int) -> tuple[int, int]:
    """The start and the length of the part of its file that a track is."""
    if track.segment is None:
        return 0, length
    starts = segment_starts(length, _SEGMENT)
    return starts[min(track.segment, len(starts) - 1)], min(length, _SEGMENT)


def plain_segments(spec: RunSpec, track: Track, length: int) -> list[Clip]:
    offset, length = _span(track, length)
    return [Clip(offset + start) for start in segment_starts(length, spec.encoder.clip_samples)]


def clips_of(spec: RunSpec, track: Track, length: int, epoch: int = 0) -> list[Clip]:
    """Only training tracks are cropped at random and augmented. Each epoch goes on to the next views."""
    if track.split != "train":
        return plain_segments(spec, track, length)[: 1 if spec.score.chunks == "first" else None]
    key = track.digest if track.segment is None else f"{track.digest}#{track.segment}"
    if spec.train.crops == "segments" and not spec.is_pretraining:
        segments = plain_segments(spec, track, length)
        starts = {view: clip.start for view, clip in enumerate(segments, epoch * len(segments))}
    else:
        count, (offset, length) = 2 if spec.is_pretraining else spec.train.views, _span(track, length)
        views = range(epoch * count, (epoch + 1) * count)
        starts = {v: offset + random_start(length, spec.encoder.clip_samples, spec.seed, key, v) for v in views}
    return [Clip(start, draw_steps(spec.augment, spec.seed, key, view)) for view, start in starts.items()]


def parts_in(spec: RunSpec) -> dict[str, str]:
    """The split of each part that a run has. After the three splits come "test|" and each degradation's name."""
    return {split: split for split in SPLITS} | {f"test|{name}": "test" for name in _degradations(spec.score)}


@cache
def _degradations(score: Score) -> dict[str, AugmentSpec]:
    names = [short_phrase(one.table()) for one in score.degrade]  # two plug-ins' files may share a name
    return {n if names.count(n) == 1 else f"{n} #{at + 1}": score.degrade[at] for at, n in enumerate(names)}


def clips_in(spec: RunSpec, part: str, track: Track, length: int, epoch: int = 0) -> list[Clip]:
    """A degradation's draws are the same for every seed and cell, which therefore share its features."""
    clips, name = clips_of(spec, track, length, epoch), part.partition("|")[2]
    if not name:
        return clips
    effect = _degradations(spec.score)[name]
    return [Clip(c.start, draw_steps(effect, 0, track.digest, c.start, purpose="degrade")) for c in clips]


def caches_clips(spec: RunSpec) -> bool:
    """Whether any frozen work comes before what trains."""
    return not (spec.encoder.trains and isinstance(spec.encoder, SampleCnn))


def cached_clips(spec: RunSpec, part: str, track: Track, length: int) -> list[Clip]:
    """The clips that a run meets more than once. An encoder that trains meets no crop or effect twice."""
    if not spec.encoder.trains or (track.split != "train" and caches_clips(spec)):
        return clips_in(spec, part, track, length)
    return plain_segments(spec, track, length) if caches_clips(spec) and spec.train.crops == "segments" else []
