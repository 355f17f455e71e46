"""What new runs will cost: time, by this machine's past speed, and disk."""

import math
import socket
from collections.abc import Sequence

from genre_engine import SAMPLE_RATE
from genre_engine.audio.room import BYTES_PER_SECOND, estimated_seconds
from genre_engine.datasets.tracks import SYNTHETIC_SECONDS
from genre_engine.spec.augments import Effect, always_applied, steps_of
from genre_engine.spec.encoders import sources_of
from genre_engine.spec.plugins import short_kind
from genre_engine.spec.run import RunSpec
from genre_engine.training.clips import caches_clips
from genretui.jobs.planner import PlannedRun
from genretui.jobs.tasks import encoder_key, grouped
from genretui.store.personal import recall, remember

# Lengths are unknown until tracks are decoded, and the public data sets' are 30 s.
_TRACK_SECONDS = 30
_START_SECONDS = 5


def _name() -> str:
    return f"speeds-{socket.gethostname()}"


def _encoding(spec: RunSpec) -> str:
    shape = [getattr(one, key, 0) for one in sources_of(spec.encoder) for key in ("model", "image_size", "free_blocks")]
    kinds = [short_kind(one.kind) for one in sources_of(spec.encoder)]
    return f"encode {kinds} {shape} {spec.train.device} {spec.train.precision}"


def _training(spec: RunSpec) -> str:
    return f"whole {_encoding(spec)}" if spec.encoder.trains else f"train {spec.network.head.kind} {spec.train.device}"


def _segments(run: PlannedRun, seconds: float) -> int:
    seconds = SYNTHETIC_SECONDS if run.dataset.synthetic or run.dataset.is_leaky else seconds
    return max(1, round(seconds * SAMPLE_RATE / run.spec.encoder.clip_samples - 0.3))


def _views(run: PlannedRun, seconds: float = _TRACK_SECONDS) -> int:
    if run.spec.is_pretraining:
        return 2
    return run.spec.train.views if run.spec.train.crops == "random" else _segments(run, seconds)


def _trained_clips(runs: Sequence[PlannedRun]) -> dict[str, float]:
    """By the kind of training. A head on frozen features usually stops early, so its epochs are not counted."""
    clips: dict[str, float] = {}
    for run in {run.spec.network: run for run in runs}.values():
        epochs, key = run.spec.train.epochs if run.spec.encoder.trains else 1, _training(run.spec)
        clips[key] = clips.get(key, 0) + len(run.dataset.part("train")) * _views(run) * epochs
    return clips


class Speeds:
    """Seconds for each clip that is encoded, and for each clip that a head is trained on."""

    def __init__(self) -> None:
        self._measured: dict[str, tuple[float, float]] = {}

    def _note(self, key: str, clips: float, seconds: float) -> None:
        before = self._measured.get(key, (0, 0))
        self._measured[key] = before[0] + clips, before[1] + seconds

    def note_encoding(self, spec: RunSpec, clips: int, seconds: float) -> None:
        self._note(_encoding(spec), clips, seconds)

    def note_training(self, runs: Sequence[PlannedRun], clips: int, seconds: float) -> None:
        """`clips` went through an encoder that trains; it may have stopped early, or been resumed."""
        for key, expected in _trained_clips(runs).items():
            if counted := clips if runs[0].spec.encoder.trains else expected:
                self._note(key, counted, seconds)

    def save(self) -> None:
        remember(_name(), recall(_name()) | {key: s / clips for key, (clips, s) in self._measured.items()})


def _passes(runs: Sequence[PlannedRun]) -> float:
    """Passes over the training crops: the clean one, and for each distinct effect its highest p."""
    shares: dict[object, float] = {}
    for augment in {run.spec.augment for run in runs}:
        effects = [step for step in steps_of(augment) if isinstance(step, Effect)]
        key = always_applied(augment)
        shares[key] = max(shares.get(key, 0), 1 - math.prod(1 - effect.p for effect in effects))
    return 1 + sum(shares.values())


def _encoded(runs: Sequence[PlannedRun], seconds: float = _TRACK_SECONDS) -> float:
    """The clips that runs with one encoder and one listing put in the feature cache, for tracks of this length."""
    first, dataset = runs[0], runs[0].dataset
    # Under cross-validation a track takes both roles.
    roles = {(track.name, track.split == "train") for one in {run.dataset for run in runs} for track in one.tracks}
    scored = len(roles) - (training := sum(is_training for _, is_training in roles))
    scored += len(dataset.part("test")) * len({one for run in runs for one in run.spec.score.degrade})
    if first.spec.encoder.trains:
        return (len(dataset.tracks) if first.spec.train.crops == "segments" else scored) * _segments(first, seconds)
    blocks = grouped(runs, lambda run: (run.spec.seed, run.spec.train.crops))
    views = sum(max(_views(run, seconds) for run in block) * _passes(block) for block in blocks)
    return scored * _segments(first, seconds) + training * views


def _sharing_features(runs: Sequence[PlannedRun]) -> list[list[PlannedRun]]:
    return grouped(runs, lambda run: (run.dataset.listing, encoder_key(run)))


def estimate_bytes(runs: Sequence[PlannedRun]) -> tuple[float, float]:
    """The decoded audio and the features that the runs keep in the cache."""
    seconds = {listing: estimated_seconds(listing.tracks) for listing in {run.dataset.listing for run in runs}}
    features = 0.0
    for group in _sharing_features(runs):
        listing = group[0].dataset.listing
        features += 4 * group[0].spec.encoder.cached_values * _encoded(group, seconds[listing] / len(listing.tracks))
    return BYTES_PER_SECOND * sum(seconds.values()), features


def estimate_seconds(runs: Sequence[PlannedRun]) -> float | None:
    """With an empty feature cache. None until this machine has run these encoders and some head."""
    past = recall(_name())
    any_head = max((cost for key, cost in past.items() if key.startswith("train ")), default=None)
    seconds: float = _START_SECONDS if runs else 0
    for group in _sharing_features(runs):
        first = group[0]
        work = _trained_clips(group) | ({_encoding(first.spec): _encoded(group)} if caches_clips(first.spec) else {})
        for key, amount in work.items():
            if (cost := past.get(key, any_head if key.startswith("train ") else None)) is None:
                return None
            seconds += amount * cost
    return seconds
