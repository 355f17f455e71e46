"""The features that a group of runs needs, each clip once, and where each run finds its own."""

import tempfile
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from genre_engine.audio.cache import decoded
from genre_engine.cache import cache_root
from genre_engine.datasets.tracks import SPLITS, Dataset, Track
from genre_engine.spec.run import RunSpec
from genre_engine.training.clips import Clip, cached_clips, parts_in
from genre_engine.training.feature_set import FeatureSet
from genre_engine.transfer import sent

Indices = NDArray[np.int64]
# Feature values taken from the table at once, outside a training step.
_CPU_BLOCK, _CUDA_BLOCK = 1 << 18, 1 << 20


@dataclass(frozen=True)
class Part:
    """The clips of one split, track by track."""

    rows: Indices  # of the table
    counts: Indices  # clips of each track
    track_labels: Indices

    @cached_property
    def labels(self) -> Indices:
        return np.repeat(self.track_labels, self.counts)

    def by_track(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """[clips, n] → the mean over each track's clips."""
        return np.add.reduceat(values, np.cumsum(self.counts) - self.counts) / self.counts[:, None]


Parts = Mapping[str, Part]  # by the names of `parts_in`


@dataclass(frozen=True)
class FeatureTable:
    values: Tensor  # [rows, width], on the device if there is room
    device: torch.device
    genres: int

    def take(self, rows: Indices) -> Tensor:
        """[*rows.shape, width], on the device."""
        taken = self.values.index_select(0, sent(rows.ravel(), self.values.device))
        return sent(taken, self.device).view(*rows.shape, -1)

    def blocks(self, rows: Indices) -> Iterator[Tensor]:
        size = max(16, (_CPU_BLOCK if self.device.type == "cpu" else _CUDA_BLOCK) // self.values.shape[1])
        return (self.take(rows[at : at + size]) for at in range(0, len(rows), size))

    def scaler(self, rows: Indices, *, standardize: bool) -> dict[str, Tensor]:
        """The "mean" to subtract and the "scale" to multiply by, from the training rows."""
        if not standardize:
            mean = torch.zeros(self.values.shape[1], device=self.device)
            return {"mean": mean, "scale": mean + 1}
        mean = torch.stack([block.double().sum(0) for block in self.blocks(rows)]).sum(0) / len(rows)
        squares = torch.stack([(block - mean).square().sum(0) for block in self.blocks(rows)]).sum(0)
        deviation = (squares / len(rows)).sqrt()
        # A unit that is dead, or nearly so, in training would explode on the first clip that wakes it.
        floor = (1e-3 * deviation.mean()).clamp_min(1e-12)
        return {"mean": mean.float(), "scale": torch.where(deviation > floor, 1 / deviation, 0).float()}


def labels_of(dataset: Dataset, split: str) -> Indices:
    numbers = {genre: number for number, genre in enumerate(dataset.genres)}
    return np.array([numbers[track.genre] for track in dataset.part(split)])


def recipe_of(spec: RunSpec) -> tuple[Hashable, Hashable]:
    """With the encoder, what decides a run's training clips, and what decides its others."""
    return (spec.augment, spec.seed, spec.train.crops, spec.train.views), spec.score


def distinct_clips(specs: Sequence[RunSpec], track: Track) -> tuple[list[Clip], list[dict[str, list[int]]]]:
    """The clips that any of the runs needs of a track, and for each run, each part's positions among them."""
    length = len(decoded(track))
    positions: dict[Clip, int] = {}
    by_recipe: dict[object, dict[str, list[int]]] = {}
    each = []
    for spec in specs:
        recipe = recipe_of(spec)[track.split != "train"]
        if recipe not in by_recipe:
            by_recipe[recipe] = {
                part: [positions.setdefault(clip, len(positions)) for clip in cached_clips(spec, part, track, length)]
                for part, split in parts_in(spec).items()
                if split == track.split
            }
        each.append(by_recipe[recipe])
    return list(positions), each


def gather(
    dataset: Dataset, specs: Sequence[RunSpec], features: FeatureSet, tick: Callable[[], None] = lambda: None
) -> tuple[FeatureTable, list[Parts]]:
    """For runs with one encoder, the table and each one's parts. `tick` is called for each track, and may raise.

    The table is a mapped file without a name, so the kernel can page it out and nothing is left behind.
    """
    parts: list[dict[str, Part]] = [{} for _ in specs]
    written = 0
    cache_root().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_root()) as file:
        for split in SPLITS:
            tracks = dataset.part(split)
            rows: list[dict[str, list[Indices]]] = [{} for _ in specs]
            for track in tracks:
                tick()
                clips, each = distinct_clips(specs, track)
                file.write(features.of(specs[0].encoder, track, clips).tobytes())
                for run_rows, positions in zip(rows, each, strict=True):
                    for part, own in positions.items():
                        run_rows.setdefault(part, []).append(np.add(own, written))
                written += len(clips)
            labels = labels_of(dataset, split)
            for run_parts, run_rows in zip(parts, rows, strict=True):
                for part, by_track in run_rows.items():
                    run_parts[part] = Part(np.concatenate(by_track), np.array([len(r) for r in by_track]), labels)
        file.flush()
        values = torch.from_numpy(np.memmap(file, np.float32, "c").reshape(written, -1))
    device = features.compute.device
    if values.nbytes < features.compute.free_bytes / 2:
        values = values.to(device)
    return FeatureTable(values, device, len(dataset.genres)), list(parts)
