"""Playing through PortAudio."""

import time
from types import ModuleType
from typing import Any

import numpy as np
import soxr

from genre_engine import SAMPLE_RATE
from genre_engine.errors import InputError
from genretui.audition.mixer import Mixer, with_soft_ends
from genretui.audition.playback import Heard, Wish
from genretui.audition.previews import Samples

_BLOCK_SECONDS, _LATENCY_SECONDS = 0.01, 0.03
# A device that takes no sound for this long has gone.
_STALL_SECONDS = 1.5


def _portaudio() -> ModuleType:
    try:
        import sounddevice
    except OSError:
        raise InputError("PortAudio is not installed; install libportaudio2, or listen in the browser") from None
    module: ModuleType = sounddevice
    return module


def output_devices() -> list[str]:
    names = [device["name"] for device in _portaudio().query_devices() if device["max_output_channels"]]
    if not names:
        raise InputError("there is no audio output device; listen in the browser, or write a file with -o")
    return names


class Speakers:
    def __init__(self, device: str | None) -> None:
        self._portaudio, names = _portaudio(), output_devices()
        try:
            if device is not None and device.isdecimal():
                device = names[int(device)]
            described = self._portaudio.query_devices(device, "output")
        except ValueError, IndexError, self._portaudio.PortAudioError:
            asked = "default output" if device is None else f'one output that matches "{device}"'
            numbered = ", ".join(f"{number} {name}" for number, name in enumerate(names))
            raise InputError(f"there is no {asked}; choose from {numbered}") from None
        self._name = described["name"]
        self._settings = {"device": described["index"], "channels": min(2, described["max_output_channels"])}
        try:
            self._portaudio.check_output_settings(**self._settings, samplerate=SAMPLE_RATE)
            self._rate = SAMPLE_RATE
        except self._portaudio.PortAudioError:
            self._rate = int(described["default_samplerate"])
        self._takes: dict[int, Samples] = {}
        self._sounds: list[Samples] = []
        self._wish, self._mixer = Wish(), Mixer(self._rate, None)
        self._stream: Any = None
        self._fed_at, self._serial, self._ended, self._problem = 0.0, 0, 0, ""

    def apply(self, wish: Wish, takes: dict[int, Samples]) -> None:
        for side, audio in takes.items():
            at_rate = audio if self._rate == SAMPLE_RATE else soxr.resample(audio, SAMPLE_RATE, self._rate)
            self._takes[side] = with_soft_ends(at_rate, self._rate)
        if self._takes and (takes or wish.gains != self._wish.gains):
            sounds = [self._takes[side] * np.float32(gain) for side, gain in enumerate(wish.gains)]
            # Resampling can overshoot. Both sides come down alike, so that they stay comparable.
            peak = max(1, *(float(np.abs(sound).max(initial=0)) for sound in sounds))
            self._sounds = [sound / peak for sound in sounds]
        wanted = self._sounds[wish.side] if wish.playing and self._sounds else None
        is_start = wanted is not None and wish.start != self._wish.start
        if is_start:
            self._close()
            self._mixer = Mixer(self._rate, wanted)
        self._mixer.wanted, self._mixer.loop = wanted, wish.loop
        self._wish = wish
        if is_start:
            self._open()

    def _open(self) -> None:
        self._fed_at, self._problem = time.monotonic(), ""
        try:
            self._stream = self._portaudio.OutputStream(
                **self._settings,
                samplerate=self._rate,
                blocksize=int(_BLOCK_SECONDS * self._rate),
                latency=_LATENCY_SECONDS,
                dtype="float32",
                callback=self._feed,
            )
            self._stream.start()
        except self._portaudio.PortAudioError as error:
            self._fail(f"cannot be opened ({error.args[0]})")

    def _feed(self, out: Samples, frames: int, *_: object) -> None:
        serial = self._wish.serial
        out[:] = self._mixer.block(frames)[:, None]
        self._fed_at, self._serial = time.monotonic(), serial
        if self._mixer.is_over:
            raise self._portaudio.CallbackStop

    def _fail(self, how: str) -> None:
        # The stream is dropped, not closed: closing one whose device has gone can hang.
        self._stream, self._problem = None, f"{self._name} {how}; plug it in again, or choose another output"

    def _close(self) -> None:
        if self._stream is not None:
            self._stream.close()
            self._stream = None

    def heard(self) -> Heard:
        if self._stream is not None:
            is_active = self._stream.active
            if self._mixer.is_over and not is_active:
                self._close()
                self._ended = self._wish.start
            elif not is_active or time.monotonic() - self._fed_at > _STALL_SECONDS:
                self._fail("stopped taking sound")
        playing = self._stream is not None
        return Heard(
            where=f"speakers: {self._name}",
            playing=playing,
            position=self._mixer.position / self._rate * playing,
            serial=self._serial if playing else self._wish.serial,
            ended=self._ended,
            problem=self._problem,
        )
