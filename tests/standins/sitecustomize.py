"""Stand-ins for torch's view of the GPUs in STANDIN_CARDS. Python runs this file when it starts.

The probe gets a torch that was built for CUDA 13.0 and fails as the real one does. A worker computes on the CPU where
it asks for CUDA, and first runs the file that STANDIN_FAULT names, which may make it fail.
"""

import importlib.machinery
import os
import runpy
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import pynvml

OLD_DRIVER = "CUDA initialization: The NVIDIA driver on your system is too old (found version 12020)."


def visible():
    return [pynvml.nvmlDeviceGetHandleByUUID(uuid) for uuid in os.environ["CUDA_VISIBLE_DEVICES"].split(",")]


def is_available():
    if is_old := visible()[0]["driver_cuda"] < 13000:
        warnings.warn(OLD_DRIVER, stacklevel=1)
    return not is_old


def properties(index):
    major, minor = (card := visible()[index])["capability"]
    return SimpleNamespace(uuid=card["uuid"].removeprefix("GPU-"), major=major, minor=minor)


def ones(*shape, device):
    import numpy as np

    card = visible()[int(device.removeprefix("cuda:"))]
    with Path(os.environ["STANDIN_CARDS"]).with_name("kernels.txt").open("a") as kernels:
        print(card["uuid"], file=kernels)
    if card["capability"] < [7, 5]:
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
    if card["compute_mode"] and card["processes"]:
        raise RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable")
    return np.ones(shape)


def stand_in_for_the_worker(executor):
    on_cpu = executor.Compute
    executor.Compute = lambda device, threads: on_cpu("cpu" if is_available() else device, threads)
    if fault := os.environ.get("STANDIN_FAULT"):
        runpy.run_path(fault)


class AfterTheExecutor:
    def find_spec(self, name, path, target=None):
        if name != "genretui.jobs.executor":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        load = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (load(module), stand_in_for_the_worker(module))
        return spec


if "genre_engine.gpu_probe" in sys.orig_argv:
    cuda = SimpleNamespace(is_available=is_available, device_count=lambda: len(visible()))
    cuda.get_device_properties, version = properties, SimpleNamespace(cuda="13.0")
    sys.modules["torch"] = SimpleNamespace(__version__="2.11.0", version=version, cuda=cuda, ones=ones)
    sys.modules["torchaudio"] = SimpleNamespace(__version__="2.11.0")
    sys.modules["torchvision"] = None  # it cannot be imported
else:
    sys.meta_path.insert(0, AfterTheExecutor())
