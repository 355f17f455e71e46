"""What is asked of the renderer, and what it gives back."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from genre_engine import SAMPLE_RATE
from genre_engine.augment.draws import Step
from genre_engine.datasets import demo
from genre_engine.datasets.digests import remembered_digest
from genre_engine.datasets.tracks import Track
from genre_engine.errors import InputError, cause_of
from genre_engine.spec.augments import AugmentSpec, NoEffect, always_applied
from genre_engine.spec.plugins import short_kind

Samples = NDArray[np.float32]
PREVIEW_SAMPLES = 5 * SAMPLE_RATE


@dataclass(frozen=True)
class Request:
    """With a run's seed and its encoder's clip length, this is the training clip of that view."""

    track: Track
    augment: AugmentSpec
    seed: int = 0
    view: int = 0
    samples: int | None = PREVIEW_SAMPLES  # None is the whole track
    normalize: str = "off"
    is_padded: bool = True  # a track shorter than `samples` ends in silence, as it does for an encoder
    is_measured: bool = True  # or its takes have no loudness and no mel, whose libraries take a second to import

    @property
    def crop(self) -> Request:
        """The same clip without its augmentation."""
        return replace(self, augment=NoEffect())


@dataclass(frozen=True, eq=False)
class Take:
    """One side of a preview."""

    audio: Samples
    peak: float
    loudness: float | None  # LUFS; None for silence
    clipped: float  # the share of samples at or over full scale
    mel: NDArray[np.float32]  # [bands, frames], from 0 to 1; of the first seconds, if the take is long


@dataclass(frozen=True, eq=False)
class Preview:
    request: Request
    start: int
    steps: tuple[Step, ...]
    original: Take
    augmented: Take

    @property
    def matching_db(self) -> float:
        """What makes the augmented take as loud as the original."""
        if self.original.loudness is None or self.augmented.loudness is None:
            return 0
        return self.original.loudness - self.augmented.loudness

    @property
    def matching_gain(self) -> float:
        return float(10 ** (self.matching_db / 20))

    @property
    def drawn(self) -> str:
        steps = (
            " ".join([short_kind(s.kind), *(f"{name}={_text(value)}" for name, value in s.values)]) for s in self.steps
        )
        return " + ".join(steps) or "none"


def _text(value: object) -> str:
    return f"{value:.5g}" if isinstance(value, float) else str(value).rpartition("/")[2]


def distinct_sounds(augments: Iterable[AugmentSpec]) -> list[AugmentSpec]:
    """One of each set of augmentations that differ only in p."""
    return list({always_applied(augment): augment for augment in augments}.values())


def track_from(file: Path | None) -> Track:
    """Any audio file, or a synthetic demo piece."""
    if file is None:
        return next(track for track in demo.list_tracks(1) if track.genre == "jazz")
    source = str(file.absolute())
    try:
        return Track(file.name, source, "", digest=remembered_digest(source))
    except OSError as error:
        raise InputError(cause_of(error)) from None
