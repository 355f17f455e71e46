"""One neural head in training: its tensors, its schedule, and its checkpoint."""

import json
import math
from dataclasses import asdict, dataclass, field

import safetensors.torch
import torch

from genre_engine.heads.networks import Network
from genre_engine.spec.heads import Svm
from genre_engine.spec.run import RunSpec
from genre_engine.training.table import FeatureTable, Parts

Epoch = dict[str, float]


@dataclass
class Schedule:
    lr: float
    epoch: int = 0
    lowest_loss: float = math.inf
    stalled: int = 0  # epochs since the lowest validation loss
    kept_epoch: int = 0
    kept_rank: list[float] = field(default_factory=list)


class Learner:
    def __init__(self, spec: RunSpec, table: FeatureTable, parts: Parts) -> None:
        assert not isinstance(spec.head, Svm)
        self.spec, self.parts = spec, parts
        self.network = Network(spec.head, table.values.shape[1], table.genres)
        self.scaler = table.scaler(parts["train"].rows, standardize=spec.train.standardize)
        self.schedule = Schedule(spec.train.lr)
        parameters, statistics = (vector.to(table.device) for vector in self.network.initial(spec.seed))
        # No tensor here is changed in place: an epoch replaces them.
        self.tensors = {
            "parameters": parameters,
            "statistics": statistics,
            "first_moment": torch.zeros_like(parameters),
            "second_moment": torch.zeros_like(parameters),
            "kept_parameters": parameters,
            "kept_statistics": statistics,
        }

    @property
    def done(self) -> bool:
        train, schedule = self.spec.train, self.schedule
        return schedule.epoch >= train.epochs or (train.early_stopping and schedule.stalled >= train.patience)

    @property
    def progress(self) -> float:
        """A guess from 0 to 1, as if no better validation loss were to come."""
        train, schedule = self.spec.train, self.schedule
        last = schedule.epoch - schedule.stalled + train.patience if train.early_stopping else train.epochs
        return schedule.epoch / min(last, train.epochs)

    def close_epoch(self, epoch: Epoch) -> None:
        """Keep the weights if they are the best on validation, and move the schedule on."""
        train, schedule = self.spec.train, self.schedule
        schedule.epoch += 1
        rank = [epoch[f"valid_{train.select_by}"], -epoch["valid_loss"]]
        if rank > schedule.kept_rank or not train.early_stopping:
            schedule.kept_epoch, schedule.kept_rank = schedule.epoch, rank
            self.tensors |= {f"kept_{name}": self.tensors[name].clone() for name in ("parameters", "statistics")}
        schedule.stalled = 0 if epoch["valid_loss"] < schedule.lowest_loss else schedule.stalled + 1
        schedule.lowest_loss = min(schedule.lowest_loss, epoch["valid_loss"])
        if train.lr_patience and schedule.stalled and schedule.stalled % train.lr_patience == 0:
            schedule.lr /= 10

    def checkpoint(self) -> bytes:
        schedule = bytearray(json.dumps(asdict(self.schedule)).encode())
        tensors = {name: tensor.cpu().clone() for name, tensor in self.tensors.items()}
        return safetensors.torch.save(tensors | {"schedule": torch.frombuffer(schedule, dtype=torch.uint8)})

    def restore(self, checkpoint: bytes) -> None:
        """Go on from a checkpoint. A damaged one raises `safetensors.SafetensorError` and changes nothing."""
        saved = safetensors.torch.load(checkpoint)
        self.schedule = Schedule(**json.loads(saved["schedule"].numpy().tobytes()))
        self.tensors = {name: saved[name].to(tensor.device) for name, tensor in self.tensors.items()}
