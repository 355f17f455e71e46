"""The real card and the real NVML."""

import contextlib
import math
from dataclasses import replace

import pytest
import safetensors.torch
import torch

from genre_engine import graphs
from genre_engine.augment.batch import augment
from genre_engine.augment.draws import draw_steps
from genre_engine.compute import Compute
from genre_engine.encoders import images
from genre_engine.encoders.load import load_encoder
from genre_engine.encoders.weights import weights_id
from genre_engine.spec.encoders import EfficientNet, SampleCnn, Timm, Transformers, Vgg
from genre_engine.spec.run import KINDS
from genre_engine.training import epochs
from genre_engine.training.contrastive import Pretraining
from genre_engine.training.end_to_end import EndToEnd
from genre_engine.training.features import Features
from genre_engine.training.learner import Learner
from genretui import api
from genretui.jobs import teams
from genretui.jobs.cards import visible_cards
from genretui.jobs.queue import all_jobs
from genretui.store.lines import Tail
from tests.engine.test_encoders import clips
from tests.engine.test_heads import features, spec_with
from tests.engine.test_layered import tiny_model
from tests.engine.test_ranks import check_two_ranks
from tests.support import events

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA card")]


def test_nvml_and_cuda_agree_on_the_cards():
    uuids = {f"GPU-{torch.cuda.get_device_properties(i).uuid}" for i in range(torch.cuda.device_count())}
    assert {card.uuid for card in visible_cards()} == uuids


def test_effects_give_the_cpus_audio():
    steps = [draw_steps(model(), 0, "track", 0, always=True) for model in KINDS["augment"].values()]
    audio = clips(59_049)[:1].repeat(len(steps), 1)
    on_cpu, on_cuda = augment(audio, steps), augment(audio.cuda(), steps).cpu()
    assert ((on_cuda - on_cpu).norm(dim=1) < 1e-2 * on_cpu.norm(dim=1)).all()


@pytest.mark.parametrize(("precision", "limit"), [("fp32", 1e-5), ("bf16", 2e-2), ("fp16", 3e-3)])
def test_samplecnn_gives_the_cpus_features(precision, limit):
    spec, audio = SampleCnn(weights="random"), clips(59_049)
    exact = load_encoder(spec, "", "fp32", Compute("cpu", 1)).encode(audio)
    features = load_encoder(spec, "", precision, Compute("cuda", 1)).encode(audio.cuda()).cpu()
    assert (features - exact).norm() < limit * exact.norm()


def test_a_grid_trains_on_the_card_with_its_telemetry(preset, store, tmp_path):
    settings = ["head.kind=linear,mlp,residual,svm", "train.precision=fp32"]
    runs = api.run(api.load_preset(preset, settings), store)
    assert [run.status for run in runs] == ["finished"] * 8
    assert api.RunFolder(store, runs[0].id).read()["device"] != "cpu"
    (*_, sample) = Tail(all_jobs(store)[0].workers[0].events).events("telemetry")
    assert sample["gpu"]["memory_bytes"] > 0
    on_cpu = api.Store(tmp_path / "cpu")
    api.run(api.load_preset(preset, [*settings, "train.device=cpu"]), on_cpu)
    for run in runs[:6]:
        first, expected = (events(where, run.id)[0]["train_loss"] for where in (store, on_cpu))
        assert first == pytest.approx(expected, rel=1e-2)


def random_weights(model, folder):
    torch.manual_seed(0)
    network = images.plain_network(model())
    for weights in network.parameters():
        if weights.ndim == 4:  # any larger, EfficientNet's activations would explode, and its rounding with them
            torch.nn.init.kaiming_normal_(weights, nonlinearity="relu" if model is Vgg else "linear")
    safetensors.torch.save_file(network.state_dict(), folder / "weights.safetensors")
    return str(folder / "weights.safetensors")


@pytest.mark.parametrize("family", [EfficientNet, Vgg, "resnet10t", "whisper", "wav2vec2"])
def test_the_other_encoders_give_the_cpus_features(family, tmp_path):
    if family == "resnet10t":
        spec = Timm(model=family, weights="random")
    elif isinstance(family, str):
        spec = Transformers(model=tiny_model(tmp_path, family))
    else:
        spec = family(weights=random_weights(family, tmp_path))
    audio = clips(110_250)
    with torch.inference_mode():
        exact = load_encoder(spec, weights_id(spec), "fp32", Compute("cpu", 1)).encode(audio)
        for precision, limit in (("fp32", 1e-3), ("auto", 0.1)):
            compute = Compute("cuda", 1)
            encoder = load_encoder(spec, weights_id(spec), precision.replace("auto", compute.precision), compute)
            assert (encoder.encode(audio.cuda()).cpu() - exact).norm() < limit * exact.norm()


@contextlib.contextmanager
def no_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def trainee_for(preset, *settings):
    run = api.plan(api.load_preset(preset, settings)).runs[-1]
    kind = Pretraining if run.spec.is_pretraining else EndToEnd
    return kind(run.spec, run.dataset, Features(run.spec, run.weights, Compute("cuda", 4)), lambda clips: None)


@pytest.mark.parametrize(("precision", "held"), [("bf16", True), ("fp16", False)])
def test_pre_training_learns_and_never_waits_for_the_card(preset, precision, held):
    trainee = trainee_for(preset, "head.kind=contrastive", "augment={kind='clmr'}", f"train.precision={precision}")
    if not held:
        trainee.features._audio.release()
    first = trainee.train_epoch()["train_loss"]
    with no_waiting():
        for _ in range(20):
            last = trainee.train_loss()
            trainee.schedule.epoch += 1
        with pytest.raises(RuntimeError, match="synchronizing"):
            float(last)
    trainee.pause()
    assert float(last) < first


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop", "adadelta"])
def test_replayed_heads_have_the_cpus_curves(optimizer):
    table, parts = features()
    spec = spec_with("head.kind=residual", "train.batch_size=16", f"train.optimizer={optimizer}", "train.lr=1e-4")
    curves = []
    for compute in (Compute("cpu", 1), Compute("cuda", 1)):
        there = replace(table, device=compute.device)
        learners = [Learner(spec, there, own) for own in parts]
        learners[1].schedule.lr *= 3
        curves.append([p["valid_loss"] for _ in range(3) for _, p in epochs.train_epoch(learners, there, compute)])
    assert graphs._last
    assert curves[1] == pytest.approx(curves[0], rel=5e-3)


@pytest.mark.parametrize("kind", ["musicrecnet", "efficientnetv2-b0"])
def test_a_replayed_network_has_the_curves_of_one_that_is_not(preset, monkeypatch, tmp_path, kind):
    own = "dropout=0" if kind == "musicrecnet" else f"free_blocks=2,weights='{random_weights(EfficientNet, tmp_path)}'"
    settings = [f"encoder={{kind='{kind}',image_size=64,{own}}}", "head.kind=dense", "train.views=8", "train.lr=1e-5"]
    curves = []
    for fewest in (8, math.inf):
        monkeypatch.setattr(graphs, "_FEWEST_STEPS", fewest)
        trainee, before = trainee_for(preset, *settings, "train.precision=fp32"), list(graphs._last)
        curves.append([trainee.train_epoch()["train_loss"] for _ in range(3)])
        assert (graphs._last != before) == (fewest == 8)
    assert curves[0] == pytest.approx(curves[1], rel=1e-2)


def test_encoders_train_and_predict_on_the_card(preset, store, music):
    networks = "encoder=[{kind='musicrecnet'},{kind='samplecnn',weights='random',free_blocks=2}]"
    settings = [networks, "head.kind=svm-d128", "augment={kind='clmr'}", "train.views=8", "train.epochs=2"]
    runs = api.run(api.load_preset(preset, settings), store)
    assert [run.status for run in runs] == ["finished"] * 2, [run.detail for run in runs]
    saved = api.RunFolder(store, runs[0].id).read_predictions()[-1]
    with api.Predictor(runs[0].id, store) as predictor:
        (found,) = predictor.predict([music / saved.track])
    assert [found.probabilities[genre] for genre in predictor.genres] == pytest.approx(saved.probabilities, abs=0.03)


def test_two_ranks_on_the_card_give_one_processs_gradients(preset, tmp_path):
    check_two_ranks(preset, tmp_path, "cuda")


def test_a_team_of_one_trains_through_nccl(preset, tmp_path, monkeypatch):
    for name in teams._INTERFACES:
        monkeypatch.setenv(name, "lo")
    alone, trainee = (trainee_for(preset, "head.kind=contrastive", "train.precision=fp32") for _ in range(2))
    teams._join(trainee, str(tmp_path / "meeting"), 0, 1)
    try:
        assert teams._goes_on(True)
        loss = float(trainee.train_loss())
    finally:
        teams._part(trainee)
    assert loss == pytest.approx(float(alone.train_loss()), rel=1e-2)
