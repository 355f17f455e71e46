import json
import shutil
from pathlib import Path

import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from tinydb import TinyDB

from genre_engine.spec.run import RunSpec
from genretui import api
from genretui.analysis.cells import ranked_cells
from genretui.analysis.curves import Curves
from genretui.analysis.differences import Differences
from genretui.analysis.query import matching
from genretui.store.lines import Tail, append_event
from genretui.text import printable
from tests.support import cli, cli_json, events, until


def contents(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def finished(store):
    return [run for run in api.Catalog(store).runs.values() if run.status == "finished"]


def test_a_store_of_format_1_opens_whole(released_store):
    expected = json.loads((Path(__file__).parents[1] / "fixtures" / "store-format-1.json").read_text())
    listed = cli_json("ls")
    for run, was in zip(listed, expected, strict=True):
        for key, value in was.items():
            assert value.items() <= run[key].items() if isinstance(value, dict) else value == run[key]
    assert {run["status"] for run in listed} == {"finished", "failed", "stopped"}
    for run in finished(released_store):
        folder = api.RunFolder(released_store, run.id)
        assert RunSpec.from_settings(run.spec).head.kind == run.spec["head"]["kind"]
        tested = [p.label == p.predicted for p in folder.read_predictions() if p.split == "test"]
        assert sum(tested) / len(tested) == run.test["accuracy"]
        assert safetensors.numpy.load_file(folder.weights)["mean"].shape == (117,)
        assert bool(events(released_store, run.id)) == (run.spec["head"]["kind"] != "svm")
    assert "macro F1" in cli("show", run.id).stdout
    assert "encoded" in cli("logs", run.experiments[0]).stdout


@pytest.mark.parametrize("damage", [None, b"", b'{"runs-2": {"1": {"id"', b"[]", b'{"runs-2": {"1": {"id": 3}}}'])
def test_the_index_is_rebuilt_from_the_folders(released_store, damage):
    runs, index = api.Catalog(released_store).runs, released_store.scratch / "index.json"
    index.unlink() if damage is None else index.write_bytes(damage)
    assert api.Catalog(released_store).runs == runs
    with TinyDB(index) as database:
        assert {document["id"] for document in database.table("runs-2")} == set(runs)


def test_a_damaged_run_is_reported_and_hides_no_other(released_store):
    count, (a, b, c, d, *_) = len(api.Catalog(released_store).runs), (run.id for run in finished(released_store))
    (released_store.root / a / "run.json").write_text('{"format": 1, "id"')
    (released_store.root / b / "predictions.csv").unlink()
    record = released_store.root / c / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"scores": None}))
    (released_store.root / d / "notes.json").write_text("?")
    done = cli("ls", "--json")
    assert len(json.loads(done.stdout)) == count - 3
    assert all(f"run {run_id}" in done.stderr for run_id in (a, b, c, d))
    assert "damaged" in cli("show", a, status=2).stderr
    cli("rm", a, "--yes")
    assert a not in cli("ls").stderr


def test_an_open_catalog_sees_copied_folders_tags_and_removals(released_store, tmp_path):
    other, run = api.Store(tmp_path / "other"), finished(released_store)[0]
    catalog = api.Catalog(other)
    assert not catalog.refresh()
    shutil.copytree(released_store.root / run.id, other.root / run.id)
    until(lambda: catalog.refresh() and catalog.runs, 5)
    assert catalog.runs[run.id].test == run.test
    api.tag(other, [run.id], ["copied"], run.tags, note="from elsewhere")
    assert catalog.refresh()
    assert (catalog.runs[run.id].tags, catalog.runs[run.id].note) == (["copied"], "from elsewhere")
    api.remove(other, [run.id])
    assert catalog.refresh()
    assert not catalog.runs


def test_a_newer_format_is_refused_untouched(released_store):
    run_id = finished(released_store)[0].id
    record = released_store.root / run_id / "run.json"
    record.write_text(record.read_text().replace('"format": 1', '"format": 2'))
    assert "upgrade genretui" in api.Catalog(released_store).damaged[run_id]
    (released_store.root / "store.json").write_text('{"format": 2}')
    before = contents(released_store.root)
    for command in (["ls"], ["run", "demo"], ["rm", run_id, "--yes"]):
        assert "format 2" in cli(*command, status=2).stderr
    assert contents(released_store.root) == before


def test_rm_asks_and_takes_only_this_stores_unneeded_run_folders(released_store, tmp_path):
    store, (parent, child, linked, *_) = released_store, finished(released_store)
    record = store.root / child.id / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"parent": parent.id}))
    assert api.plan_removal(api.Catalog(store), [parent.id]).kept == [parent.id]
    outside = (store.root / linked.id).rename(tmp_path / "outside")
    (store.root / linked.id).symlink_to(outside)
    (store.root / "thesis").mkdir()
    for file in store.experiments.glob("*/experiment.json"):
        file.write_text(file.read_text().replace('"runs": [', '"runs": ["../outside", "thesis", '))
    names, before = list(api.Catalog(store).experiments), contents(outside)
    for answer in ("", "n\n"):
        assert "for good?" in cli("rm", *names, input=answer, status=2).stderr
    assert linked.id in store.run_ids()
    cli("rm", *names, input="y\n")
    assert not store.run_ids()
    assert contents(outside) == before
    assert (store.root / "thesis").is_dir()


def test_tags_and_notes_from_the_command_line(released_store):
    run_id = finished(released_store)[-1].id
    cli("tag", run_id, "keep", "old", "--note", "[b]why[/b]")
    cli("tag", run_id, "--remove", "old")
    (run,) = cli_json("ls", "--filter", "tag=keep")
    assert (run["id"], run["tags"], run["note"]) == (run_id, ["keep"], "[b]why[/b]")
    assert "is no tag" in cli("tag", run_id, "two words", status=2).stderr


def test_a_torn_line_is_passed_over_and_spoils_no_later_one(tmp_path):
    path = tmp_path / "events.jsonl"
    tail = Tail(path)
    append_event(path, "epoch", epoch=1)
    with path.open("a") as file:
        file.write('{"event": "epoch", "ep')
    assert [event["epoch"] for event in tail.events("epoch")] == [1]
    append_event(path, "epoch", epoch=2)
    assert [event["epoch"] for event in tail.events("epoch")] == [2]


def test_a_long_curve_is_thinned_and_keeps_its_spike(tmp_path):
    path = tmp_path / "events.jsonl"
    points = ({"event": "epoch", "epoch": n, "valid_loss": 9 if n == 12_345 else 1 / n} for n in range(1, 20_001))
    path.write_text("".join(json.dumps(point) + "\n" for point in points))
    curves = Curves(path)
    assert curves.refresh()["valid_loss"][-1][0] == 20_000
    thinned = [curves.refresh() for _ in range(10)][-1]["valid_loss"]
    assert len(thinned) < 130
    assert (12_345, 9) in thinned
    path.unlink()
    append_event(path, "epoch", epoch=1, valid_loss=2)
    assert curves.refresh() == {"valid_loss": ((1, 2),)}


def planned(*settings):
    return [api.Run.planned(run.id, run.spec.settings()) for run in api.plan(api.load_preset("demo", settings)).runs]


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("head=mlp p>0.3", 3),
        ("head = MLP,svm radio", 2),
        ("augment!=none p<=0.3", 6),
        ("head.width=256", 7),
        ("p>", 14),
    ],
)
def test_queries(query, count):
    assert len(matching(planned(), query)) == count


def test_a_bad_query_says_why():
    with pytest.raises(api.InputError, match='did you mean "ratio"'):
        matching(planned(), "ration=2")
    with pytest.raises(api.InputError, match="needs a number"):
        matching(planned(), "p>high")


def test_only_the_settings_that_differ_are_shown():
    runs = planned("augment=[{kind='radio',low_hz=[100,300],p=0.5},{kind='gain'}]", "head.kind=mlp", "seeds=0,1")
    differences = Differences(runs)
    assert differences.columns == ["augment", "seed"]
    assert [differences.row(run) for run in runs[1::2]] == [
        ["radio low_hz=100 p=0.5", "1"],
        ["radio low_hz=300 p=0.5", "1"],
        ["gain p=0.5", "1"],
    ]


def test_the_best_cell_is_chosen_on_validation_over_its_seeds():
    scores = [(0.9, 0.9), (0.3, 0.9), (0.7, 0.1), (0.7, 0.1)]
    runs = [
        run._replace(status="finished", valid={"accuracy": valid, "segment_accuracy": 0}, test={"accuracy": test})
        for run, (valid, test) in zip(planned("seeds=0,1"), scores, strict=False)
    ]
    assert [cell.runs for cell in ranked_cells(runs)] == [runs[2:], runs[:2]]


@given(st.text())
def test_no_text_keeps_a_control_character(text):
    assert not any(ord(character) < 32 or 127 <= ord(character) < 160 for character in printable(text))
