"""The RBF support vector machine: scikit-learn solves it, and its kernel is computed on the device."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from genre_engine.spec.heads import SvmSettings

# Up to this many clips, their kernel matrix is made at once (0.8 GB). Beyond it, LIBSVM computes the rows that it
# needs, one value at a time, which is slower unless few clips are support vectors.
MOST_PRECOMPUTED = 10_000
_MOST_TOGETHER = 4096  # clips of more than two genres in one matrix (0.13 GB)
_BLOCK = 256
Values = NDArray[np.float64]


def _kernel(a: Tensor, b: Tensor, gamma: float, b_squares: Tensor) -> Tensor:
    exponents = torch.addmm(b_squares, a, b.T, beta=-gamma, alpha=2 * gamma)
    return exponents.sub_(a.square().sum(1, keepdim=True), alpha=gamma).clamp_max_(0).exp_()


def _kernel_matrix(x: Tensor, gamma: float) -> Values:
    """It is symmetric, so only half is computed."""
    matrix, squares = torch.empty(len(x), len(x), dtype=torch.float64), x.square().sum(1)
    for at in range(0, len(x), _BLOCK):
        block = _kernel(x[at : at + _BLOCK], x[at:], gamma, squares[at:]).cpu()
        matrix[at : at + _BLOCK, at:] = block
        for start in range(_BLOCK, block.shape[1], _BLOCK):  # a square at a time is transposed within the cache
            matrix[at + start : at + start + _BLOCK, at : at + _BLOCK] = block[:, start : start + _BLOCK].T
    return matrix.numpy()


def _solve(x: Tensor, labels: NDArray[np.int64], gamma: float, costs: Values) -> tuple[Values, Values]:
    """Each clip's coefficients [genres − 1, clips], and each pair's intercept. A pair's first genre is positive."""
    import sklearn  # takes a second, which scoring need not wait for
    from sklearn.svm import SVC

    is_small = len(x) <= MOST_PRECOMPUTED
    weights = {genre: costs[genre] for genre in np.unique(labels).tolist()}
    model = SVC(kernel="precomputed" if is_small else "rbf", gamma=gamma, class_weight=weights, cache_size=800)
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        model.fit(_kernel_matrix(x, gamma) if is_small else x.cpu().numpy(), labels)
    coefficients, sign = np.zeros((len(weights) - 1, len(x))), -1 if len(weights) == 2 else 1
    coefficients[:, model.support_] = model.dual_coef_
    return sign * coefficients, sign * model.intercept_


def _problems(sizes: NDArray[np.intp]) -> Iterator[Sequence[int]]:
    """The genres that are solved together.

    LIBSVM solves each pair alone anyway. One call spares the pairs' overhead, and many keep the matrices small.
    """
    together = len(sizes) if sizes.sum() <= min(_MOST_TOGETHER, MOST_PRECOMPUTED) else 2
    return itertools.combinations(range(len(sizes)), together)


def fit_svm(spec: SvmSettings, x: Tensor, labels: NDArray[np.int64], *, balanced: bool) -> dict[str, Tensor]:
    """The tensors that `svm_scores` needs, in LIBSVM's layout. `x` is [clips, features]."""
    gamma = spec.gamma / (x.shape[1] * float(x.var(correction=0)) or 1)
    sizes, by_genre = np.bincount(labels), np.argsort(labels, kind="stable")
    costs = spec.c * (sizes.mean() / sizes if balanced else np.ones(len(sizes)))
    coefficients, intercepts = np.zeros((len(sizes) - 1, len(labels))), []
    for genres in _problems(sizes):
        rows = by_genre[np.isin(labels[by_genre], genres)]
        found, own = _solve(x[rows], labels[rows], gamma, costs)
        for genre in genres:
            # A clip has a coefficient against each other genre, in their order.
            against, is_own = [other - (other > genre) for other in genres if other != genre], labels[rows] == genre
            coefficients[np.ix_(against, rows[is_own])] = found[:, is_own]
        intercepts += own.tolist()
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
    counts, support = svm["support_counts"].tolist(), svm["support"]
    kernels = torch.split(_kernel(support, x, float(svm["gamma"]), x.square().sum(1)), counts)
    shares = torch.stack([c @ k for k, c in zip(kernels, torch.split(svm["coefficients"], counts, 1), strict=True)])
    first, second = torch.triu_indices(len(counts), len(counts), 1, device=x.device)
    by_pair = (shares[first, second - 1] + shares[second, first]).T + svm["intercepts"]
    genres = torch.eye(len(counts), dtype=x.dtype, device=x.device)
    sides = genres[first] - genres[second]
    votes, margins = (by_pair >= 0).to(x.dtype) @ sides + genres[second].sum(0), by_pair @ sides
    return torch.addcdiv(votes, margins, 3 * (margins.abs() + 1))
