"""Each head on its own, in eager PyTorch or scikit-learn."""

import math
from typing import NamedTuple

import numpy as np
import torch
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC
from torch import Tensor, nn

from benchmarks.timing import once, warm


class Shape(NamedTuple):
    genres: int
    train: int  # clips
    valid: int
    width: int = 512

    def features(self) -> tuple[np.ndarray, np.ndarray]:
        """Genres that overlap as much at any width, and their labels. The training clips come first."""
        rng, labels = np.random.default_rng(0), np.arange(self.train + self.valid) % self.genres
        centres = rng.normal(0, 4 / math.sqrt(self.width), (self.genres, self.width)).astype(np.float32)
        return np.maximum(0, centres[labels] + rng.standard_normal((len(labels), self.width), np.float32)), labels


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        first, second = ([nn.Linear(128, 128), nn.BatchNorm1d(128)] for _ in range(2))
        self.inner = nn.Sequential(*first, nn.ReLU(), nn.Dropout(0.3), *second)

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.inner(x)).relu()


def network(kind: str, width: int, genres: int) -> nn.Module:
    if kind == "linear":
        return nn.Linear(width, genres)
    if kind == "mlp":
        sizes = ((width, 256), (256, 128), (128, 64))
        hidden = (layer for a, b in sizes for layer in (nn.Linear(a, b), nn.ReLU(), nn.BatchNorm1d(b), nn.Dropout(0.3)))
        return nn.Sequential(*hidden, nn.Linear(64, genres))
    middle = (_Block(), _Block()) if kind == "residual" else (nn.Dropout(0.3), nn.Linear(128, 128), nn.ReLU())
    return nn.Sequential(nn.Linear(width, 128), nn.ReLU(), *middle, nn.Linear(128, genres))


def epoch_seconds(kind: str, shape: Shape, seconds: float) -> float:
    """In batches of 48, with the validation loss."""
    (x, y), head = map(torch.from_numpy, shape.features()), network(kind, shape.width, shape.genres)
    optimizer = torch.optim.Adam(head.parameters(), 1e-3, weight_decay=1e-6, fused=True)

    def epoch() -> None:
        head.train()
        for batch in torch.randperm(shape.train).tensor_split(math.ceil(shape.train / 48)):
            optimizer.zero_grad()
            nn.functional.cross_entropy(head(x[batch]), y[batch]).backward()
            optimizer.step()
        with torch.no_grad():
            nn.functional.cross_entropy(head.eval()(x[shape.train :]), y[shape.train :])

    return warm(epoch, seconds)


def svm_seconds(shape: Shape) -> dict[str, float]:
    """For the fit and the validation clips' decisions."""
    values, labels = shape.features()
    (train, valid), labels = np.split(values, [shape.train]), labels[: shape.train]
    gamma = 1 / shape.width / float(train.var())

    def precomputed() -> None:
        model = SVC(kernel="precomputed").fit(rbf_kernel(train, gamma=gamma), labels)
        model.decision_function(rbf_kernel(valid, train, gamma))

    return {
        "scikit-learn, with a precomputed kernel": warm(precomputed, 0),
        "scikit-learn": once(lambda: SVC().fit(train, labels).decision_function(valid)),
    }


def svm_seconds_from_a_pair(shape: Shape) -> dict[str, float]:
    """For the fit alone. LIBSVM solves each pair of genres by itself."""
    values, labels = shape.features()
    x, y, gamma = values[labels < 2], labels[labels < 2], 1 / shape.width / float(values.var())
    fits = {
        "scikit-learn": lambda: SVC(gamma=gamma, cache_size=800).fit(x, y),
        "scikit-learn, with a precomputed kernel": lambda: SVC(kernel="precomputed").fit(rbf_kernel(x, None, gamma), y),
    }
    return {f"{name}, scaled from a pair": math.comb(shape.genres, 2) * once(fit) for name, fit in fits.items()}
