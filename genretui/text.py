"""Numbers and users' text as a terminal shows them."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

DRAFT_NOTICE = "These counts are settled once the audio is decoded: bad files, tags and copies may move them."
NO_BETTER = "no better than guessing"
# Control characters, line separators, marks that reverse the text after them, and undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line that cannot move the cursor or change the terminal's state."""
    return text if text.isprintable() else _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> str:
    return "\n".join(printable(line.expandtabs()) for line in text.split("\n"))


def command_for(verb: str, *targets: str) -> str:
    """A command line that is safe to paste, whatever the targets are called."""
    end_of_options = ["--"] * any(target.startswith("-") for target in targets)
    return f"genretui {verb} {shlex.join([*end_of_options, *targets])}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{100 * fraction:.1f}%"


def interval(ends: list[float] | None) -> str:
    return f"{100 * ends[0]:.0f}–{100 * ends[1]:.0f}" if ends else ""


def with_interval(scores: Mapping[str, Any] | None, name: str) -> str:
    return f"{percent(scores[name])} ({interval(scores[f'{name}_interval'])})" if scores else ""


def chance_text(scores: Mapping[str, Any]) -> str:
    """What stands beside an accuracy, so that it can be judged."""
    text = f"balanced accuracy {percent(scores['balanced_accuracy'])}, chance {percent(scores['chance'])}"
    return text if scores["beats_chance"] else f"{text}: {NO_BETTER}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB"


def size_text(size: float) -> str:
    return gigabytes(size) if size >= 1e9 else f"{size / 1e6:.{int(size < 1e7)}f} MB"
