"""Settings of the heads."""

from typing import Literal

from genre_engine.spec.base import Spec, setting


class Linear(Spec):
    """One linear layer."""

    kind: Literal["linear"] = "linear"


class _Deep(Spec):
    kind: str
    dropout: float = setting(0.3, "Share of hidden units dropped in training.", 0, 0.95)


class Mlp(_Deep):
    """Three layers, each with ReLU, batch norm and dropout, then a linear layer."""

    kind: Literal["mlp"] = "mlp"
    width: int = setting(256, "Units in the first layer; each later one has half as many.", 4, 8192)


class Residual(_Deep):
    """A linear layer, two residual blocks and a linear layer."""

    kind: Literal["residual"] = "residual"
    width: int = setting(128, "Units in each block.", 4, 8192)


class Svm(Spec):
    """An RBF support vector machine on the encoder's features."""

    kind: Literal["svm"] = "svm"
    c: float = setting(1.0, "The penalty C on training errors.", 1e-4, 1e6)
    gamma: float = setting(1.0, "The kernel's gamma, as a multiple of scikit-learn's \"scale\".", 1e-4, 1e4)


NetworkSpec = Linear | Mlp | Residual
HeadSpec = Linear | Mlp | Residual | Svm
