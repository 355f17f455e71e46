"""Runs as keyed tasks. Any worker may claim any task, and doing one twice does no harm."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from genre_engine.datasets.tracks import Track
from genre_engine.keys import digest
from genre_engine.spec.encoders import sources_of
from genre_engine.training.clips import caches_clips
from genretui.jobs.planner import PlannedRun

Stage = Literal["load", "decode", "encode", "pretrain", "train"]
STAGES: tuple[Stage, ...] = ("load", "decode", "encode", "pretrain", "train")
_SHARD_TRACKS = 64
_GROUP_RUNS = 64


@dataclass(frozen=True)
class Task:
    stage: Stage
    key: str
    runs: Sequence[PlannedRun]
    tracks: Sequence[Track] = ()
    after: frozenset[str] = frozenset()

    @property
    def size(self) -> int:
        """In the unit of its stage's progress: encoders, tracks, tracks, runs, runs."""
        return 1 if self.stage == "load" else len(self.tracks or self.runs)


def encoder_key(run: PlannedRun) -> Hashable:
    """Runs with one key share their features."""
    return sources_of(run.spec.encoder), run.weights, run.spec.train.precision, run.spec.dataset.normalize


def grouped(runs: Iterable[PlannedRun], key: Callable[[PlannedRun], Hashable]) -> list[list[PlannedRun]]:
    groups: dict[Hashable, list[PlannedRun]] = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    return list(groups.values())


def _task(stage: Stage, runs: Sequence[PlannedRun], tracks: Sequence[Track], after: Iterable[Task]) -> Task:
    key = digest([stage, [run.id for run in runs], [track.name for track in tracks]], 16)
    return Task(stage, key, runs, tracks, frozenset(task.key for task in after))


def _training_key(run: PlannedRun) -> Hashable:
    """Heads of one shape on a frozen encoder train together. An encoder that trains is one task."""
    return run.spec.network if run.spec.encoder.trains else (run.spec.encoder, run.spec.network.head)


def tasks_for(runs: Sequence[PlannedRun]) -> list[Task]:
    """In working order: pre-training before the runs that start from it."""
    parents = {run.parent for run in runs}
    first = _tasks([run for run in runs if run.id in parents], [])
    return first + _tasks([run for run in runs if run.id not in parents], first)


def _tasks(runs: Sequence[PlannedRun], earlier: Sequence[Task]) -> list[Task]:
    """Encoder by encoder, so that each is loaded once, and seed by seed, so that a whole grid has scores early."""
    tasks: list[Task] = []
    decodes = {task.runs[0].dataset.listing: task for task in earlier if task.stage == "decode"}
    encodes: list[Task] = []
    for same_encoder in grouped(runs, encoder_key):
        # An idle worker would otherwise load the next encoder, and drop it to help with this one's clips.
        tasks.append(load := _task("load", same_encoder, (), [*earlier, *encodes]))
        for same_data in grouped(same_encoder, lambda run: run.dataset.digest):
            listing = same_data[0].dataset.listing
            # In digest order each shard has the same mix of cheap and dear tracks, which keeps the ETA steady.
            tracks = sorted(listing.tracks, key=lambda track: track.digest)
            if listing not in decodes:
                sharing = [run for run in runs if run.dataset.listing is listing]
                tasks.append(decodes.setdefault(listing, _task("decode", sharing, tracks, [load])))
            encodes = [load, decodes[listing]]
            for block in grouped(same_data, lambda run: run.spec.seed):
                if caches_clips(block[0].spec):
                    shards = [tracks[at : at + _SHARD_TRACKS] for at in range(0, len(tracks), _SHARD_TRACKS)]
                    # Seeds share their validation and test clips, so each waits for the one before it.
                    encodes = [_task("encode", block, shard, encodes) for shard in shards]
                    tasks += encodes
                tasks += _training_tasks(block, encodes)
    return tasks


def _training_tasks(runs: Sequence[PlannedRun], after: Sequence[Task]) -> Iterator[Task]:
    for alike in grouped(runs, _training_key):
        stage: Stage = "pretrain" if alike[0].spec.is_pretraining else "train"
        networks = grouped(alike, lambda run: run.spec.network)
        for at in range(0, len(networks), _GROUP_RUNS):
            yield _task(stage, [run for network in networks[at : at + _GROUP_RUNS] for run in network], (), after)
