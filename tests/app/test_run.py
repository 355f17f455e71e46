import csv
import io
import json
import random
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import safetensors.numpy

from genre_engine.cache import cache_root
from genre_engine.datasets.manifest import manifest_of
from genre_engine.datasets.tracks import Dataset
from genretui import api
from genretui.jobs.queue import all_jobs
from tests.support import cli, cli_json, predictions, sets, tone, write_music, write_wav


def test_a_grid_runs_to_whole_run_folders_and_is_then_reused(preset, store, tmp_path):
    heads = sets("head.kind=linear,mlp,residual,svm")
    planned = cli_json("run", preset, *heads, "--dry-run")
    assert not store.root.exists()
    runs = cli_json("run", preset, *heads)
    assert [(run["id"], run["spec"]) for run in runs] == [(run["id"], run["spec"]) for run in planned]
    assert len(runs) == 8
    assert runs == cli_json("ls")
    assert runs[1]["spec"]["augment"] == {"kind": "radio", "low_hz": 200, "high_hz": 4000, "noise": 0.02, "p": 0.5}

    again = cli("run", preset, *heads)
    assert "8 already done" in again.stderr
    assert "Best on validation" in again.stdout
    assert len(all_jobs(store)) == 1

    shutil.rmtree(cache_root())
    moved = store.root.rename(tmp_path / "moved")
    for run in cli_json("ls", "--runs", moved):
        assert (run["status"], run["experiments"]) == ("finished", ["tiny"])
        folder = moved / run["id"]
        rows = list(csv.DictReader(io.StringIO((folder / "predictions.csv").read_text())))
        assert list(rows[0]) == ["track", "split", "label", "predicted", "bass", "mid", "treble"]
        for split in ("valid", "test"):
            hits = [row["label"] == row["predicted"] for row in rows if row["split"] == split]
            assert run[split]["accuracy"] == sum(hits) / 3
        record = json.loads((folder / "run.json").read_text())
        assert "mean" in safetensors.numpy.load_file(folder / "weights.safetensors")
        assert "sequential.0.0.weight" in safetensors.numpy.load_file(moved / record["encoder_weights"]["files"][0])
    assert runs[0]["test"]["accuracy"] == 1
    assert "precision" in cli("show", runs[0]["id"][:8], "--runs", moved).stdout
    (manifest,) = moved.glob("experiments/*/split-*.csv")
    (saved,) = api.plan(api.load_preset(preset, ["dataset.kind=csv", f"dataset.path={manifest}"])).datasets
    assert saved.tracks == api.plan(api.load_preset(preset)).datasets[0].tracks


def test_a_cell_is_the_same_alone_or_in_a_grid_cold_or_cached(preset, store, tmp_path):
    def alone(name, *options):
        cell = sets("head.kind=mlp", "augment=[{kind='radio',p=0.5}]")
        (run,) = cli_json("run", preset, *cell, "--runs", tmp_path / name, *options)
        return run["id"], predictions(api.Store(tmp_path / name), [run["id"]])

    run_id, cold = alone("cold", "--threads", "1")
    shutil.rmtree(cache_root())
    cli("run", preset, *sets("head.kind=linear,mlp", "augment.p=0.2,0.5,0.8", "seeds=1,0"))
    assert predictions(store, [run_id]) == cold
    assert alone("cold", "--fresh") == (run_id, cold)
    first, again = (job.workers[0].log.read_text() for job in all_jobs(api.Store(tmp_path / "cold")))
    assert "encoded" in first
    assert "encoded" not in again
    assert "training 1 mlp" in again


def relabelled(tmp_path, dataset, name, split, seed):
    labels = [track.genre for track in dataset.part(split)]
    random.Random(seed).shuffle(labels)
    tracks = [track._replace(genre=labels.pop()) if track.split == split else track for track in dataset.tracks]
    (tmp_path / name).write_text(manifest_of(Dataset(tuple(tracks))))
    return str(tmp_path / name)


def test_test_labels_change_no_prediction_and_shuffled_training_labels_give_chance(preset, store, tmp_path):
    big = [f"dataset.path={write_music(tmp_path / 'more', tracks=20)}", "dataset.fractions=[0.45,0.15,0.4]"]
    (dataset,) = api.plan(api.load_preset(preset, big)).datasets
    (tmp_path / "true.csv").write_text(manifest_of(dataset))
    shuffled = [relabelled(tmp_path, dataset, f"train-{seed}.csv", "train", seed) for seed in range(12)]
    variants = [
        {"dataset": {"path": ["true.csv", relabelled(tmp_path, dataset, "test.csv", "test", 0)]}},
        # The validation labels stay true, so picking an epoch by them would itself beat chance.
        {"dataset": {"path": shuffled}, "train": {"early_stopping": False}},
    ]
    settings = ["dataset.kind=csv", "augment={kind='none'}", "head.kind=mlp,svm", "train.views=1", "train.epochs=15"]
    runs = api.run(api.Preset(api.load_preset(preset, settings).table | {"variant": variants}, ""))
    for true, changed in zip(runs[:2], runs[2:4], strict=True):
        one, other = (api.RunFolder(store, run.id).read_predictions() for run in (true, changed))
        assert [replace(p, label="") for p in one] == [replace(p, label="") for p in other]
        assert true.test["accuracy"] > 0.9 > changed.test["accuracy"]
    for same_head in (runs[4::2], runs[5::2]):
        assert sum(run.test["accuracy"] for run in same_head) / 12 == pytest.approx(1 / 3, abs=0.15)


def test_a_failed_cell_says_why_and_the_others_go_on(preset, store):
    overflow = "{chain=[" + ",".join(["{kind='gain',gain_db=40,p=1}"] * 25) + "]}"
    settings = sets(f"augment=[{{kind='none'}},{overflow}]", "head.kind=linear,svm")
    done = cli("run", preset, *settings, "--json", status=1)
    good, nan, good_svm, nan_svm = json.loads(done.stdout)
    assert [run["status"] for run in (good, nan, good_svm, nan_svm)] == ["finished", "failed"] * 2
    assert "test" not in nan
    assert "the loss is NaN" in done.stderr
    assert "not finite" in nan_svm["detail"]
    assert "Traceback" in cli("logs", nan_svm["id"]).stdout
    assert not api.RunFolder(store, nan["id"]).predictions.exists()


def test_bad_weights_fail_their_runs_and_odd_files_are_survived(preset, store, tmp_path):
    root = write_music(tmp_path / "odd", genres=("=cmd", "[red] \x1b[31m", "ロック"), tracks=13)
    (root / "=cmd" / "broken.mp3").write_bytes(b"\0" * 99)
    write_wav(root / "=cmd" / "short \udcff.wav", tone(110, 0.05))
    (tmp_path / "bad.pt").write_text("not weights")
    settings = sets(f"dataset.path={root}", 'encoder.weights=["random", "bad.pt"]', "name=a\x1b]0;b [red]")
    done = cli("run", preset, *settings, status=1)
    assert "2 runs failed: " in done.stderr
    assert "bad.pt cannot be read as a checkpoint" in done.stderr
    assert "Left out: =cmd/broken.mp3 cannot be read as audio" in done.stderr
    assert "Left out: =cmd/short \\udcff.wav is too short" in done.stderr
    assert "left out" in done.stdout
    (finished, *_) = cli_json("ls", "--filter", "status=finished")
    assert finished["left_out"] == len(cli_json("show", finished["id"])["data"]["left_out"]) == 2
    shown = done.stdout + done.stderr + cli("ls").stdout + cli("show", finished["id"]).stdout
    assert "\x1b" not in shown
    assert "[red] \\x1b[31m" in shown
    with api.RunFolder(store, finished["id"]).predictions.open(errors="replace") as file:
        assert not any(cell.startswith("=") for row in csv.reader(file) for cell in row)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "dem"], 'did you mean "demo"'),
        (["run", "demo", *sets("head.kind=mpl", "train.views=0")], "train.views is 0"),
        (["run", "demo", "--gpus", "0"], "--gpus"),
        (["run", "gtzan-quick", *sets("dataset.path=.")], "holds no GTZAN track"),
        (["run", "gtzan-quick"], "genretui data get gtzan"),
        (["data", "get", "gtzn"], 'did you mean "gtzan"'),
        (["data", "check", "nowhere"], "No such file"),
        (["cache", "clear", "all"], "not one of audio"),
        (["show", "abc"], 'no experiment or run "abc"'),
        (["rm", "..", "--yes"], "no experiment or run"),
        (["tag", "abc", "best"], "no experiment or run"),
        ([], "needs a terminal"),
    ],
)
def test_bad_input_exits_with_2_before_any_work(arguments, said, store):
    assert said in cli(*arguments, status=2).stderr
    assert not store.root.exists()


def test_built_in_presets_can_be_listed_and_copied(tmp_path):
    assert "augmentation-study" in cli("presets").stdout
    (tmp_path / "mine.toml").write_text(cli("presets", "demo").stdout)
    assert cli_json("run", "mine.toml", "--dry-run") == cli_json("run", "demo", "--dry-run")


@pytest.mark.parametrize("arguments", [["--help"], ["ls"], ["cache"], ["run", "demo", "--dry-run"]])
def test_light_commands_load_neither_torch_nor_textual(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "genretui", *arguments], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "typer" in loaded
    assert not loaded & {"torch", "textual", "numpy"}


def test_doctor_checks_everything(released_store):
    (released_store.root / "0123456789ab").mkdir()
    lines = cli("doctor", status=1).stdout.splitlines()
    names = [line[8:20].strip() for line in lines if not line.startswith(" ")]
    assert names == [
        "torch",
        "torchaudio",
        "torchvision",
        "CUDA",
        "NVML",
        "audio",
        "store",
        "store disk",
        "cache",
        "cache disk",
    ]
    assert any(line.startswith("problem store") for line in lines)
