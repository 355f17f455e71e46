"""One step of any optimizer. Its whole state is two tensors for each parameter, so that it stacks and saves easily."""

from collections.abc import Sequence

from torch import Tensor
from torch.optim.adadelta import adadelta
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop

from genre_engine.spec.protocol import Train


def optimize(train: Train, lr: float, steps_before: int, *tensors: Sequence[Tensor]) -> None:
    """`tensors` are the parameters, their gradients, and their first and second moments."""
    parameters, gradients, first, second = map(list, tensors)
    counts = list(parameters[0].new_full((len(parameters),), steps_before).unbind())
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
