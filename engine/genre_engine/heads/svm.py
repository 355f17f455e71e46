"""The RBF support vector machine: scikit-learn solves it, and its kernel is computed on the device."""

import itertools
from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.svm import SVC
from torch import Tensor

from genre_engine.spec.heads import Svm

# Up to here the whole kernel matrix is made at once (0.5 GB). Beyond it, LIBSVM computes what it needs.
MOST_PRECOMPUTED = 8000


def _kernel(a: Tensor, b: Tensor, gamma: float) -> Tensor:
    distances = torch.addmm(b.square().sum(1), a, b.T, alpha=-2).add_(a.square().sum(1, keepdim=True))
    return distances.clamp_min_(0).mul_(-gamma).exp_()


def fit_svm(spec: Svm, x: Tensor, labels: NDArray[np.int64], *, balanced: bool) -> dict[str, Tensor]:
    """The tensors that `svm_scores` needs. `x` is [clips, features]."""
    gamma = spec.gamma / (x.shape[1] * float(x.var(correction=0)) or 1)
    precomputed = len(x) <= MOST_PRECOMPUTED
    model = SVC(
        C=spec.c,
        kernel="precomputed" if precomputed else "rbf",
        gamma=gamma,
        class_weight="balanced" if balanced else None,
    ).fit((_kernel(x, x, gamma) if precomputed else x).cpu().numpy(), labels)
    # scikit-learn turns LIBSVM's signs round when there are two classes.
    sign = -1 if len(model.classes_) == 2 else 1
    return {
        "support": x[model.support_.astype(np.int64)],
        "support_counts": torch.tensor(model.n_support_),
        "coefficients": x.new_tensor(sign * model.dual_coef_),
        "intercepts": x.new_tensor(sign * model.intercept_),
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
