"""Training heads together.

Before each epoch, the learners of one shape that are to see the same batches are stacked into one batched
model; after it they come apart. So each has its own rate, stop and failure, and its result is the one that
it would have had alone.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from genre_engine.compute import Compute, batched
from genre_engine.graphs import replayed
from genre_engine.heads.networks import Network
from genre_engine.keys import keyed_generator
from genre_engine.spec.run import RunSpec
from genre_engine.training.learner import Learner
from genre_engine.training.model import Model
from genre_engine.training.optimizers import optimize, step_counts
from genre_engine.training.outcome import NotFinite
from genre_engine.training.scoring import confusion_matrix, headline
from genre_engine.training.table import FeatureTable, Indices, Parts
from genre_engine.training.trainee import Epoch, Schedule, fault_in
from genre_engine.transfer import sent

# Parameters in one stack: what stays in a CPU's cache, or takes a modest share of a card's memory.
_CPU_STACK, _CUDA_STACK = 600_000, 40_000_000
_TRAINED = ("parameters", "statistics", "first_moment", "second_moment")


def _stack_key(learner: Learner) -> object:
    spec: RunSpec = learner.spec
    train = spec.train
    data = (spec.seed, train.crops, train.views, train.batch_size, train.class_weight, spec.score)
    return spec.head, data, train.optimizer, train.weight_decay, learner.schedule.epoch


def train_epoch(
    learners: Sequence[Learner], table: FeatureTable, compute: Compute
) -> Iterator[tuple[Learner, Epoch | NotFinite]]:
    """One more epoch for each learner. Yields its curves' next point, or why it has failed."""
    alike: dict[object, list[Learner]] = {}
    for learner in sorted(learners, key=lambda one: one.schedule.lr):
        alike.setdefault(_stack_key(learner), []).append(learner)
    stacks: list[list[Learner]] = []
    for group in alike.values():
        fits = (_CPU_STACK if compute.on_cpu else _CUDA_STACK) // len(group[0].tensors["parameters"])
        share = math.ceil(len(learners) / compute.lanes) if compute.on_cpu else len(group)
        stacks += batched(group, max(1, min(fits, share)))
    stacks.sort(key=len, reverse=True)
    each = compute.map if compute.on_cpu else map  # one stack fills a card
    for stack, results in zip(stacks, each(lambda s: _train_stack(s, table), stacks), strict=True):
        for learner, (tensors, epoch) in zip(stack, results, strict=True):
            if not (fault := fault_in(epoch)):
                learner.tensors |= tensors
                learner.close_epoch(epoch)
            yield learner, fault or epoch


def batches_of(spec: RunSpec, clips: int, epoch: int) -> list[Indices]:
    """The epoch's shuffled batches. A last clip on its own joins the batch before it, for batch norm's sake."""
    order = keyed_generator(spec.seed, "shuffle", epoch).permutation(clips)
    return np.split(order, range(spec.train.batch_size, clips - 1, spec.train.batch_size))


def step_inputs(
    spec: RunSpec, network: Network, labels: Indices, batches: Sequence[Indices], epoch: int, device: torch.device
) -> list[Iterable[Tensor]]:
    """For the batches in turn, on the device: their labels, each clip's share of the loss, and the dropout masks."""
    sizes, dropout = [len(batch) for batch in batches], keyed_generator(spec.seed, "dropout", epoch)
    weight = 1 / np.bincount(labels)[labels] if spec.train.class_weight == "balanced" else np.ones(len(labels))
    shares = np.concatenate([weight[batch] / weight[batch].sum() for batch in batches]).astype(np.float32)
    return [
        torch.split(sent(labels[np.concatenate(batches)], device), sizes),
        torch.split(sent(shares, device), sizes),
        (sent(network.masks(dropout, size), device) for size in sizes),
    ]


def _train_stack(stack: Sequence[Learner], table: FeatureTable) -> list[tuple[dict[str, Tensor], Epoch]]:
    first = stack[0]
    spec, network, epoch = first.spec, first.network, first.schedule.epoch
    tensors = {name: torch.stack([learner.tensors[name] for learner in stack]) for name in _TRAINED}
    parameters = {n: v.detach().requires_grad_() for n, v in network.parameters.views(tensors["parameters"]).items()}
    gradient = torch.zeros_like(tensors["parameters"])
    gradient_views = list(network.parameters.views(gradient).values())
    # Batch norm updates its statistics in place, which needs each of them to be contiguous.
    statistic_views = network.statistics.views(tensors["statistics"])
    statistics = {name: view.contiguous() for name, view in statistic_views.items()}
    mean, scale = (torch.stack([one.scaler[name] for one in stack]).unsqueeze(1) for name in ("mean", "scale"))
    rows = np.stack([learner.parts["train"].rows for learner in stack])
    labels = first.parts["train"].labels
    batches = batches_of(spec, len(labels), epoch)
    rates = {lr: len(list(own)) for lr, own in itertools.groupby(learner.schedule.lr for learner in stack)}
    state = (tensors["parameters"], gradient, tensors["first_moment"], tensors["second_moment"])
    by_rate = list(zip(rates, *(torch.split(whole, list(rates.values())) for whole in state), strict=True))

    def step(x: Tensor, target: Tensor, share: Tensor, masks: Tensor, steps_before: Tensor) -> Tensor:
        logits = network.logits(parameters | statistics, x.sub_(mean).mul_(scale).mT, masks)
        losses = functional.cross_entropy(logits, target.expand(len(stack), -1), reduction="none")
        found = torch.autograd.grad(losses, list(parameters.values()), share.expand_as(losses))
        torch._foreach_copy_(gradient_views, found)
        for lr, *own in by_rate:
            optimize(spec.train, lr, steps_before, *([part] for part in own))
        return logits.detach().mT

    run, counts = replayed(step, table.device, len(batches)), step_counts(epoch, len(batches), table.device)
    inputs = zip(*step_inputs(spec, network, labels, batches, epoch, table.device), counts, strict=True)
    seen = [run(table.take(rows[:, batch]), *more) for batch, more in zip(batches, inputs, strict=True)]
    for name, view in statistic_views.items():
        view.copy_(statistics[name])
    named = network.named(tensors["parameters"], tensors["statistics"])
    valid = [
        network.logits(named, (block - mean).mul_(scale).mT, None) for block in table.blocks(first.parts["valid"].rows)
    ]
    schedules = [learner.schedule for learner in stack]
    points = curve_points(schedules, first.parts, torch.cat(seen, 1), np.concatenate(batches), torch.cat(valid, 2).mT)
    return [({name: tensor[i] for name, tensor in tensors.items()}, point) for i, point in enumerate(points)]


def curve_points(
    schedules: Sequence[Schedule], parts: Parts, train_logits: Tensor, order: Indices, valid_logits: Tensor
) -> list[Epoch]:
    """Of logits [heads, clips, genres]. Losses and training accuracy are by clip; validation scores are by track."""
    valid, device, genres = parts["valid"], train_logits.device, train_logits.shape[2]
    tracks = np.repeat(np.arange(len(valid.counts)), valid.counts)
    labels, valid_labels, track_of = (sent(i, device) for i in (parts["train"].labels[order], valid.labels, tracks))
    log_train, log_valid = (logits.double().contiguous().log_softmax(2) for logits in (train_logits, valid_logits))

    def loss(logs: Tensor, truth: Tensor) -> Tensor:
        return -logs.gather(2, truth.expand(len(logs), -1)[..., None])[..., 0].mean(1)

    by_track = log_valid.new_zeros(len(schedules), len(valid.counts), genres).index_add_(1, track_of, log_valid.exp())
    accuracy = (train_logits.argmax(2) == labels).double().mean(1)
    figures = torch.stack([loss(log_train, labels), accuracy, loss(log_valid, valid_labels)], 1).tolist()
    return [
        {"epoch": schedule.epoch + 1, "lr": schedule.lr}
        | dict(zip(("train_loss", "train_accuracy", "valid_loss"), own, strict=True))
        | {f"valid_{k}": v for k, v in headline(confusion_matrix(valid.track_labels, predicted, genres)).items()}
        for schedule, own, predicted in zip(schedules, figures, by_track.argmax(2).cpu().numpy(), strict=True)
    ]


def kept_model(learner: Learner, table: FeatureTable) -> Model:
    named = learner.network.named(learner.tensors["kept_parameters"][None], learner.tensors["kept_statistics"][None])

    def features(split: str) -> Iterator[Tensor]:
        return (
            (block - learner.scaler["mean"]) * learner.scaler["scale"]
            for block in table.blocks(learner.parts[split].rows)
        )

    return Model(learner.network, named, features, learner.scaler, learner.parts, learner.schedule.kept_epoch)
