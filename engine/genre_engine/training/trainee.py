"""Anything that trains epoch by epoch: its tensors, its schedule, and its checkpoint."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

import safetensors.torch
import torch
from torch import Tensor

from genre_engine.checksums import checksum
from genre_engine.spec.run import RunSpec
from genre_engine.training.outcome import NotFinite

Epoch = dict[str, float]
KEPT = "kept_"


class DamagedCheckpoint(Exception):
    """A checkpoint that is not as it was written."""


def _checksum_of(tensors: Mapping[str, Tensor]) -> int:
    return checksum(*(part for name in sorted(tensors) for part in (name.encode(), tensors[name].numpy().tobytes())))


@dataclass
class Schedule:
    lr: float
    epoch: int = 0
    lowest_loss: float = math.inf
    stalled: int = 0  # epochs since the lowest validation loss
    kept_epoch: int = 0
    kept_rank: list[float] = field(default_factory=list)


def fault_in(epoch: Epoch) -> NotFinite | None:
    if math.isfinite(epoch["train_loss"] + epoch.get("valid_loss", 0)):
        return None
    return NotFinite(f"the loss is NaN or infinite in epoch {epoch['epoch']}; try a lower train.lr")


class Trainee:
    """For each of `tensors` that has a twin named with `KEPT`, that twin is its value in the best epoch."""

    def __init__(self, spec: RunSpec, tensors: dict[str, Tensor]) -> None:
        self.spec, self.tensors, self.schedule = spec, tensors, Schedule(spec.train.lr)
        self._saved_epoch = 0

    @property
    def is_saved(self) -> bool:
        """Whether the last checkpoint has every finished epoch."""
        return self._saved_epoch == self.schedule.epoch

    @property
    def done(self) -> bool:
        train, schedule = self.spec.train, self.schedule
        return schedule.epoch >= train.epochs or (train.early_stopping and schedule.stalled >= train.patience)

    @property
    def progress(self) -> float:
        """A guess from 0 to 1, as if no better validation loss were to come."""
        train, schedule = self.spec.train, self.schedule
        stops = train.early_stopping and not self.spec.is_pretraining
        last = schedule.epoch - schedule.stalled + train.patience if stops else train.epochs
        return schedule.epoch / min(last, train.epochs)

    def close_epoch(self, epoch: Epoch) -> None:
        """Keep the weights if they are the best on validation, and move the schedule on."""
        train, schedule = self.spec.train, self.schedule
        schedule.epoch += 1
        rank = [epoch[f"valid_{train.for_classes(are_unequal=False).select_by}"], -epoch["valid_loss"]]
        if rank > schedule.kept_rank or not train.early_stopping:
            schedule.kept_epoch, schedule.kept_rank = schedule.epoch, rank
            twins = [name for name in self.tensors if name.startswith(KEPT)]
            self.tensors |= {name: self.tensors[name.removeprefix(KEPT)].clone() for name in twins}
        schedule.stalled = 0 if epoch["valid_loss"] < schedule.lowest_loss else schedule.stalled + 1
        schedule.lowest_loss = min(schedule.lowest_loss, epoch["valid_loss"])
        if train.lr_patience and schedule.stalled and schedule.stalled % train.lr_patience == 0:
            schedule.lr /= 10

    def checkpoint(self) -> bytes:
        self._saved_epoch = self.schedule.epoch
        schedule = bytearray(json.dumps(asdict(self.schedule)).encode())
        tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in self.tensors.items()}
        tensors["schedule"] = torch.frombuffer(schedule, dtype=torch.uint8)
        return safetensors.torch.save(tensors | {"checksum": torch.tensor(_checksum_of(tensors))})

    def restore(self, checkpoint: bytes) -> None:
        """Go on from a checkpoint. A damaged one raises `DamagedCheckpoint` and changes nothing."""
        try:
            saved = safetensors.torch.load(checkpoint)
            expected = saved.pop("checksum", None)  # release 0.1.0 wrote none
            schedule = Schedule(**json.loads(saved["schedule"].numpy().tobytes()))
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise DamagedCheckpoint("it cannot be read") from error
        if expected is not None and int(expected) != _checksum_of(saved):
            raise DamagedCheckpoint("its checksum is wrong")
        if "loss_scale" in self.tensors:  # only fp16 has one, and a run may move to another GPU
            saved.setdefault("loss_scale", self.tensors["loss_scale"])
        if lacking := [
            name for name, own in self.tensors.items() if name not in saved or saved[name].shape != own.shape
        ]:
            raise DamagedCheckpoint(f"it lacks {lacking[0]}")
        if not any(saved[name].any() for name in self.tensors):
            raise DamagedCheckpoint("it holds only zeros")
        self.schedule, self._saved_epoch = schedule, schedule.epoch
        for name, tensor in self.tensors.items():
            tensor.copy_(saved[name])
