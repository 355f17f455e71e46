import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from genre_engine.cache import cache_root
from genre_engine.compute import Compute
from genre_engine.spec.augments import Radio
from genre_engine.training.feature_set import FeatureSet
from genre_engine.training.table import gather
from genretui import api


def encoded(preset, *settings, lanes=2, change=lambda features: None):
    """Each run's training features, and how many clips went through the encoder."""
    runs = api.plan(api.load_preset(preset, settings)).runs
    features = FeatureSet(runs[0].spec, runs[0].weights, Compute("cpu", lanes))
    change(features.first)
    dataset = replace(runs[0].dataset, tracks=tuple({track.split: track for track in runs[0].dataset.tracks}.values()))
    table, parts = gather(dataset, [run.spec for run in runs], features)
    return [table.take(own["train"].rows) for own in parts], features.first.encoded


def test_each_distinct_clip_is_encoded_once(preset):
    (clean, *augmented), count = encoded(preset, "train.views=10", "augment.p=0.2,0.5,0.8")
    changed = [int((rows != clean).any(1).sum()) for rows in augmented]
    assert changed == sorted(changed)
    assert count == 2 + 10 + changed[-1] > 12
    assert encoded(preset, "train.views=10", "augment.p=0.4", "head.kind=mlp,svm")[1] == 0


def test_the_cache_key_covers_all_that_changes_a_feature(preset, tmp_path, monkeypatch):
    base = ["train.views=1", "augment.p=1", "train.precision=fp32"]
    assert encoded(preset, *base)[1] == 4
    assert encoded(preset, *base, "augment.noise=0.03")[1] == 1
    assert encoded(preset, *base, "seeds=1")[1] == 2
    assert encoded(preset, *base, "dataset.normalize=peak")[1] == 4
    assert encoded(preset, *base, "train.precision=bf16")[1] == 4
    states = []
    encoded(preset, *base, change=lambda features: states.append(features.encoder.state))
    for scale in (2, 3):
        torch.save({name: scale * tensor for name, tensor in states[0].items()}, tmp_path / "weights.pt")
        assert encoded(preset, *base, "encoder.weights=weights.pt")[1] == 4
    monkeypatch.setattr(Radio, "version", 2)
    assert encoded(preset, *base)[1] == 1


def test_features_have_the_same_bits_in_any_company(preset):
    def in_fours(features):
        features.batch = 4

    for change in (lambda features: None, in_fours):
        (_, together), _ = encoded(preset, "train.views=5", change=change)
        shutil.rmtree(cache_root())
        (alone,), _ = encoded(preset, "train.views=5", "augment=[{kind='radio',p=0.5}]", lanes=1, change=change)
        shutil.rmtree(cache_root())
        assert torch.equal(together, alone)


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("cuFFT error: CUFFT_INTERNAL_ERROR")])
def test_out_of_memory_halves_the_batch_and_goes_on(preset, error):
    sizes = []

    def limit_to(most):
        def change(features):
            encode = features.encoder.encode

            def limited(audio):
                sizes.append(len(audio))
                if len(audio) > most:
                    raise error
                return encode(audio)

            features.batch, features.encoder = 8, replace(features.encoder, encode=limited)

        return change

    with pytest.raises(type(error)):
        encoded(preset, lanes=1, change=limit_to(0))
    sizes.clear()
    halved, _ = encoded(preset, "train.precision=fp32", lanes=1, change=limit_to(2))
    assert sizes[:3] == [8, 4, 2]
    assert set(sizes[3:]) == {2}
    shutil.rmtree(cache_root())
    np.testing.assert_allclose(halved[1], encoded(preset, "train.precision=fp32")[0][1], atol=1e-4)
