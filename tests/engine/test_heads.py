from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn import metrics
from sklearn.svm import SVC
from torch import nn

from genre_engine.compute import Compute
from genre_engine.heads import svm
from genre_engine.keys import keyed_generator
from genre_engine.onednn import affine
from genre_engine.spec.datasets import Gtzan
from genre_engine.spec.heads import Svm
from genre_engine.spec.preset import Preset
from genre_engine.training.epochs import batches_of, kept_model, train_epoch
from genre_engine.training.learner import Learner
from genre_engine.training.outcome import NotFinite
from genre_engine.training.scoring import confusion_matrix, scores_of
from genre_engine.training.svm_fit import fit_and_score_svm
from genre_engine.training.table import FeatureTable, Part

GENRES, WIDTH, TRACKS = 5, 24, 100


def spec_with(*settings):
    (spec,) = Preset({"dataset": {"kind": "demo"}}, "").with_settings(settings).runs()
    return spec


def features(runs=3):
    """A table in which genres overlap, and for each run its own training rows."""
    rng, labels = np.random.default_rng(0), np.arange(TRACKS) % GENRES
    centres = rng.normal(0, 0.7, (GENRES, WIDTH))[np.repeat(labels, 2)]
    values = np.concatenate([centres + rng.normal(size=centres.shape) for _ in range(runs + 2)]) * 3 + 10
    valid, test, *trains = (
        Part(np.arange(2 * TRACKS) + 2 * TRACKS * i, np.full(TRACKS, 2), labels) for i in range(runs + 2)
    )
    table = FeatureTable(torch.tensor(values, dtype=torch.float32), torch.device("cpu"), GENRES)
    return table, [{"train": train, "valid": valid, "test": test} for train in trains]


def train(learners, table, lanes=1):
    curves, compute = {learner: [] for learner in learners}, Compute("cpu", lanes)
    while active := [
        one for one in learners if not one.done and not any(isinstance(e, NotFinite) for e in curves[one])
    ]:
        for learner, epoch in train_epoch(active, table, compute):
            curves[learner].append(epoch)
    return list(curves.values())


class Reference(nn.Module):
    """The heads as plain torch.nn modules."""

    def __init__(self, spec, inputs=WIDTH, genres=GENRES):
        super().__init__()
        self.spec, self.masks = spec, None
        width = getattr(spec, "width", WIDTH)
        if spec.kind == "mlp":
            sizes = {"hidden0": (WIDTH, width), "hidden1": (width, width // 2), "hidden2": (width // 2, width // 4)}
            width //= 4
        elif spec.kind == "residual":
            sizes = dict.fromkeys(("block0a", "block0b", "block1a", "block1b"), (width, width))
            self.stem = nn.Linear(WIDTH, width)
        else:
            sizes = {}
        if spec.kind == "dense":
            self.dense0, self.dense1 = nn.Linear(inputs, width), nn.Linear(width, width)
        for name, (before, outputs) in sizes.items():
            self.add_module(name, nn.Linear(before, outputs))
            self.add_module(f"{name}_norm", nn.BatchNorm1d(outputs))
        self.out = nn.Linear(width, genres)

    def drop(self, x):
        if not self.training:
            return x
        kept = self.spec.dropout <= self.masks.random(tuple(x.T.shape), np.float32).T
        return x * torch.from_numpy(kept) / (1 - self.spec.dropout)

    def forward(self, x):
        if self.spec.kind == "mlp":
            x = self.drop(self.hidden0_norm(self.hidden0(x).relu()))
            x = self.drop(self.hidden1_norm(self.hidden1(x).relu()))
            x = self.drop(self.hidden2_norm(self.hidden2(x).relu()))
        elif self.spec.kind == "residual":
            x = self.stem(x).relu()
            x = (x + self.block0b_norm(self.block0b(self.drop(self.block0a_norm(self.block0a(x)).relu())))).relu()
            x = (x + self.block1b_norm(self.block1b(self.drop(self.block1a_norm(self.block1a(x)).relu())))).relu()
        elif self.spec.kind == "dense":
            x = self.dense1(self.drop(self.dense0(x).relu())).relu()
        return self.out(x)


OPTIMIZERS = {
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "rmsprop": partial(torch.optim.RMSprop, alpha=0.9, eps=1e-7),
    "adadelta": partial(torch.optim.Adadelta, rho=0.95, eps=1e-7),
}


@pytest.mark.parametrize(
    "head",
    [
        ["head.kind=linear"],
        ["head.kind=mlp", "head.width=32"],
        ["head.kind=residual", "head.width=16"],
        *(["head.kind=dense", "head.width=16", f"train.optimizer={name}"] for name in OPTIMIZERS),
    ],
)
def test_batched_heads_are_torch_nn_heads_trained_alone(head):
    spec = spec_with(
        *head, "train.epochs=3", "train.lr=0.003", "train.weight_decay=0.01", "train.class_weight=balanced"
    )
    table, parts = features()
    skewed = np.minimum(np.arange(TRACKS) % 8, GENRES - 1)
    parts = [own | {"train": replace(own["train"], track_labels=skewed)} for own in parts]
    learners = [Learner(spec, table, own) for own in parts]
    for learner, own, curve in zip(learners, parts, train(learners, table), strict=True):
        model = Reference(spec.head)
        assert not model.load_state_dict(
            learner.network.named(*learner.network.initial(0)), strict=False
        ).unexpected_keys
        optimizer = OPTIMIZERS[spec.train.optimizer](model.parameters(), lr=0.003, weight_decay=0.01)
        x, y = table.values[own["train"].rows], torch.tensor(own["train"].labels)
        mean, deviation = x.mean(0), x.std(0, correction=0)
        for epoch, point in enumerate(curve):
            model.train().masks = keyed_generator(0, "dropout", epoch)
            for batch in batches_of(spec, len(y), epoch):
                optimizer.zero_grad()
                nn.functional.cross_entropy(model((x[batch] - mean) / deviation), y[batch], 1 / y.bincount()).backward()
                optimizer.step()
            logits = model.eval()((table.values[own["valid"].rows] - mean) / deviation)
            loss = nn.functional.cross_entropy(logits, torch.tensor(own["valid"].labels))
            assert point["valid_loss"] == pytest.approx(loss.item(), rel=1e-4)


@pytest.mark.parametrize("kind", ["linear", "mlp", "residual"])
def test_a_head_has_the_same_bits_alone_in_a_stack_and_resumed(kind):
    spec, (table, parts) = spec_with(f"head.kind={kind}", "train.epochs=12", "train.lr_patience=1"), features()
    together = [Learner(spec, table, own) for own in parts]
    curves = train(together, table)
    halted = Learner(replace(spec, train=spec.train.model_copy(update={"epochs": 4})), table, parts[1])
    (start,) = train([halted], table, lanes=2)
    resumed = Learner(spec, table, parts[1])
    resumed.restore(halted.checkpoint())
    assert start + train([resumed], table)[0] == curves[1]
    assert resumed.checkpoint() == together[1].checkpoint()


def test_each_head_has_its_own_schedule_stop_and_failure():
    table, parts = features()
    table.values[parts[2]["train"].rows[7]] = torch.inf
    specs = [spec_with("train.lr=0.05", f"train.patience={patience}", "train.lr_patience=2") for patience in (3, 6, 6)]
    learners = [Learner(spec, table, own) for spec, own in zip(specs, parts, strict=True)]
    impatient, patient, (failure,) = train(learners, table)
    assert isinstance(failure, NotFinite)
    for curve, learner in ((impatient, learners[0]), (patient, learners[1])):
        lowest = min(curve, key=lambda point: point["valid_loss"])
        assert len(curve) == lowest["epoch"] + learner.spec.train.patience
        assert curve[lowest["epoch"] + 2]["lr"] == pytest.approx(lowest["lr"] / 10)
        best, outcome = (
            max(curve, key=lambda p: (p["valid_accuracy"], -p["valid_loss"])),
            kept_model(learner, table).outcome(learner.spec),
        )
        assert (outcome.epoch, outcome.scores[0]["accuracy"]) == (best["epoch"], best["valid_accuracy"])


def test_a_last_clip_is_never_alone_in_its_batch():
    assert [len(batch) for batch in batches_of(spec_with("train.batch_size=4"), 9, 0)] == [4, 5]


@pytest.mark.parametrize(("genres", "most_precomputed"), [(2, 8000), (5, 8000), (5, 100), (5, 10), (2, 10)])
def test_the_svm_is_scikit_learns(genres, most_precomputed, monkeypatch):
    monkeypatch.setattr(svm, "MOST_PRECOMPUTED", most_precomputed)
    table, parts = features()
    x, unseen, labels = table.values[:200] / 3 - 3, table.values[200:400] / 3 - 3, parts[0]["valid"].labels % genres
    ours = svm.svm_scores(svm.fit_svm(Svm(c=3), x, labels, balanced=True), unseen)
    theirs = SVC(C=3, break_ties=True, class_weight="balanced").fit(x.numpy(), labels)
    assert (ours.argmax(1).numpy() == theirs.predict(unseen.numpy())).mean() > 0.99
    if genres > 2:
        assert np.median(np.abs(ours.numpy() - theirs.decision_function(unseen.numpy()))) < 1e-3
    outcome = fit_and_score_svm(spec_with("head.kind=svm"), table, parts[0])
    np.testing.assert_allclose(outcome.probabilities["test"].sum(1), 1)
    assert outcome.scores[2]["accuracy"] > 0.9


def test_scores_are_scikit_learns_and_scipys():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 4, 290)
    predicted = np.where(rng.random(290) < 0.5, labels, rng.integers(0, 5, 290))
    scores = scores_of(confusion_matrix(labels, predicted, 6), intervals=True)
    assert scores["macro_f1"] == pytest.approx(metrics.f1_score(labels, predicted, average="macro"))
    theirs = metrics.precision_recall_fscore_support(labels, predicted, labels=range(6), average=None, zero_division=0)
    np.testing.assert_allclose([scores[name] for name in ("precision", "recall", "f1")], theirs[:3])
    assert scores["confusion"] == metrics.confusion_matrix(labels, predicted, labels=range(6)).tolist()
    recalls = metrics.recall_score(labels, predicted, labels=range(4), average="macro")
    assert (scores["balanced_accuracy"], scores["chance"]) == pytest.approx((recalls, np.bincount(labels).max() / 290))
    wilson = stats.binomtest(int((labels == predicted).sum()), 290).proportion_ci(method="wilson")
    assert scores["accuracy_interval"] == pytest.approx(list(wilson))
    low, high = scores["macro_f1_interval"]
    assert low < scores["macro_f1"] < high < low + 0.13


@pytest.mark.parametrize("heads", [1, 3])
def test_a_wide_layer_has_torchs_values_and_gradients(heads):
    torch.manual_seed(0)
    given = [torch.randn(heads, *shape, requires_grad=True) for shape in ((200, 300), (200,), (300, 7))]
    ours, theirs = affine(*given), given[0] @ given[2] + given[1][..., None]
    found = [(output, *torch.autograd.grad(output.sin().sum(), given)) for output in (ours, theirs)]
    torch.testing.assert_close(*found, atol=2e-3, rtol=0)


def test_an_svm_fits_nothing_to_validation_clips_that_are_the_test():
    table, (parts, *_) = features()
    spec = spec_with("head.kind=svm")
    leaky = replace(spec, dataset=Gtzan(path="d", split="shuffled-segments"))
    temperatures = [float(fit_and_score_svm(one, table, parts).weights["temperature"]) for one in (spec, leaky)]
    assert temperatures[0] != temperatures[1] == 1
