"""The real card and the real NVML."""

import pytest
import torch

from genre_engine.augment.batch import augment
from genre_engine.augment.draws import draw_steps
from genre_engine.compute import Compute
from genre_engine.encoders.load import load_encoder
from genre_engine.spec.encoders import SampleCnn
from genre_engine.spec.run import KINDS
from genretui import api
from genretui.jobs.cards import visible_cards
from genretui.jobs.queue import all_jobs
from genretui.store.lines import Tail
from tests.engine.test_encoders import clips
from tests.support import events

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA card")]


def test_nvml_and_cuda_agree_on_the_cards():
    uuids = {f"GPU-{torch.cuda.get_device_properties(i).uuid}" for i in range(torch.cuda.device_count())}
    assert {card.uuid for card in visible_cards()} == uuids


def test_effects_give_the_cpus_audio():
    steps = [draw_steps(model(), 0, "track", 0) for model in KINDS["augment"].values()]
    audio = clips(59_049)[:1].repeat(len(steps), 1)
    on_cpu, on_cuda = augment(audio, steps), augment(audio.cuda(), steps).cpu()
    assert ((on_cuda - on_cpu).norm(dim=1) < 1e-2 * on_cpu.norm(dim=1)).all()


@pytest.mark.parametrize(("precision", "limit"), [("fp32", 1e-5), ("bf16", 2e-2)])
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
