"""One step of any optimizer. Its whole state is two tensors for each parameter, so that it stacks and saves easily."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adadelta import adadelta
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop

from genre_engine.spec.protocol import Train


def step_counts(epoch: int, steps: int, device: torch.device) -> Tensor:
    """For each step of an epoch, the number of steps before it."""
    return torch.arange(epoch * steps, (epoch + 1) * steps, device=device).float()


def unscale(gradients: Sequence[Tensor], scale: Tensor) -> None:
    """fp16's loss scaling, without asking the card what it found: gradients that overflow count as zero.

    The scale then halves, and otherwise doubles over 2,000 steps.
    """
    is_finite = torch.nn.utils.get_total_norm(gradients).isfinite()
    factor = is_finite / scale
    for gradient in gradients:
        gradient.nan_to_num_(0, 0, 0).mul_(factor)
    scale.mul_(torch.where(is_finite, 2 ** (1 / 2000), 0.5)).clamp_(1, 2**24)


def optimize(train: Train, lr: float, steps_before: Tensor, *tensors: Sequence[Tensor]) -> None:
    """`steps_before` is on the device. `tensors` are the parameters, their gradients, and their two moments."""
    parameters, gradients, first, second = map(list, tensors)
    counts = list(steps_before.repeat(len(parameters)).unbind())
    decay = train.weight_decay
    if train.optimizer == "rmsprop":
        rmsprop(
            *(parameters, gradients, second, [], [], counts),
            foreach=True,
            lr=lr,
            alpha=0.9,
            eps=1e-7,
            weight_decay=decay,
            momentum=0,
            centered=False,
        )
    elif train.optimizer == "adadelta":
        adadelta(
            *(parameters, gradients, second, first, counts),
            foreach=True,
            lr=lr,
            rho=0.95,
            eps=1e-7,
            weight_decay=decay,
            maximize=False,
        )
    else:
        adam(
            *(parameters, gradients, first, second, [], counts),
            fused=True,
            decoupled_weight_decay=train.optimizer == "adamw",
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=lr,
            weight_decay=decay,
            eps=1e-8,
            maximize=False,
        )
