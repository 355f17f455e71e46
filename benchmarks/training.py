"""Encoders that train, against plain eager fp32 loops; and a large SVM: python -m benchmarks.training GTZAN

The plain loops have their inputs ready in memory, and the pre-training one applies no effects at all.
"""

import sys
import time
from collections.abc import Callable

import numpy as np
import psutil
import timm
import torch
from torch import nn

from benchmarks.baseline import CLIP, DEVICE, apart
from benchmarks.bench import TUNED_MALLOC, report, scratch, with_variables
from genre_engine.compute import Compute
from genre_engine.datasets.tracks import Dataset
from genre_engine.encoders.samplecnn import SampleCNN
from genre_engine.heads.svm import fit_svm
from genre_engine.spec.heads import Svm
from genre_engine.training.contrastive import Pretraining, nt_xent
from genre_engine.training.end_to_end import EndToEnd
from genre_engine.training.features import Features
from genretui import api
from genretui.jobs.submit import WORKER_VARIABLES

BATCH = 32
NETWORKS = (("musicrecnet", 128, None), ("vgg16", 128, 1), ("efficientnetv2-b0", 128, 3))


def _seconds(work: Callable[[], object]) -> tuple[float, float]:
    """Of the first time, and of the second."""
    times = []
    for _ in range(2):
        began = time.perf_counter()
        work()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return times[0], times[1]


def ours(gtzan: str, settings: list[str], every: int) -> tuple[float, float, int, int]:
    """The seconds of the first and the second epoch on a part of GTZAN, and its training and validation tracks."""
    run = api.plan(
        api.load_preset("gtzan-quick", [f"dataset.path={gtzan}", f"train.batch_size={BATCH}", *settings])
    ).runs[0]
    dataset = Dataset(
        (*run.dataset.part("train")[::every], *(t for s in ("valid", "test") for t in run.dataset.part(s)[::every]))
    )
    compute = Compute("auto", psutil.cpu_count())
    kind = Pretraining if run.spec.is_pretraining else EndToEnd
    with compute.all_cores():
        trainee = kind(run.spec, dataset, Features(run.spec, run.weights, compute), lambda clips: None)
        return *_seconds(trainee.train_epoch), len(dataset.part("train")), len(dataset.part("valid"))


def plain_pretraining() -> float:
    """Clips a second."""
    model = nn.Sequential(SampleCNN(), nn.Linear(512, 512, False), nn.ReLU(), nn.Linear(512, 128, False)).train()
    optimizer, views = torch.optim.Adam(model.to(DEVICE).parameters(), 3e-4), torch.randn(2 * BATCH, CLIP).to(DEVICE)

    def step() -> None:
        optimizer.zero_grad()
        nt_xent(model(views), 0.5).backward()
        optimizer.step()

    return len(views) / _seconds(step)[1]


def _plain_encoder(kind: str) -> tuple[nn.Module, nn.Module]:
    """The frozen layers and the free ones."""
    if kind == "musicrecnet":
        widths = ((3, 32), (32, 64), (64, 128))
        rounds = ((nn.Conv2d(*w, 3), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True), nn.Dropout(0.25)) for w in widths)
        return nn.Identity(), nn.Sequential(*(layer for layers in rounds for layer in layers))
    if kind == "vgg16":
        layers = timm.create_model("vgg16").features
        return layers[:24], layers[24:]
    net = timm.create_model("tf_efficientnetv2_b0")
    return nn.Sequential(net.conv_stem, net.bn1, net.blocks[:3]), nn.Sequential(net.blocks[3:], net.conv_head, net.bn2)


def plain_epoch(kind: str, size: int, training: int, valid: int) -> float:
    """Seconds, scaled from three batches of each part."""
    (frozen, free), images = _plain_encoder(kind), torch.rand(3 * BATCH, 3, size, size)
    dense = (nn.Flatten(), nn.LazyLinear(128), nn.ReLU(), nn.Dropout(0.3), nn.Linear(128, 128), nn.ReLU())
    model = nn.Sequential(frozen.requires_grad_(False), free, *dense, nn.Linear(128, 10)).eval()
    model(images[:1])
    optimizer = torch.optim.RMSprop([p for p in model.to(DEVICE).parameters() if p.requires_grad], 1e-4, 0.9)
    batches, labels = images.to(DEVICE).split(BATCH), torch.randint(10, (BATCH,)).to(DEVICE)

    def train() -> None:
        model.train(), frozen.eval()
        for batch in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch), labels).backward()
            optimizer.step()

    validate = torch.no_grad()(lambda: [model.eval()(batch) for batch in batches])
    return (_seconds(train)[1] * training + _seconds(validate)[1] * valid) / len(images)


def _both_ways(function: Callable, *arguments: object) -> list[float]:
    """With glibc's defaults, and with its malloc tuned."""
    with with_variables(TUNED_MALLOC):
        tuned = apart(function, *arguments)
    return [apart(function, *arguments), tuned]


def svm() -> float:
    """Seconds for 43,200 segments of eight genres that overlap, as FMA small's nine tenths."""
    rng, labels = np.random.default_rng(0), np.arange(43_200) % 8
    x = np.maximum(0, rng.normal(0, 0.35, (8, 128))[labels] + rng.normal(size=(len(labels), 128))).astype(np.float32)
    began = time.perf_counter()
    fit_svm(Svm(), torch.from_numpy(x).to(DEVICE), labels, balanced=False)
    return time.perf_counter() - began


def main(gtzan: str) -> None:
    settings = ["encoder.kind=samplecnn", "encoder.weights=random", "head.kind=contrastive", "augment.kind=clmr"]
    with with_variables(WORKER_VARIABLES):
        _, seconds, tracks, _ = apart(ours, gtzan, settings, 7)
    rate, (plain, tuned) = 2 * tracks / seconds, _both_ways(plain_pretraining)
    report(
        "pre-training",
        f"{rate:.1f} clips/s; plain {plain:.1f} ({rate / plain:.1f}×), tuned {tuned:.1f} ({rate / tuned:.1f}×)",
    )
    for kind, size, free in NETWORKS:
        settings = [f"encoder.kind={kind}", f"encoder.image_size={size}", "head.kind=dense", "train.optimizer=rmsprop"]
        settings += [f"encoder.free_blocks={free}", "encoder.pool=flatten", "train.lr=1e-4"] if free else []
        with with_variables(WORKER_VARIABLES):
            _, own, training, valid = apart(ours, gtzan, settings, 7)
        plain, tuned = _both_ways(plain_epoch, kind, size, 6 * training, 6 * valid)
        ratios = f"plain {plain:.2f} s ({plain / own:.1f}×), tuned {tuned:.2f} s ({tuned / own:.1f}×)"
        report(f"{kind}, {size} px, an epoch of {6 * training} segments", f"{own:.2f} s; {ratios}")
    with with_variables(WORKER_VARIABLES):
        report("an SVM on 43,200 segments", f"{apart(svm):.0f} s")


if __name__ == "__main__":
    with scratch():
        main(sys.argv[1])
