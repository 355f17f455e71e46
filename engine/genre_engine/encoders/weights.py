"""Where an encoder's weights come from, and what identifies them."""

import os
from pathlib import Path

from genre_engine.cache import cache_root
from genre_engine.datasets.digests import file_digest, remembered_digests
from genre_engine.errors import InputError, is_disk_full
from genre_engine.spec.encoders import EncoderSpec, Handcrafted

CLMR_URL = "https://github.com/Spijkervet/CLMR/releases/download/2.0/clmr_checkpoint_10000.zip"
CLMR_FILE = "clmr_checkpoint_10000.pt"
IMAGENET_REPOSITORY = "timm/tf_efficientnetv2_b0.in1k"
_IMAGENET_DIGEST = "e134f5fc07f28cff44a0601a13d79d2e"
# What stands for each named set of weights in run ids and cache keys.
_PINNED = {"random": "kaiming-normal-1", "clmr": CLMR_URL, "imagenet": _IMAGENET_DIGEST}


def weights_id(spec: EncoderSpec) -> str:
    """A pinned name or the file's digest. Downloads nothing."""
    if isinstance(spec, Handcrafted):
        return "none"
    return _PINNED.get(spec.weights) or remembered_digests(Path(spec.weights), [spec.weights])[0]


def weights_file(weights: str, expected_id: str) -> Path:
    """The file that holds `weights`, downloaded if it is a published one."""
    if weights == "clmr":
        return _download_clmr()
    path = _download_imagenet() if weights == "imagenet" else Path(weights)
    if file_digest(path) != expected_id:
        raise InputError(f"{path} is no longer the file that these runs were made for")
    return path


def _unavailable(error: Exception, what: str, address: str) -> Exception:
    if is_disk_full(error):
        return error
    return InputError(
        f"cannot download {what} ({type(error).__name__}); get {address} on another machine "
        "and give its path with --set encoder.weights=FILE"
    )


def _download_clmr() -> Path:
    import pooch

    try:
        files = pooch.retrieve(CLMR_URL, None, path=cache_root() / "weights", processor=pooch.Unzip())
        return next(Path(file) for file in files if Path(file).name == CLMR_FILE)
    except Exception as error:
        raise _unavailable(error, "the CLMR weights", f"{CLMR_FILE} from {CLMR_URL}") from error


def _download_imagenet() -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # The digest is pinned, so a cached copy needs no word with the hub.
    if isinstance(cached := try_to_load_from_cache(IMAGENET_REPOSITORY, "model.safetensors"), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(IMAGENET_REPOSITORY, "model.safetensors"))
    except Exception as error:
        address = f"model.safetensors from https://huggingface.co/{IMAGENET_REPOSITORY}"
        raise _unavailable(error, "the ImageNet weights", address) from error
