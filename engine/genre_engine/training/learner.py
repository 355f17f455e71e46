"""One neural head on a frozen encoder's features."""

import torch

from genre_engine.heads.networks import Network
from genre_engine.spec.heads import NetworkSpec
from genre_engine.spec.run import RunSpec
from genre_engine.training.table import FeatureTable, Parts
from genre_engine.training.trainee import Trainee


class Learner(Trainee):
    def __init__(self, spec: RunSpec, table: FeatureTable, parts: Parts) -> None:
        assert isinstance(spec.head, NetworkSpec)
        self.parts, self.network = parts, Network(spec.head, table.values.shape[1], table.genres)
        self.scaler = table.scaler(parts["train"].rows, standardize=spec.train.standardize)
        parameters, statistics = (vector.to(table.device) for vector in self.network.initial(spec.seed))
        tensors = {
            "parameters": parameters,
            "statistics": statistics,
            "first_moment": torch.zeros_like(parameters),
            "second_moment": torch.zeros_like(parameters),
            "kept_parameters": parameters.clone(),
            "kept_statistics": statistics.clone(),
        }
        super().__init__(spec, tensors)
