"""Encoders that train."""

import copy
import math

import numpy as np
import pytest
import torch
from torch import nn

from genre_engine.audio.cache import audio_of
from genre_engine.audio.mel import MelDecibels, mel_images
from genre_engine.compute import Compute
from genre_engine.encoders import images as networks
from genre_engine.encoders.musicrecnet import _dropped
from genre_engine.encoders.samplecnn import TrainableSampleCNN
from genre_engine.spec.encoders import EfficientNet, Vgg
from genre_engine.training.clips import clips_of
from genre_engine.training.contrastive import Pretraining, nt_xent
from genre_engine.training.end_to_end import EndToEnd
from genre_engine.training.epochs import batches_of
from genre_engine.training.features import Features
from genre_engine.training.outcome import NotFinite
from genretui import api
from tests.engine.test_encoders import clips, trained_samplecnn
from tests.engine.test_heads import Reference

MUSICRECNET = ["encoder.kind=musicrecnet", "encoder.image_size=32", "head.kind=dense", "train.precision=fp32"]
FEW = ["train.views=1", "train.batch_size=5", "train.precision=fp32"]


def trainee_for(preset, *settings, kind=EndToEnd):
    run = api.plan(api.load_preset(preset, settings)).runs[-1]
    return kind(run.spec, run.dataset, Features(run.spec, run.weights, Compute("cpu", 1)), lambda clips: None)


def test_the_trainable_samplecnn_has_the_plain_ones_outputs_gradients_and_statistics():
    plain, audio = trained_samplecnn().double().train(), clips(59_049)
    ours, pull = TrainableSampleCNN(trained_samplecnn(), 11).train(), torch.randn(4, 512)
    exact, features = plain(audio.double()), ours(audio)
    torch.testing.assert_close(features, exact.float(), atol=5e-3, rtol=0)
    (exact * pull).sum().backward()
    (features * pull).sum().backward()
    for (name, theirs), own in zip(plain.named_parameters(), ours.parameters(), strict=True):
        if name.endswith(".0.bias"):
            assert own.grad is None
        else:
            assert (own.grad - theirs.grad).norm() < 0.05 * theirs.grad.norm(), name
    for (name, theirs), own in zip(plain.named_buffers(), ours.buffers(), strict=True):
        if "running" in name:
            torch.testing.assert_close(own, theirs.float(), atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(ours.eval()(audio), plain.eval()(audio.double()).float(), atol=2e-3, rtol=0)


def test_nt_xent_is_its_formula():
    views, terms = torch.randn(6, 4), []
    for i, partner in enumerate((1, 0, 3, 2, 5, 4)):
        alike = [math.exp(nn.functional.cosine_similarity(views[i], view, 0) / 0.5) for view in views]
        terms.append(-math.log(alike[partner] / (sum(alike) - alike[i])))
    assert nt_xent(views, 0.5).item() == pytest.approx(sum(terms) / 6, rel=1e-5)


def test_dropout_drops_its_share_and_keeps_the_mean():
    dropped = _dropped(torch.ones(8, 32, 31, 31).contiguous(memory_format=torch.channels_last), 0.25)
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.005)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("crops", ["random", "segments"])
def test_each_epoch_has_new_draws(preset, crops):
    run = api.plan(api.load_preset(preset, ["augment={kind='radio',p=1}", f"train.crops={crops}"])).runs[0]
    first, again, second = (clips_of(run.spec, run.dataset.part("train")[0], 200_000, epoch) for epoch in (0, 0, 1))
    assert first == again
    assert not {clip.steps for clip in first} & {clip.steps for clip in second}
    assert ([clip.start for clip in first] == [clip.start for clip in second]) == (crops == "segments")


def test_end_to_end_training_is_a_plain_torch_loop(preset):
    settings = ["encoder.dropout=0", "head.dropout=0", "augment={kind='none'}", "train.crops=segments"]
    trainee = trainee_for(
        preset, *MUSICRECNET, *settings, "train.batch_size=5", "train.optimizer=adamw", "train.lr=0.003"
    )
    head, blocks = Reference(trainee.spec.head, 1152, 3), copy.deepcopy(trainee.modules["encoder"])
    head.load_state_dict(trainee.modules["head"].network.named(*trainee.modules["head"].network.initial(0)))
    head.masks, model = np.random.default_rng(0), nn.Sequential(blocks, head)
    start = torch.cat([weights.detach().flatten() for weights in blocks.parameters()])
    optimizer = torch.optim.AdamW(model.parameters(), 0.003, weight_decay=1e-6)
    images, labels = {}, {split: torch.tensor(part.labels) for split, part in trainee.parts.items()}
    for split in labels:
        audio = np.stack([audio_of(track).clip(0, 110_250) for track in trainee.dataset.part(split)])
        images[split] = mel_images(MelDecibels()(torch.from_numpy(audio)), 32)
    for epoch in range(4):
        for batch in batches_of(trainee.spec, 12, epoch):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model.train()(images["train"][batch]), labels["train"][batch]).backward()
            optimizer.step()
        expected = nn.functional.cross_entropy(model.eval()(images["valid"]), labels["valid"]).item()
        assert trainee.train_epoch()["valid_loss"] == pytest.approx(expected, rel=1e-4)
    # Adam blows rounding up where a gradient is next to nothing, so single weights may stray.
    ours, theirs = (
        nn.utils.parameters_to_vector(p.contiguous() for p in m.parameters())
        for m in (trainee.modules["encoder"], blocks)
    )
    assert (ours - theirs).abs().mean() < 0.02 * (theirs - start).abs().mean()


@pytest.mark.parametrize("optimizer", ["adamw", "rmsprop"])
def test_a_network_resumes_to_the_same_bits(preset, optimizer):
    settings = [*MUSICRECNET, "train.crops=segments", "train.batch_size=4", f"train.optimizer={optimizer}"]
    unbroken, resumed = trainee_for(preset, *settings), trainee_for(preset, *settings)
    curve = [unbroken.train_epoch() for _ in range(2)]
    resumed.restore(unbroken.checkpoint())
    curve += [unbroken.train_epoch() for _ in range(3)]
    assert [resumed.train_epoch() for _ in range(3)] == curve[2:]
    assert resumed.checkpoint() == unbroken.checkpoint()
    outcome = unbroken.kept_model().outcome(unbroken.spec)
    assert outcome.scores[0]["accuracy"] == curve[outcome.epoch - 1]["valid_accuracy"]


def test_a_loss_that_is_not_finite_ends_it(preset):
    trainee = trainee_for(preset, *MUSICRECNET, "train.lr=1e30")
    assert isinstance(trainee.train_epoch(), NotFinite)


def test_frozen_blocks_keep_their_weights_and_statistics(preset):
    trainee = trainee_for(preset, "encoder.free_blocks=2", *FEW)
    before = {name: tensor.clone() for name, tensor in trainee.modules["encoder"].state_dict().items()}
    trainee.train_epoch()
    changed = [
        name for name, tensor in trainee.modules["encoder"].state_dict().items() if (tensor != before[name]).any()
    ]
    assert {name.split(".")[1] for name in changed} == {"9", "10"}
    assert "sequential.9.1.running_mean" in changed


def test_pre_training_takes_every_training_track_and_no_other(preset):
    trainee = trainee_for(preset, "head.kind=contrastive", *FEW, kind=Pretraining)
    seen = [[track for track, _ in views] for views in trainee.batches(0)]
    assert [len(batch) for batch in seen] == trainee.views == [10, 10, 4]
    assert all(batch[::2] == batch[1::2] for batch in seen)
    assert sorted((t for batch in seen for t in batch[::2]), key=lambda t: t.name) == trainee.dataset.part("train")


@pytest.mark.parametrize(("spec", "blocks"), [(EfficientNet(), 6), (Vgg(), 5)])
def test_an_encoder_knows_the_size_of_what_it_caches(spec, blocks):
    plain = networks.plain_network(spec)
    for free in range(blocks + 1):
        maps = networks.split(plain, free)[0](torch.zeros(1, 3, 64, 64))
        sized = spec.model_copy(update={"free_blocks": free, "image_size": 64, "pool": "flatten"})
        assert sized.cached_values == maps.numel()
