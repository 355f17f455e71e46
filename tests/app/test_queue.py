import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from genretui import api
from genretui.jobs.queue import all_jobs
from scripts.kill_and_resume import MOMENTS, kill_and_resume
from tests.support import (
    ENDLESS,
    GENRETUI,
    cli,
    cli_json,
    cpu_taken,
    events,
    kill_workers,
    predictions,
    sets,
    settled,
    statuses,
    submit,
    until,
    workers,
)


def processes_of(store):
    """Those with the store in their environment, apart from this one."""
    found = []
    for process in psutil.process_iter():
        try:
            if process.pid != os.getpid() and process.environ().get("GENRETUI_RUNS") == str(store.root):
                found.append(process)
        except psutil.Error:
            continue
    return found


def test_kills_at_any_stage_end_in_the_unbroken_result(preset, tmp_path):
    grid = api.load_preset(preset, ["head.kind=linear,mlp", "train.epochs=120", "train.early_stopping=false"])
    assert kill_and_resume(grid, tmp_path, MOMENTS[:4], kills=4, seed=0) == list(MOMENTS[:4])


def test_ctrl_c_stops_and_resume_goes_on_from_that_epoch(preset, store, tmp_path):
    settings = ["head.kind=mlp", "train.epochs=150", "train.early_stopping=false"]
    ids = api.plan(api.load_preset(preset, settings)).ids
    command = subprocess.Popen([*GENRETUI, "run", preset, *sets(*settings)], stderr=subprocess.PIPE, text=True)
    until(lambda: events(store, ids[0]))
    command.send_signal(signal.SIGINT)
    said = command.communicate(timeout=60)[1]
    assert command.returncode == 130
    assert f"genretui resume --runs {store.root} tiny" in said
    assert statuses(store) == ["stopped"] * 2
    until(lambda: not processes_of(store), 10)

    last = events(store, ids[0])[-1]["epoch"]
    cli("resume", "tiny")
    assert f"resuming after epoch {last}\n" in cli("logs", ids[0]).stdout
    assert [event["epoch"] for event in events(store, ids[0])] == list(range(1, 151))
    unbroken = api.Store(tmp_path / "unbroken")
    api.run(api.load_preset(preset, settings), unbroken)
    assert predictions(store, ids) == predictions(unbroken, ids)
    until(lambda: not processes_of(store), 10)


@pytest.mark.parametrize("how", [signal.SIGHUP, signal.SIGKILL])
def test_runs_outlive_their_terminal_and_watch_attaches(preset, store, how):
    with cpu_taken():
        command = subprocess.Popen([*GENRETUI, "run", preset], stderr=subprocess.DEVNULL, start_new_session=True)
        until(lambda: workers(store))
        os.killpg(command.pid, how)
        assert command.wait() == -how
        assert statuses(store) == ["queued"] * 2
    assert [run["status"] for run in cli_json("watch", "tiny")] == ["finished"] * 2


def test_a_dead_worker_shows_as_lost_whoever_has_its_pid(preset, store):
    ids = submit(store, preset, *ENDLESS)
    catalog = api.Catalog(store)
    until(lambda: catalog.refresh() and {run.detail for run in catalog.runs.values()} == {"training"})
    assert [run.status for run in catalog.runs.values()] == ["running"] * 2
    (worker,) = all_jobs(store)[0].workers
    state = worker.state()
    os.kill(state.pid, signal.SIGKILL)
    until(lambda: catalog.refresh() and catalog.runs[ids[0]].status == "lost", 5)
    state.pid = os.getpid()
    worker.write_state(state)
    for run in cli_json("ls"):
        assert (run["status"], run["detail"]) == ("lost", "its worker is gone; it needs `genretui resume tiny`")
    cli("watch", status=1)


def test_the_cpu_takes_one_experiment_at_a_time_in_order_across_stores(preset, store, tmp_path):
    first = submit(store, preset, "name=first", *ENDLESS)
    until(lambda: statuses(store, first) == ["running"] * 2)
    second, third = (
        submit(store, preset, f"name={n}", f"seeds={s}", *ENDLESS) for s, n in ((1, "second"), (2, "third"))
    )
    elsewhere = api.Store(tmp_path / "elsewhere")
    assert cli_json("run", preset, "--detach", "--runs", elsewhere.root)[0]["status"] == "queued"
    until(lambda: "another of your experiments" in cli_json("ls", "--runs", elsewhere.root)[0]["detail"])
    until(lambda: api.Catalog(store).runs[third[0]].detail == "waits for the CPU, after second")
    kill_workers(elsewhere)
    assert "needs `genretui resume tiny`" in cli("ls", "--runs", elsewhere.root).stdout
    api.stop(store, ["first"])
    until(lambda: statuses(store, second) == ["running"] * 2)
    assert statuses(store) == ["stopped"] * 2 + ["running"] * 2 + ["queued"] * 2


def test_stopping_or_removing_an_experiment_leaves_the_runs_that_another_lists(preset, store):
    with cpu_taken():
        own, shared = submit(store, preset, "name=one")
        assert submit(store, preset, "name=two", "augment=[{kind='radio',p=0.5}]") == [shared]
        assert "Left running for another experiment: 1 run" in cli("stop", "one").stderr
        assert statuses(store, [own, shared]) == ["stopped", "queued"]
    assert settled(store).runs[shared].status == "finished"
    assert "need that" in cli("rm", shared, "--yes", status=2).stderr
    cli("rm", "one", input="y\n")
    assert [(run["id"], run["experiments"]) for run in cli_json("ls")] == [(shared, ["two"])]


def test_one_run_stops_and_its_group_goes_on(preset, store):
    stopped, other = submit(store, preset, *ENDLESS)
    until(lambda: events(store, stopped))
    assert api.stop(store, [stopped[:8]]) == [stopped]
    counts = [len(events(store, run_id)) for run_id in (stopped, other)]
    until(lambda: len(events(store, other)) > counts[1] + 5)
    assert (statuses(store), len(events(store, stopped))) == (["stopped", "running"], counts[0])
    cli("rm", "tiny", "--yes")
    assert not store.run_ids()
    assert not all_jobs(store)


SUBMIT_AND_TAG = """
import pathlib, sys, time
from genretui import api
preset, number, store = sys.argv[1], int(sys.argv[2]), api.Store.open()
plans = [api.plan(api.load_preset(preset, s)) for s in ([], [f"name=own-{number % 2}", f"train.epochs={number + 1}"])]
print(flush=True)
sys.stdin.readline()
for plan in plans:
    api.submit(store, plan)
    for turn in range(3):
        api.tag(store, [plan.ids[0]], [f"{number}-{turn}"])
"""


def test_eight_processes_submit_and_tag_at_once_and_nothing_is_lost_or_trained_twice(preset, store):
    with cpu_taken():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        racers = [subprocess.Popen([sys.executable, "-c", SUBMIT_AND_TAG, preset, str(n)], **pipes) for n in range(8)]
        assert all(racer.stdout.readline() for racer in racers)
        for racer in racers:
            racer.stdin.close()
        assert [racer.wait(120) for racer in racers] == [0] * 8
        catalog = api.Catalog(store)
        assert {name: len(e.runs) for name, e in catalog.experiments.items()} == {"tiny": 2, "own-0": 8, "own-1": 8}
        assert [job.experiment for job in catalog.jobs].count("tiny") == 1
        tiny = catalog.experiments["tiny"].runs
        assert set(catalog.runs[tiny[0]].tags) == {f"{n}-{turn}" for n in range(8) for turn in range(3)}
        assert sum(len(run.tags) for run in catalog.runs.values()) == 8 * 3 + 7 * 3  # own 4 shares tiny's runs
        api.stop(store, [run_id for run_id in catalog.runs if run_id not in tiny])
    settled(store)
    assert statuses(store, tiny) == ["finished"] * 2
    assert [len(events(store, run_id, "started")) for run_id in tiny] == [1, 1]


def test_a_submission_just_as_the_last_worker_exits_is_still_run(preset, store):
    plans = [api.plan(api.load_preset(preset, [f"train.epochs={epochs}"])) for epochs in (1, 2)]
    api.submit(store, plans[0])
    last = api.RunFolder(store, plans[0].ids[-1])
    while last.read()["status"] != "finished":
        time.sleep(0.001)
    api.submit(store, plans[1])
    settled(store)
    assert statuses(store) == ["finished"] * 4


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_says_so_loses_nothing_and_resumes(preset, small_disk):
    store = api.Store(small_disk / "runs")
    earlier = [run.id for run in api.run(api.load_preset(preset), store)]
    before = predictions(store, earlier)
    later = submit(store, preset, "name=later", "train.epochs=200", "train.early_stopping=false")
    until(lambda: events(store, later[0]))
    with pytest.raises(OSError, match="No space"), (small_disk / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(b"\0" * 4096)
    done = cli("watch", "later", "--runs", store.root, status=1)
    assert "the disk is full" in done.stderr
    assert "genretui resume later" in done.stderr
    assert "the disk is full" in cli("run", preset, *sets("seeds=5"), "--runs", store.root, status=1).stderr
    assert (statuses(store, earlier), predictions(store, earlier)) == (["finished"] * 2, before)
    (small_disk / "filler").unlink()
    cli("resume", "--runs", store.root)
    assert statuses(store) == ["finished"] * 4
    assert [event["epoch"] for event in events(store, later[0])] == list(range(1, 201))


def test_resuming_refuses_changed_data(preset, store, tmp_path, music):
    data = shutil.copytree(music, tmp_path / "data")
    with cpu_taken():
        submit(store, preset, f"dataset.path={data}")
        api.stop(store, ["tiny"])
    (data / "mid" / "0.wav").unlink()
    assert "have changed" in cli("resume", "tiny", status=2).stderr
