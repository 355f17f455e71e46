import os
import shutil
import subprocess
import sys

import pytest

from genre_engine.spec.slurm import slurm_of
from genretui import api
from genretui.jobs.queue import all_jobs, queued_ids
from genretui.jobs.slurm.commands import slurm
from genretui.jobs.slurm.reports import expire_reports
from genretui.jobs.tasks import tasks_for
from genretui.store.locks import lock
from tests.one_node_slurm import obstacle, one_node_slurm
from tests.support import (
    ENDLESS,
    cli,
    cli_json,
    cpu_taken,
    events,
    predictions,
    sets,
    statuses,
    submit,
    until,
    write_music,
)
from tests.tui.driving import opened

CLOSED = "slurm.partition=closed"  # it takes jobs, and starts none
needs_slurm = pytest.mark.skipif(bool(obstacle()), reason=obstacle())


@pytest.fixture(scope="module")
def slurm_conf(tmp_path_factory):
    with one_node_slurm(tmp_path_factory.mktemp("slurm")) as conf:
        yield conf


@pytest.fixture
def cluster(slurm_conf, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(slurm_conf))
    yield
    slurm("scancel", "--me")
    until(lambda: not in_slurm())


def in_slurm(field="%i"):
    return slurm("squeue", "--noheader", f"--format={field}")


def standing(store):
    """Each run's status and detail, by what Slurm says now."""
    expire_reports(store)
    return {(run.status, run.detail) for run in api.Catalog(store).runs.values()}


def start_again(job_id):
    """Slurm would let a requeued job wait for two minutes."""
    until(lambda: slurm("squeue", "--noheader", f"--jobs={job_id}", "--format=%T") == ["PENDING"])
    slurm("scontrol", "update", f"JobId={job_id}", "StartTime=now+1")


def stand_in(tmp_path, monkeypatch, name, script):
    (tmp_path / "bin").mkdir(exist_ok=True)
    (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")


@needs_slurm
def test_two_workers_give_the_local_result_and_write_nothing_of_the_viewers(cluster, preset, tmp_path, monkeypatch):
    monkeypatch.setenv("GENRETUI_CACHE", str(tmp_path / "it's $HOME"))
    store, name = api.Store(tmp_path / "100%a %j 'x'\n#SBATCH --hold"), "a $(touch hit)\n#SBATCH -p none"
    options = ["--slurm", "--gpus", 2, "--detach", "--runs", store.root, *sets("slurm.options=--hold", f"name={name}")]
    ids = [run["id"] for run in cli_json("run", preset, *options)]
    first, _ = held = sorted(in_slurm(), key=int)
    for run in cli_json("ls", "--runs", store.root):
        assert run["status"] == "queued"
        assert run["detail"].startswith(f"waits for Slurm (job {first}: JobHeld")

    shutil.rmtree(tmp_path / "state")
    (store.scratch / "index.json").unlink()
    slurm("scontrol", "release", ",".join(held))
    until(lambda: not in_slurm())
    assert {path.name for path in tmp_path.iterdir()} == {"tiny.toml", "it's $HOME", store.root.name}
    assert not (store.scratch / "index.json").exists()
    assert all("started on" in worker.log.read_text() for worker in all_jobs(store)[0].workers)
    assert [run["status"] for run in cli_json("watch", name, "--runs", store.root)] == ["finished"] * 2

    monkeypatch.setenv("GENRETUI_CACHE", str(tmp_path / "cache"))
    local = api.Store.open()
    assert [run.id for run in api.run(api.load_preset(preset), local)] == ids
    assert predictions(store, ids) == predictions(local, ids)


@needs_slurm
def test_training_goes_on_after_a_time_out_a_preemption_and_a_stop(cluster, preset, store, tmp_path):
    settings = ["head.kind=mlp", "augment=[{kind='none'}]", *ENDLESS]
    (run_id,) = submit(store, preset, *settings, "slurm.partition=spot", slurm=True)
    (job_id,), log = in_slurm(), api.RunFolder(store, run_id).log

    def trains_on():
        epochs = len(events(store, run_id))
        until(lambda: len(events(store, run_id)) > epochs)
        assert statuses(store) == ["running"]
        assert not epochs or f"resuming after epoch {epochs}\n" in log.read_text()

    trains_on()
    # This partition's pre-empted jobs are cancelled, so it is the worker that requeues.
    urgent = ("sbatch", "--partition=urgent", "--cpus-per-task=2", "--output=/dev/null", "--wrap=true")
    for interruption in (("scancel", "--batch", "--signal=USR2", job_id), urgent):
        slurm(*interruption)
        until(lambda: standing(store) == {("queued", f"waits for Slurm (job {job_id}: BeginTime)")})
        start_again(job_id)
        trains_on()
    cli("stop", "tiny")
    assert statuses(store) == ["stopped"]
    until(lambda: not in_slurm())
    cli("resume", "tiny", "--detach")
    assert in_slurm("%P") == ["spot"]
    trains_on()

    (job_id,) = in_slurm()
    slurm("scancel", job_id)
    until(lambda: not in_slurm())
    assert standing(store) == {("lost", f"Slurm job {job_id} was cancelled; it needs `genretui resume tiny`")}
    losses, local = [event["train_loss"] for event in events(store, run_id)], api.Store(tmp_path / "local")
    (unbroken,) = api.run(api.load_preset(preset, [*settings, f"train.epochs={len(losses)}"]), local)
    assert losses == [event["train_loss"] for event in events(local, unbroken.id)]


@needs_slurm
def test_a_worker_that_slurm_keeps_requeueing_without_progress_gives_up(cluster, preset, store):
    plan = api.plan(api.load_preset(preset, ["slurm.retries=1"]))
    store.changing().release()
    with lock(store.claims / tasks_for(plan.runs)[0].key):
        api.submit(store, plan, slurm=True)
        (job_id,) = in_slurm()
        until(lambda: statuses(store) == ["running"] * 2)
        slurm("sbatch", "--partition=urgent", "--cpus-per-task=2", "--output=/dev/null", "--wrap=true")
        start_again(job_id)
        assert "1 time in a row without progress; raise slurm.time" in cli("watch", status=1).stderr
    assert "interrupted, and requeued by Slurm" in cli("logs", "tiny").stdout
    until(lambda: not in_slurm())
    assert statuses(store) == ["lost"] * 2


@needs_slurm
def test_pending_jobs_are_stopped_resumed_moved_and_removed(cluster, preset, store, monkeypatch):
    monkeypatch.setenv("SBATCH_PARTITION", "main")
    monkeypatch.setenv("SQUEUE_NAMES", "another")
    submit(store, preset, CLOSED, "slurm.time=02:00:00", "slurm.memory=1G", gpus=2, threads=2, slurm=True)
    submit(store, preset, CLOSED, slurm=True, gpus=2, threads=2)
    assert in_slurm("%P %l %m %c") == ["closed 2:00:00 1G 2"] * 2
    until(lambda: all(detail.endswith(": PartitionDown)") for _, detail in standing(store)))
    assert len(api.stop(store, ["tiny"])) == 2
    assert (in_slurm(), statuses(store), queued_ids(store)) == ([], ["stopped"] * 2, [])

    cli("resume", "tiny", "--detach", "--set", "slurm.time=1-00")
    assert in_slurm("%P %l %c") == ["closed 1-00:00:00 2"] * 2
    api.stop(store, ["tiny"])
    with cpu_taken():
        cli("resume", "tiny", "--detach", "--local")
        until(lambda: all(detail.startswith("waits for the CPU") for _, detail in standing(store)))
        api.stop(store, ["tiny"])
    with pytest.raises(api.InputError, match="add --slurm"):
        api.resume(store, ["tiny"], settings=["slurm.time=5"])
    api.resume(store, ["tiny"], slurm=True)
    assert in_slurm("%P") == ["closed"]
    api.remove(store, ["tiny"])
    assert (in_slurm(), all_jobs(store)) == ([], [])


@needs_slurm
def test_viewers_share_one_squeue_and_its_failure_loses_no_run(cluster, preset, store, tmp_path, monkeypatch):
    for seed in (0, 1):
        submit(store, preset, CLOSED, f"name=seed-{seed}", f"seeds={seed}", gpus=2, slurm=True)
    expire_reports(store)
    with monkeypatch.context() as patch:
        stand_in(tmp_path, patch, "squeue", f'echo >> {tmp_path}/calls; exec {shutil.which("squeue")} "$@"')
        assert [run["status"] for run in cli_json("ls")] == statuses(store) == ["queued"] * 4
        assert (tmp_path / "calls").read_text() == "\n"

        stand_in(tmp_path, patch, "squeue", "echo the controller is down >&2; exit 1")
        assert standing(store) == {("queued", "waits for word from Slurm (the controller is down)")}
        api.resume(store, ["seed-0"])
        submit(store, preset, CLOSED, "name=seed-1", "seeds=1", slurm=True)
    assert len(in_slurm()) == 4

    # Slurm forgets a job some minutes after its end.
    stand_in(tmp_path, monkeypatch, "squeue", "true")
    assert {(status, detail[:29]) for status, detail in standing(store)} == {("lost", "Slurm no longer lists its job")}


@needs_slurm
def test_a_refusal_gives_slurms_reason_and_changes_nothing(cluster, preset, store):
    with cpu_taken():
        submit(store, preset)
        api.stop(store, ["tiny"])

    def files():
        return {p: p.read_bytes() for p in store.root.rglob("*") if p.is_file() and store.scratch not in p.parents}

    before = files()
    said = cli("run", preset, "--slurm", "--fresh", *sets("slurm.partition=none", "seeds=0,1"), status=2).stderr
    assert said.count("Invalid partition name") == 1
    with pytest.raises(api.InputError, match="Slurm refused the job"):
        api.resume(store, ["tiny"], slurm=True, settings=["slurm.gpu_type=a100"])
    assert (files(), in_slurm(), queued_ids(store)) == (before, [], [])


@needs_slurm
def test_a_worker_asks_for_a_card_where_the_partition_has_any(preset, store, tmp_path, monkeypatch):
    with one_node_slurm(tmp_path / "slurm", gpus=1) as conf:
        monkeypatch.setenv("SLURM_CONF", str(conf))
        for setting in ("slurm.gpus=1", "slurm.gpu_type=toy", "slurm.gpus=0", "train.device=cpu"):
            submit(store, preset, f"name={setting}", setting, "slurm.options=--hold", slurm=True)
        asked = [line.partition("gpu")[2] for line in slurm("squeue", "--noheader", "--sort=i", "--format=%b")]
    assert asked == [":1", ":toy:1", "", ""]


@needs_slurm
def test_a_nodes_ranks_are_one_job_and_are_requeued_together(preset, store, tmp_path, monkeypatch):
    data = write_music(tmp_path / "few", tracks=3)
    settings = ["head={kind='contrastive',knn_every=999}", "augment={kind='gain'}", "train.epochs=100000"]
    settings += [f"dataset={{kind='unlabelled',path='{data}/bass'}}", "slurm.memory=2G"]
    with one_node_slurm(tmp_path / "slurm", gpus=2) as conf:
        monkeypatch.setenv("SLURM_CONF", str(conf))
        (run_id,) = submit(store, preset, *settings, gpus=3, slurm=True)
        jobs = [line.split() for line in slurm("squeue", "--noheader", "--sort=i", "--format=%i %b %c %m")]
        assert [(gres[-5:], cpus, memory) for _, gres, cpus, memory in jobs] == [
            ("gpu:2", "2", "4G"),
            ("gpu:1", "1", "2G"),
        ]
        slurm("scancel", jobs[1][0])
        log = api.RunFolder(store, run_id).log
        until(lambda: log.exists() and "loss" in log.read_text().partition("on 2 workers")[2])
        slurm("scancel", "--batch", "--signal=USR2", jobs[0][0])
        until(lambda: standing(store) == {("queued", f"waits for Slurm (job {jobs[0][0]}: BeginTime)")})
        assert "stopped after epoch" in log.read_text()
        assert all("interrupted" in worker.log.read_text() for worker in all_jobs(store)[0].workers[:2])


@needs_slurm
async def test_the_design_keeps_its_slurm_table_and_launches_with_it(cluster, store, tmp_path):
    async with opened(store) as user:
        await user.pick("Nothing")
        await user.sees("1 cell · 1 run")
        await user.press("R")
        await user.sees("press R again", "gpu_type")
        await user.press("enter")
        await user.answer("closed")
        await user.press("s")
        await user.answer("saved.toml")
        await user.sees("Saved")
        await user.press("R")
        await user.sees("queued: waits for Slurm")
    assert in_slurm("%P") == ["closed"]
    assert api.load_preset(tmp_path / "saved.toml").table["slurm"] == {"partition": "closed"}


def test_without_sbatch_or_submitit_nothing_is_queued(preset, store, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "sbatch is not on the PATH" in cli("run", preset, "--slurm", status=2).stderr
    for name in ("sbatch", "squeue", "scancel", "srun"):
        stand_in(tmp_path, monkeypatch, name, "exit 1")
    monkeypatch.setitem(sys.modules, "submitit", None)
    with pytest.raises(api.InputError, match=r"install genretui\[slurm\]"):
        submit(store, preset, slurm=True)
    assert not store.root.exists()


def test_listing_loads_no_submitit():
    code = "import sys, genretui.cli; sys.exit('submitit' in sys.modules or 'pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("90", 5400), ("1:30", 90), ("02:00:00", 7200), ("48:00:00", 172_800), ("1-12", 129_600), ("0-1:30", 5400)],
)
def test_the_slurm_table_is_no_axis_and_no_part_of_an_id(preset, typed, seconds):
    changed = api.load_preset(preset, [f"slurm.time={typed}", "slurm.partition=a,b", "slurm.account=12"])
    assert api.plan(changed).ids == api.plan(api.load_preset(preset)).ids
    settings = slurm_of(changed.table["slurm"], "")
    assert (settings.seconds, settings.partition, settings.account) == (seconds, "a,b", "12")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("slurm.time=soon", "slurm.time is .* must be minutes"),
        ("slurm.memory=32", "slurm.memory is 32"),
        ("slurm.gpus=1,2", "slurm.gpus is .* a whole number"),
        ("slurm.qos=a\n#SBATCH --hold", "slurm.qos is .* one line"),
        ("slurm.options=--array=1-9", "leave --array to genretui"),
        ("slurm.options=-N 2", "--name=value"),
        ("slurm.partiton=a", 'did you mean "partition"'),
        ("slurm=gpu", "must be one table"),
        ("variant=[{slurm={gpus=2}}]", "cannot change slurm"),
    ],
)
def test_a_wrong_slurm_setting_is_named(preset, setting, message):
    with pytest.raises(api.InputError, match=message):
        api.load_preset(preset, [setting]).runs()
