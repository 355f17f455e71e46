"""Building the encoder that a spec names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import safetensors.torch
import torch
from torch import Tensor, nn

from genre_engine import plugins
from genre_engine.audio.fingerprints import FINGERPRINTS_TENSOR, fingerprints_in
from genre_engine.compute import DTYPES, Compute
from genre_engine.encoders import samplecnn
from genre_engine.encoders.layers import Widths, side_by_side, widths_of
from genre_engine.encoders.musicrecnet import MusicRecNetBlocks
from genre_engine.encoders.weights import weights_file
from genre_engine.encoders.weights import weights_id as id_now
from genre_engine.errors import InputError, cause_of
from genre_engine.spec.encoders import Handcrafted, MusicRecNet, PartSpec, PluginEncoder, SampleCnn, Timm, Transformers

if TYPE_CHECKING:
    from genre_engine.encoders.audio_models import AudioModel
    from genre_engine.encoders.timm_models import TimmModel

_CPU_BATCH, _CUDA_BATCH = 4, 32
_HANDCRAFTED_BATCH = 8  # its steps are short, and lanes with smaller ones would wait for the GIL
# On a card each effect costs its launches, however many clips it gets.
_CUDA_SAMPLECNN_BATCH, _CUDA_AUDIO_BATCH = 64, 256


@dataclass(frozen=True)
class Encoder:
    """`encode` is the frozen part, from audio [clips, samples] on the device. Without `free`, it gives the features."""

    encode: Callable[[Tensor], Tensor]
    batch: int
    state: Mapping[str, Tensor]  # the weights as they were loaded
    free: Callable[[], nn.Module] | None = None  # a new copy of the part that trains, from `encode`'s output
    widths: Widths = ()  # where `encode` gives every layer
    config: str = ""  # whatever else it takes to build it again
    fingerprints: bytes | None = None  # of the audio that its weights were trained on, where they say so

    def saved(self) -> bytes:
        """A file that `load_encoder` takes as `stored`."""
        tensors = {name: tensor.contiguous() for name, tensor in self.state.items()} | fingerprints_tensor(
            self.fingerprints
        )
        return safetensors.torch.save(tensors, {"config": self.config} if self.config else None)


def fingerprints_tensor(fingerprints: bytes | None) -> dict[str, Tensor]:
    """What to add to a weights file so that it carries them."""
    return {FINGERPRINTS_TENSOR: torch.frombuffer(bytearray(fingerprints), dtype=torch.uint8)} if fingerprints else {}


def precision_for(spec: PartSpec, asked: str, compute: Compute) -> str:
    if isinstance(spec, Handcrafted | PluginEncoder):
        return "fp32"
    return asked if asked != "auto" else compute.precision


def _by_plugin(spec: PluginEncoder, audio: Tensor) -> Tensor:
    (clip,) = audio.cpu().numpy()
    return torch.from_numpy(plugins.call(spec.kind, clip, 0, dict(spec.params)))[None]


def _layered(
    spec: Timm | Transformers, stored: Path | None, dtype: torch.dtype, device: torch.device, batch: int
) -> Encoder:
    saved = None
    if stored:
        with safetensors.safe_open(stored, "pt") as file:
            saved = safetensors.torch.load_file(stored), file.metadata()["config"]
    model: TimmModel | AudioModel
    if isinstance(spec, Timm):
        from genre_engine.encoders import timm_models  # takes seconds

        model = timm_models.TimmModel(spec, saved, dtype, device)
    else:
        from genre_engine.encoders import audio_models

        model = audio_models.AudioModel(spec, saved, dtype, device)
    with torch.inference_mode():
        widths = widths_of(model(torch.zeros(1, spec.clip_samples, device=device)))
    return Encoder(lambda audio: side_by_side(model(audio)), batch, model.state, None, widths, model.config)


def load_encoder(
    spec: PartSpec, weights_id: str, precision: str, compute: Compute, stored: Path | None = None
) -> Encoder:
    """`stored` has its weights, in place of where its spec says they are."""
    if isinstance(spec, Handcrafted):
        from genre_engine.encoders.handcrafted import handcrafted

        return Encoder(handcrafted, _HANDCRAFTED_BATCH, {})
    if isinstance(spec, PluginEncoder):
        return Encoder(partial(_by_plugin, spec), 1, {})
    dtype = DTYPES[precision]
    batch = _CPU_BATCH if compute.on_cpu else _CUDA_BATCH
    if isinstance(spec, Transformers) and not stored and weights_id not in ("", id_now(spec)):
        raise InputError(f"{spec.model} is no longer the model that these runs were made for")
    if isinstance(spec, Timm | Transformers):
        return _layered(spec, stored, dtype, compute.device, batch)
    if isinstance(spec, SampleCnn):
        plain, fingerprints = samplecnn.SampleCNN(), None
        if spec.weights == "random" and not stored:
            plain.randomize()
        else:
            fingerprints = _load_into(plain, stored or weights_file(spec, weights_id))
        if not compute.on_cpu:
            batch = _CUDA_AUDIO_BATCH if spec.trains else _CUDA_SAMPLECNN_BATCH
        if spec.trains:
            free = partial(samplecnn.TrainableSampleCNN, plain, spec.free_blocks)
            return Encoder(lambda audio: audio, batch, plain.state_dict(), free, fingerprints=fingerprints)
        encode = samplecnn.FrozenSampleCNN(plain, dtype, compute.device)
        return Encoder(encode, batch, plain.state_dict(), fingerprints=fingerprints)
    from genre_engine.encoders import images  # torchaudio takes a moment to import

    if isinstance(spec, MusicRecNet):
        return Encoder(
            images.MelFront(spec.image_size, compute.device), batch, {}, partial(MusicRecNetBlocks, spec.dropout)
        )
    path, network = stored or weights_file(spec, weights_id), images.plain_network(spec)
    _load_into(network, path)
    frozen, rest = images.split(network, spec.free_blocks)
    front = images.FrozenFront(frozen, spec.image_size, dtype, compute.device)
    if spec.trains:
        return Encoder(front, batch, network.state_dict(), partial(images.FreeBlocks, rest, spec.pool))
    return Encoder(lambda audio: images.pooled(front(audio), spec.pool), batch, network.state_dict())


def _load_into(network: nn.Module, path: Path) -> bytes | None:
    """Load every tensor of `network` from a checkpoint, under whatever prefix. Returns any fingerprints that it has."""
    try:
        if path.suffix == ".safetensors":
            saved = safetensors.torch.load_file(path)
        else:
            saved = torch.load(path, map_location="cpu", weights_only=True)
        saved = dict(saved.get("state_dict", saved))
    except Exception as error:
        reason = cause_of(error) if isinstance(error, OSError) else type(error).__name__
        raise InputError(f"{path} cannot be read as a checkpoint of plain tensors ({reason})") from error
    wanted = {k: v for k, v in network.state_dict().items() if not k.endswith("num_batches_tracked")}
    first = next(iter(wanted))
    prefix = next((key.removesuffix(first) for key in map(str, saved) if key.endswith(first)), "")
    for key, tensor in wanted.items():
        found = saved.get(prefix + key)
        if not isinstance(found, Tensor) or found.shape != tensor.shape:
            name = type(network).__name__
            raise InputError(f"{path} is no {name} checkpoint: it has no {key} of shape {list(tensor.shape)}")
        if not found.isfinite().all():
            raise InputError(f"{path} has values in {key} that are not finite; its training may have diverged")
        tensor.copy_(found)
    carried = saved.get(prefix + FINGERPRINTS_TENSOR, saved.get(FINGERPRINTS_TENSOR))
    return carried.numpy().tobytes() if isinstance(carried, Tensor) else fingerprints_in(path)
