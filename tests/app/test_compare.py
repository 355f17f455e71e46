import csv
import io
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from benchmarks.verdicts import World, rates
from genretui import api
from genretui.analysis.differences import Differences
from genretui.analysis.statistics import estimate, holm
from genretui.analysis.tables import tables_of
from genretui.tui.widgets.lines import squeezed
from tests.support import cli, cli_json, sets, write_music
from tests.tui.driving import opened

NASTY = ("=1+1 <b>", "a|b_$x$ [y](z) \\100% {", "ロック")


def test_with_no_true_effect_little_is_called_better_and_the_smallest_gain_is_found():
    found = rates(World(), 200)
    assert found["headline better"] <= 0.05
    assert found["any other better"] <= 0.05
    assert found["found"] == pytest.approx(0.8, abs=0.1)


def test_an_estimate_is_students_over_tracks_and_wider_over_artists_or_seeds():
    rng = np.random.default_rng(0)
    values, groups = rng.normal(size=(1, 400)) + np.repeat(rng.normal(size=20), 20), np.arange(400)
    by_track, by_artist = estimate(values, groups), estimate(values, groups // 20)
    assert by_track.interval == pytest.approx(stats.ttest_1samp(values[0], 0).confidence_interval(), abs=1e-3)
    means = values.reshape(20, 20).mean(1)
    assert by_artist.p_value == pytest.approx(stats.ttest_1samp(means, 0).pvalue, abs=1e-3)
    assert estimate(values + np.array([[-1], [0], [1]]), groups).error > 5 * by_track.error
    assert (
        estimate((groups < 4)[None] * 1.0, groups).p_value > 0.05 > estimate((groups < 8)[None] * 1.0, groups).p_value
    )
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A grid in which heavy noise does real harm, on genres with awkward names and three tracks to an artist."""
    root = tmp_path_factory.mktemp("trained")
    files = sorted(write_music(root / "music", NASTY, 30, 1.2).glob("*/*"))
    with (root / "m.csv").open("w", newline="") as file:
        rows = ((f, f.parent.name, f"band {n // 3}") for n, f in enumerate(files))
        csv.writer(file).writerows([("path", "genre", "artist"), *rows])
    table = {
        "name": "<i>grid</i> & co",
        "seeds": [0, 1],
        "dataset": {"kind": "csv", "path": str(root / "m.csv"), "fractions": [0.3, 0.2, 0.5]},
        "encoder": {"kind": "samplecnn", "weights": "random"},
        "augment": [{"kind": "none"}, {"kind": "polarity", "p": [0.5, 1]}, {"kind": "time-mask", "share": 1, "p": 1}],
        "train": {"views": 2, "epochs": 30, "batch_size": 8},
        "score": {"degrade": [{"kind": "time-mask", "share": [0, 1]}]},
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in ("GENRETUI_CACHE", "XDG_STATE_HOME"):
            patch.setenv(name, str(root / name))
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        api.run(api.Preset(table, ""), api.Store.open(root / "runs"))
    return root / "runs"


@pytest.fixture
def grid(trained, store):
    shutil.copytree(trained, store.root)
    return store


def test_cells_rank_by_validation_and_are_paired_with_their_baseline(grid):
    (ranking,) = cli_json("compare")["rankings"]
    cells = {cell["cell"]: cell for cell in ranking["cells"]}
    assert [c["valid_accuracy"] for c in cells.values()] == sorted(
        (c["valid_accuracy"] for c in cells.values()), reverse=True
    )
    assert {name: cell["verdict"] for name, cell in cells.items()} == {
        "none": "baseline",
        "polarity p=0.5": "can't tell",
        "polarity p=1": "can't tell",
        "time-mask p=1": "worse",
    }
    frame = api.results()
    means = frame.groupby("augment.kind")["test.accuracy"].mean()
    assert cells["time-mask p=1"]["gain"] == pytest.approx(means["time-mask"] - means["none"])
    assert "45 test tracks by 15 artists" in " ".join(ranking["summary"])
    (flipped,) = cli_json("compare", "--baseline", "augment=time-mask", "--filter", "seed=0")["rankings"]
    assert (flipped["headline"]["verdict"], flipped["headline"]["p_value"]) == ("needs seeds", None)
    assert flipped["headline"]["gain"] > 0.5
    assert flipped["summary"][-1].endswith("genretui confirm '<i>grid</i> & co'")
    assert "narrow the filter" in cli("compare", "--baseline", "augment=polarity", status=2).stderr


def test_a_cells_figures_depend_on_no_other_cell_and_on_nothing_outside_its_folders(grid, tmp_path):
    def figures(*arguments):
        cells = cli_json("compare", *arguments)["rankings"][0]["cells"]
        (cell,) = (cell for cell in cells if cell["cell"] == "time-mask p=1")
        return [cell[name] for name in ("gain_low", "gain_high", "test_low", "test_high", "smallest_gain")]

    for run in api.Catalog(grid).runs.values():
        shutil.copytree(grid.root / run.id, tmp_path / "other" / run.id)
    assert figures() == figures("--filter", "augment!=polarity") == figures("--runs", tmp_path / "other")


def test_the_tables_hold_the_runs_own_figures(grid):
    runs = list(api.Catalog(grid).runs.values())
    comparison = api.compare(grid, runs)
    tables = {table.view: table for table in reversed(tables_of(comparison))}
    baseline = comparison.rankings[0].rows[-1].baseline
    f1 = []
    for run in comparison.rankings[0].rows[-1].evidence.runs:
        tested = [p for p in api.RunFolder(grid, run.id).read_predictions() if p.split == "test"]
        f1.append(f1_score([p.label for p in tested], [p.predicted for p in tested], average=None))
    assert comparison.rankings[0].rows[-1].evidence.f1("test") == pytest.approx(np.mean(f1, 0))
    assert tables["heat"].header == ["setting", "p=0.5", "p=1"]
    _, clean, unharmed, silenced = next(row for row in tables["robustness"].rows if row[0] == "none")
    assert clean == unharmed == f"{baseline.test.mean:.1%}" != silenced == "33.3%"
    shown = cli("compare", runs[0].id, runs[-1].id).stdout
    one, other = (
        [p.predicted for p in api.RunFolder(grid, r.id).read_predictions() if p.split == "test"]
        for r in (runs[0], runs[-1])
    )
    assert f"They disagree on {sum(a != b for a, b in zip(one, other, strict=True))} of 45" in shown


def test_other_test_sets_are_never_ranked_or_paired_together(grid, preset):
    cli("run", preset, *sets("dataset.split_seed=0,1", "train.epochs=1"))
    found = cli_json("compare", "--baseline", "augment=time-mask")
    assert [len(ranking["cells"]) for ranking in found["rankings"]] == [4, 2, 2]
    assert not any(cell["baseline"] for ranking in found["rankings"][1:] for cell in ranking["cells"])
    (models,) = (table for table in found["tables"] if table["view"] == "models")
    assert len(models["header"]) == 4


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs).get("src", "")[:14]))

    def handle_data(self, data):
        self.texts.append(data)


def test_names_stay_text_in_every_export(grid, tmp_path):
    sheet = list(csv.reader(io.StringIO(cli("compare", "--format", "csv", "--view", "genres").stdout)))
    assert [row[0] for row in sheet if row and "1+1" in row[0]] == ["'=1+1 <b>"] * 2
    assert len(list(csv.DictReader(io.StringIO(cli("compare", "--format", "csv").stdout)))) == 4
    assert r"| a\|b\_\$x\$ \[y\](z) \\100% { |" in cli("compare", "--format", "markdown").stdout
    assert r"a\textbar{}b\_\$x\$ {[}y{]}(z) \textbackslash{}100\% \{ &" in cli("compare", "--format", "latex").stdout
    cli("report", "-o", "out/report.html", "--audio", "--figures", "figures")
    page = Page((tmp_path / "out/report.html").read_text(encoding="utf-8"))
    assert {*NASTY, "<i>grid</i> & co", "torch"} <= set(page.texts)
    assert not {tag for tag, _ in page.tags} & {"b", "i", "script", "link"}
    assert {source for _, source in page.tags if source} == {"data:image/svg", "data:audio/wav"}
    assert (tmp_path / "figures/gains-1.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "figures/confusion-1.png").read_bytes().startswith(b"\x89PNG")
    assert "must end in .html" in cli("report", "-o", "m.csv", status=2).stderr


def test_tables_print_in_a_locale_without_their_signs(released_store, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "? is the deviation over seeds" in cli("compare").stdout


def test_labels_keep_what_tells_cells_apart():
    preset = api.load_preset("demo", ["encoder={kind='joined',parts=[{kind='timm',layer=[3,4]},{kind='vgg16'}]}"])
    runs = [api.Run.planned("", spec.settings()) for spec in preset.runs()]
    labels = {Differences(runs).cell(run)[0] for run in runs}
    assert labels == {f"joined parts=[timm layer={layer}, vgg16]" for layer in (3, 4)}
    assert squeezed("mine.py:wobble depth=0.2", 15) == "mine.py:w… …0.2"


async def test_the_compare_screen_has_each_view_a_pair_and_the_report(grid, tmp_path):
    async with opened(grid, (80, 24)) as user:
        await user.sees("8 runs")
        await user.press("5")
        await user.sees("Chosen on validation", "worse", "baseline")
        rows = [index for index, (_, run) in enumerate(user.app.focused.rows) if run]
        await user.press(*["down"] * rows[0], "space", *["down"] * 3, "space")
        await user.sees("They disagree on")
        await user.press("right", "right")
        await user.sees("by setting and probability")
        await user.press("b")
        await user.answer("augment=nothing")
        await user.sees("no finished run matches")
        await user.press("b")
        await user.answer("augment=time-mask")
        await user.sees("Test gain over time-mask")
        await user.press("s", "enter")
        await user.sees("Saved")
    assert "Better: +" in (tmp_path / "report.html").read_text(encoding="utf-8")
