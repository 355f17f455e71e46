"""A finished run, put together again from its weights, for new audio."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from genre_engine.audio.cache import decoded
from genre_engine.compute import batched
from genre_engine.datasets.tracks import Track
from genre_engine.errors import InputError
from genre_engine.heads.networks import Network
from genre_engine.heads.svm import svm_scores
from genre_engine.spec.heads import NetworkSpec, Svm, SvmOnHidden, SvmSettings
from genre_engine.spec.run import RunSpec
from genre_engine.training.clips import Clip, caches_clips, clips_of
from genre_engine.training.feature_set import FeatureSet
from genre_engine.training.outcome import Probabilities, log_softmax


def _under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _svm_logits(svm: Mapping[str, Tensor], x: Tensor) -> Tensor:
    return svm_scores(svm, (x - svm["mean"]) * svm["scale"]).double() / svm["temperature"]


class Classifier:
    def __init__(self, spec: RunSpec, weights: Mapping[str, Tensor], genres: int, features: FeatureSet) -> None:
        self._spec, self._genres, self._features, self._device = spec, genres, features, features.compute.device
        self._weights = {name: tensor.to(self._device) for name, tensor in weights.items()}
        self._free = None
        if make := features.first.encoder.free:
            self._free = make().eval().to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            self._free.load_state_dict(_under("encoder.", weights))

    def _clips(self, track: Track) -> list[Clip]:
        return clips_of(self._spec, track._replace(split="valid"), len(decoded(track)))

    def _encoded(self, track: Track) -> Tensor:
        clips, first = self._clips(track), self._features.first
        if self._free is None:
            return torch.from_numpy(self._features.of(self._spec.encoder, track, clips)).to(self._device)
        blocks = []
        for batch in batched(clips, 4 * first.batch):
            if caches_clips(self._spec):
                rows = torch.from_numpy(first.of(track, batch)).to(self._device)
            else:
                rows = first.fresh([(track, clip) for clip in batch])
            with first.compute.autocast(first.precision):
                blocks.append(self._free(rows))
        return torch.cat(blocks)

    def _logits(self, x: Tensor) -> Tensor:
        head, weights, shape = self._spec.head, self._weights, self._spec.network.head
        if isinstance(head, Svm):
            return _svm_logits(weights, x)
        assert isinstance(shape, NetworkSpec)
        x = x if self._free else (x - weights["mean"]) * weights["scale"]
        network, stack = Network(shape, x.shape[1], self._genres), {name: t[None] for name, t in weights.items()}
        hidden = network.hidden(stack, x.T[None], None)
        if isinstance(head, SvmOnHidden):
            return _svm_logits(_under("svm.", weights), hidden[0].T)
        logits = network.out(stack, hidden)[0].T
        return _svm_logits(_under("svm.", weights), logits.softmax(1)) if isinstance(head, SvmSettings) else logits

    def probabilities(self, tracks: Sequence[Track]) -> Iterator[Probabilities | str]:
        """For each track, the mean over its chunks, as for a test track; or why it has none."""
        for some in batched(tracks, 32):
            with contextlib.suppress(InputError):  # the track at fault meets it again below
                for source in self._features.sources.values() if caches_clips(self._spec) else ():
                    for _ in source.prepare((track, self._clips(track)) for track in some):
                        pass
            yield from map(self._probabilities, some)

    def _probabilities(self, track: Track) -> Probabilities | str:
        try:
            with torch.no_grad(), self._features.compute.all_cores():
                logits = self._logits(self._encoded(track)).double().cpu().numpy()
        except InputError as error:
            return f"cannot be encoded ({error})"
        return np.exp(log_softmax(logits)).mean(0) if np.isfinite(logits).all() else "gives outputs that are not finite"
