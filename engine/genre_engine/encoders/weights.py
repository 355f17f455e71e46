"""Where an encoder's weights come from, and what identifies them."""

import os
from pathlib import Path

from genre_engine.cache import cache_root
from genre_engine.datasets.digests import remembered_digest
from genre_engine.errors import InputError, cause_of, is_disk_full
from genre_engine.keys import RUN_ID, digest
from genre_engine.spec.encoders import (
    EfficientNet,
    EncoderSpec,
    PartSpec,
    SampleCnn,
    Timm,
    Transformers,
    Vgg,
    parts_of,
    sources_of,
)

JOINT = " + "
CLMR_URL = "https://github.com/Spijkervet/CLMR/releases/download/2.0/clmr_checkpoint_10000.zip"
CLMR_FILE = "clmr_checkpoint_10000.pt"
# The hub's repository, and the digest of its model.safetensors.
_IMAGENET = {
    "efficientnetv2-b0": ("timm/tf_efficientnetv2_b0.in1k", "e134f5fc07f28cff44a0601a13d79d2e"),
    "vgg16": ("timm/vgg16.tv_in1k", "57b026918159a6bf9faf8405c3a55190"),
}
# What stands for each named set of weights in run ids and cache keys.
_PINNED = {"random": "kaiming-normal-1", "clmr": CLMR_URL}


def parent_of(spec: EncoderSpec) -> str | None:
    """The id of the pre-training run whose weights it starts from."""
    weights = (part.weights for part in parts_of(spec) if isinstance(part, SampleCnn))
    return next(filter(RUN_ID.fullmatch, weights), None)


def weights_id(spec: EncoderSpec) -> str:
    """For each source, a pinned name, a run's id or the files' digest. Downloads nothing."""
    return JOINT.join(map(_own_id, sources_of(spec)))


def _own_id(spec: PartSpec) -> str:
    if isinstance(spec, Timm):
        return f"{spec.weights} {spec.model}"
    if isinstance(spec, Transformers):
        if not Path(spec.model).is_absolute():
            return spec.model
        files = sorted(file for file in Path(spec.model).glob("*") if file.suffix in (".json", ".safetensors", ".bin"))
        return digest([(file.name, _digest_of(str(file))) for file in files])
    if not isinstance(spec, SampleCnn | EfficientNet | Vgg):
        return "none"
    if spec.weights == "imagenet":
        return _IMAGENET[spec.kind][1]
    return parent_of(spec) or _PINNED.get(spec.weights) or _digest_of(spec.weights)


def _digest_of(path: str) -> str:
    try:
        return remembered_digest(path)
    except OSError as error:
        raise InputError(f"encoder.weights: {cause_of(error)}") from None


def weights_file(spec: SampleCnn | EfficientNet | Vgg, expected_id: str) -> Path:
    """The file that holds the weights, downloaded if it is a published one."""
    if spec.weights == "clmr":
        return _download_clmr()
    path = _download_imagenet(_IMAGENET[spec.kind][0]) if spec.weights == "imagenet" else Path(spec.weights)
    if remembered_digest(str(path)) != expected_id:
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


def _download_imagenet(repository: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # The digest is pinned, so a cached copy needs no word with the hub.
    if isinstance(cached := try_to_load_from_cache(repository, "model.safetensors"), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:
        address = f"model.safetensors from https://huggingface.co/{repository}"
        raise _unavailable(error, "the ImageNet weights", address) from error
