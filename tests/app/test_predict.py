import shutil

import numpy as np
import pytest
import safetensors.torch

from genre_engine.cache import cache_root
from genre_engine.encoders.images import plain_network
from genre_engine.spec.encoders import EfficientNet
from genretui import api
from tests.engine.test_layered import tiny_model
from tests.support import cli, cli_json, sets, tone, write_music, write_wav

RANDOM = {"kind": "samplecnn", "weights": "random"}


def test_predict_gives_each_kind_of_run_its_own_predictions_with_only_the_store(preset, store, tmp_path):
    given = tmp_path / "given"
    music = write_music(given / "music", tracks=3, seconds=6)
    safetensors.torch.save_file(plain_network(EfficientNet()).state_dict(), given / "net.safetensors")
    (given / "own.py").write_text("def levels(audio, sample_rate):\n    return abs(audio).reshape(10, -1).mean(1)\n")
    tuned = {"kind": "efficientnetv2-b0", "weights": f"{given}/net.safetensors", "image_size": 64, "free_blocks": 1}
    whisper = {"kind": "transformers", "model": tiny_model(given, "whisper"), "layer": 1}
    variants = [
        {"head": {"kind": ["residual", "svm-output"]}},
        {
            "encoder": [{"kind": "joined", "parts": [RANDOM, whisper, {"kind": f"{given}/own.py:levels"}]}],
            "head": {"kind": "svm", "refit": True},
        },
        {"encoder": [tuned], "head": {"kind": "svm-d128"}},
        {"encoder": [RANDOM | {"free_blocks": 2}], "head": {"kind": "mlp"}},
    ]
    settings = [f"dataset.path={music}", "augment={kind='none'}", "train.epochs=2", "score.degrade=[{kind='gain'}]"]
    runs = api.run(api.Preset(api.load_preset(preset, settings).table | {"variant": variants}, ""))
    assert [run.detail for run in runs] == [""] * 5
    audio = music.rename(tmp_path / "audio")
    shutil.rmtree(given), shutil.rmtree(cache_root())
    moved = api.Store(store.root.rename(tmp_path / "moved"))
    for run in runs:
        tested = [p for p in api.RunFolder(moved, run.id).read_predictions() if p.split == "test"]
        with api.Predictor(run.id, moved) as predictor:
            guesses = predictor.predict(audio / p.track for p in tested)
        assert [guess.genre for guess in guesses] == [p.predicted for p in tested]
        found = [[guess.probabilities[genre] for genre in predictor.genres] for guess in guesses]
        np.testing.assert_allclose(found, [p.probabilities for p in tested], atol=2e-3 if run in runs[3:] else 1e-5)


@pytest.fixture
def run(preset):
    return cli_json("run", preset, *sets("augment={kind='none'}", "train.epochs=30"))[0]


def test_a_runs_folder_alone_predicts_and_bad_files_stop_nothing(run, tmp_path):
    shutil.copytree(run["path"], tmp_path / "copy/my model")
    write_wav(tmp_path / "new/deep/low.wav", tone(110) + np.random.default_rng(0).normal(0, 0.03, 66_150))
    (tmp_path / "new/empty.mp3").write_text("")
    done = cli("predict", "copy/my model", "new", "gone.wav", "--top", "1", status=2)
    assert done.stdout.split()[::2] == ["new/deep/low.wav", "bass"]
    assert "new/empty.mp3 cannot be read" in done.stderr
    assert "gone.wav cannot be opened" in done.stderr


def test_evaluate_maps_genres_and_leaves_out_what_the_run_has_heard(run, music, tmp_path):
    own = cli_json("evaluate", run["id"], music)
    assert (own["scores"]["count"], own["scores"]["accuracy"]) == (3, run["test"]["accuracy"])
    assert len(own["left_out"]) == 15
    write_music(tmp_path / "other", ("B-A-S-S", "middle", "high", "unknown"), 7, 2.9, seed=1)
    found = cli_json("evaluate", run["id"], "other", "--map", "middle=mid", "--map", "high=MID,treble")
    assert found["genres"] == ["B-A-S-S", "high/middle"]
    assert found["scores"]["confusion"] == [[7, 0], [0, 14]]
    assert set(found["left_out"].values()) == {"has a genre that is not mapped"}
    assert 'did you mean "treble"' in cli("evaluate", run["id"], "other", "--map", "high=trebel", status=2).stderr


def test_evaluate_accounts_for_every_file_and_averages_only_genres_that_it_scored(run, music, tmp_path):
    write_music(tmp_path / "new", ("bass",), 2, 2.9, seed=1)
    heard = next(t for t in api.RunFolder(api.Store.open(), run["id"]).read_predictions() if t.split == "valid")
    for source, name in (
        ("new/bass/0.wav", "jazz.00000"),
        ("new/bass/1.wav", "jazz.00033"),
        (music / heard.track, "rock.00000"),
    ):
        (folder := tmp_path / "gtzan" / name[:4]).mkdir(parents=True, exist_ok=True)
        shutil.copy(source, folder / f"{name}.wav")
    found = cli_json("evaluate", run["id"], "gtzan", "--map", "jazz=bass", "--map", "rock=mid")
    assert found["left_out"].keys() == {"jazz/jazz.00033.wav", "rock/rock.00000.wav"}
    assert [found["scores"][name] for name in ("count", "accuracy", "macro_f1")] == [1, 1, 1]
