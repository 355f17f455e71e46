"""What the engine does for a GPU, checked without one."""

import threading
from unittest import mock

import pytest
import torch

from genre_engine import graphs, plugins
from genre_engine.augment.batch import augment
from genre_engine.augment.draws import draw_steps
from genre_engine.compute import Compute, map_on_host
from genre_engine.encoders.audio_models import AudioModel
from genre_engine.gpu_errors import is_fatal_to_cuda, is_out_of_memory
from genre_engine.spec.augments import Clmr
from genre_engine.spec.encoders import SampleCnn, Transformers
from genre_engine.training.features import Features
from genre_engine.training.gpu_memory import activation_bytes, needed_bytes
from genretui import api
from tests.engine.test_layered import clips, tiny_model


def clmr_batch(step, device, size=192):
    steps = [draw_steps(Clmr(p=1), 0, f"track-{clip}", step) for clip in range(size)]
    return torch.zeros(size, SampleCnn.clip_samples, device=device), steps


def test_clmrs_chain_asks_for_a_few_dozen_fft_shapes(monkeypatch):
    shapes = set()
    for name in ("rfft", "irfft"):

        def recorded(values, size=None, name=name, transform=getattr(torch.fft, name)):  # noqa: B008
            shapes.add((name, values.shape[:-1].numel(), size or values.shape[-1]))
            return transform(values, size)

        monkeypatch.setattr(torch.fft, name, recorded)
    for step in range(30):
        augment(*clmr_batch(step, "meta"))
    assert 5 < len(shapes) <= 36


def test_padding_the_ffts_changes_no_clip():
    _, steps = clmr_batch(0, "cpu", 12)
    audio = 0.1 * torch.randn(12, 20_000, generator=torch.Generator().manual_seed(0))
    alone = torch.cat([augment(clip[None], [own]) for clip, own in zip(audio, steps, strict=True)])
    assert ((augment(audio, steps) - alone).norm(dim=1) < 1e-2 * alone.norm(dim=1)).all()


@pytest.mark.parametrize(("step_bytes", "has_room"), [(1e9, True), (15e9, False)])
def test_a_past_peak_of_memory_does_not_turn_graphs_off(monkeypatch, step_bytes, has_room):
    memory = {"peak": 23e9, "free": 0.5e9}  # torch has kept the blocks of that peak
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda: 2e9)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda: memory["peak"])
    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", lambda: memory.update(peak=2e9))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (memory["free"], 24e9))
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: memory.update(free=21e9))
    monkeypatch.setattr(graphs._Replayed, "_record", record := mock.Mock(return_value=(mock.Mock(), torch.ones(1))))

    def step(inputs):
        memory["peak"] = max(memory["peak"], 2e9 + step_bytes)
        return inputs

    replayed = graphs.replayed(step, torch.device("cuda"), 100)
    replayed(torch.ones(1)), replayed(torch.ones(1))
    assert record.called == has_room


def test_beside_a_gpu_the_hosts_work_gets_every_core(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    compute, all_there = Compute("cuda", 16), threading.Barrier(16, timeout=20)
    assert compute.lanes == 4
    assert len(set(compute.map(lambda _: all_there.wait(), range(16), on_host=True))) == 16
    (within_a_lane,) = compute.map(lambda _: map_on_host(lambda _: all_there.wait(), range(16)), [0])
    assert len(set(within_a_lane)) == 16


@pytest.mark.parametrize(("device", "threads"), [("cuda", 16), ("cpu", 1)])
def test_beside_a_gpu_a_plug_in_gets_every_core(monkeypatch, tmp_path, device, threads):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    (tmp_path / "f.py").write_text("import torch\ndef f(audio, sample_rate):\n    return [torch.get_num_threads()]\n")

    def call(audio):
        return plugins.call(f"{tmp_path}/f.py:f", audio, 0, {}).item(), torch.get_num_threads()

    assert list(Compute(device, 16).map(call, [torch.ones(9).numpy()])) == [(threads, 1)]


def test_whispers_front_end_stays_on_the_device_and_gives_the_librarys_values(tmp_path):
    spec, audio = Transformers(model=tiny_model(tmp_path, "whisper")), clips(16_000)
    model = AudioModel(spec, None, torch.float32, torch.device("cpu"))
    expected = model._front(list(audio.numpy()), sampling_rate=16_000, max_length=80_000, return_tensors="pt")
    torch.testing.assert_close(model._whisper_features(audio), expected.input_features)
    elsewhere = AudioModel(spec, None, torch.float32, torch.device("meta"))  # whose tensors cannot reach the host
    assert elsewhere(clips().to("meta"))[-1].shape == (2, 250, 16)


@pytest.mark.parametrize(
    ("text", "is_memory", "is_fatal"),
    [
        ("CUDA out of memory. Tried to allocate 2.00 GiB", True, False),
        ("cuFFT error: CUFFT_ALLOC_FAILED", True, False),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", True, False),
        ("CUDA error: an illegal memory access was encountered", False, True),
        ("mat1 and mat2 shapes cannot be multiplied", False, False),
    ],
)
def test_cudas_errors_are_told_apart_also_as_the_cause_of_a_plugins(text, is_memory, is_fatal):
    wrapped = api.InputError("a plug-in failed")
    wrapped.__cause__ = RuntimeError(text)
    for error in (wrapped, wrapped.__cause__):
        assert (is_out_of_memory(error), is_fatal_to_cuda(error)) == (is_memory, is_fatal)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize(
    "encoder", ["{kind='samplecnn',weights='random',free_blocks=8}", "{kind='musicrecnet',image_size=64}"]
)
def test_the_memory_estimate_is_just_under_what_autograd_keeps(preset, encoder, precision):
    settings = [f"encoder={encoder}", "head.kind=dense", f"train.precision={precision}", "train.batch_size=2"]
    run = api.plan(api.load_preset(preset, settings)).runs[0]
    features = Features(run.spec, run.weights, Compute("cpu", 1))

    def kept_bytes(clips):
        inputs, sizes = features.encoder.encode(torch.randn(clips, run.spec.encoder.clip_samples)), {}

        def keep(tensor):
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        with (
            torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor),
            features.compute.autocast(precision),
        ):
            features.encoder.free().train()(inputs)
        return sum(sizes.values())

    assert 0.75 < activation_bytes(run.spec, 100) / (kept_bytes(4) - kept_bytes(2)) <= 1


def test_clmrs_pre_training_needs_over_seven_gigabytes_on_one_gpu():
    (spec,) = api.load_preset("clmr-mtat", ["dataset={kind='demo'}"]).runs()
    assert 7e9 < needed_bytes(spec, 25_000) < 12e9
    assert activation_bytes(spec, 25_000, gpus=4) == activation_bytes(spec, 25_000) // 4
