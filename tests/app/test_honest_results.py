"""Results that would mislead: leaks through weights and artists, unequal classes, ties, and changed data."""

import shutil

import numpy as np
import pytest
import safetensors.torch
import torch

from genre_engine.datasets.manifest import manifest_of
from genre_engine.training.chance import against_chance
from genretui import api
from genretui.analysis.tables import tables_of
from tests.engine.test_odd_audio import noise
from tests.support import cli, cli_json, sets, tone, write_encoded, write_music, write_wav
from tests.tui.driving import opened

PLAIN = ("augment={kind='none'}", "train.epochs=2")


def test_weights_carry_what_they_heard_wherever_their_file_goes(preset, store, music, tmp_path):
    hears_all = ["dataset={kind='unlabelled',path='" + str(music) + "'}", "head.kind=contrastive", "train.epochs=1"]
    (parent,) = api.run(api.load_preset(preset, [*hears_all, "augment={kind='gain'}"]))
    assert parent.spec["augment"]["p"] == 1
    tensors = safetensors.torch.load_file(api.RunFolder(store, parent.id).weights)
    shutil.copy(api.RunFolder(store, parent.id).weights, tmp_path / "copy.safetensors")
    torch.save(tensors, tmp_path / "converted.pt")
    api.check_data(music, 0)
    elsewhere = ["run", preset, "--runs", tmp_path / "other", *sets(*PLAIN)]
    assert "heard test tracks" in cli(*elsewhere, "--set", "encoder.weights=copy.safetensors", status=2).stderr
    assert "heard test tracks" in cli(*elsewhere, "--set", "encoder.weights=converted.pt", status=1).stderr


def manifest(path, music, artist):
    rows = (
        f"{file},{file.parent.name},{artist(file)},{'test' if file.stem > '3' else 'train'}"
        for file in sorted(music.glob("*/*"))
    )
    path.write_text("\n".join(["path,genre,artist,split", *rows]))
    return path


def test_artists_make_new_runs_mark_a_leak_and_are_kept_out_of_evaluate(preset, store, music, tmp_path):
    command = ("run", preset, *sets(*PLAIN, "dataset={kind='csv',path='m.csv'}"))
    manifest(tmp_path / "m.csv", music, lambda file: "")
    (unknown,) = cli_json(*command)
    assert unknown["caveats"] == ["no artists known"]
    manifest(tmp_path / "m.csv", music, lambda file: f"Ann {file.parent.name}{int(file.stem) % 4}")
    (known,) = cli_json(*command)
    assert known["id"] != unknown["id"]
    labels = [f"csv ({run['caveats'][0]}) version {run['data_version']}" for run in (unknown, known)]
    assert labels[1].startswith("csv (artists cross the split)")
    cli("report", "-o", "r.html")
    for text in (
        *(cli(*words).stdout for words in (["ls"], ["show", "tiny"], ["compare"])),
        (tmp_path / "r.html").read_text(),
    ):
        assert all(label in text for label in labels)
    assert cli("show", "tiny").stdout.count("balanced  chance") == 2  # a table for each version of the data

    new = write_music(tmp_path / "new", tracks=3, seconds=2.9, seed=1)
    manifest(
        tmp_path / "new.csv", new, lambda file: "Guest & Ann bass0 Trio" if file.stem == "0" else f"Bo {file.stem}"
    )
    shutil.rmtree(store.experiments)
    found = cli_json("evaluate", known["id"], "new.csv")
    assert found["left_out"].keys() == {"bass/0.wav", "mid/0.wav", "treble/0.wav"}
    assert (found["scores"]["count"], found["caveats"]) == (6, [])


def test_a_store_of_release_0_1_keeps_its_ids_only_where_its_split_still_holds(preset, store):
    """The id and the digest are those that commit 6be83a6 gave this preset."""
    design = api.load_preset(preset, ["augment={kind='none'}"])
    api.check_data(design.table["dataset"]["path"], 0)
    (dataset,) = api.plan(design).datasets
    assert api.plan(design).ids != ["1feb0ff25761"]
    (saved := store.experiments / "tiny/split-691860bc.csv").parent.mkdir(parents=True)
    saved.write_text(manifest_of(dataset))
    assert api.plan(design).ids == ["1feb0ff25761"]
    saved.write_text(manifest_of(dataset).replace(",valid", ",train", 1))
    assert api.plan(design).ids != ["1feb0ff25761"]
    assert api.plan(api.load_preset("demo")).ids[:2] == ["cf4ffc08bff4", "dffd53f3265c"]


def test_always_naming_the_commonest_class_is_no_better_than_guessing():
    assert against_chance([[7, 0], [1, 0]]) == {"balanced_accuracy": 0.5, "chance": 0.875, "beats_chance": False}
    assert against_chance([[70, 18], [2, 10]])["beats_chance"]  # though its accuracy is under chance
    assert not against_chance([[6, 4], [4, 6]])["beats_chance"]


def test_unequal_classes_are_weighted_and_judged_by_balanced_accuracy(preset, tmp_path):
    root = write_music(tmp_path / "d", ("common",), 25, 1.1)
    for file in sorted(root.glob("common/*"))[:5]:
        (root / "rare").mkdir(exist_ok=True)
        file.rename(root / "rare" / file.name)
    settings = sets(f"dataset.path={root}", "head.kind=svm", "head.c=0.0001")
    (run, _) = cli_json("run", preset, *settings)
    assert (run["spec"]["train"]["class_weight"], run["spec"]["train"]["select_by"]) == (
        "balanced",
        "balanced_accuracy",
    )
    assert run["test"]["chance"] == 0.75
    for words in (["show", "tiny"], ["compare"]):
        assert "chance 75.0%: no better than guessing" in cli(*words).stdout
    assert cli_json("compare")["rankings"][0]["gain_score"] == "balanced_accuracy"
    even = api.plan(api.load_preset(preset)).runs[0].spec.train
    assert (even.class_weight, even.select_by) == ("none", "accuracy")


async def test_a_tie_has_one_winner_and_confirm_gets_it_a_verdict(preset, store):
    augments = "augment=[{kind='polarity',p=[0.2,0.4]},{kind='none'},{kind='gain',gain_db=0}]"
    shown = cli("run", preset, *sets(augments, "head.kind=svm")).stdout
    assert "Best on validation: none." in shown
    assert shown.splitlines()[2].endswith("none")
    (ranking,) = cli_json("compare")["rankings"]
    tie = "It ties on validation with 3 cells, and wins because it has no augmentation."
    assert tie in shown
    assert tie in ranking["summary"]
    assert [cell["verdict"] for cell in ranking["cells"]] == ["baseline", *["needs seeds"] * 3]
    assert "genretui confirm tiny" in ranking["summary"][-1]

    assert "can't tell" in cli("confirm", "tiny", "--seeds", "2").stdout
    cells = cli_json("compare")["rankings"][0]["cells"]
    assert [cell["cell"] for cell in cells] == [cell["cell"] for cell in ranking["cells"]]
    assert [(cell["seeds"], cell["verdict"]) for cell in cells[1:3]] == [(2, "can't tell"), (1, "needs seeds")]
    async with opened(store) as user:
        await user.press("5")
        await user.sees("needs seeds")
        await user.press("c", "y")
        await user.until(lambda: len(api.Catalog(store).runs) == 12)


def test_cells_without_randomness_get_a_verdict_and_the_models_view_has_plain_cells(preset, store):
    settings = ["head.kind=svm", "head.c=0.0001,1", "train.crops=segments", "dataset.folds=2"]
    runs = api.run(api.load_preset(preset, [*settings, "augment=[{kind='none'},{kind='time-mask',share=1,p=1}]"]))
    comparison = api.compare(store, runs, "augment=none c=1")
    rows = {row.name: row for row in comparison.rankings[0].rows}
    assert rows["svm c=0.0001 · none"].verdict == "can't tell"
    assert rows["svm c=1 · time-mask p=1"].verdict == "needs seeds"
    (models,) = (table for table in tables_of(comparison) if table.view == "models")
    assert [row[0] for row in models.rows] == ["svm c=0.0001", "svm c=1", "chance"]
    assert models.rows[1][1].startswith(f"{rows['svm c=1 · none'].test.mean:.1%}")


def test_a_model_hears_new_audio_within_the_bandwidth_that_it_was_trained_on(preset, store, tmp_path):
    for number in range(6):
        write_wav(tmp_path / f"d/wide/{number}.wav", noise(number))
        write_encoded(tmp_path / f"d/narrow/{number}.flac", noise(9 + number), "flac", 11_025)
    done = cli("run", preset, *sets(*PLAIN, "dataset.path=d"))
    assert "All audio is low-passed at" in done.stderr
    (run,) = api.Catalog(store).runs
    saved = api.RunFolder(store, run).read_predictions()[-1]
    with_whistle = write_wav(
        tmp_path / "whistle.wav", noise(int(saved.track[5])) + tone(9000, 2, 0.2) * np.hanning(44_100)
    )
    with api.Predictor(run) as model:
        (found,) = model.predict(with_whistle)
    assert [found.probabilities[genre] for genre in model.genres] == pytest.approx(saved.probabilities, abs=0.02)


def test_evaluate_leaves_out_other_pieces_of_the_training_songs(preset, tmp_path):
    for folder, seed in (("first", 0), ("later", 1)):
        for file in sorted(write_music(tmp_path / folder, tracks=8, seconds=2.9, seed=seed).rglob("*.wav")):
            song, piece = divmod(int(file.stem), 2)
            file.rename(file.with_stem(f"song{song}_{piece + 2 * seed}"))
    (run,) = cli_json("run", preset, *sets(*PLAIN, f"dataset.path={tmp_path / 'first'}"))
    found = cli_json("evaluate", run["id"], tmp_path / "later")
    assert (found["scores"]["count"], len(found["left_out"])) == (6, 18)  # one song of each genre was in the test
