"""GPUs that torch cannot use, that are full or taken, or that fail in the middle of a grid. All are stand-ins."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from genretui import api
from genretui.jobs.queue import all_jobs, queued_ids
from genretui.jobs.usable_gpus import LIBRARIES
from tests.support import ENDLESS, cli, predictions, sets, settled, statuses, submit, until, workers

MUSICRECNET = ["encoder={kind='musicrecnet',image_size=512}", "head.kind=dense", "train.views=100"]


@pytest.fixture
def fault(tmp_path, monkeypatch):
    """A function that has every worker run this code before its first task."""

    def install(code):
        (tmp_path / "fault.py").write_text(f"from pathlib import Path\nHERE = Path({str(tmp_path)!r})\n{code}")
        monkeypatch.setenv("STANDIN_FAULT", str(tmp_path / "fault.py"))

    return install


def details(store):
    return {run.detail for run in api.Catalog(store).runs.values()}


@pytest.mark.parametrize(
    ("card", "cause", "backend"),
    [
        ({"driver_cuda": 12020}, "the driver supports CUDA 12.2.*driver on your system is too old", "cu126"),
        ({"driver_cuda": 12080, "capability": [12, 0]}, "the driver supports CUDA 12.8", "cu128"),
        ({"capability": [6, 1]}, "compute capability 6.1 .*no kernel image", "cu126"),
    ],
)
def test_a_gpu_that_torch_cannot_use_stops_the_submission(cards, preset, store, card, cause, backend):
    cards(card)
    with pytest.raises(api.InputError, match=cause) as refusal:
        submit(store, preset)
    command = shlex.split(str(refusal.value).split("`")[1])
    assert (command[command.index("--torch-backend") + 1], tuple(command[-3:])) == (backend, LIBRARIES)
    assert "train.device=cpu" in str(refusal.value)
    assert (statuses(store), queued_ids(store)) == ([], [])


def test_the_cpu_is_the_way_to_go_on_and_takes_no_gpus_turn(cards, preset, store):
    cards({"driver_cuda": 11040})
    assert "Update NVIDIA's driver" in cli("run", preset, status=2).stderr
    submit(store, preset, "train.device=cpu", *ENDLESS)
    until(lambda: [worker.slot for worker in workers(store)] == ["cpu"])


def test_asking_for_cuda_without_a_gpu_queues_nothing(preset, store):
    with pytest.raises(api.InputError, match="there is no GPU"):
        submit(store, preset, "train.device=cuda")
    assert statuses(store) == []


def test_an_old_or_prohibited_gpu_is_passed_over_and_the_probe_is_remembered(cards, preset, store, tmp_path):
    cards({"capability": [6, 1], "free": 24e9}, {"compute_mode": 2, "free": 24e9}, {"processes": [1], "free": 1e9})
    for seed in (0, 1):
        submit(store, preset, f"name=e{seed}", f"seeds={seed}", gpus=0)
    assert [(job.gpus, len(job.workers)) for job in all_jobs(store)] == [(["GPU-2"], 1)] * 2
    until(lambda: details(store) == {"waits for a GPU with 2.0 GB free; the most now is 1.0 GB"})
    assert (tmp_path / "kernels.txt").read_text().split() == ["GPU-0", "GPU-2"]


def test_a_worker_whose_gpu_has_become_unusable_does_not_train_on_the_cpu(cards, preset, store):
    cards({"free": 0})
    submit(store, preset)
    cards({"driver_cuda": 12020})
    until(lambda: statuses(store) == ["lost"] * 2)
    assert all("the driver supports CUDA 12.2" in detail for detail in details(store))


def test_doctor_tries_each_gpu_and_each_library_and_shows_the_warning(cards):
    cards({"name": "Old", "capability": [6, 1]}, {"name": "Good"})
    said = " ".join(cli("doctor", status=1).stdout.split())
    assert "problem torchvision ModuleNotFoundError" in said
    assert "Old: torch 2.11.0, built for CUDA 13.0, cannot run a kernel" in said
    assert "a kernel ran on Good" in said
    cards({"driver_cuda": 12020})
    said = " ".join(cli("doctor", status=1).stdout.split())
    assert "driver on your system is too old" in said
    assert "problem CUDA" in said


def test_a_gpu_in_exclusive_mode_is_waited_for(cards, preset, store):
    cards({"compute_mode": 3, "processes": [4242]})
    submit(store, preset, *ENDLESS)
    until(lambda: all("exclusive compute mode" in detail for detail in details(store)))
    cards({"compute_mode": 3})
    until(lambda: [worker.slot for worker in workers(store)] == ["GPU-0"])


def test_a_run_waits_for_its_own_need_and_one_that_can_never_fit_is_refused(cards, preset, store):
    cards({"free": 5e9, "total": 16e9})
    with pytest.raises(api.InputError, match=r"has 16\.0 GB; lower train\.batch_size \(now 512\) or encoder\.image"):
        submit(store, preset, *MUSICRECNET, "train.batch_size=512")
    assert statuses(store) == []
    submit(store, preset, *MUSICRECNET, "train.batch_size=64")
    until(lambda: details(store) == {"waits for a GPU with 7.6 GB free; the most now is 5.0 GB"})


DEVICE_SIDE_ASSERT = """
from genre_engine.training import features
from genretui.jobs import fitting

is_dead = False

def failing(function, is_at_fault):
    def call(*arguments):
        global is_dead
        is_dead = is_dead or is_at_fault(*arguments)
        if is_dead:
            raise RuntimeError("CUDA error: device-side assert triggered")
        return function(*arguments)
    return call

def has_radio(_, clips, size):
    return any(step.kind == "radio" for _, clip in clips for step in clip.steps)

def has_high_rate(learners, *_):
    return any(learner.spec.train.lr == 0.002 for learner in learners)

features.Features._forward = failing(features.Features._forward, has_radio if WHERE == "effect" else lambda *_: False)
fitting.train_epoch = failing(fitting.train_epoch, has_high_rate)
"""


@pytest.mark.parametrize(
    ("where", "settings"), [("effect", []), ("head", ["augment={kind='none'}", "train.lr=0.001,0.002,0.003"])]
)
def test_after_a_device_side_assert_only_the_run_at_fault_fails(cards, fault, preset, store, where, settings):
    cards({})
    fault(f"WHERE = {where!r}{DEVICE_SIDE_ASSERT}")
    submit(store, preset, *settings)
    runs = list(settled(store).runs.values())
    assert [run.status for run in runs] == ["finished", "failed", "finished"][: len(runs)]
    assert "device-side assert" in runs[1].detail
    assert "a new one does the rest" in all_jobs(store)[0].workers[0].log.read_text()


OUT_OF_MEMORY = """
from genretui.jobs import fitting

def train_epoch(*arguments, train=fitting.train_epoch):
    if (HERE / "full").exists():
        raise RuntimeError("cuFFT error: CUFFT_INTERNAL_ERROR")
    return train(*arguments)

fitting.train_epoch = train_epoch
"""


def test_a_run_that_others_crowd_out_says_so_and_later_gives_the_usual_result(cards, fault, preset, store, tmp_path):
    cards({"free": 3e9})
    fault(OUT_OF_MEMORY)
    (tmp_path / "full").touch()
    ids = submit(store, preset)
    until(lambda: details(store) == {"waits for more than 3.0 GB free on its GPU, whose other programs hold the rest"})
    (tmp_path / "full").unlink()
    cards({"free": 9e9})
    settled(store)
    cli("run", preset, "--runs", tmp_path / "usual")
    assert predictions(store, ids) == predictions(api.Store(tmp_path / "usual"), ids)


def test_a_run_that_has_the_gpu_to_itself_and_does_not_fit_fails_with_advice(cards, fault, preset, store, tmp_path):
    cards({"free": 23.5e9})
    fault(OUT_OF_MEMORY)
    (tmp_path / "full").touch()
    cli("run", preset, *sets("augment={kind='none'}"), status=1)
    (detail,) = details(store)
    assert detail.startswith("the run does not fit in the 24.0 GB of memory of its GPU; lower train.batch_size")


def test_a_grid_of_encoders_and_folds_loads_each_encoder_once(cards, fault, preset, store, tmp_path):
    cards({})
    fault("""
from genre_engine.training import features

def load_encoder(spec, *arguments, load=features.load_encoder):
    with (HERE / "loads.txt").open("a") as loads:
        print(spec.kind, file=loads)
    return load(spec, *arguments)

features.load_encoder = load_encoder
""")
    encoders = "encoder=[{kind='samplecnn',weights='random'},{kind='musicrecnet',image_size=32}]"
    cli("run", preset, *sets(encoders, "augment={kind='none'}", "head.kind=dense", "dataset.folds=3", "train.epochs=1"))
    assert statuses(store) == ["finished"] * 6
    assert (tmp_path / "loads.txt").read_text().split() == ["samplecnn", "musicrecnet"]


def test_the_gpu_check_fails_without_a_gpu_and_times_nothing(tmp_path):
    script = Path(__file__).parents[2] / "scripts" / "check_gpu.py"
    assert subprocess.run([sys.executable, script], capture_output=True).returncode == 1
    results = (tmp_path / "gpu-results.txt").read_text()
    assert "there is no GPU" in results
    assert "queued run" not in results
