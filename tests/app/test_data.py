"""Bad files, copies, tags and folds, through `data check` and real workers."""

import csv
import json
import shutil
from collections import Counter

import numpy as np
import pytest

from genre_engine import SAMPLE_RATE
from genre_engine.cache import cache_root, size_of
from genre_engine.datasets.digests import file_digest
from genretui import api
from tests.support import cli, cli_json, samples_of, sets, tone, write_encoded, write_music, write_wav


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Two genres as people have them. Each has an artist with three tracks, and three tracks that stand twice."""
    root = tmp_path_factory.mktemp("library")
    for genre, suffix, codec, rate in (("jazz", "flac", "flac", 44_100), ("rock", "ogg", "libopus", 24_000)):
        for number in range(10):
            music = samples_of(f"synthetic:{genre}/{number}")
            artist = (f"The {genre}ers", f"{genre}ers feat. X", f"{genre.upper()}ERS", *["Various Artists"] * 7)[number]
            write_encoded(root / genre / f"{number}.{suffix}", music, codec, rate, artist=artist)
            if number >= 7:
                later = music[(number - 7) * 5000 :] / 2
                write_encoded(root / genre / f"copy of {number}.mp3", later, "mp3", 32_000, bit_rate=64_000)
    write_wav(root / "jazz/silent.wav", np.random.default_rng(0).integers(-1, 2, 50_000) / 32767)
    (root / "jazz/._1.flac").write_text("")
    return root


def saved_split(store):
    (file,) = store.experiments.glob("*/split-*.csv")
    with file.open() as text:
        return {"/".join(row["path"].split("/")[-2:]): row["split"] for row in csv.DictReader(text)}


def test_a_check_names_bad_files_copies_and_telling_formats(library):
    found = cli_json("data", "check", library)
    assert (found["tracks"], found["genres"]) == (26, {"jazz": 13, "rock": 13})
    assert found["skipped"] == [{"track": "jazz/silent.wav", "reason": "is silent"}]
    files = (("jazz", "flac"), ("rock", "ogg"))
    assert found["duplicates"] == [[f"{g}/{n}.{s}", f"{g}/copy of {n}.mp3"] for g, s in files for n in (7, 8, 9)]
    assert "77% of jazz is at 44,100 Hz, and 0% of the rest" in found["giveaways"]
    assert "77% of rock is opus, and 0% of the rest" in found["giveaways"]
    assert (found["crossing_artists"], found["refusal"]) == ([], None)
    assert "flac, 44,100 Hz, mono: 10 tracks" in cli("data", "check", library).stdout


def test_a_run_keeps_copies_and_artists_together_under_the_ids_of_its_dry_run(library, preset, store):
    settings = sets(f"dataset.path={library}", "dataset.fractions=[0.4,0.3,0.3]", "augment={kind='none'}")
    draft = cli("run", preset, *settings, "--dry-run", "--json")
    assert "settled once" in draft.stderr
    assert not size_of()
    (run,) = cli_json("run", preset, *settings)
    assert (run["id"], run["left_out"]) == (json.loads(draft.stdout)[0]["id"], 1)
    split = saved_split(store)
    for genre, suffix in (("jazz", "flac"), ("rock", "ogg")):
        assert len({split[f"{genre}/{n}.{suffix}"] for n in range(3)}) == 1
        assert all(split[f"{genre}/{n}.{suffix}"] == split[f"{genre}/copy of {n}.mp3"] for n in (7, 8, 9))
    scored = {p.track: p.split for p in api.RunFolder(store, run["id"]).read_predictions()}
    assert scored == {name: part for name, part in split.items() if part != "train"}
    estimate = api.estimate_bytes(api.plan(api.load_preset(preset, settings[1::2])).runs)
    assert estimate == pytest.approx((size_of(["audio"]), size_of(["features"])), rel=0.15)
    cli("cache", "clear")
    assert not [path for path in cache_root().rglob("*") if path.is_file()]
    cli("run", preset, *settings, "--set", "name=again")
    assert len({file.read_bytes() for file in store.experiments.glob("*/split-*.csv")}) == 1
    assert len(list(store.experiments.glob("*/split-*.csv"))) == 2


def test_a_training_copy_of_a_given_test_track_is_left_out(library, preset, tmp_path):
    rows = [f"{file},{file.parent.name},train" for file in sorted(library.glob("*/[0-9c]*"))]
    rows = [row.replace(",train", ",test") if "copy of 8" in row or "/0." in row else row for row in rows]
    (tmp_path / "m.csv").write_text("\n".join(["path,genre,split", *rows]))
    done = cli("run", preset, *sets("dataset.kind=csv", "dataset.path=m.csv", "augment={kind='none'}"))
    assert "Left out: jazz/8.flac is a copy of the test track jazz/copy of 8.mp3." in done.stderr
    assert "Artists on more than one side" in done.stderr
    assert len(cli_json("data", "check", "m.csv")["crossing_artists"]) == 2


def test_over_a_twentieth_of_bad_files_is_bad_input(preset, store, tmp_path):
    root = write_music(tmp_path / "d")
    (root / "mid/empty.wav").write_text("")
    assert cli_json("data", "check", root)["refusal"] is None  # one file never stops a data set
    (root / "mid/text.wav").write_text("?")
    for _ in ("found by the worker", "known beforehand"):
        assert "2 of its 20 files" in cli("run", preset, "--set", f"dataset.path={root}", status=2).stderr
    assert "over 5%" in cli_json("data", "check", root)["refusal"]


def test_tones_in_common_make_no_copies(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(30):
        chord = sum(tone(hz, 6, 0.2) for hz in (220, 330, 440))
        write_wav(tmp_path / f"d/{number % 2}/{number}.wav", chord + rng.normal(0, 0.3 / 2 ** (number % 7), len(chord)))
    assert cli_json("data", "check", "d")["duplicates"] == []


def test_an_edit_is_a_copy_of_its_recording(tmp_path):
    one, two, three, four = (samples_of(f"synthetic:{style}/0") for style in ("jazz", "rock", "house", "reggae"))
    write_wav(tmp_path / "d/album.wav", np.concatenate([one, two, three, four, three[::-1]]))
    write_wav(tmp_path / "d/edit.wav", np.concatenate([one, two, four[::-1], one[::-1], two[::-1]]))
    assert cli_json("data", "check", "d")["duplicates"] == [["album.wav", "edit.wav"]]


def test_runs_on_changed_data_are_not_pooled_with_earlier_ones(preset, tmp_path):
    root = write_music(tmp_path / "d")
    settings = sets(f"dataset.path={root}", "dataset.folds=2", "train.epochs=1", "augment={kind='none'}")
    cli("run", preset, *settings)
    write_wav(root / "mid/new.wav", tone(500))
    cli("run", preset, *settings)
    assert [run["out_of_fold"]["count"] for run in cli_json("show", "tiny")] == [18, 18, 19, 19]
    assert "version" in cli("show", "tiny").stdout


def test_folds_are_pooled_and_no_cell_is_chosen_on_a_test_fold(preset, store):
    settings = sets("dataset.folds=3", "train.epochs=1")
    runs = cli_json("run", preset, *settings)
    assert [run["spec"]["fold"] for run in runs] == [1, 2, 3] * 2
    for cell in (runs[:3], runs[3:]):
        tested = [p for run in cell for p in api.RunFolder(store, run["id"]).read_predictions() if p.split == "test"]
        assert len(tested) == len({p.track for p in tested}) == cell[0]["out_of_fold"]["count"] == 18
        assert cell[0]["out_of_fold"]["accuracy"] == pytest.approx(np.mean([p.label == p.predicted for p in tested]))
    winners = [max(same, key=lambda run: run["valid"]["accuracy"]) for same in zip(runs[:3], runs[3:], strict=True)]
    shown = cli("run", preset, *settings).stdout
    assert f"pooled test accuracy is {np.mean([run['test']['accuracy'] for run in winners]):.1%}" in shown
    assert "Best on validation" not in shown
    assert len(cli_json("ls", "--filter", "fold=2")) == 2


def test_folds_with_pre_training_of_their_own_are_pooled_by_what_it_was(preset, store):
    variants = (
        "[[variant]]\nseeds = [0, 1]\nhead = { kind = 'contrastive' }\naugment = { kind = 'gain', p = 1 }\n"
        "[[variant]]\nencoder = { weights = 'pretrained' }\naugment = { kind = 'none' }\n"
    )
    preset.write_text(preset.read_text() + variants)
    runs = cli_json("run", preset, *sets("dataset.folds=2", "train.epochs=1", "train.views=1"))
    assert [run["out_of_fold"]["count"] for run in runs[4:]] == [18] * 4
    seeds = {run["id"]: run["spec"]["seed"] for run in runs[:4]}
    parent_seeds = {run["id"]: seeds[run["spec"]["encoder"]["weights"]] for run in runs[4:]}
    cells = cli_json("compare")["rankings"][0]["cells"]
    assert sorted([parent_seeds[run] for run in cell["runs"]] for cell in cells) == [[0, 0], [1, 1]]


def test_a_run_works_within_a_budget_smaller_than_its_data(preset, store, tmp_path, monkeypatch):
    roomy = cli_json("run", preset, "--runs", tmp_path / "roomy")
    shutil.rmtree(cache_root())
    monkeypatch.setenv("GENRETUI_CACHE_GB", "0.001")
    assert "over the budget" in cli("run", preset, "--dry-run").stderr
    assert [run["test"] for run in cli_json("run", preset)] == [run["test"] for run in roomy]
    assert 0 < sum(cli_json("cache")["bytes"][part] for part in ("audio", "features")) <= 1e6


def test_real_repeats_and_a_re_encoding_are_found(real_data, tmp_path):
    for genre in ("jazz", "metal"):
        (tmp_path / "d" / genre).mkdir(parents=True)
        for file in (real_data / "gtzan" / genre).iterdir():
            (tmp_path / "d" / genre / file.name).symlink_to(file)
    excerpt = samples_of(tmp_path / "d/jazz/jazz.00090.mp3")[7 * SAMPLE_RATE + 123 :]
    write_encoded(tmp_path / "d/jazz/mine.mp3", excerpt, "mp3", 44_100, "stereo", 96_000)
    found = cli_json("data", "check", "d")
    files = Counter(file_digest(file) for file in tmp_path.glob("d/*/*"))
    identical = [same for same in found["duplicates"] if len({file_digest(tmp_path / "d" / n) for n in same}) == 1]
    assert len(identical) == sum(count > 1 for count in files.values()) > 0
    assert ["jazz/jazz.00090.mp3", "jazz/mine.mp3"] in found["duplicates"]
    # In Sturm's index (2014), each of these pairs has one title.
    assert Counter(same[0].split("/")[0] for same in found["duplicates"]) == {"jazz": 13 + 1, "metal": 8}
