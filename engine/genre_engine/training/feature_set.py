"""A run's features: one encoder's, one layer's of them, or several encoders' side by side."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from genre_engine.compute import Compute
from genre_engine.datasets.tracks import Track
from genre_engine.encoders.layers import columns
from genre_engine.encoders.weights import JOINT
from genre_engine.spec.encoders import EncoderSpec, Layered, parts_of, source_of, sources_of
from genre_engine.spec.run import RunSpec
from genre_engine.training.clips import Clip
from genre_engine.training.features import Features, Rows


class FeatureSet:
    """It serves every encoder spec that has the same sources. `stored` has a copy of each one's weights, or None."""

    def __init__(self, spec: RunSpec, weights_id: str, compute: Compute, stored: Sequence[Path | None] = ()) -> None:
        sources, self.compute = sources_of(spec.encoder), compute
        self.sources = {
            source: Features(spec, own_id, compute, source, file)
            for source, own_id, file in zip(
                sources, weights_id.split(JOINT), stored or [None] * len(sources), strict=True
            )
        }
        self.first = self.sources[sources[0]]

    @property
    def precision(self) -> str:
        return min(features.precision for features in self.sources.values())

    def of(self, encoder: EncoderSpec, track: Track, clips: Sequence[Clip]) -> Rows:
        whole, rows = {source: features.of(track, clips) for source, features in self.sources.items()}, []
        for part in parts_of(encoder):
            source = source_of(part)
            widths = self.sources[source].encoder.widths
            rows.append(
                whole[source][:, columns(widths, part.layer, part.pool)] if isinstance(part, Layered) else whole[source]
            )
        return np.concatenate(rows, 1)
