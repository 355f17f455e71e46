import argparse
import threading
import zipfile
from collections import OrderedDict
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from genre_engine.audio.mel import MelDecibels, mel_images
from genre_engine.compute import Compute
from genre_engine.encoders import weights
from genre_engine.encoders.load import load_encoder
from genre_engine.encoders.samplecnn import FrozenSampleCNN, SampleCNN
from genre_engine.encoders.weights import weights_id
from genre_engine.errors import InputError
from genre_engine.heads.networks import Network
from genre_engine.spec.encoders import EfficientNet, Handcrafted, MusicRecNet, SampleCnn, Vgg
from genre_engine.spec.heads import Dense
from tests.support import samples_of

CPU = torch.device("cpu")
pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


def clips(samples):
    pieces = [samples_of(f"synthetic:{style}/0")[:samples] for style in ("rock", "jazz", "house", "reggae")]
    return torch.from_numpy(np.stack(pieces))


def error_over_spread(features, exact):
    return float((features - exact).norm() / (exact - exact.mean(0)).norm())


def with_trained_norms(network):
    torch.manual_seed(0)
    for name, tensor in network.state_dict().items():
        if tensor.ndim == 1:
            tensor.uniform_(*((0.7, 1.3) if name.endswith(("weight", "var")) else (-0.02, 0.02)))
    return network


def trained_samplecnn():
    network = SampleCNN()
    network.randomize()
    network = with_trained_norms(network)
    network.sequential[3][1].weight.data[::3] *= -1  # pooling must come after a negative scale
    return network


def load(spec):
    return load_encoder(spec, weights_id(spec), "fp32", Compute("cpu", 1))


def test_samplecnn_has_clmrs_size():
    assert sum(parameter.numel() for parameter in SampleCNN().parameters()) == 2_368_512


def test_the_fast_encoder_is_the_plain_one():
    plain, audio = trained_samplecnn(), clips(59_049)
    exact = plain(audio)
    assert error_over_spread(FrozenSampleCNN(plain, torch.float32, CPU)(audio), exact) < 1e-4
    # Synthetic clips are so alike that their spread is no yardstick for eight bits.
    assert (FrozenSampleCNN(plain, torch.bfloat16, CPU)(audio) - exact).norm() < 0.02 * exact.norm()


@pytest.mark.parametrize(("dtype", "limit"), [(torch.float32, 1e-4), (torch.bfloat16, 3e-2)])
def test_the_fast_encoder_is_the_plain_one_on_real_clips(real_data, dtype, limit):
    plain = SampleCNN()
    plain.randomize()
    audio = torch.from_numpy(
        np.stack([samples_of(str(f))[-59_049:] for f in sorted(real_data.glob("gtzan/*/*00040*"))])
    )
    assert error_over_spread(FrozenSampleCNN(plain, dtype, CPU)(audio), plain(audio)) < limit


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("sample", [np.inf, np.nan, -np.nan])
def test_audio_that_is_not_finite_never_gives_finite_features(dtype, sample):
    audio = clips(59_049)[:2]
    audio[0, 1000] = sample
    assert FrozenSampleCNN(trained_samplecnn(), dtype, CPU)(audio).isfinite().any(1).tolist() == [False, True]


@pytest.mark.parametrize("prefix", ["encoder.", "model.encoder."])
def test_both_layouts_of_clmr_checkpoint_load(tmp_path, prefix):
    plain, audio = trained_samplecnn(), clips(59_049)
    state = {prefix + name: tensor for name, tensor in plain.state_dict().items()} | {"projector.0.weight": audio}
    torch.save({"state_dict": state, "epoch": 3} if "model" in prefix else state, tmp_path / "clmr.pt")
    assert error_over_spread(load(SampleCnn(weights=str(tmp_path / "clmr.pt"))).encode(audio), plain(audio)) < 1e-4


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"weight": torch.ones(1)}, "no SampleCNN checkpoint"),
        ({"code": argparse.Namespace()}, "plain tensors"),
        ({"sequential.0.0.weight": torch.full((128, 1, 3), np.nan)}, "not finite"),
    ],
)
def test_a_wrong_checkpoint_is_never_a_random_start(tmp_path, content, cause):
    torch.save(content, tmp_path / "wrong.pt")
    with pytest.raises(InputError, match=cause):
        load(SampleCnn(weights=str(tmp_path / "wrong.pt")))


def test_weights_that_cannot_be_had_say_where_to_get_them(monkeypatch):
    def offline(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr("pooch.retrieve", offline)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *arguments: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(InputError, match=r"github.com/Spijkervet/CLMR.*encoder.weights=FILE"):
        load(SampleCnn())
    with pytest.raises(InputError, match=r"timm/tf_efficientnetv2_b0.in1k.*encoder.weights=FILE"):
        load(EfficientNet())


@pytest.mark.parametrize(("model", "free_blocks"), [(EfficientNet, 0), (EfficientNet, 3), (Vgg, 0), (Vgg, 1)])
def test_an_image_encoder_is_timms_wherever_it_is_cut(tmp_path, model, free_blocks):
    import timm

    if model is Vgg:
        with torch.device("meta"):  # its dense layers are 0.5 GB
            whole = timm.create_model("vgg16")
        plain = nn.Sequential(OrderedDict(features=whole.features)).to_empty(device="cpu")
        for parameter in plain.parameters():
            nn.init.kaiming_normal_(parameter) if parameter.ndim > 1 else parameter.normal_(0, 0.01)
    else:
        whole = plain = with_trained_norms(timm.create_model("tf_efficientnetv2_b0", num_classes=0, global_pool=""))
    safetensors.torch.save_file(plain.state_dict(), tmp_path / "own.safetensors")
    mean, deviation = (torch.tensor(whole.pretrained_cfg[name]).view(3, 1, 1) for name in ("mean", "std"))
    audio = clips(110_250)
    exact = plain.eval()((mel_images(MelDecibels()(audio), 64) - mean) / deviation).mean((2, 3))
    encoder = load(model(weights=str(tmp_path / "own.safetensors"), image_size=64, free_blocks=free_blocks))
    features = encoder.free().eval()(encoder.encode(audio)) if free_blocks else encoder.encode(audio)
    assert error_over_spread(features, exact) < 1e-3


def test_musicrecnet_with_dense_has_its_published_size():
    encoder = load(MusicRecNet())
    blocks = encoder.free().eval()
    head = Network(Dense(), blocks(encoder.encode(clips(110_250))).shape[1], 10)
    assert sum(p.numel() for p in blocks.parameters()) + sum(head.parameters.sizes[:-1]) == 3_797_578


def test_the_published_checkpoint_is_downloaded_once(tmp_path, monkeypatch):
    plain, audio = trained_samplecnn(), clips(59_049)
    with zipfile.ZipFile(tmp_path / "clmr.zip", "w") as archive, archive.open(weights.CLMR_FILE, "w") as file:
        torch.save({f"encoder.{name}": tensor for name, tensor in plain.state_dict().items()}, file)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(weights, "CLMR_URL", f"http://127.0.0.1:{server.server_port}/clmr.zip")
        load(SampleCnn())
        server.shutdown()
    assert error_over_spread(load(SampleCnn()).encode(audio), plain(audio)) < 1e-4


def test_handcrafted_features_are_librosas_and_finite_for_silence():
    import librosa

    from benchmarks.peers import handcrafted as by_librosa

    audio = clips(110_250)
    audio[3] = 0
    features = load(Handcrafted()).encode(audio)
    assert features.shape == (4, 117)
    assert features.isfinite().all()
    np.testing.assert_allclose(features[0, :20], librosa.feature.mfcc(y=audio[0].numpy()).mean(1), atol=1e-3)
    theirs = [by_librosa.features(clip, *by_librosa.filter_banks()) for clip in audio.numpy()]
    np.testing.assert_allclose(features, theirs, rtol=2e-3, atol=1e-3)
