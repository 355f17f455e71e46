"""Damaged files, retraining, stores from other people, and the user's own files."""

import json
import shutil
import subprocess

import pytest
import safetensors.torch
import torch

from genre_engine.cache import shards
from genre_engine.training.trainee import DamagedCheckpoint, Trainee
from genretui import api
from genretui.store.personal import state_folder
from tests.app.test_store import contents, finished
from tests.support import GENRETUI, cli, cli_json, cpu_taken, predictions, sets, settled, tone, write_wav


def zero_the_middle(path):
    content = path.read_bytes()
    third = len(content) // 3
    with path.open("r+b") as file:
        file.seek(third)
        file.write(bytes(third))


def test_damaged_caches_and_runs_are_named_and_made_again(preset, store):
    ids = [run["id"] for run in cli_json("run", preset)]
    expected = predictions(store, ids)
    for path in (
        *(path for path, _ in shards(["audio", "features", "listings"])),
        *store.root.glob("[wf]*/*.safetensors"),
    ):
        zero_the_middle(path)
    zero_the_middle(api.RunFolder(store, ids[0]).weights)
    table = api.RunFolder(store, ids[1]).predictions
    table.write_text(table.read_text().replace(",bass,", ",mid,", 3))
    listed = cli("ls").stderr
    assert f"run {ids[0]} is damaged (weights.safetensors" in listed
    assert f"run {ids[1]} is damaged (predictions.csv" in listed
    assert "is damaged" in cli("predict", ids[0], preset, status=2).stderr
    assert "so it is trained again" in cli("run", preset).stderr
    assert predictions(store, ids) == expected


@pytest.mark.parametrize("has_checksum", [True, False])
def test_a_damaged_checkpoint_is_not_resumed(preset, has_checksum):
    spec = api.plan(api.load_preset(preset)).runs[0].spec
    trainee, other = (Trainee(spec, {"a": torch.full([3], value), "b": torch.ones(2)}) for value in (2.0, 5.0))
    saved = safetensors.torch.load(trainee.checkpoint())
    saved = {name: tensor for name, tensor in saved.items() if has_checksum or name != "checksum"}
    damaged = [saved | {"a": torch.zeros(3), "b": torch.zeros(2)}, {name: saved[name] for name in saved.keys() - {"b"}}]
    for tensors in damaged + [saved | {"a": saved["a"] + 1e-3}] * has_checksum:
        with pytest.raises(DamagedCheckpoint):
            other.restore(safetensors.torch.save(tensors))
    assert other.tensors["a"].tolist() == [5] * 3
    other.restore(safetensors.torch.save(saved))
    assert other.tensors["a"].tolist() == [2] * 3


def test_results_stay_until_their_retraining_is_whole(preset, store):
    before = cli_json("run", preset)
    folder = api.RunFolder(store, before[0]["id"])
    ended = folder.read()["ended"]
    with cpu_taken():
        waiting = cli_json("run", preset, "--set", "name=again", "--fresh", "--detach")
        assert [(run["status"], run["test"]) for run in waiting] == [("queued", run["test"]) for run in before]
        assert "Stopped 2 runs" in cli("stop", "again").stderr
    kept = cli_json("show", "tiny")
    assert [(run["status"], run["test"]) for run in kept] == [("finished", run["test"]) for run in before]
    assert folder.read_verified()["ended"] == ended
    assert [run["detail"] for run in cli_json("resume", "again")] == ["", ""]
    assert settled(store).runs[folder.id].test == before[0]["test"]
    assert folder.read_verified()["ended"] > ended
    assert not folder.retraining.path.exists()

    # As a worker that died while it moved the new results into place would leave it.
    shutil.copytree(folder.path, folder.path.with_name("new"))
    folder.path.with_name("new").rename(folder.retraining.path)
    folder.weights.write_bytes(b"of another training")
    assert api.Catalog(store).runs[folder.id].status == "finished"
    assert safetensors.torch.load_file(folder.weights)


@pytest.fixture
def outside(tmp_path):
    folder = tmp_path / "home"
    folder.mkdir()
    for name in ("2024-thesis.tex", "secret"):
        (folder / name).write_text("mine")
    return folder


def attempts(store, run_id):
    """Every way into a run, each of which may be refused."""
    yield lambda: api.stop(store, [run_id])
    yield lambda: api.tag(store, [run_id], ["tag"])
    yield lambda: api.resume(store, [run_id])
    yield lambda: api.write_report(api.compare(store, finished(store)), store.root.parent / "report.html")
    yield lambda: api.remove(store, [run_id])


@pytest.mark.parametrize(
    "place",
    [
        ".genretui/queue",
        ".genretui/journal.txt",
        "jobs",
        "experiments/heads-5407225b/preset.toml",
        "RUN",
        "RUN/log.txt",
        "RUN/notes.json",
        "RUN/.lock",
        "RUN/retraining",
    ],
)
def test_no_link_in_a_store_is_followed(released_store, outside, place):
    store, run_id, before = released_store, "9bb587c03297", contents(outside)
    link = store.root / place.replace("RUN", run_id)
    shutil.rmtree(link) if link.is_dir() else link.unlink(missing_ok=True)
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(outside / "secret" if "." in link.name else outside)
    logs = subprocess.run([*GENRETUI, "logs", run_id], capture_output=True, text=True)
    assert "mine" not in logs.stdout
    assert "is a link" in logs.stderr if logs.returncode else not logs.stderr
    for attempt in attempts(store, run_id):
        try:
            attempt()
        except api.InputError as error:
            assert "link" in str(error)
    assert contents(outside) == before


@pytest.mark.parametrize(
    "change",
    [
        {"files": {"/x.py": "../home/secret"}},
        {"parent": "../home"},
        {"encoder_weights": {"id": "", "files": ["/etc/x"]}},
    ],
)
def test_a_record_cannot_name_a_place_outside_its_store(released_store, outside, change):
    record, before = released_store.root / "9bb587c03297/run.json", contents(outside)
    record.write_text(json.dumps(json.loads(record.read_text()) | change))
    assert "no place in its store" in api.Catalog(released_store).damaged["9bb587c03297"]
    for attempt in attempts(released_store, "9bb587c03297"):
        attempt()
    assert contents(outside) == before


def test_somebody_elses_plug_in_runs_only_once_it_is_trusted(preset, store, music, tmp_path):
    mark, code = tmp_path / "ran", "def f(audio, sample_rate):\n    return abs(audio).reshape(10, -1).mean(1)\n"
    (tmp_path / "own.py").write_text(f"open({str(mark)!r}, 'a').close()\n{code}")
    runs = cli_json("run", preset, *sets("encoder={kind='own.py:f'}", "train.epochs=1"))
    predict = ("predict", runs[0]["id"], write_wav(tmp_path / "new.wav", tone(440)))
    api.Predictor(runs[0]["id"]).close()
    shutil.rmtree(state_folder())  # as for another user
    mark.unlink()
    for words in (predict, ("evaluate", runs[0]["id"], music), ("confirm", "tiny")):
        assert "--trust-plugins" in cli(*words, status=2).stderr
    with pytest.raises(api.UntrustedCode):
        api.require_trusted_preset(api.preset_of(api.Catalog(store).runs[runs[0]["id"]]))
    assert not mark.exists()
    cli(*predict, "--trust-plugins")
    assert mark.exists()
    api.Predictor(runs[0]["id"]).close()
    (copy,) = store.root.glob("files/*/own.py")
    copy.write_text("raise SystemExit")
    with pytest.raises(api.InputError, match="not as it was submitted"):
        api.Predictor(runs[0]["id"])


def test_only_our_own_unchanged_output_is_replaced(released_store, tmp_path):
    comparison, report = api.compare(released_store, finished(released_store)), tmp_path / "r.html"
    api.write_report(comparison, report)
    api.write_report(comparison, report)
    report.write_text(edited := report.read_text() + "<p>My conclusion</p>")
    assert "--force" in cli("report", "-o", report, status=2).stderr
    assert report.read_text() == edited
    api.write_report(comparison, report, force=True)
    assert report.read_text() != edited

    hum = write_wav(tmp_path / "hum.wav", tone(50, 1)).read_bytes()
    (tmp_path / "own.py").write_text("def f(audio, sample_rate, file):\n    return audio\n")
    assert "--force" in cli("audition", "-o", "hum.wav", status=2).stderr
    assert (
        "being read"
        in cli("audition", "--augment", "own.py:f file=hum.wav", "-o", "hum.wav", "--force", status=2).stderr
    )
    assert (tmp_path / "hum.wav").read_bytes() == hum


def test_a_ranking_says_which_damaged_run_it_lacks(preset, store, tmp_path):
    damaged, _ = (run.id for run in api.run(api.load_preset(preset), store))
    folder = api.RunFolder(store, damaged)
    record = folder.read()
    record["data"]["genres"].reverse()
    folder.write(record)
    for command in (["compare", "tiny"], ["compare"], ["show", "tiny"]):
        assert f"run {damaged} is damaged (run.json" in cli(*command).stderr
    cli("report", "tiny", "-o", tmp_path / "report.html")
    assert f"run {damaged} is damaged" in (tmp_path / "report.html").read_text()
