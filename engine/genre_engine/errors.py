"""Errors that are the user's to mend, and the wording that they share."""

import difflib
import errno
from collections.abc import Collection, Iterable


class InputError(Exception):
    """Bad input. The message says what is wrong, where, and what to do."""


def did_you_mean(word: object, known: Iterable[str]) -> str:
    """A suggestion to append to a message, or nothing when no known word is close."""
    close = difflib.get_close_matches(str(word)[:100].lower(), list(known), n=1)
    return f'; did you mean "{close[0]}"?' if close else ""


def check_among(word: str, known: Collection[str]) -> None:
    if word not in known:
        raise InputError(f"{word} is not one of {', '.join(known)}{did_you_mean(word, known)}")


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def cause_of(error: BaseException) -> str:
    """The cause in one line."""
    if isinstance(error, OSError) and error.strerror:
        where = f": {error.filename}" if error.filename else ""
        if is_disk_full(error):
            return f"the disk is full{where}; nothing is lost, so free some space and try again"
        return f"{error.strerror}{where}"
    text = next(iter(str(error).strip().splitlines()), "")
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text}"
