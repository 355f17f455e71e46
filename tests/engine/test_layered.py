"""timm's and transformers' models, on tiny random configurations."""

import numpy as np
import pytest
import torch

from genre_engine.compute import Compute
from genre_engine.encoders.load import load_encoder
from genre_engine.errors import InputError
from genre_engine.spec.encoders import Timm, Transformers
from genre_engine.training.clips import Clip
from genre_engine.training.feature_set import FeatureSet
from genretui import api
from tests.support import tone

LAYERS = {"num_hidden_layers": 2, "num_attention_heads": 2, "hidden_size": 16, "intermediate_size": 16}


def tiny_model(root, family):
    import transformers as hub

    torch.manual_seed(0)
    if family == "whisper":
        sizes = {
            f"{part}_{key}": 2 for part in ("encoder", "decoder") for key in ("layers", "attention_heads", "ffn_dim")
        }
        tokens = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "decoder_start")}
        config = hub.WhisperConfig(d_model=16, vocab_size=4, **sizes, **tokens)
        parts = hub.WhisperForConditionalGeneration(config), hub.WhisperFeatureExtractor()
    elif family == "wav2vec2":
        config = hub.Wav2Vec2Config(conv_dim=[8] * 7, num_conv_pos_embedding_groups=2, **LAYERS)
        parts = hub.Wav2Vec2ForCTC(config), hub.Wav2Vec2FeatureExtractor()
    elif family == "ast":
        parts = hub.ASTForAudioClassification(hub.ASTConfig(time_stride=64, **LAYERS)), hub.ASTFeatureExtractor()
    else:
        audio = {"patch_embeds_hidden_size": 8, "depths": [1] * 4, "num_attention_heads": [2] * 4, "hidden_size": 64}
        config = hub.ClapConfig(text_config=LAYERS | {"vocab_size": 4}, audio_config=audio | {"enable_fusion": True})
        parts = hub.ClapModel(config), hub.ClapFeatureExtractor()
    for part in parts:
        part.save_pretrained(root / family)
    return str(root / family)


def clips(rate=22_050):
    return torch.tensor(np.stack([tone(hz, 5, rate=rate) + tone(2.3 * hz, 5, rate=rate) for hz in (220, 700)])).float()


@pytest.mark.parametrize("family", ["whisper", "wav2vec2", "ast", "clap", "resnet10t", "test_vit"])
def test_each_family_encodes_clip_by_clip_and_again_from_its_stored_copy(tmp_path, family):
    is_timm = family in ("resnet10t", "test_vit")
    spec = Timm(model=family, weights="random") if is_timm else Transformers(model=tiny_model(tmp_path, family))
    encoder = load_encoder(spec, "", "fp32", Compute("cpu", 1))
    (tmp_path / "stored").write_bytes(encoder.saved())
    again = load_encoder(
        spec if is_timm else Transformers(model="/gone"), "", "fp32", Compute("cpu", 1), tmp_path / "stored"
    )
    assert again.saved() == encoder.saved() == load_encoder(spec, "", "bf16", Compute("cpu", 1)).saved()
    with torch.inference_mode():
        features = encoder.encode(clips())
        torch.testing.assert_close(again.encode(clips()[1:])[0], features[1], atol=1e-4, rtol=1e-3)
    assert len(encoder.widths) > 2
    assert features.shape == (2, sum(width for _, width in encoder.widths))
    assert (features[0] - features[1]).abs().max() > 1e-3


def test_a_model_hears_the_clip_at_its_own_rate(tmp_path):
    import transformers as hub

    folder = tiny_model(tmp_path, "wav2vec2")
    inputs = hub.AutoFeatureExtractor.from_pretrained(folder)(
        list(clips(16_000).numpy()), sampling_rate=16_000, return_tensors="pt"
    )
    with torch.inference_mode():
        last = hub.Wav2Vec2Model.from_pretrained(folder)(**inputs).last_hidden_state
        features = load_encoder(Transformers(model=folder), "", "fp32", Compute("cpu", 1)).encode(clips())
    torch.testing.assert_close(
        features[:, -32:], torch.cat([last.mean(1), last.std(1, correction=0)], 1), atol=5e-3, rtol=0
    )


def test_layers_share_one_pass_also_when_they_are_joined(preset, tmp_path):
    model = f"{{kind='transformers',model='{tiny_model(tmp_path, 'whisper')}',"
    joined = f"{{kind='joined',parts=[{model}layer=0}},{model}layer=-1,pool='mean'}}]}}"
    runs = api.plan(
        api.load_preset(preset, [f"encoder=[{model}layer=[0,2,3]}},{joined}]", "augment={kind='none'}"])
    ).runs
    features, track = FeatureSet(runs[0].spec, runs[0].weights, Compute("cpu", 2)), runs[0].dataset.tracks[0]
    first, last, both = (features.of(runs[at].spec.encoder, track, [Clip(0), Clip(9)]) for at in (0, 1, 3))
    np.testing.assert_array_equal(both, np.concatenate([first, last[:, :16]], 1))
    assert features.first.encoded == 2
    assert len({run.weights for run in runs}) == 1
    with pytest.raises(InputError, match="layers 0 to 2"):
        features.of(runs[2].spec.encoder, track, [Clip(0)])


def test_a_model_that_is_not_whole_or_not_known_is_an_error(tmp_path):
    import safetensors.torch

    folder = tiny_model(tmp_path, "ast")
    weights = safetensors.torch.load_file(f"{folder}/model.safetensors")
    safetensors.torch.save_file(
        {k: v for k, v in weights.items() if "cls_token" not in k}, f"{folder}/model.safetensors"
    )
    (tmp_path / "config.json").write_text('{"model_type": "mert", "auto_map": {"AutoModel": "remote.Model"}}')
    for spec, cause in (
        (Transformers(model=folder), "no weights for embeddings.cls_token"),
        (Transformers(model=str(tmp_path)), "is a mert model, not Whisper"),
        (Timm(model="resnet_18"), 'did you mean "resnet18"'),
    ):
        with pytest.raises(InputError, match=cause):
            load_encoder(spec, "", "fp32", Compute("cpu", 1))


def test_joins_that_differ_only_in_which_model_a_part_has_are_two_runs(preset):
    parts = ",".join(
        f"{{kind='transformers',{rest}}}" for rest in ("model='x/a'", "model='x/b'", "model=['x/a','x/b'],layer=3")
    )
    assert (
        len(
            api.plan(
                api.load_preset(preset, [f"encoder={{kind='joined',parts=[{parts}]}}", "augment={kind='none'}"])
            ).ids
        )
        == 2
    )
