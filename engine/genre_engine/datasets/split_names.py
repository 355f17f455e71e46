"""The words that people use for the parts of a split, in folder names and in tables."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from genre_engine.datasets.tracks import listed
from genre_engine.errors import InputError

_MEANINGS = {
    **dict.fromkeys(("train", "training", "learn", "learning"), "train"),
    **dict.fromkeys(("valid", "val", "validation", "validate", "validating"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
    # What these mean depends on the other parts.
    **dict.fromkeys(("dev", "devel", "development"), "dev"),
    **dict.fromkeys(("eval", "evaluation", "evaluate", "holdout", "heldout"), "eval"),
}
SPLIT_WORDS = tuple(_MEANINGS)
_FILLER = r"(?:set|split|data|dataset|audio|files|clips|tracks|songs|music|samples|part)?"
_NAME = re.compile(rf"{_FILLER}({'|'.join(SPLIT_WORDS)}){_FILLER}")
# A word ends at anything but a letter, and where camel case starts a new one.
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")


def meaning_of(name: str) -> str | None:
    """One of train, valid, test, dev and eval, for a name such as "Train_set" or "02 hold-out"."""
    found = _NAME.fullmatch(re.sub(r"[\W_\d]+", "", name.lower()))
    return _MEANINGS[found[1]] if found else None


@lru_cache(maxsize=65_536)
def _split_word(name: str) -> re.Match[str] | None:
    found = [word for word in _WORD.finditer(name) if word[0].lower() in _MEANINGS]
    return found[0] if len(found) == 1 else None


def meaning_within(name: str) -> str | None:
    """Like `meaning_of`, but also for a name with other words, such as "gtzan_train" or "Night Train"."""
    return _MEANINGS[word[0].lower()] if (word := _split_word(name)) else meaning_of(name)


@lru_cache(maxsize=65_536)
def without_split_word(name: str) -> str:
    """What "blues_train" and "blues_test" share. Nothing is left of a name that only stands for a split."""
    if meaning_of(name):
        return ""
    word = _split_word(name)
    return (name[: word.start()].rstrip(" ._-([") + name[word.end() :]).strip(" ._-)]") if word else name


def meaning_in_short(name: str) -> str | None:
    """Like `meaning_of`, but also for an abbreviation such as "tr", "va" or "tst"."""
    short = name.lower()
    words = (
        word for word in ("train", "valid", "test") if word.startswith(short) or re.sub("[aei]", "", word) == short
    )
    return meaning_of(name) or (next(words, None) if len(short) > 1 else None)


def splits_named(names: Iterable[str], meaning_in: Callable[[str], str | None] = meaning_of) -> dict[str, str]:
    """The split for each of the names that stands for one."""
    meanings = {name: meaning for name in names if (meaning := meaning_in(name))}
    present = set(meanings.values())
    # Alone beside "eval" or "test", "dev" is what DCASE and FSD50K call their training data.
    resolved = {"dev": "valid" if "train" in present else "train", "eval": "valid" if "test" in present else "test"}
    if "eval" in present and "test" in present and "valid" in {resolved.get(m, m) for m in present - {"eval"}}:
        raise InputError(f"its split has the parts {listed(sorted(meanings), 5)}; rename them to train, valid and test")
    return {name: resolved.get(meaning, meaning) for name, meaning in meanings.items()}


def fold_numbers(names: Iterable[str]) -> dict[str, int]:
    """Numbers from 1 for the folds' names, with "fold10" after "fold2"."""
    return {name: number for number, name in enumerate(sorted(set(names), key=lambda name: (len(name), name)), 1)}
