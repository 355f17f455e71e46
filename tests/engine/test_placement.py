"""The card's path without a card. A meta tensor has no values, so whatever would wait for a card raises instead."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from genre_engine.audio.cache import audio_of
from genre_engine.audio.resident import ResidentAudio
from genre_engine.augment.batch import augment
from genre_engine.augment.draws import draw_steps
from genre_engine.compute import Compute
from genre_engine.spec.augments import Chain, Clmr, Gain, Pitch
from genre_engine.spec.run import KINDS
from genre_engine.training import epochs
from genre_engine.training.clips import Clip
from genre_engine.training.contrastive import Pretraining
from genre_engine.training.end_to_end import EndToEnd
from genre_engine.training.features import Features
from genre_engine.training.learner import Learner
from genre_engine.training.optimizers import unscale
from genretui import api
from tests.engine.test_heads import features, spec_with

META = torch.device("meta")


class OneDevice(TorchDispatchMode):
    """As strict as a card, which takes nothing but a number from the host. The meta device lets more through."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor) and leaf.ndim]
        assert len({tensor.device for tensor in tensors}) < 2 or op is torch.ops.aten.copy_.default, op
        return op(*args, **kwargs or {})


@pytest.fixture
def compute(monkeypatch):
    found = Compute("cpu", 1)
    found.device = META
    monkeypatch.setattr(found, "map", map)  # a dispatch mode holds for one thread
    with OneDevice():
        yield found


def run_of(preset, *settings):
    return api.plan(api.load_preset(preset, ["train.precision=fp32", *settings])).runs[-1]


def test_the_check_notices_a_wait_and_a_tensor_left_on_the_host(compute):
    with pytest.raises(RuntimeError, match="meta"):
        float(torch.ones(2, device=META).sum())
    with pytest.raises(AssertionError):
        torch.ones(2, device=META)[torch.arange(2)]


def test_every_effect_stays_on_the_device(compute):
    steps = [
        draw_steps(model(), 0, "track", view, always=True) for model in KINDS["augment"].values() for view in range(2)
    ]
    assert augment(torch.empty(len(steps), 20_000, device=META), steps).is_meta


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_crops_effects_and_a_frozen_encoder_stay_on_the_device(compute, preset, precision):
    run = run_of(preset, f"train.precision={precision}")
    clips = [(track, Clip(5, draw_steps(Clmr(p=1), 0, track.digest, 0))) for track in run.dataset.tracks[:3]]
    found = Features(run.spec, run.weights, compute).fresh(clips)
    assert (found.device, found.dtype, found.shape) == (META, torch.float32, (3, 512))


def test_a_pre_training_epoch_never_waits(compute, preset, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # meta has none to turn off
    run = run_of(preset, "head.kind=contrastive", "augment={kind='clmr'}", "train.batch_size=6")
    trainee = Pretraining(run.spec, run.dataset, Features(run.spec, run.weights, compute), lambda clips: None)
    assert trainee.train_loss().is_meta


class Reached(Exception):
    pass


def reached(schedules, parts, train_logits, order, valid_logits):
    assert train_logits.is_meta
    assert valid_logits.is_meta
    raise Reached


@pytest.mark.parametrize("optimizer", ["adamw", "rmsprop", "adadelta"])
def test_heads_wait_only_for_their_epochs_figures(compute, monkeypatch, optimizer):
    monkeypatch.setattr(epochs, "curve_points", reached)
    table, parts = features()
    table = replace(table, device=META)  # its values stay on the host, as when they do not fit
    learners = [Learner(spec_with("head.kind=mlp", f"train.optimizer={optimizer}"), table, own) for own in parts]
    with pytest.raises(Reached):
        next(epochs.train_epoch(learners, table, compute))


def test_a_mel_network_waits_only_for_its_epochs_figures(compute, preset, monkeypatch):
    monkeypatch.setattr("genre_engine.training.end_to_end.curve_points", reached)
    monkeypatch.setattr("genre_engine.training.whole.caches_clips", lambda spec: False)
    run = run_of(preset, "encoder={kind='musicrecnet',image_size=32}", "head.kind=dense")
    with pytest.raises(Reached):
        EndToEnd(run.spec, run.dataset, Features(run.spec, run.weights, compute), lambda clips: None).train_epoch()


@pytest.mark.parametrize("room_bytes", [0, 150_000, 10**9])
@pytest.mark.parametrize("normalize", ["off", "peak"])
def test_crops_are_the_same_whether_a_track_is_held_or_sent(preset, room_bytes, normalize):
    starts = [(track, start) for track in run_of(preset).dataset.tracks[:3] for start in (7, 60_000, 0)]
    crops = ResidentAudio(torch.device("cpu"), room_bytes).crops(starts, 9000, normalize)
    np.testing.assert_array_equal(crops, [audio_of(track).clip(start, 9000, normalize) for track, start in starts])


def test_a_batch_gets_each_clips_own_effects_in_their_order():
    chains = (Clmr(p=1), Chain(chain=(Pitch(p=1), Gain(p=1), Pitch(p=0.5))), Chain(chain=(Gain(p=1), Pitch(p=1))))
    steps = [draw_steps(chain, 0, "track", view) for chain in chains for view in range(4)]
    audio = 0.1 * torch.randn(len(steps), 9000, generator=torch.Generator().manual_seed(0))
    alone = torch.cat([augment(clip[None], [own]) for clip, own in zip(audio, steps, strict=True)])
    assert ((augment(audio, steps) - alone).norm(dim=1) < 1e-2 * alone.norm(dim=1)).all()


def test_gradients_that_overflow_fp16_are_dropped_and_halve_the_scale():
    scale, sound, broken = torch.tensor(8.0), [torch.tensor([4.0, -8])], [torch.ones(2), torch.tensor([torch.inf, 1])]
    unscale(sound, scale)
    assert sound[0].tolist() == [0.5, -1]
    assert 8 < scale < 8.01
    unscale(broken, scale)
    assert not torch.cat(broken).any()
    assert 4 < scale < 4.01
