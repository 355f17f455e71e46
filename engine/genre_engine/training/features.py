"""The feature cache: a frozen encoder sees each distinct clip once.

A shard holds every clip of one track that one encoder has seen, as rows of (key, features).
"""

import hashlib
import io
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from genre_engine.audio.resident import ResidentAudio
from genre_engine.augment.batch import augment
from genre_engine.cache import cache_root, mark_used, read_shard, write_shard
from genre_engine.compute import Compute, batched
from genre_engine.datasets.findings import DECODER_VERSION
from genre_engine.datasets.tracks import Track
from genre_engine.encoders.load import load_encoder, precision_for
from genre_engine.gpu_errors import is_out_of_memory
from genre_engine.keys import digest
from genre_engine.spec.encoders import Handcrafted, PartSpec, sources_of
from genre_engine.spec.run import AUDIO_VERSION, RunSpec
from genre_engine.training.clips import Clip

Rows = NDArray[np.float32]
# Of a card's free memory. The rest is for activations, and for others.
_AUDIO_SHARE = 0.25


@dataclass
class _Request:
    track: Track
    missing: list[Clip]
    rows: list[Rows] = field(default_factory=list)


class Features:
    """The features of one frozen encoder, from the cache or made now."""

    def __init__(
        self,
        spec: RunSpec,
        weights_id: str,
        compute: Compute,
        source: PartSpec | None = None,
        stored: Path | None = None,
    ) -> None:
        """`source` is one of the run's, by default its first."""
        source = source or sources_of(spec.encoder)[0]
        self.compute = compute
        self.precision = precision_for(source, spec.train.precision, compute)
        self.encoder = load_encoder(source, weights_id, self.precision, compute, stored)
        self.batch = self.encoder.batch
        self._audio = ResidentAudio(compute.device, int(_AUDIO_SHARE * compute.free_bytes))
        self.encoded = 0  # clips that the cache lacked
        self._samples, self._normalize = spec.encoder.clip_samples, spec.dataset.normalize
        self._is_on_host = isinstance(source, Handcrafted)
        self._window = source.clip_samples
        # By the weights themselves, which a hub or --fresh may change under one name.
        self.weights_digest = hashlib.sha256(self.encoder.saved()).hexdigest()[:32] if self.encoder.state else None
        settings = source.table() | (dict.fromkeys(("weights", "model")) if self.weights_digest else {})
        versions = (source.version, AUDIO_VERSION, DECODER_VERSION, self.precision, compute.device.type)
        key = digest([settings, self.weights_digest, self._samples, self._normalize, versions])
        self._folder = cache_root() / "features" / key

    def prepare(self, wanted: Iterable[tuple[Track, Iterable[Clip]]]) -> Iterator[dict[int, Rows]]:
        """Encode what the cache lacks. Yields each track's features by clip key, in order."""
        waiting: deque[_Request] = deque()

        def missing() -> Iterator[tuple[_Request, Clip]]:
            for track, clips in wanted:
                known = self._read(track)
                request = _Request(track, [clip for clip in dict.fromkeys(clips) if clip.key not in known])
                waiting.append(request)
                yield from ((request, clip) for clip in request.missing)

        def complete() -> Iterator[dict[int, Rows]]:
            while waiting and len(waiting[0].rows) == len(waiting[0].missing):
                yield self._add(waiting.popleft())

        def encoded(batch: list[tuple[_Request, Clip]]) -> tuple[list[tuple[_Request, Clip]], Rows]:
            return batch, self.fresh([(request.track, clip) for request, clip in batch]).cpu().numpy()

        for batch, rows in self.compute.map(encoded, batched(missing(), self.batch), on_host=self._is_on_host):
            for (request, _), row in zip(batch, rows, strict=True):
                request.rows.append(row)
            self.encoded += len(batch)
            yield from complete()
        yield from complete()

    def of(self, track: Track, clips: Sequence[Clip]) -> Rows:
        """[clips, width], or for an encoder that trains, [clips, *the shape of its frozen part's output]."""
        known, keys = self._read(track), [clip.key for clip in clips]
        if not known.keys() >= set(keys):
            (made,) = self.prepare([(track, clips)])
            known |= made
        return np.stack([known[key] for key in keys])

    def _shard(self, track: Track) -> Path:
        return self._folder / f"{track.audio_key}.shard"

    def _read(self, track: Track) -> dict[int, Rows]:
        if not (stored := read_shard(path := self._shard(track))):
            return {}
        mark_used(path)
        shard = np.load(io.BytesIO(stored))
        return dict(zip(shard["key"].tolist(), shard["features"], strict=True))

    def _add(self, request: _Request) -> dict[int, Rows]:
        known = self._read(request.track)
        if request.rows:
            known.update(zip((clip.key for clip in request.missing), request.rows, strict=True))
            shard = np.empty(len(known), [("key", "<u8"), ("features", "<f4", request.rows[0].shape)])
            shard["key"], shard["features"] = np.fromiter(known, np.uint64), list(known.values())
            content = io.BytesIO()
            np.save(content, shard)
            write_shard(self._shard(request.track), content.getvalue())
        return known

    def fresh(self, batch: Sequence[tuple[Track, Clip]]) -> Tensor:
        """The clips' features on the device, past the cache."""
        while True:
            size = self.batch
            try:
                return torch.cat([self._forward(part, size) for part in batched(batch, size)])
            except RuntimeError as error:
                if size == 1 or not is_out_of_memory(error):
                    raise
                self.batch = min(self.batch, size // 2)
            self._audio.release()
            torch.cuda.empty_cache()

    @torch.inference_mode()
    def _forward(self, batch: Sequence[tuple[Track, Clip]], size: int) -> Tensor:
        """Batches are padded to one size, and a CPU augments clip by clip: no clip's bits depend on another."""
        crops = self._audio.crops([(track, clip.start) for track, clip in batch], self._samples, self._normalize)
        together, steps = 1 if self.compute.on_cpu else size, [clip.steps for _, clip in batch]
        parts = [augment(crops[at : at + together], steps[at : at + together]) for at in range(0, len(batch), together)]
        audio = functional.pad(torch.cat(parts), (0, 0, 0, size - len(batch)))
        if self._window == self._samples:
            return self.encoder.encode(audio)[: len(batch)]
        # Joined with an encoder that hears longer clips, it takes the mean of windows that cover one.
        starts = np.linspace(0, self._samples - self._window, math.ceil(self._samples / self._window)).astype(int)
        windows = [self.encoder.encode(audio[:, at : at + self._window].contiguous()) for at in starts]
        return torch.stack(windows).mean(0)[: len(batch)]
