"""A network that has finished training, and the outcome for each head that is built on it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from genre_engine.heads.networks import Network
from genre_engine.spec.heads import SvmOnHidden, SvmSettings
from genre_engine.spec.run import RunSpec
from genre_engine.training.outcome import Outcome, scored
from genre_engine.training.svm_fit import fit_and_score_svm
from genre_engine.training.table import FeatureTable, Parts


@dataclass
class Model:
    head: Network
    tensors: Mapping[str, Tensor]  # the head's, as a stack of one
    features: Callable[[str], Iterator[Tensor]]  # what the head gets for a split's clips, [clips, width] at a time
    before: Mapping[str, Tensor]  # whatever else was fitted on the way to those features
    parts: Parts
    epoch: int
    _hidden: dict[str, Tensor] = field(default_factory=dict)

    def _activations(self, split: str, *, hidden: bool) -> Tensor:
        """[clips, units or genres]."""
        if split not in self._hidden:
            blocks = [self.head.hidden(self.tensors, block.T[None], None) for block in self.features(split)]
            self._hidden[split] = torch.cat(blocks, 2)
        return (self._hidden[split] if hidden else self.head.out(self.tensors, self._hidden[split]))[0].T.contiguous()

    def outcome(self, spec: RunSpec) -> Outcome:
        """Nothing before this reads the test part."""
        weights = {name: tensor[0] for name, tensor in self.tensors.items()} | dict(self.before)
        if not isinstance(spec.head, SvmSettings):
            logits = {
                split: self._activations(split, hidden=False).double().cpu().numpy() for split in scored(self.parts)
            }
            return Outcome.of(weights, logits, self.parts, self.epoch)
        hidden = isinstance(spec.head, SvmOnHidden)
        values = torch.cat([self._activations(split, hidden=hidden) for split in self.parts])
        table = FeatureTable(values if hidden else values.softmax(1), values.device, self.head.linears["out"][0])
        rows = np.split(np.arange(len(values)), np.cumsum([len(part.rows) for part in self.parts.values()]))
        parts = {split: replace(part, rows=own) for (split, part), own in zip(self.parts.items(), rows, strict=False)}
        unscaled = replace(spec, train=spec.train.model_copy(update={"standardize": False}))
        svm = fit_and_score_svm(unscaled, table, parts)
        fitted = {f"svm.{name}": tensor for name, tensor in svm.weights.items()}
        return replace(svm, weights=weights | fitted, epoch=self.epoch)
