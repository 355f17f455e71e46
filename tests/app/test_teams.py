"""Pre-training with several workers, on the stand-in for NVML."""

import os
import signal
from types import SimpleNamespace

from genretui import api
from genretui.jobs import teams
from genretui.jobs.queue import Job, all_jobs
from genretui.store.locks import lock
from tests.support import cli_json, events, sets, statuses, until, workers, write_music


def test_an_idle_worker_joins_a_pre_training_which_outlives_it(cards, preset, store, tmp_path):
    cards({}, {})
    data = write_music(tmp_path / "few", tracks=3)
    settings = ["head={kind='contrastive',knn_every=999}", "augment={kind='gain'}", "train.epochs=100000"]
    unlabelled = f"dataset={{kind='unlabelled',path='{data}/bass'}}"
    (run,) = cli_json("run", preset, *sets(unlabelled, *settings), "--gpus", "2", "--threads", "1", "--detach")
    run_id = run["id"]
    log = api.RunFolder(store, run_id).log
    until(lambda: log.exists() and "loss" in log.read_text().partition("on 2 workers")[2])
    assert [worker.stage for worker in workers(store)] == ["pretrain"] * 2
    (helper,) = (worker for worker in all_jobs(store)[0].workers if "joining" in worker.log.read_text())
    os.kill(helper.state().pid, signal.SIGKILL)
    reached = len(events(store, run_id))
    until(lambda: len(events(store, run_id)) > reached + 1)
    assert statuses(store) == ["running"]
    epochs = [event["epoch"] for event in events(store, run_id)]
    assert epochs == list(range(1, len(epochs) + 1))


def test_a_leader_takes_only_workers_whose_gpus_have_its_precision(store, monkeypatch):
    for name in teams._INTERFACES:
        monkeypatch.setenv(name, "lo")
    job, said = Job(store, "1"), []
    (folder := teams._offers(job)).mkdir(parents=True)
    old, new = folder / "1-1-fp32-fp16.offer", folder / "2-2-fp32-bf16-fp16.offer"
    with lock(old), lock(new):
        team = teams.Team(job, "run", said.append)
        assert sorted(team._standing_offers(SimpleNamespace(precision="fp16"))) == [old, new]
        assert team._standing_offers(SimpleNamespace(precision="bf16")) == [new]
    assert said == ["a GPU without bf16 is left out; set train.precision=fp16 to use it too"]
