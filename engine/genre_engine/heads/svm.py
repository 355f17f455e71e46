"""The RBF support vector machine: scikit-learn solves it, and its kernel is computed on the device."""

import itertools
from collections.abc import Mapping

import numpy as np
import sklearn
import torch
from numpy.typing import NDArray
from sklearn.svm import SVC
from torch import Tensor

from genre_engine.spec.heads import SvmSettings

# Up to this many clips in a pair of genres, their kernel matrix is made at once (0.8 GB). Beyond it, LIBSVM computes
# what it needs, which is far slower.
MOST_PRECOMPUTED = 10_000
_BLOCK = 512


def _kernel(a: Tensor, b: Tensor, gamma: float) -> Tensor:
    distances = torch.addmm(b.square().sum(1), a, b.T, alpha=-2).add_(a.square().sum(1, keepdim=True))
    return distances.clamp_min_(0).mul_(-gamma).exp_()


def _fit_pair(x: Tensor, is_first: NDArray[np.bool_], gamma: float, costs: tuple[float, float]) -> SVC:
    """Its decision is positive for the first genre."""
    model = SVC(kernel="rbf", gamma=gamma, class_weight={True: costs[0], False: costs[1]}, cache_size=800)
    if len(x) > MOST_PRECOMPUTED:
        return model.fit(x.cpu().numpy(), is_first)
    matrix = torch.empty(len(x), len(x), dtype=torch.float64)
    for at in range(0, len(x), _BLOCK):
        matrix[at : at + _BLOCK] = _kernel(x[at : at + _BLOCK], x, gamma)
    with sklearn.config_context(assume_finite=True):
        return model.set_params(kernel="precomputed").fit(matrix.numpy(), is_first)


def fit_svm(spec: SvmSettings, x: Tensor, labels: NDArray[np.int64], *, balanced: bool) -> dict[str, Tensor]:
    """The tensors that `svm_scores` needs, in LIBSVM's layout. `x` is [clips, features].

    LIBSVM also solves each pair of genres alone. Doing so here keeps the kernel matrices small enough to precompute.
    """
    gamma = spec.gamma / (x.shape[1] * float(x.var(correction=0)) or 1)
    sizes = np.bincount(labels)
    costs = spec.c * (sizes.mean() / sizes if balanced else np.ones(len(sizes)))
    coefficients, intercepts = np.zeros((len(sizes) - 1, len(labels))), []
    for i, j in itertools.combinations(range(len(sizes)), 2):
        rows = np.flatnonzero((labels == i) | (labels == j))
        model = _fit_pair(x[rows], labels[rows] == i, gamma, (costs[i], costs[j]))
        used = rows[model.support_]
        coefficients[np.where(labels[used] == i, j - 1, i), used] = model.dual_coef_[0]
        intercepts.append(model.intercept_[0])
    by_genre = np.argsort(labels, kind="stable")
    support = by_genre[np.count_nonzero(coefficients, 0)[by_genre] > 0]
    return {
        "support": x[support],
        "support_counts": torch.tensor(np.bincount(labels[support], minlength=len(sizes))),
        "coefficients": x.new_tensor(coefficients[:, support]),
        "intercepts": x.new_tensor(intercepts),
        "gamma": torch.tensor(gamma, dtype=torch.float64),
    }


def svm_scores(svm: Mapping[str, Tensor], x: Tensor) -> Tensor:
    """[clips, genres]: each genre's one-against-one votes, with ties broken by margin, as in scikit-learn."""
    counts = svm["support_counts"].tolist()
    kernels = torch.split(_kernel(x, svm["support"], float(svm["gamma"])), counts, 1)
    shares = [k @ c.T for k, c in zip(kernels, torch.split(svm["coefficients"], counts, 1), strict=True)]
    votes, margins = x.new_zeros(2, len(x), len(counts))
    for (i, j), intercept in zip(itertools.combinations(range(len(counts)), 2), svm["intercepts"], strict=True):
        margin = shares[i][:, j - 1] + shares[j][:, i] + intercept
        votes[:, i] += margin >= 0
        votes[:, j] += margin < 0
        margins[:, i] += margin
        margins[:, j] -= margin
    return torch.addcdiv(votes, margins, 3 * (margins.abs() + 1))
