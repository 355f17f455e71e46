import errno
import json
import os
import shutil
import signal
from pathlib import Path

import psutil
import pytest
from hypothesis import settings

from genre_engine.files import write_atomic
from genretui import api
from genretui.jobs.cards import all_cards
from genretui.jobs.queue import all_jobs
from tests.standins import pynvml as standin_nvml
from tests.support import write_music

os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side, and torch's threads would wait for each other
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job's children would ignore Ctrl-C
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # and under nohup, a hang-up
settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch, request):
    """Each test has its own cache, locks and store, and leaves no worker behind."""
    monkeypatch.setenv("GENRETUI_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("GENRETUI_RUNS", str(tmp_path / "runs"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("GENRETUI_DATA", str(tmp_path / "data"))
    for name in ("SSH_CONNECTION", "SSH_TTY", "GENRETUI_AUDIO", "GENRETUI_CACHE_GB", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.chdir(tmp_path)
    yield
    for marker in tmp_path.glob("*/store.json"):
        for worker in (w for job in all_jobs(api.Store(marker.parent)) for w in job.workers):
            if worker.has_process() and worker.state().pid:
                os.kill(worker.state().pid, signal.SIGKILL)


@pytest.fixture
def store():
    return api.Store.open()


@pytest.fixture
def released_store(store):
    """A copy of the store that format 1 wrote."""
    shutil.copytree(Path(__file__).parent / "fixtures" / "store-format-1", store.root)
    return store


@pytest.fixture(scope="session")
def music(tmp_path_factory):
    """Three genres of six short tracks."""
    return write_music(tmp_path_factory.mktemp("music"))


@pytest.fixture
def preset(tmp_path, music):
    """A file with two cells, which train in a second or two."""
    path = tmp_path / "tiny.toml"
    path.write_text(
        f'[dataset]\nkind = "folder"\npath = "{music}"\n'
        '[encoder]\nkind = "samplecnn"\nweights = "random"\n'
        '[[augment]]\nkind = "none"\n[[augment]]\nkind = "radio"\np = 0.5\n'
        "[train]\nviews = 2\nepochs = 5\nbatch_size = 8\n"
    )
    return path


@pytest.fixture
def real_data():
    if not (folder := os.environ.get("GENRETUI_TEST_DATA")) or not Path(folder).is_dir():
        pytest.skip("GENRETUI_TEST_DATA does not name a folder of real audio")
    return Path(folder)


@pytest.fixture
def cards(tmp_path, monkeypatch):
    """A function that installs one stand-in GPU for each of its arguments, which say how it differs from a good one."""
    monkeypatch.setenv("PYTHONPATH", str(Path(standin_nvml.__file__).parent), os.pathsep)
    monkeypatch.setenv("STANDIN_CARDS", str(tmp_path / "cards.json"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr("genretui.jobs.cards.pynvml", standin_nvml)

    def install(*changes):
        good = {"name": "Stand-in", "free": 20e9, "processes": [], "utilisation": 87, "temperature": 61}
        good |= {"capability": [8, 6], "driver_cuda": 13000, "compute_mode": 0}
        write_atomic(
            tmp_path / "cards.json", json.dumps([good | {"uuid": f"GPU-{i}"} | c for i, c in enumerate(changes)])
        )
        all_cards.cache_clear()

    yield install
    all_cards.cache_clear()


@pytest.fixture
def open_files_stay(monkeypatch):
    """As on NFS, deleting a file that this process has open only gives it a hidden name."""
    unlink = os.unlink

    def rename_if_open(path, *, dir_fd=None):
        inode = os.stat(path, dir_fd=dir_fd, follow_symlinks=False).st_ino
        if all(os.fstat(file.fd).st_ino != inode for file in psutil.Process().open_files() if Path(file.path).exists()):
            unlink(path, dir_fd=dir_fd)
        elif Path(path).name.startswith(".nfs"):
            raise OSError(errno.EBUSY, "Device or resource busy")
        else:
            os.rename(path, Path(path).with_name(f".nfs{inode}"), src_dir_fd=dir_fd, dst_dir_fd=dir_fd)

    monkeypatch.setattr(os, "unlink", rename_if_open)
