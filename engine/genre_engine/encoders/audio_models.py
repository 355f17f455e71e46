"""Audio models from transformers, frozen, each behind its own front end. No code from a hub is ever run."""

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torchaudio.transforms import Resample

from genre_engine import SAMPLE_RATE
from genre_engine.compute import map_on_host
from genre_engine.errors import InputError, cause_of, is_disk_full
from genre_engine.spec.encoders import Transformers
from genre_engine.transfer import sent

_CLASSES = {
    "whisper": "WhisperModel",
    "wav2vec2": "Wav2Vec2Model",
    "audio-spectrogram-transformer": "ASTModel",
    "clap": "ClapModel",
    "clap_audio_model": "ClapAudioModel",
}
_WHISPER_PLACES_A_SECOND = 50
_WHISPER_DECADES = 8  # of power below the loudest bin; anything quieter is raised to that
_ONLY_FOR_TRAINING = "masked_spec_embed"


def _library() -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    try:
        import transformers
    except ImportError:
        raise InputError("this encoder needs an extra: in genretui's folder, pip install '.[transformers]'") from None
    library: Any = transformers
    library.logging.set_verbosity_error()
    library.logging.disable_progress_bar()
    return library


def _attention(family: str) -> str:
    """Always named, since a configuration may otherwise ask for a kernel from a hub."""
    return "eager" if family.startswith("clap") else "sdpa"


def _published(spec: Transformers) -> tuple[dict[str, Tensor], str]:
    """The weights and the configuration of the part that hears."""
    library = _library()
    try:
        family = library.PreTrainedConfig.get_config_dict(spec.model)[0].get("model_type")
        if family not in _CLASSES:
            raise InputError(
                f"{spec.model} is {f'a {family} model' if family else 'no model'}, not Whisper, wav2vec 2, AST or CLAP"
            )
        network, report = getattr(library, _CLASSES[family]).from_pretrained(
            spec.model, dtype=torch.float32, attn_implementation=_attention(family), output_loading_info=True
        )
        front = library.AutoFeatureExtractor.from_pretrained(spec.model, trust_remote_code=False)
    except Exception as error:
        if isinstance(error, InputError) or is_disk_full(error):
            raise
        raise InputError(f"cannot load {spec.model}; give a hub's model or its folder ({cause_of(error)})") from error
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith((_ONLY_FOR_TRAINING, "decoder."))):
        raise InputError(f"{spec.model} has no weights for {missing[0]}")
    if family == "clap":
        family, network = "clap_audio_model", network.audio_model
    state = dict((network.encoder if family == "whisper" else network).state_dict())
    if _ONLY_FOR_TRAINING in state:
        state[_ONLY_FOR_TRAINING].zero_()  # or it would start at random
    config = network.config.to_diff_dict()
    if family == "whisper":  # it hears just the clip, where its own front end would pad that to 30 s
        config["max_source_positions"] = places = spec.clip_samples * _WHISPER_PLACES_A_SECOND // SAMPLE_RATE
        state["embed_positions.weight"] = state["embed_positions.weight"][:places].clone()
    return state, json.dumps({"family": family, "network": config, "front": json.loads(front.to_json_string())})


class AudioModel:
    """Audio [clips, samples] → the hidden states, from the embedding to the last layer."""

    def __init__(
        self,
        spec: Transformers,
        stored: tuple[Mapping[str, Tensor], str] | None,
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        library, (self.state, self.config) = _library(), stored or _published(spec)
        config = json.loads(self.config)
        self._family, self._dtype = config["family"], dtype
        kind = getattr(library, _CLASSES[self._family])
        settings = kind.config_class.from_dict(config["network"], attn_implementation=_attention(self._family))
        if self._family == "whisper":
            from transformers.models.whisper.modeling_whisper import WhisperEncoder as kind
        self._network: nn.Module = kind(settings).eval()
        self._network.load_state_dict(self.state)
        self._network.to(device, dtype)
        self._front = getattr(library, config["front"]["feature_extractor_type"]).from_dict(config["front"])
        self._resample = Resample(SAMPLE_RATE, self._front.sampling_rate, lowpass_filter_width=32).to(device)
        if self._family == "whisper":
            self._mel_filters = torch.from_numpy(self._front.mel_filters).to(device, torch.float32)

    def _whisper_features(self, audio: Tensor) -> Tensor:
        """Whisper's log-mel spectrogram, on the audio's device. Its own front end would work on the host."""
        window = torch.hann_window(self._front.n_fft, device=audio.device)
        spectra = torch.stft(audio, self._front.n_fft, self._front.hop_length, window=window, return_complex=True)
        power = (spectra[..., :-1].abs() ** 2).contiguous()
        level = (self._mel_filters.T @ power).clamp_min(1e-10).log10()
        return (level.maximum(level.amax((1, 2), keepdim=True) - _WHISPER_DECADES) + 4) / 4

    def _host_features(self, clip: NDArray[np.float32]) -> Tensor:
        inputs = self._front([clip], sampling_rate=self._front.sampling_rate, return_tensors="pt")
        values: Tensor = inputs[self._front.model_input_names[0]]
        return values

    def __call__(self, audio: Tensor) -> list[Tensor]:
        clips = self._resample(audio)
        if self._family == "whisper":
            values = self._whisper_features(clips)
        else:
            values = sent(torch.cat(map_on_host(self._host_features, clips.cpu().numpy())), audio.device)
        # CLAP's front end calls one clip of each batch long, at random.
        more = {"is_longer": audio.new_zeros(len(audio), 1, dtype=torch.bool)} if "clap" in self._family else {}
        return list(self._network(values.to(self._dtype), output_hidden_states=True, **more).hidden_states)
