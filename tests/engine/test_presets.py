import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from genre_engine.errors import InputError
from genre_engine.spec.grid import expand, expand_section
from genre_engine.spec.overrides import format_value, parse_value
from genre_engine.spec.phrases import parse_phrase
from genre_engine.spec.preset import Preset, read_preset
from genre_engine.spec.problems import PresetError
from genre_engine.spec.run import RunSpec
from genretui import api

DEMO = {"dataset": {"kind": "demo"}}
STUDY = """
seeds = [0, 1, 2]
[dataset]
kind = "demo"
[head]
kind = ["linear", "mlp", "residual"]
[[augment]]
kind = "none"
[[augment]]
kind = "compression"
threshold_db = [-20, -25]
ratio = 2
p = [0.2, 0.5, 0.8]
[[augment]]
chain = [{ kind = "gain", gain_db = { min = -20, max = -1 }, p = 0.3 }, { kind = "reverb", p = 0.6 }]
"""


def problems(table):
    with pytest.raises(PresetError) as caught:
        expand(table, "study.toml")
    return str(caught.value).split("\n")


def only_run(*settings):
    (run,) = Preset(DEMO, "").with_settings(settings).runs()
    return run


def test_lists_are_axes_and_repeated_tables_are_alternatives():
    runs = expand(tomllib.loads(STUDY), "")
    assert len(runs) == 72
    assert len({run.augment for run in runs}) == 8
    assert all(RunSpec.from_settings(run.settings()) == run for run in runs)


def test_the_study_is_28_cells_with_three_heads(tmp_path):
    runs = api.load_preset("augmentation-study", [f"dataset.path={tmp_path}"]).runs()
    assert (len(runs), len({run.augment for run in runs}), runs[0].encoder.weights) == (84, 28, "clmr")


def test_variants_change_settings_together():
    table = DEMO | {"train": {"epochs": 7}, "variant": [{"train": {"lr": [0.1, 0.2]}}, {"head": {"kind": "mlp"}}]}
    found = [(run.head.kind, run.train.lr, run.train.epochs) for run in expand(table, "")]
    assert found == [("linear", 0.1, 7), ("linear", 0.2, 7), ("mlp", 0.001, 7)]


def test_a_key_goes_to_the_kinds_that_take_it():
    runs = expand(DEMO | {"head": {"kind": ["linear", "mlp"], "dropout": [0.1, 0.2]}}, "")
    assert [getattr(run.head, "dropout", None) for run in runs] == [None, 0.1, 0.2]


@pytest.mark.parametrize("fractions", [[0.8, 0.1, 0.1], [80, 10, 10], {"value": [0.8, 0.1, 0.1]}])
def test_fractions_are_no_axis(tmp_path, fractions):
    (run,) = expand({"dataset": {"kind": "folder", "path": str(tmp_path), "fractions": fractions}}, "")
    assert run.dataset.fractions == (0.8, 0.1, 0.1)


def test_every_problem_is_reported_at_once():
    table = {
        "seed": 1,
        "dataset": {"kind": "gtzan", "path": "/no/such/place"},
        "head": {"kind": ["linear", "mpl"]},
        "augment": [{"kind": "none"}, {"kind": "distortion", "p": [0.5, 2]}, {"kind": "radio", "low_hz": 5000}],
        "train": {"epoch": 3, "lr": float("nan"), "views": True},
    }
    lines = problems(table)
    assert len(lines) == 8
    assert all(line.startswith("study.toml: ") for line in lines)
    for expected in (
        'did you mean "seeds"?',
        'head.kind is "mpl" but must be one of "linear", "mlp", "residual", "svm", "dense", ',
        "augment[1].p is 2 but must be a number from 0 to 1",
        "augment[2].low_hz is 5000 but must be below high_hz (4000)",
        'did you mean "epochs"?',
        "train.lr is NaN",
        "train.views is true but must be a whole number from 1 to 1000",
        "/no/such/place",
    ):
        assert any(expected in line for line in lines), expected


def test_a_huge_grid_is_refused_without_being_made():
    many = list(range(1, 1001))
    (line,) = problems(DEMO | {"seeds": many, "train": {"views": many, "epochs": many, "patience": many}})
    assert "1,000,000,000,000 runs" in line


JUNK = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.sampled_from(["radio", "demo", "mlp", "", "\0", "~x"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["kind", "chain", "p", "path", "min", "max", "value", "low_hz"]), inner)
    ),
    max_leaves=8,
)


@given(st.dictionaries(st.sampled_from(["name", "seeds", "dataset", "head", "augment", "train", "variant"]), JUNK))
def test_any_table_gives_runs_or_problems(table):
    try:
        assert Preset(DEMO | table, "").anchored(Path("/")).with_settings(["head.kind=mlp"]).runs()
    except PresetError as error:
        assert error.problems


def test_set_reaches_alternatives_and_steps():
    preset = Preset(tomllib.loads(STUDY), "").with_settings(["augment.p=0.4", "augment[2].chain[1].p=1", "seeds=5"])
    tables = [augment.table() for augment in preset.augments()]
    assert [table.get("p") for table in tables] == [None, 0.4, 0.4, None]
    assert tables[3]["chain"][1]["p"] == 1
    assert {run.seed for run in preset.runs()} == {5}


@pytest.mark.parametrize("setting", ["train", "=3", "augment[9].p=1", "train.lr=0,5", "head.kind.x=1", "train.e=1"])
def test_a_bad_set_is_refused(setting):
    with pytest.raises(InputError):
        only_run(setting)


def test_random_weights_do_not_follow_a_change_of_encoder():
    runs = api.load_preset("demo", ["encoder.kind=efficientnetv2-b0"]).runs()
    assert {run.encoder.weights for run in runs} == {"imagenet"}


def test_paths_start_from_the_file_or_with_set_from_the_shell(tmp_path):
    for folder in ("presets/data", "2024"):
        (tmp_path / folder).mkdir(parents=True)
    file = tmp_path / "presets" / "mine.toml"
    file.write_bytes(b'\xef\xbb\xbf[dataset]\r\nkind = "folder"\r\npath = "data"\r\n')
    preset = read_preset(file)
    assert (preset.name, preset.runs()[0].dataset.path) == ("mine", str(tmp_path / "presets/data"))
    assert preset.with_settings(["dataset.path=2024"]).runs()[0].dataset.path == str(tmp_path / "2024")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"a = = 1", "line 1"), ("a = 1".encode("utf-16"), "UTF-8"), (b"#" * 1_000_001, "at most")],
    ids=["syntax", "utf-16", "size"],
)
def test_an_unreadable_file_says_why(tmp_path, content, cause):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_preset(tmp_path / "bad.toml")


NUMBERS = st.integers(-(10**6), 10**6) | st.floats(-1e6, 1e6)


@given(NUMBERS | st.lists(NUMBERS, min_size=2) | st.fixed_dictionaries({"min": NUMBERS, "max": NUMBERS}))
def test_typed_values_read_back(value):
    assert parse_value("ratio", format_value("ratio", value)) == value


def test_a_phrase_is_an_augmentation():
    (chain,) = expand_section("augment", parse_phrase("radio low_hz=300  high_hz=3e+3 + gain gain_db=-6..+6"), "")
    radio, gain = chain.chain
    assert (radio.low_hz, radio.high_hz, gain.gain_db.min, gain.gain_db.max) == (300, 3000, -6, 6)


def test_an_id_is_of_what_decides_the_result():
    def run_id(*settings, data="d", weights="w"):
        return (run := only_run(*settings)).id(run.keys(data, weights))

    assert run_id() == run_id("name=other", "train.device=cpu", "train.precision=auto", "train.views=8")
    assert run_id("head.kind=svm") == run_id("head.kind=svm", "train.lr=0.5")
    changes = ["seeds=1", "train.lr=0.5", "train.precision=fp32", "dataset.normalize=peak", "score.chunks=first"]
    assert len({run_id(), run_id(data="e"), run_id(weights="x"), *map(run_id, changes)}) == 8


def test_a_preset_as_windows_saves_it_is_the_same_preset(tmp_path):
    (tmp_path / "my/gtzan").mkdir(parents=True)
    (tmp_path / "a.toml").write_text('[dataset]\nkind = "gtzan"\npath = "my/gtzan"\nsplit = "fault-filtered"\n')
    saved = "\ufeff[Dataset]\r\nkind = 'gtzan'\r\npath = 'my\\gtzan'\r\n\r\nsplit = 'Fault-Filtered'\r\n"
    (tmp_path / "b.toml").write_bytes(saved.encode())
    assert read_preset(tmp_path / "b.toml").runs() == read_preset(tmp_path / "a.toml").runs()
    (tmp_path / "c.toml").write_bytes(saved.replace("'", '"').encode())
    with pytest.raises(InputError, match="Windows path"):
        read_preset(tmp_path / "c.toml")


VARIANTS = {
    "dataset": {"kind": "demo"},
    "augment": {"kind": "gain"},
    "variant": [
        {"augment": {"gain_db": {"min": -10, "max": 0}}},
        {"augment": [{"kind": "none"}, {"kind": "gain", "p": 0.2}], "encoder": {"kind": "samplecnn"}},
        {"train": {"epochs": 3}},
    ],
}


@pytest.mark.parametrize("place", ["augment", "augment[0]"])
def test_set_wins_over_every_variant_at_any_depth(place):
    runs = Preset(VARIANTS, "").with_settings([f"{place}.gain_db.min=-30"]).runs()
    lowest = [run.augment.gain_db.min for run in runs if run.augment.kind == "gain"]
    assert lowest == [-30, -30 if place == "augment" else -20, -30]


def test_set_outlives_a_variants_change_of_kind():
    table = VARIANTS | {"variant": VARIANTS["variant"][1:2], "encoder": {"kind": "timm"}}
    assert {run.encoder.weights for run in Preset(table, "").with_settings(["encoder.weights=random"]).runs()} == {
        "random"
    }


@pytest.mark.parametrize(
    "setting", ["train.epochs=1,500", "train.epochs=12,500", "train.epochs=10,000", "head.c=1,000.5"]
)
def test_a_thousands_separator_is_not_taken_for_a_list(setting):
    with pytest.raises(InputError, match=r"for one value, or \[.*\] for several"):
        Preset(VARIANTS, "").with_settings([setting])


@pytest.mark.parametrize("text", ["50,100", "100,200", "1, 500", "[1,500]"])
def test_a_list_of_two_numbers_stays_one(text):
    assert len(Preset({"dataset": {"kind": "demo"}}, "").with_settings([f"train.epochs={text}"]).runs()) == 2


def test_an_effect_spares_half_of_the_training_clips_and_no_degraded_test_clip():
    chain = {"chain": [{"kind": "gain"}, {"kind": "radio", "p": 0.3}]}
    (run,) = Preset({"dataset": {"kind": "demo"}, "augment": chain, "score": {"degrade": [chain]}}, "").runs()
    assert [[step.p for step in one.chain] for one in (run.augment, *run.score.degrade)] == [[0.5, 0.3], [1, 0.3]]
