"""Failures and limits, on a real GPU."""

import torch

from genre_engine import graphs
from genre_engine.augment.batch import augment
from genre_engine.compute import Compute
from genre_engine.training.clips import Clip
from genre_engine.training.features import Features
from genre_engine.training.gpu_memory import BASE_BYTES, activation_bytes, needed_bytes
from genretui import api
from genretui.doctor import libraries_and_gpus
from genretui.jobs.cards import visible_cards
from tests.engine.test_gpu_path import clmr_batch
from tests.gpu.test_cuda import pytestmark, trainee_for  # noqa: F401

FAULTY_EFFECTS = """
import torch

def out_of_range(audio, sample_rate):
    torch.ones(2, device="cuda")[torch.tensor([7], device="cuda")].item()
    return audio
"""


def test_doctor_runs_a_kernel_on_each_gpu():
    assert [check.verdict for check in libraries_and_gpus() if check.name == "CUDA"] == ["ok"] * len(visible_cards())


def test_after_a_device_side_assert_only_the_run_at_fault_fails(preset, store, tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY_EFFECTS)
    grid = "augment=[{kind='faulty.py:out_of_range',p=1},{kind='none'},{kind='gain'}]"
    runs = api.run(api.load_preset(preset, [grid]), store)
    assert [run.status for run in runs] == ["failed", "finished", "finished"], [run.detail for run in runs]
    assert "device-side assert" in runs[0].detail


def test_a_batch_that_does_not_fit_is_halved_and_gives_the_same_features(preset):
    run = api.plan(api.load_preset(preset, ["train.precision=fp32"])).runs[0]
    features = Features(run.spec, run.weights, Compute("cuda", 1))
    clips, batch = [(run.dataset.tracks[0], Clip(start)) for start in range(64)], features.batch
    expected = features.fresh(clips)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 4e8) / torch.cuda.mem_get_info()[1])
    try:
        found = features.fresh(clips)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert features.batch < batch
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)


def test_the_memory_estimate_brackets_a_pre_trainings_peak(preset):
    trainee = trainee_for(preset, "head.kind=contrastive", "augment={kind='gain'}", "train.batch_size=96")
    tracks, before = len(trainee.dataset.part("train")), torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    trainee.train_epoch()
    trainee.pause()
    peak = torch.cuda.max_memory_allocated() - before
    assert activation_bytes(trainee.spec, tracks) < peak < needed_bytes(trainee.spec, tracks) - BASE_BYTES / 2


def test_clmrs_chain_makes_a_few_dozen_cufft_plans():
    torch.backends.cuda.cufft_plan_cache.clear()
    for step in range(30):
        augment(*clmr_batch(step, "cuda"))
    assert 5 < torch.backends.cuda.cufft_plan_cache.size <= 36


def test_a_step_is_replayed_after_a_peak_of_memory(monkeypatch):
    torch.empty(1 << 30, device="cuda")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (1 << 30, 24 << 30))  # less than that peak is free
    graphs.forget_graphs()
    step = graphs.replayed(lambda inputs: 2 * inputs, torch.device("cuda"), 100)
    assert [step(torch.full((1,), float(n), device="cuda")).item() for n in range(3)] == [0, 2, 4]
    assert graphs._last
