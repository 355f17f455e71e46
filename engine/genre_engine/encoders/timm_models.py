"""Any of timm's image models, frozen, on mel images."""

import json
from collections.abc import Mapping

import timm
import torch
from torch import Tensor

from genre_engine.encoders.images import MelFront
from genre_engine.errors import InputError, cause_of, did_you_mean, is_disk_full
from genre_engine.onednn import FrozenConvolution
from genre_engine.spec.encoders import Timm


class TimmModel:
    """Audio [clips, samples] → each stage's map, and last the pooled features that its classifier would get."""

    def __init__(
        self, spec: Timm, stored: tuple[Mapping[str, Tensor], str] | None, dtype: torch.dtype, device: torch.device
    ) -> None:
        if ":" not in spec.model and not timm.is_model(spec.model):
            raise InputError(f'timm has no model "{spec.model}"{did_you_mean(spec.model, timm.list_models())}')
        try:
            with torch.random.fork_rng([]):
                torch.manual_seed(0)
                network = timm.create_model(spec.model, not stored and spec.weights == "published", num_classes=0)
        except Exception as error:
            if is_disk_full(error):
                raise
            raise InputError(f"cannot get timm's {spec.model} with its weights ({cause_of(error)})") from error
        if stored:
            network.load_state_dict(stored[0])
        self.state = {name: tensor.clone() for name, tensor in network.state_dict().items()}
        self.config = stored[1] if stored else json.dumps(timm.data.resolve_model_data_config(network))  # type: ignore
        config = json.loads(self.config)
        self._images, self._dtype = MelFront(config["input_size"][-1], device), dtype
        self._mean, self._deviation = (
            torch.tensor(config[key], device=device).view(-1, 1, 1) for key in ("mean", "std")
        )
        self._network = network.eval().to(device, dtype)
        for layer in network.modules():
            if type(layer) is torch.nn.Conv2d and layer.padding_mode == "zeros" and isinstance(layer.padding, tuple):
                layer.to(memory_format=torch.channels_last)
                layer.forward = FrozenConvolution(layer).forward  # type: ignore[method-assign, assignment]

    def __call__(self, audio: Tensor) -> list[Tensor]:
        images = ((self._images(audio) - self._mean) / self._deviation).to(
            self._dtype, memory_format=torch.channels_last
        )
        if not hasattr(self._network, "forward_intermediates"):
            return [self._network(images)]
        last, maps = self._network.forward_intermediates(images)  # type: ignore[operator]
        return [*maps, self._network.forward_head(last, pre_logits=True)]  # type: ignore[operator]
