"""Which columns of a manifest give the split, the folds, the artists and the songs, whatever their headings.

A column that may give one of these is used or refused, and never ignored: ignoring it would leak.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from genre_engine.datasets.split_names import SPLIT_WORDS, fold_numbers, meaning_in_short, meaning_of, splits_named
from genre_engine.datasets.tracks import SPLITS, listed
from genre_engine.errors import InputError, did_you_mean
from genre_engine.spec.datasets import AUTO, MOST_FOLDS

_SPLIT_HEADING = re.compile(r"(\w+ )*(split|subset|partition)s?( name)?|set|train (val(id)? )?test")
_FOLD_HEADING = re.compile(
    r"((k|cv|test|strat|stratified|cross validation) ?)?folds?( ?(id|idx|index|no|nr|num|number))?"
)
# A heading with one of these words among others counts only if its column has a few distinct values.
_SPLIT_WORD = re.compile(r"\b(split|partition)s?\d*\b")
_FOLD_WORD = re.compile(r"\b(\d*k?folds?|cv)\d*\b")
_NO_SPLIT = 'to make a new split, set dataset.split_column = ""'
_SONG_HEADINGS = (re.compile(r"song( ?id)?"), re.compile(r"(track|recording) ?id"))
_NO_FOLD = ("", "-1")
_PERFORMER = r"(artiste?|artista|performer|band|singer|musician|interpret|vocalist|künstler)"
# The likeliest first. The later ones fill the gaps of the earlier ones.
_ARTIST_HEADINGS = (
    re.compile(r"artist"),
    re.compile(rf"((track|main|primary|lead) ?)?{_PERFORMER}s?( s)?( ?(name|id|mbid|uri)s?)?"),
    re.compile(r"(performed|played|sung) by"),
)
_ALBUM_ARTIST_HEADING = re.compile(rf"album ?{_PERFORMER}s?( ?(name|id)s?)?")
# These are guesses, which are made only where none of `_ARTIST_HEADINGS` is there.
_LESSER_ARTIST_HEADINGS = re.compile(r"(.*artist|composer|author|creator|uploader)s?( ?(name|id|mbid|key|credit)s?)?")
_MISSING = ("", "na", "n/a", "nan", "null", "none")
_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "x", "wahr", "vrai"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "falsch", "faux", *_MISSING), False),
}


@dataclass
class Columns:
    """Each method returns a value for each row. A setting is a heading, `AUTO`, or "" for no column."""

    rows: Sequence[Mapping[str, str]]
    lines: Sequence[int]
    notices: list[str] = field(default_factory=list)
    _used: set[str] = field(default_factory=lambda: {"path", "genre"})

    @cached_property
    def _cells(self) -> dict[str, list[str]]:
        headings = dict.fromkeys(heading for row in self.rows for heading in row)
        return {heading: [row.get(heading, "") for row in self.rows] for heading in headings}

    def _unused(self) -> dict[str, str]:
        """The headings of the columns that have values and no use yet, each as plain words."""
        free = (heading for heading, cells in self._cells.items() if heading not in self._used and any(cells))
        return {heading: " ".join(re.findall(r"[^\W_]+", heading)) for heading in free}

    def _chosen(self, key: str, setting: str, candidates: Sequence[str]) -> Sequence[str]:
        if setting == AUTO:
            if candidates and list(candidates) != [role := key.removesuffix("_column")]:
                self.notices.append(f"The {role} of each track is taken from the column {listed(candidates)}.")
        elif not setting:
            candidates = []
        elif (heading := setting.strip().lower()) in self._cells:
            candidates = [heading]
        else:
            hint = did_you_mean(setting, self._cells)
            raise InputError(f'dataset.{key} is "{setting}", but the columns are {listed(list(self._cells), 20)}{hint}')
        self._used.update(candidates)
        return candidates

    def _the_one(self, key: str, setting: str, candidates: Sequence[str]) -> str | None:
        """Columns that say the same count as one."""
        distinct = list({tuple(self._cells[heading]): heading for heading in reversed(candidates)}.values())
        if len(chosen := self._chosen(key, setting, distinct)) > 1:
            raise InputError(f"has the columns {listed(sorted(chosen))}; name the one to use in dataset.{key}")
        return next(iter(chosen), None)

    def _flagged_split(self, heading: str) -> str | None:
        """For a column such as is_test, the name of the split that it flags."""
        name = re.sub(r"^(is|in|for|use)[\W_]*|[\W_]*flag$", "", heading)
        if not meaning_of(name):
            return None
        is_flag = name != heading or 2 * sum(cell.lower() in _FLAGS for cell in self._cells[heading]) > len(self.rows)
        return name if is_flag and not self._has_split_names(heading) else None

    def _has_split_names(self, heading: str) -> bool:
        """Whether most of its cells name a split. One abbreviation alone may be something else, such as a language."""
        filled = [cell for cell in self._cells[heading] if cell][:1000]
        distinct = {cell for cell in filled if not re.search(r"\d\d", cell)}
        is_short = len(set(map(meaning_in_short, distinct)) - {None}) > 1
        names = set(filter(meaning_in_short if is_short else meaning_of, distinct))
        return 2 * sum(cell in names for cell in filled) > len(filled)

    def _headed(self, whole: re.Pattern[str], word: re.Pattern[str]) -> list[str]:
        """The unused columns whose heading fits as a whole, or has the word and stands over a few distinct values."""
        return [
            heading
            for heading, words in self._unused().items()
            if whole.fullmatch(words)
            or (word.search(words) and 1 < len(set(self._cells[heading])) <= min(MOST_FOLDS, len(self.rows) / 2))
        ]

    def splits(self, setting: str, folds: Sequence[int]) -> list[str]:
        unused = self._unused()
        candidates = [heading for heading in unused if self._has_split_names(heading)]
        flags = [heading for heading in unused if self._flagged_split(heading)]
        if setting == AUTO and not candidates and flags:
            return self._from_flags(self._chosen("split_column", setting, flags))
        candidates = candidates or self._headed(_SPLIT_HEADING, _SPLIT_WORD)
        heading = self._the_one("split_column", setting, ["split"] if "split" in unused else candidates)
        if heading is None:
            return [""] * len(self.rows)
        if self._flagged_split(heading):
            return self._from_flags([heading])
        splits = splits_named(set(self._cells[heading]), meaning_in_short)
        for line, cell, fold in zip(self.lines, self._cells[heading], folds, strict=True):
            if not cell and not fold:
                raise InputError(f"line {line} has no {heading}; give it one or, {_NO_SPLIT}")
            if cell and cell not in splits:
                otherwise = f'; if it gives folds set dataset.fold_column = "{heading}", else dataset.split_column = ""'
                advice = (did_you_mean(cell, SPLIT_WORDS) or f"; {_NO_SPLIT}") if splits else otherwise
                raise InputError(f'line {line}: {heading} is "{cell}" but must be train, valid or test{advice}')
        return [splits.get(cell, "train") for cell in self._cells[heading]]

    def _from_flags(self, headings: Sequence[str]) -> list[str]:
        names = {heading: self._flagged_split(heading) or "" for heading in headings}
        splits, found = splits_named(names.values()), []
        unflagged = next((split for split in ("train", "test") if split not in splits.values()), None)
        for at, line in enumerate(self.lines):
            for heading in headings:
                if (cell := self._cells[heading][at]).lower() not in _FLAGS:
                    raise InputError(f'line {line}: {heading} is "{cell}" but must be true or false; {_NO_SPLIT}')
            own = [splits[name] for heading, name in names.items() if _FLAGS[self._cells[heading][at].lower()]]
            if len(own) > 1 or not (split := next(iter(own), unflagged)):
                raise InputError(
                    f"line {line} must be true in exactly one of the columns {listed(headings)}; {_NO_SPLIT}"
                )
            found.append(split)
        return found

    def folds(self, setting: str) -> list[int]:
        """Counted from 1. A row that is in no fold has 0."""
        candidates = self._headed(_FOLD_HEADING, _FOLD_WORD)
        heading = self._the_one("fold_column", setting, [one for one in candidates if not self._has_split_names(one)])
        if heading is None:
            return [0] * len(self.rows)
        cells = [cell.lower().removesuffix(".0") for cell in self._cells[heading]]
        numbers = fold_numbers(cell for cell in cells if cell not in _NO_FOLD and meaning_of(cell) is None)
        return [numbers.get(cell, 0) for cell in cells]

    def _matching(self, *patterns: re.Pattern[str]) -> list[str]:
        """The unused columns, in the order of the patterns that they fit."""
        unused = self._unused()
        return list({one: None for pattern in patterns for one, words in unused.items() if pattern.fullmatch(words)})

    def _has_enough_groups(self, heading: str) -> bool:
        """Whether each genre could be split by this column. An empty cell is a group of its own."""
        cells = zip(self._cells["genre"], self._cells[heading], self.lines, strict=True)
        groups = Counter(genre for genre, _ in {(genre.casefold(), cell or line) for genre, cell, line in cells})
        return min(groups.values()) >= len(SPLITS)

    def artists(self, setting: str) -> list[str]:
        """A row's artist is in the likeliest column that it has filled."""
        found, by_album = self._matching(*_ARTIST_HEADINGS), self._matching(_ALBUM_ARTIST_HEADING)
        if found:
            found = list(self._chosen("artist", setting, found[:1] if all(self._cells[found[0]]) else found + by_album))
        else:
            guesses = list(filter(self._has_enough_groups, by_album[:1] or self._matching(_LESSER_ARTIST_HEADINGS)))
            found = list(filter(None, [self._the_one("artist", setting, guesses)]))
        return [next(filter(None, (row.get(one) for one in found)), "") for row in self.rows]

    def songs(self) -> list[str]:
        """Empty for a row that is its song's only one. The ids may start anew in each genre."""
        for heading in self._matching(*_SONG_HEADINGS):
            cells = list(zip(self._cells["genre"], self._cells[heading], strict=True))
            if shared := {one for one, count in Counter(cells).items() if count > 1 and one[1].lower() not in _MISSING}:
                self.notices.append(f"Rows with the same {heading} are taken for pieces of one song.")
                return [f"{heading} {cell} of {genre}" * ((genre, cell) in shared) for genre, cell in cells]
        return [""] * len(self.rows)
