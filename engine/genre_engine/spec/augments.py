"""Settings of the augmentations. Each kind has the function of the same name in `augment.effects`."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self

from pydantic import model_validator

from genre_engine.spec.base import Drawn, Range, Spec, Table, broken_rule, setting, settings_of, span
from genre_engine.spec.plugins import Plugin

LOWEST_HZ, HIGHEST_HZ = 20, 11_000
# A narrower band would ring for over a second.
NARROWEST_HZ = 20
LONGEST_CHAIN = 32


class Effect(Spec):
    """An effect that is applied to some of the training clips."""

    # A range is drawn in steps of this size; 0 is continuous.
    grain: ClassVar[float] = 0
    uses_noise: ClassVar[bool] = False
    # The steps of an effect that is itself a chain. It then has no function of its own.
    steps: ClassVar[tuple["Effect", ...]] = ()

    kind: str
    p: float = setting(
        0.5,
        "Share of the training clips that get the effect. In pre-training and score.degrade the default is 1.",
        0,
        1,
        step=0.1,
    )

    def draw(self, uniform: Callable[[str], float]) -> dict[str, float]:
        """The values for one clip. `uniform` gives that clip's draw from [0, 1) for a name."""
        values = {}
        for name, described in settings_of(type(self)).items():
            if described.form == "drawn":
                least, most = span(getattr(self, name))
                values[name] = least if least == most else least + self._offset(most - least, uniform(name))
        return values

    def _offset(self, width: float, u: float) -> float:
        if not self.grain:
            return u * width
        return math.floor(u * (math.floor(width / self.grain + 1e-9) + 1)) * self.grain

    def table(self) -> Table:
        table = super().table()
        table["p"] = table.pop("p")
        return table


class NoEffect(Spec):
    """The crop alone."""

    kind: Literal["none"] = "none"


class Distortion(Effect):
    """Soft clipping: tanh((1 + 20·amount)·x), scaled back to the clip's RMS."""

    kind: Literal["distortion"] = "distortion"
    amount: Drawn = setting(0.5, "Drive; 0 leaves the clip as it is.", 0, 1, step=0.05)


class Compression(Effect):
    """What exceeds the threshold is divided by the ratio, sample by sample."""

    kind: Literal["compression"] = "compression"
    threshold_db: Drawn = setting(-20.0, "Level above which samples are reduced.", -80, 0, unit="dB", step=1)
    ratio: Drawn = setting(2.0, "How much the excess is reduced.", 1, 100, step=0.5)


class Radio(Effect):
    """A Butterworth band-pass, Gaussian noise, and clipping at full scale."""

    uses_noise = True

    kind: Literal["radio"] = "radio"
    low_hz: Drawn = setting(200.0, "Lower edge of the band.", LOWEST_HZ, HIGHEST_HZ, unit="Hz", step=50)
    high_hz: Drawn = setting(4000.0, "Upper edge of the band.", LOWEST_HZ, HIGHEST_HZ, unit="Hz", step=250)
    noise: Drawn = setting(0.02, "Standard deviation of the noise; full scale is 1.", 0, 1, step=0.005)

    @model_validator(mode="after")
    def _band_is_open(self) -> Self:
        low, high = span(self.low_hz)[1], span(self.high_hz)[0]
        if low > high - NARROWEST_HZ:
            margin = "" if low >= high else f"at least {NARROWEST_HZ} Hz "
            raise broken_rule("low_hz", f"must be {margin}below high_hz ({high:g})")
        return self


class Polarity(Effect):
    """Every sample negated."""

    kind: Literal["polarity"] = "polarity"


class Noise(Effect):
    """Gaussian noise in proportion to the clip's level."""

    uses_noise = True

    kind: Literal["noise"] = "noise"
    level: Drawn = setting(
        Range(min=1e-4, max=1e-2), "The noise's standard deviation over the clip's.", 0, 10, step=0.01
    )


class Gain(Effect):
    """A change of level."""

    kind: Literal["gain"] = "gain"
    gain_db: Drawn = setting(Range(min=-20, max=-1), "Change of level.", -80, 40, unit="dB", step=1)


class Filter(Effect):
    """A second-order Butterworth high-pass or low-pass."""

    kind: Literal["filter"] = "filter"
    mode: Literal["either", "highpass", "lowpass"] = setting("either", '"either" flips a coin for each clip.')
    highpass_hz: Drawn = setting(
        Range(min=200, max=1200), "Cut-off of the high-pass.", LOWEST_HZ, HIGHEST_HZ, unit="Hz", step=50
    )
    lowpass_hz: Drawn = setting(
        Range(min=2200, max=4000), "Cut-off of the low-pass.", LOWEST_HZ, HIGHEST_HZ, unit="Hz", step=200
    )

    def draw(self, uniform: Callable[[str], float]) -> dict[str, float]:
        coin = "highpass" if uniform("mode") < 0.5 else "lowpass"
        name = f"{coin if self.mode == 'either' else self.mode}_hz"
        return {name: super().draw(uniform)[name]}


class Delay(Effect):
    """One echo: (x + 0.5·delayed) / 2."""

    grain = 50

    kind: Literal["delay"] = "delay"
    delay_ms: Drawn = setting(
        Range(min=200, max=450), "Time to the echo; drawn in steps of 50.", 0, 2000, unit="ms", step=50
    )


class Pitch(Effect):
    """A shift of pitch that keeps the length."""

    grain = 0.01

    kind: Literal["pitch"] = "pitch"
    semitones: Drawn = setting(Range(min=-7, max=7), "The shift; drawn in cents.", -24, 24, step=1)


class Reverb(Effect):
    """A synthetic room, at the clip's RMS."""

    uses_noise = True

    kind: Literal["reverb"] = "reverb"
    reverberance: Drawn = setting(Range(min=0, max=99), "Level and length of the tail.", 0, 100, step=5)
    damping: Drawn = setting(Range(min=0, max=99), "How much sooner the treble dies.", 0, 100, step=5)
    room_size: Drawn = setting(Range(min=0, max=99), "Delay and length of the tail.", 0, 100, step=5)


class Clmr(Effect):
    """CLMR's chain: polarity, noise, gain, filter, delay, pitch and reverb, each with CLMR's own p."""

    steps = (Polarity(p=0.8), Noise(p=0.01), Gain(p=0.3), Filter(p=0.8), Delay(p=0.3), Pitch(p=0.6), Reverb(p=0.6))

    kind: Literal["clmr"] = "clmr"


class Stretch(Effect):
    """A change of tempo that keeps the pitch. A clip that runs out starts again."""

    kind: Literal["stretch"] = "stretch"
    rate: Drawn = setting(Range(min=0.8, max=1.25), "The new tempo over the old.", 0.25, 4, step=0.05)


class Formant(Effect):
    """A shift of the spectral envelope that keeps the pitch, at the clip's RMS."""

    kind: Literal["formant"] = "formant"
    semitones: Drawn = setting(Range(min=-4, max=4), "The shift.", -24, 24, step=1)


class TimeMask(Effect):
    """A stretch of silence, which blanks columns of a mel image."""

    kind: Literal["time-mask"] = "time-mask"
    share: Drawn = setting(Range(min=0, max=0.2), "Share of the clip that is masked.", 0, 1, step=0.05)
    position: Drawn = setting(Range(min=0, max=1), "Where: 0 is the start and 1 the end.", 0, 1, step=0.1)


class FrequencyMask(Effect):
    """A band taken out, which blanks rows of a mel image."""

    kind: Literal["frequency-mask"] = "frequency-mask"
    share: Drawn = setting(Range(min=0, max=0.2), "Share of the mel scale that is masked.", 0, 1, step=0.05)
    position: Drawn = setting(Range(min=0, max=1), "Where: 0 is the bass and 1 the treble.", 0, 1, step=0.1)


EffectSpec = (
    (NoEffect | Distortion | Compression | Radio)
    | (Polarity | Noise | Gain | Filter | Delay | Pitch | Reverb | Clmr)
    | (Stretch | Formant | TimeMask | FrequencyMask)
)


class PluginEffect(Plugin, Effect):
    uses_noise = True

    def draw(self, uniform: Callable[[str], float]) -> dict[str, Any]:
        return {k: v.min + uniform(k) * (v.max - v.min) if isinstance(v, Range) else v for k, v in self.params}


StepSpec = EffectSpec | PluginEffect


class Chain(Spec):
    """Effects in order, each with its own p."""

    chain: tuple[StepSpec, ...]

    def table(self) -> Table:
        return {"chain": [step.table() for step in self.chain]}


AugmentSpec = StepSpec | Chain


def steps_of(augment: AugmentSpec) -> tuple[StepSpec, ...]:
    return augment.chain if isinstance(augment, Chain) else (augment,)


def effects_of(augment: AugmentSpec) -> list[Effect]:
    """Every effect that it may apply, in order."""
    return [one for step in steps_of(augment) if isinstance(step, Effect) for one in step.steps or (step,)]


def applied_by_default(augment: AugmentSpec) -> AugmentSpec:
    """With p = 1 wherever the preset gave no p."""
    if isinstance(augment, Chain):
        return augment.model_copy(update={"chain": tuple(map(applied_by_default, augment.chain))})
    is_unset = isinstance(augment, Effect) and "p" not in augment.model_fields_set
    return augment.model_copy(update={"p": 1.0}) if is_unset else augment


def always_applied(augment: AugmentSpec) -> tuple[Effect, ...]:
    """Its effects with p = 1: what cells that differ only in p have in common."""
    return tuple(step.model_copy(update={"p": 1.0}) for step in steps_of(augment) if isinstance(step, Effect))
