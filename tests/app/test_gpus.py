"""Queueing and telemetry against stand-ins for NVML and for torch's view of the GPUs. The workers use the CPU."""

import re

import psutil

from genretui import api
from genretui.jobs.queue import all_jobs
from genretui.store.lines import Tail
from tests.support import ENDLESS, cli, events, sets, settled, statuses, submit, until, workers, write_music


def start(store, preset, seed, **options):
    """Queue an endless experiment, and return its job once that has a card or knows what it waits for."""
    submit(store, preset, f"name=e{seed}", f"seeds={seed}", *ENDLESS, **options)
    return until(lambda: (job := api.Catalog(store).jobs[-1]) and "to start" not in job.detail and job)


def slots(store):
    return {job.experiment: [worker.slot for worker in job.working] for job in api.Catalog(store).jobs}


def test_two_cards_serve_two_experiments_of_any_store_and_the_third_waits(cards, preset, store, tmp_path):
    cards({"processes": [4242], "free": 23e9}, {})
    other = api.Store(tmp_path / "other")
    start(store, preset, 0)
    start(other, preset, 1)
    assert "waits for a GPU" in start(store, preset, 2).detail
    assert (slots(store), slots(other)) == ({"e0": ["GPU-1"], "e2": []}, {"e1": ["GPU-0"]})
    api.stop(other, ["e1"])
    until(lambda: slots(store) == {"e0": ["GPU-1"], "e2": ["GPU-0"]})


def test_four_cards_keep_to_each_submitters_devices_and_threads(cards, preset, store, monkeypatch):
    cards({}, {}, {}, {})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2")
    start(store, preset, 0, threads=1)
    assert "waits for a GPU" in start(store, preset, 1, threads=1).detail
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-3,7,0")
    start(store, preset, 2, threads=1)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert slots(store) == {"e0": ["GPU-2"], "e1": [], "e2": ["GPU-3"]}
    api.stop(store, ["e1", "e2"])
    api.resume(store, ["e2"])
    until(lambda: slots(store) == {"e0": ["GPU-2"], "e2": ["GPU-3"]})
    assert psutil.Process(workers(store)[-1].pid).environ()["CUDA_VISIBLE_DEVICES"] == "GPU-3,7,0"
    until(lambda: "with 1 lanes" in all_jobs(store)[-1].workers[0].log.read_text())


def test_a_run_waits_for_memory_and_logs_its_own_cards_telemetry(cards, preset, store):
    cards({"free": 1e9}, {"free": 0.5e9})
    assert start(store, preset, 0).detail == "waits for a GPU with 2.0 GB free; the most now is 1.0 GB"
    assert statuses(store) == ["queued"] * 2
    cards({"free": 1e9, "milliwatts": 5}, {"free": 20e9})
    log = all_jobs(store)[0].workers[0].events
    until(lambda: any(sample["clips_per_second"] for sample in Tail(log).events("telemetry")))
    samples = until(lambda: len(found := Tail(log).events("telemetry")) > 2 and found)
    assert samples[-1]["gpu"] == {
        "uuid": "GPU-1",
        "name": "Stand-in",
        "utilisation_percent": 87,
        "memory_bytes": 4e9,
        "memory_total_bytes": 24e9,
        "temperature_c": 61,
    }
    assert samples[-1]["worker_ram_bytes"] > 1e8
    assert 0 < samples[-1]["cpu_percent"] <= 100


def test_several_cards_share_one_experiment_and_repeat_no_encoding(cards, preset, store, tmp_path):
    cards({}, {})
    data = write_music(tmp_path / "many", tracks=30)
    settings = sets(
        f"dataset.path={data}", "augment={kind='none'}", "train.views=1", "head.kind=linear,mlp", "seeds=0,1"
    )
    cli("run", preset, *settings, "--gpus", "4", "--threads", "1", "--detach")
    until(lambda: sorted(slots(store).get("tiny", [])) == ["GPU-0", "GPU-1"])
    catalog = settled(store)
    logs = [worker.log.read_text() for worker in all_jobs(store)[0].workers]
    counts = [sum(map(int, re.findall(r"encoded (\d+) clips", log))) for log in logs]
    assert len(counts) == 2
    assert sum(counts) == 27 + 2 * 63
    assert [(run.status, len(events(store, run.id, "started"))) for run in catalog.runs.values()] == [
        ("finished", 1)
    ] * 4


def test_without_a_driver_telemetry_has_no_gpu(preset, store):
    api.run(api.load_preset(preset), store)
    samples = Tail(all_jobs(store)[0].workers[0].events).events("telemetry")
    assert samples
    assert not any("gpu" in sample for sample in samples)
