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


class _Dense(_Deep):
    width: int = setting(128, "Units in each of the two hidden layers.", 4, 8192)


class Dense(_Dense):
    """Goemans's classifier: a layer with ReLU and dropout, a layer with ReLU, and a linear layer."""

    kind: Literal["dense"] = "dense"


class SvmSettings(Spec):
    kind: str
    c: float = setting(1.0, "The penalty C on training errors.", 1e-4, 1e6)
    gamma: float = setting(1.0, "The kernel's gamma, as a multiple of scikit-learn's \"scale\".", 1e-4, 1e4)


class Svm(SvmSettings):
    """An RBF support vector machine on the encoder's features."""

    kind: Literal["svm"] = "svm"
    refit: bool = setting(
        False, "Once validation is scored, fit again with its clips too, for the test and for predict."
    )


class SvmOnHidden(SvmSettings, _Dense):
    """Train dense, then an RBF support vector machine on its last hidden layer."""

    kind: Literal["svm-d128"] = "svm-d128"


class SvmOnOutput(SvmSettings, _Dense):
    """Train dense, then an RBF support vector machine on its probabilities."""

    kind: Literal["svm-output"] = "svm-output"


class Contrastive(Spec):
    """Pre-train the whole of SampleCNN without labels: a projector, and NT-Xent on two views of each track."""

    kind: Literal["contrastive"] = "contrastive"
    temperature: float = setting(0.5, "NT-Xent's temperature.", 0.01, 10)
    knn_every: int = setting(10, "Epochs between k-NN validation scores, where there are labels.", 1, 1_000_000)


NetworkSpec = Linear | Mlp | Residual | Dense
HeadSpec = Linear | Mlp | Residual | Svm | Dense | SvmOnHidden | SvmOnOutput | Contrastive
