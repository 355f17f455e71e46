"""Runs as keyed tasks. Any worker may claim any task, and doing one twice does no harm."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from genre_engine.datasets.tracks import Track
from genre_engine.keys import digest
from genretui.jobs.planner import PlannedRun

Stage = Literal["load", "decode", "encode", "train"]
STAGES: tuple[Stage, ...] = ("load", "decode", "encode", "train")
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
        """In the unit of its stage's progress: encoders, tracks, tracks, runs."""
        return 1 if self.stage == "load" else len(self.tracks or self.runs)


def encoder_key(run: PlannedRun) -> Hashable:
    """Runs with one key share their features."""
    return run.spec.encoder, run.weights, run.spec.train.precision, run.spec.dataset.normalize


def grouped(runs: Iterable[PlannedRun], key: Callable[[PlannedRun], Hashable]) -> list[list[PlannedRun]]:
    groups: dict[Hashable, list[PlannedRun]] = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    return list(groups.values())


def _task(stage: Stage, runs: Sequence[PlannedRun], tracks: Sequence[Track], after: Iterable[Task]) -> Task:
    key = digest([stage, [run.id for run in runs], [track.name for track in tracks]], 16)
    return Task(stage, key, runs, tracks, frozenset(task.key for task in after))


def tasks_for(runs: Sequence[PlannedRun]) -> list[Task]:
    """In working order: seed by seed, so that a whole grid has scores early."""
    tasks: list[Task] = []
    for same_data in grouped(runs, lambda run: run.dataset.digest):
        # In digest order each shard has the same mix of cheap and dear tracks, which keeps the ETA steady.
        tracks = sorted(same_data[0].dataset.tracks, key=lambda track: track.digest)
        encoders = grouped(same_data, encoder_key)
        loads = [_task("load", same_encoder, (), ()) for same_encoder in encoders]
        decode = _task("decode", same_data, tracks, loads)
        tasks += [*loads, decode]
        for same_encoder in encoders:
            encodes = [decode]
            for block in grouped(same_encoder, lambda run: run.spec.seed):
                shards = [tracks[at : at + _SHARD_TRACKS] for at in range(0, len(tracks), _SHARD_TRACKS)]
                # Seeds share their validation and test clips, so each waits for the one before it.
                encodes = [_task("encode", block, shard, encodes) for shard in shards]
                tasks += encodes
                for heads in grouped(block, lambda run: run.spec.head):
                    groups = (heads[at : at + _GROUP_RUNS] for at in range(0, len(heads), _GROUP_RUNS))
                    tasks += [_task("train", group, (), encodes) for group in groups]
    return tasks
