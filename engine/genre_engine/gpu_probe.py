"""Runs a kernel on each visible GPU and prints the outcome as JSON: python -m genre_engine.gpu_probe [LIBRARY ...]

It is a process of its own, so that a broken torch is a finding and its caller keeps no CUDA context.
"""

import importlib
import json
import sys
import warnings
from typing import Any

from genre_engine.errors import cause_of
from genre_engine.gpu_errors import is_gpu_busy, is_out_of_memory


def _try_gpu(index: int) -> dict[str, Any]:
    import torch

    properties = torch.cuda.get_device_properties(index)
    found = {"uuid": f"GPU-{properties.uuid}", "capability": [properties.major, properties.minor]}
    try:
        ones = torch.ones(8, 8, device=f"cuda:{index}")
        total = (ones @ ones).sum().item()
    except RuntimeError as error:
        return found | {"error": cause_of(error), "is_busy": is_out_of_memory(error) or is_gpu_busy(error)}
    return found | {"error": "" if total == 8**3 else "a product of two matrices came out wrong", "is_busy": False}


def _try_import(library: str) -> dict[str, str]:
    try:
        return {"version": importlib.import_module(library).__version__, "error": ""}
    except Exception as error:  # one that was built for another torch raises almost anything
        return {"version": "", "error": cause_of(error)}


def probe(libraries: list[str]) -> dict[str, Any]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        imported = {library: _try_import(library) for library in ("torch", *libraries)}
        cuda_version, gpus = None, []
        if not imported["torch"]["error"]:
            import torch

            cuda_version = torch.version.cuda
            gpus = [_try_gpu(index) for index in range(torch.cuda.device_count() * torch.cuda.is_available())]
    said = (" ".join(str(warning.message).split()) for warning in caught if warning.category is UserWarning)
    return {"libraries": imported, "cuda_version": cuda_version, "gpus": gpus, "warnings": list(dict.fromkeys(said))}


if __name__ == "__main__":
    print(json.dumps(probe(sys.argv[1:])))
