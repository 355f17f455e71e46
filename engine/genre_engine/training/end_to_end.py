"""Training an encoder and a head on labels, with new crops and effects in each epoch."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from genre_engine.datasets.tracks import Dataset
from genre_engine.heads.networks import Network
from genre_engine.spec.encoders import SampleCnn
from genre_engine.spec.heads import NetworkSpec
from genre_engine.spec.run import RunSpec
from genre_engine.training.clips import clips_in, clips_of, parts_in
from genre_engine.training.epochs import batches_of, curve_points, step_inputs
from genre_engine.training.features import Features
from genre_engine.training.model import Model
from genre_engine.training.outcome import NotFinite
from genre_engine.training.table import Part, labels_of
from genre_engine.training.trainee import KEPT, Epoch, fault_in
from genre_engine.training.whole import Clips, Tick, WholeTrainee

_SAMPLECNN_DROPOUT = 0.5


class _Head(nn.Module):
    """A stack of one. Its parameters are apart, since joining their gradients into a vector would cost a copy."""

    def __init__(self, network: Network, seed: int) -> None:
        super().__init__()
        parameters, statistics = network.initial(seed)
        self.network, self.statistics = network, nn.Buffer(statistics[None])
        self.weights = nn.ParameterList(view.clone() for view in network.parameters.views(parameters[None]).values())

    def named(self) -> dict[str, Tensor]:
        weights = dict(zip(self.network.parameters.shapes, self.weights, strict=True))
        return weights | self.network.statistics.views(self.statistics)

    def forward(self, features: Tensor, masks: Tensor | None) -> Tensor:
        return self.network.logits(self.named(), features.T[None], masks)[0].T


class EndToEnd(WholeTrainee):
    def __init__(self, spec: RunSpec, dataset: Dataset, features: Features, tick: Tick) -> None:
        assert isinstance(spec.head, NetworkSpec)
        super().__init__(spec, dataset, features, tick)
        self.parts = {part: self._part(split) for part, split in parts_in(spec).items()}
        width = next(self.evaluated(self._clips("valid")[:1])).shape[1]
        self.modules["head"] = self._head = _Head(Network(spec.head, width, len(dataset.genres)), spec.seed)
        self.gather_tensors()
        self._weights = list(self.modules.state_dict())
        self.tensors |= {KEPT + name: self.tensors[name].clone() for name in self._weights}

    def _clips(self, part: str, epoch: int = 0) -> Clips:
        tracks = self.dataset.part(parts_in(self.spec)[part])
        return [(t, clip) for t in tracks for clip in clips_in(self.spec, part, t, self.lengths[t], epoch)]

    def _part(self, split: str) -> Part:
        tracks = self.dataset.part(split)
        counts = np.array([len(clips_of(self.spec, track, self.lengths[track])) for track in tracks])
        return Part(np.arange(counts.sum()), counts, labels_of(self.dataset, split))

    def batches(self, epoch: int) -> Iterator[Clips]:
        clips = self._clips("train", epoch)
        return ([clips[index] for index in batch] for batch in batches_of(self.spec, len(clips), epoch))

    def _loss(self, inputs: Tensor, targets: Tensor, shares: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        features = self.encoded(inputs)
        if isinstance(self.spec.encoder, SampleCnn):
            features = functional.dropout(features, _SAMPLECNN_DROPOUT)
        logits = self._head(features, masks)
        return functional.cross_entropy(logits, targets, reduction="none") @ shares, logits

    def train_epoch(self) -> Epoch | NotFinite:
        epoch, labels = self.schedule.epoch, self.parts["train"].labels
        batches = batches_of(self.spec, len(labels), epoch)
        givens = step_inputs(self.spec, self._head.network, labels, batches, epoch, self.device)
        self.compile_if_it_pays(len(labels))
        seen = self.steps(self._loss, givens, len(batches))
        valid = torch.cat([self._head(features, None).detach() for features in self.evaluated(self._clips("valid"))])
        (point,) = curve_points([self.schedule], self.parts, seen[None], np.concatenate(batches), valid[None])
        self.share_of_epoch = 0
        if not (fault := fault_in(point)):
            self.close_epoch(point)
        return fault or point

    def kept_model(self) -> Model:
        """It takes the kept weights back, so training cannot go on."""
        for name in self._weights:
            self.tensors[name].copy_(self.tensors[KEPT + name])

        def features(split: str) -> Iterator[Tensor]:
            return self.evaluated(self._clips(split))

        head = {name: tensor.detach() for name, tensor in self._head.named().items()}
        encoder = {name: self.tensors[name] for name in self._weights if name.startswith("encoder.")}
        return Model(self._head.network, head, features, encoder, self.parts, self.schedule.kept_epoch)
