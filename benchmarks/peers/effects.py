"""Each effect in audiomentations, pedalboard and torch-audiomentations, and in plain NumPy and SciPy."""

import random
import warnings
from collections.abc import Callable
from functools import cache, partial

import numpy as np
from scipy import fft, ndimage, signal

from benchmarks.timing import once, warm
from genre_engine import SAMPLE_RATE

Effect = Callable[[np.ndarray], np.ndarray]
NOTES = {
    "reverb": "pedalboard's reverb is Freeverb's recursive filters, and genretui's a convolution.",
    "filter": "pedalboard's filters are of the first order, and the others of the second.",
    "formant": "No library has it; the peer is the same method on librosa's STFT.",
    "frequency-mask": "audiomentations' band-stop filter only weakens the band that the others take out.",
    "clmr": "torch-audiomentations has no delay and no reverb, and leaves them out.",
}
_RNG = np.random.default_rng(0)
_BAND = signal.butter(4, (200, 4000), "bandpass", fs=SAMPLE_RATE, output="sos").astype(np.float32)


def _distortion(x: np.ndarray) -> np.ndarray:
    y = np.tanh(11 * x)
    return y * np.sqrt(x @ x / max(y @ y, 1e-20))


def _compression(x: np.ndarray) -> np.ndarray:
    below = x.clip(-0.1, 0.1)
    return below + (x - below) / 2


def radio(x: np.ndarray) -> np.ndarray:
    return (signal.sosfilt(_BAND, x) + 0.02 * _RNG.standard_normal(len(x), np.float32)).clip(-1, 1)


def _filter(x: np.ndarray) -> np.ndarray:
    hz, kind = random.choice([(random.uniform(200, 1200), "highpass"), (random.uniform(2200, 4000), "lowpass")])
    return signal.lfilter(*signal.butter(2, hz, kind, fs=SAMPLE_RATE), x).astype(np.float32)


def _delay(x: np.ndarray) -> np.ndarray:
    lag, y = random.randrange(200, 500, 50) * SAMPLE_RATE // 1000, x / 2
    y[lag:] += x[:-lag] / 4
    return y


def _masked(values: np.ndarray) -> np.ndarray:
    width = int(random.uniform(0, 0.2) * len(values))
    values[(start := random.randrange(len(values) - width)) : start + width] = 0
    return values


def _frequency_mask(x: np.ndarray) -> np.ndarray:
    size = fft.next_fast_len(len(x), real=True)
    return fft.irfft(_masked(fft.rfft(x, size)), size)[: len(x)]


def _formant(x: np.ndarray) -> np.ndarray:
    import librosa

    spectra, factor = librosa.stft(x), 2 ** (random.uniform(-4, 4) / 12)
    level = np.log(ndimage.maximum_filter1d(np.abs(spectra), 31, 0) + 1e-7)
    angles = np.linspace(0, np.pi, len(level), dtype=np.float32)[:, None]
    orders = np.arange(30, dtype=np.float32)
    change = np.cos(orders * np.minimum(angles / factor, np.pi)) - np.cos(orders * angles)
    return librosa.istft(spectra * np.exp((2 * change @ fft.irfft(level, axis=0)[:30]).clip(-4.6, 4.6)), length=len(x))


PLAIN: dict[str, Effect] = {
    "distortion": _distortion,
    "compression": _compression,
    "radio": radio,
    "polarity": np.negative,
    "noise": lambda x: x + random.uniform(1e-4, 1e-2) * x.std() * _RNG.standard_normal(len(x), np.float32),
    "gain": lambda x: x * 10 ** (random.uniform(-20, -1) / 20),
    "filter": _filter,
    "delay": _delay,
    "formant": _formant,
    "time-mask": lambda x: _masked(x.copy()),
    "frequency-mask": _frequency_mask,
}


def _pedalboard() -> dict[str, Effect]:
    import pedalboard as peer

    def either() -> peer.Plugin:
        is_high = random.random() < 0.5
        return peer.HighpassFilter(random.uniform(200, 1200)) if is_high else peer.LowpassFilter(3000)

    plugins = {
        "distortion": lambda: peer.Distortion(21),
        "compression": lambda: peer.Compressor(-20, 2),
        "polarity": peer.Invert,
        "gain": lambda: peer.Gain(random.uniform(-20, -1)),
        "filter": either,
        "delay": lambda: peer.Delay(random.uniform(0.2, 0.45), 0, 1 / 3),
        "pitch": lambda: peer.PitchShift(random.uniform(-7, 7)),
        "reverb": lambda: peer.Reverb(random.random(), random.random(), random.random()),
    }
    effects = {kind: lambda x, make=make: make()(x, SAMPLE_RATE) for kind, make in plugins.items()}
    return effects | {"stretch": lambda x: peer.time_stretch(x, SAMPLE_RATE, random.uniform(0.8, 1.25), 0, False)}


def _audiomentations() -> dict[str, Effect]:
    import audiomentations as peer

    order = {"min_rolloff": 12, "max_rolloff": 12, "p": 1}
    filters = [peer.HighPassFilter(200, 1200, **order), peer.LowPassFilter(2200, 4000, **order)]
    transforms = {
        "distortion": peer.TanhDistortion(p=1),
        "polarity": peer.PolarityInversion(p=1),
        "noise": peer.AddGaussianSNR(40, 80, p=1),
        "gain": peer.Gain(-20, -1, p=1),
        "filter": peer.OneOf(filters),
        "pitch": peer.PitchShift(-7, 7, p=1),
        "stretch": peer.TimeStretch(p=1),
        "time-mask": peer.TimeMask(p=1),
        "frequency-mask": peer.BandStopFilter(**order),
    }
    return {kind: partial(transform, sample_rate=SAMPLE_RATE) for kind, transform in transforms.items()}


def _librosa() -> dict[str, Effect]:
    import librosa

    return {
        "pitch": lambda x: librosa.effects.pitch_shift(x, sr=SAMPLE_RATE, n_steps=random.uniform(-7, 7)),
        "stretch": lambda x: librosa.effects.time_stretch(x, rate=random.uniform(0.8, 1.25)),
    }


@cache
def _libraries() -> dict[str, dict[str, Effect]]:
    warnings.simplefilter("ignore")
    found = {"pedalboard": _pedalboard(), "audiomentations": _audiomentations(), "librosa": _librosa()}
    return found | {"NumPy and SciPy": PLAIN}


def effects_for(kind: str) -> dict[str, Effect]:
    """By the library's name."""
    return {name: effects[kind] for name, effects in _libraries().items() if kind in effects}


def fastest(kind: str, clip: np.ndarray) -> Effect:
    return min(effects_for(kind).values(), key=lambda effect: warm(partial(effect, clip), 0.03))


def _chain(clip: np.ndarray) -> Effect:
    """CLMR's, from whichever library is fastest at each step."""
    from genre_engine.spec.augments import Clmr

    steps = [(fastest(step.kind, clip), step.p) for step in Clmr.steps]

    def apply(x: np.ndarray) -> np.ndarray:
        for effect, p in steps:
            x = effect(x) if random.random() < p else x
        return x

    return apply


def _torch_audiomentations(kind: str, clips: np.ndarray, seconds: float) -> dict[str, float]:
    import torch
    import torch_audiomentations as peer

    makers = {
        "polarity": (0.8, peer.PolarityInversion),
        "noise": (0.01, partial(peer.AddColoredNoise, 40, 80, 0, 0)),
        "gain": (0.3, partial(peer.Gain, -20, -1)),
        "filter": (
            0.8,
            partial(peer.OneOf, [peer.HighPassFilter(200, 1200, p=1), peer.LowPassFilter(2200, 4000, p=1)]),
        ),
        "pitch": (0.6, partial(peer.PitchShift, -7, 7, sample_rate=SAMPLE_RATE)),
    }
    if kind != "clmr" and kind not in makers:
        return {}
    transform = peer.Compose([make(p=p) for p, make in makers.values()]) if kind == "clmr" else makers[kind][1](p=1)

    @torch.inference_mode()
    def work(size: int) -> None:
        for batch in torch.from_numpy(clips).split(size):
            transform(batch[:, None], SAMPLE_RATE)

    best = min((1, 4, 16), key=lambda size: once(partial(work, size)))
    return {"torch-audiomentations": warm(partial(work, best), seconds) / len(clips)}


def clip_seconds(kind: str, clips: np.ndarray, seconds: float) -> dict[str, float]:
    """For one clip, by the peer's name."""
    random.seed(0)
    effects = {"the best peer for each step": _chain(clips[0])} if kind == "clmr" else effects_for(kind)

    def work(effect: Effect) -> None:
        for clip in clips:
            effect(clip)

    found = {name: warm(partial(work, effect), seconds / 2) / len(clips) for name, effect in effects.items()}
    return found | _torch_audiomentations(kind, clips, seconds / 2)
