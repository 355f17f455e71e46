"""Cutting crops on the device."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from genre_engine.audio.cache import Audio, audio_of, scale_of
from genre_engine.datasets.tracks import Track
from genre_engine.transfer import sent, staging


class ResidentAudio:
    """Tracks stay on the device until they fill `room_bytes`. Of the others, just the crops are sent."""

    def __init__(self, device: torch.device, room_bytes: int) -> None:
        self._device, self._room_bytes = device, room_bytes
        self._held: dict[str, tuple[Tensor, float]] = {}  # samples and peak, by audio key

    def release(self) -> None:
        """For good, since the card is short of memory."""
        self._room_bytes, self._held = 0, {}

    def _sent(self, samples: np.ndarray, length: int) -> Tensor:
        host = staging((length,), torch.int16, self._device)
        host.numpy()[: len(samples)], host.numpy()[len(samples) :] = samples, 0
        return sent(host, self._device)

    def _crop(self, track: Track, start: int, length: int, opened: Callable[[Track], Audio]) -> tuple[Tensor, float]:
        held = self._held.get(track.audio_key)
        if held is None or start + length > len(held[0]):
            audio = opened(track)
            if 2 * len(audio) > self._room_bytes or start + length > len(audio):
                return self._sent(audio.read(start, length), length), audio.peak
            self._room_bytes -= 2 * len(audio)
            held = self._held[track.audio_key] = self._sent(audio.samples, len(audio)), audio.peak
        return held[0][start : start + length], held[1]

    def crops(self, starts: Sequence[tuple[Track, int]], length: int, normalize: str) -> Tensor:
        """[crops, length], each as `Audio.clip` gives it."""
        opened = lru_cache(1)(audio_of)  # a track's crops come in a row
        crops, peaks = zip(*(self._crop(track, start, length, opened) for track, start in starts), strict=True)
        scales = np.array([[scale_of(peak, normalize)] for peak in peaks], np.float32)
        return torch.stack(crops).float().mul_(sent(scales, self._device))
