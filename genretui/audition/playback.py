"""What is asked of an output, and what it reports."""

import os
from dataclasses import dataclass
from typing import Literal, Protocol

from genre_engine.errors import InputError
from genretui.audition.previews import Samples

ORIGINAL, AUGMENTED = 0, 1
# Every start, stop and switch is a fade of this length, which is too short to hear and too long to click.
FADE_SECONDS = 0.01


@dataclass(frozen=True)
class Route:
    """Where the sound should go. "auto" is the browser over SSH or without an output device."""

    kind: Literal["auto", "speakers", "browser"] = "auto"
    device: str | None = None  # its number, or part of its name
    port: int | None = None

    @classmethod
    def default(cls) -> Route:
        kind = os.environ.get("GENRETUI_AUDIO") or "auto"
        if kind not in ("auto", "speakers", "browser"):
            raise InputError(f'GENRETUI_AUDIO is "{kind}" but must be auto, speakers or browser')
        return cls(kind)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Wish:
    """The whole state that an output should be in. Only a higher `start` starts the sound."""

    serial: int = 0
    start: int = 0
    playing: bool = False
    loop: bool = False
    side: int = AUGMENTED
    gains: tuple[float, float] = (1, 1)
    title: str = ""
    label: str = ""


@dataclass(frozen=True)
class Heard:
    """What an output is really doing."""

    where: str = ""
    playing: bool = False
    position: float = 0  # seconds
    serial: int = 0  # of the last wish that has taken effect
    ended: int = 0  # the last `start` that has played to its end
    problem: str = ""
    waiting: str = ""  # what the listener must do before there can be sound
    address: str = ""
    ssh_line: str = ""


class Output(Protocol):
    def apply(self, wish: Wish, takes: dict[int, Samples]) -> None:
        """`takes` has the sides whose audio is new. The position is kept."""

    def heard(self) -> Heard: ...
