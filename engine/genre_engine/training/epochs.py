"""Training heads together.

Before each epoch, the learners that are at the same point of the same schedule are stacked into one batched
model; after it they come apart. So each has its own rate, stop and failure, and its result is the one that
it would have had alone.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from genre_engine.compute import Compute, batched
from genre_engine.keys import keyed_generator
from genre_engine.spec.run import RunSpec
from genre_engine.training.learner import Learner
from genre_engine.training.model import Model
from genre_engine.training.optimizers import optimize
from genre_engine.training.outcome import NotFinite, Probabilities, log_softmax
from genre_engine.training.scoring import confusion_matrix, headline
from genre_engine.training.table import FeatureTable, Indices, Parts
from genre_engine.training.trainee import Epoch, Schedule, fault_in

# Parameters in one stack: what stays in a CPU's cache, or takes a modest share of a card's memory.
_CPU_STACK, _CUDA_STACK = 600_000, 40_000_000
_TRAINED = ("parameters", "statistics", "first_moment", "second_moment")


def _stack_key(learner: Learner) -> object:
    spec: RunSpec = learner.spec
    train = spec.train
    data = (spec.seed, train.crops, train.views, train.batch_size, train.class_weight, spec.score)
    return spec.head, data, train.optimizer, train.weight_decay, learner.schedule.epoch, learner.schedule.lr


def train_epoch(
    learners: Sequence[Learner], table: FeatureTable, compute: Compute
) -> Iterator[tuple[Learner, Epoch | NotFinite]]:
    """One more epoch for each learner. Yields its curves' next point, or why it has failed."""
    alike: dict[object, list[Learner]] = {}
    for learner in learners:
        alike.setdefault(_stack_key(learner), []).append(learner)
    stacks: list[list[Learner]] = []
    for group in alike.values():
        fits = (_CPU_STACK if compute.on_cpu else _CUDA_STACK) // len(group[0].tensors["parameters"])
        share = math.ceil(len(learners) / compute.lanes) if compute.on_cpu else len(group)
        stacks += batched(group, max(1, min(fits, share)))
    stacks.sort(key=len, reverse=True)
    for stack, results in zip(stacks, compute.map(lambda s: _train_stack(s, table), stacks), strict=True):
        for learner, (tensors, epoch) in zip(stack, results, strict=True):
            if not (fault := fault_in(epoch)):
                learner.tensors |= tensors
                learner.close_epoch(epoch)
            yield learner, fault or epoch


def batches_of(spec: RunSpec, clips: int, epoch: int) -> list[Indices]:
    """The epoch's shuffled batches. A last clip on its own joins the batch before it, for batch norm's sake."""
    order = keyed_generator(spec.seed, "shuffle", epoch).permutation(clips)
    return np.split(order, range(spec.train.batch_size, clips - 1, spec.train.batch_size))


def loss_shares(spec: RunSpec, labels: Indices, batches: Sequence[Indices]) -> Probabilities:
    """Each clip's share of its batch's loss, batch after batch."""
    weight = 1 / np.bincount(labels)[labels] if spec.train.class_weight == "balanced" else np.ones(len(labels))
    return np.concatenate([weight[batch] / weight[batch].sum() for batch in batches])


def _scalers(stack: Sequence[Learner]) -> tuple[Tensor, Tensor]:
    mean, scale = (torch.stack([one.scaler[name] for one in stack]).unsqueeze(1) for name in ("mean", "scale"))
    return mean, scale


def _train_stack(stack: Sequence[Learner], table: FeatureTable) -> list[tuple[dict[str, Tensor], Epoch]]:
    first = stack[0]
    spec, network, epoch = first.spec, first.network, first.schedule.epoch
    tensors = {name: torch.stack([learner.tensors[name] for learner in stack]) for name in _TRAINED}
    parameters = tensors["parameters"].detach().requires_grad_()
    # Batch norm updates its statistics in place, which needs each of them to be contiguous.
    statistic_views = network.statistics.views(tensors["statistics"])
    statistics = {name: view.contiguous() for name, view in statistic_views.items()}
    mean, scale = _scalers(stack)
    rows = np.stack([learner.parts["train"].rows for learner in stack])
    labels = first.parts["train"].labels
    batches = batches_of(spec, len(labels), epoch)
    order, sizes = np.concatenate(batches), [len(batch) for batch in batches]
    targets = torch.from_numpy(labels[order]).to(table.device)
    shares = mean.new_tensor(loss_shares(spec, labels, batches))
    masks = keyed_generator(spec.seed, "dropout", epoch)
    seen: list[Tensor] = []
    for batch, target, share in zip(batches, torch.split(targets, sizes), torch.split(shares, sizes), strict=True):
        x = table.take(rows[:, batch]).sub_(mean).mul_(scale).transpose(1, 2)
        logits = network.logits(network.parameters.views(parameters) | statistics, x, masks)
        logits = logits.transpose(1, 2).contiguous()
        losses = functional.cross_entropy(logits.flatten(0, 1), target.repeat(len(stack)), reduction="none")
        (gradient,) = torch.autograd.grad((losses.view(len(stack), -1) * share).sum(), parameters)
        state = ([tensors[name]] for name in ("first_moment", "second_moment"))
        optimize(
            spec.train, first.schedule.lr, epoch * len(batches) + len(seen), [tensors["parameters"]], [gradient], *state
        )
        seen.append(logits.detach())
    for name, view in statistic_views.items():
        view.copy_(statistics[name])
    train_logits = torch.cat(seen, 1).double().cpu().numpy()
    valid_logits = _logits(stack, network.named(tensors["parameters"], tensors["statistics"]), table, "valid")
    return [
        (
            {name: tensor[i] for name, tensor in tensors.items()},
            curve_point(one.schedule, one.parts, train_logits[i], order, valid_logits[i]),
        )
        for i, one in enumerate(stack)
    ]


def _logits(stack: Sequence[Learner], named: Mapping[str, Tensor], table: FeatureTable, split: str) -> Probabilities:
    """[heads, clips, genres]."""
    (mean, scale), network = _scalers(stack), stack[0].network
    blocks = [
        network.logits(named, (block - mean).mul_(scale).transpose(1, 2), None)
        for block in table.blocks(stack[0].parts[split].rows)
    ]
    return torch.cat(blocks, 2).transpose(1, 2).contiguous().double().cpu().numpy()


@np.errstate(invalid="ignore")
def curve_point(
    schedule: Schedule, parts: Parts, train_logits: Probabilities, order: Indices, valid_logits: Probabilities
) -> Epoch:
    """Losses and training accuracy are by clip; validation scores are by track."""
    labels, valid = parts["train"].labels[order], parts["valid"]
    log_valid = log_softmax(valid_logits)
    predicted = valid.by_track(np.exp(log_valid)).argmax(1)
    scores = headline(confusion_matrix(valid.track_labels, predicted, log_valid.shape[1]))
    return {
        "epoch": schedule.epoch + 1,
        "lr": schedule.lr,
        "train_loss": -float(log_softmax(train_logits)[np.arange(len(labels)), labels].mean()),
        "train_accuracy": float((train_logits.argmax(1) == labels).mean()),
        "valid_loss": -float(log_valid[np.arange(len(log_valid)), valid.labels].mean()),
        **{f"valid_{name}": score for name, score in scores.items()},
    }


def kept_model(learner: Learner, table: FeatureTable) -> Model:
    named = learner.network.named(learner.tensors["kept_parameters"][None], learner.tensors["kept_statistics"][None])

    def features(split: str) -> Iterator[Tensor]:
        return (
            (block - learner.scaler["mean"]) * learner.scaler["scale"]
            for block in table.blocks(learner.parts[split].rows)
        )

    return Model(learner.network, named, features, learner.scaler, learner.parts, learner.schedule.kept_epoch)
