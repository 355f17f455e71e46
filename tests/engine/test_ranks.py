"""Pre-training over two gloo ranks, against one process on the same batches."""

import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import torch
from torch import distributed
from torch.nn import functional

from genre_engine.compute import Compute
from genre_engine.encoders.samplecnn import _shared_batch_norm
from genre_engine.training import whole
from genre_engine.training.contrastive import Pretraining
from genre_engine.training.features import Features
from genretui import api

SETTINGS = ["head.kind=contrastive", "augment={kind='radio'}", "train.batch_size=7", "train.precision=fp32"]


def one_epoch(preset, device, rank=0):
    """Its loss, each step's gradients, and the batch norms' statistics. No step is taken, so none adds its rounding."""
    settings = (
        [*SETTINGS, "train.precision=fp16"] if rank else SETTINGS
    )  # as on an older GPU; it must take the leader's
    run, gradients = api.plan(api.load_preset(preset, settings)).runs[0], []
    trainee = Pretraining(run.spec, run.dataset, Features(run.spec, run.weights, Compute(device, 1)), lambda _: None)
    if rank:
        trainee.tensors["projector.0.weight"].zero_()  # it must take the leader's
    trainee.share()
    optimize, whole.optimize = whole.optimize, lambda train, lr, count, _, found, *moments: gradients.append(found)
    try:
        loss = trainee.train_loss()
    finally:
        whole.optimize = optimize
    return loss, gradients, [tensor for name, tensor in trainee.tensors.items() if "running" in name]


def check_two_ranks(preset, folder, device):
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, "-m", "tests.engine.test_ranks", preset, folder, device]
    ranks = [subprocess.Popen([*command, rank], env=variables, cwd=Path(__file__).parents[2]) for rank in "01"]
    # torch's own sums in fp32 on a CPU, and through eleven layers that moves the gradients by 5%.
    with mock.patch.object(functional, "batch_norm", _shared_batch_norm):
        loss, gradients, statistics = one_epoch(preset, device)
    assert [rank.wait(200) for rank in ranks] == [0, 0]
    assert len(gradients) == 2
    for rank in "01":
        shared_loss, shared_gradients, shared_statistics = torch.load(folder / rank)
        torch.testing.assert_close(shared_loss, loss, rtol=1e-4, atol=0)
        torch.testing.assert_close(shared_statistics, statistics, rtol=1e-3, atol=1e-4)
        for step, shared_step in zip(gradients, shared_gradients, strict=True):
            for alone, shared in zip(step, shared_step, strict=True):
                assert (shared - alone).norm() < 0.02 * alone.norm()


def test_two_ranks_agree_on_a_precision_and_give_one_processs_loss_gradients_and_batch_statistics(preset, tmp_path):
    check_two_ranks(preset, tmp_path, "cpu")


def test_the_shared_batch_norm_is_torchs():
    torch.manual_seed(0)
    x, pull, found = 3 * torch.randn(4, 5, 1, 6) + 2, torch.randn(4, 5, 1, 6), []
    inputs = [tensor.requires_grad_() for tensor in (x, torch.randn(5), torch.randn(5))]
    for norm in (functional.batch_norm, _shared_batch_norm):
        running = torch.zeros(5), torch.ones(5)
        y = norm(x, *running, *inputs[1:], True, 0.1, 1e-5)
        found.append([y, *running, *torch.autograd.grad((y * pull).sum(), inputs)])
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-5)


if __name__ == "__main__":
    preset, folder, device, rank = sys.argv[1:]
    distributed.init_process_group("gloo", f"file://{folder}/meeting", world_size=2, rank=int(rank))
    torch.save(one_epoch(preset, device, int(rank)), f"{folder}/{rank}")
    distributed.destroy_process_group()
