"""Which columns of a manifest give the split, the folds and the artists, whatever their headings.

A column that may give one of these is used or refused, and never ignored: ignoring it would leak.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from genre_engine.datasets.split_names import SPLIT_WORDS, fold_numbers, meaning_of, splits_named
from genre_engine.datasets.tracks import listed
from genre_engine.errors import InputError, did_you_mean
from genre_engine.spec.datasets import AUTO

_SPLIT_HEADING = re.compile(r"(\w+ )*(split|subset|partition)s?( name)?|set|train (val(id)? )?test")
_FOLD_HEADING = re.compile(
    r"((k|cv|test|strat|stratified|cross validation) ?)?folds?( ?(id|idx|index|no|nr|num|number))?"
)
_NO_FOLD = ("", "-1")
_PERFORMER = r"(artiste?|artista|performer|band|singer|musician|interpret|vocalist|künstler)"
# The likeliest first. The later ones fill the gaps of the earlier ones.
_ARTIST_HEADINGS = (
    re.compile(r"artist"),
    re.compile(rf"((track|main|primary|lead) ?)?{_PERFORMER}s?( s)?( ?(name|id|mbid|uri)s?)?"),
    re.compile(rf"album ?{_PERFORMER}s?( ?(name|id)s?)?"),
)
# These are used only where none of those above is there.
_LESSER_ARTIST_HEADINGS = re.compile(r".*artist.*|(composer|author|creator|uploader)s?( ?(name|id)s?)?")
_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "x", "wahr", "vrai"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "", "falsch", "faux"), False),
}


@dataclass
class Columns:
    """Each method takes its setting: a heading, `AUTO`, or "" for no column. It returns a value for each row."""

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
        return name if meaning_of(name) and {cell.lower() for cell in self._cells[heading]} <= _FLAGS.keys() else None

    def _has_split_names(self, heading: str) -> bool:
        """Whether most of its cells name a split."""
        filled = [cell for cell in self._cells[heading] if cell]
        names = {cell for cell in set(filled[:1000]) if meaning_of(cell) and not re.search(r"\d\d", cell)}
        return 2 * sum(cell in names for cell in filled[:1000]) > len(filled[:1000])

    def splits(self, setting: str, folds: Sequence[int]) -> list[str]:
        unused = self._unused()
        candidates = [heading for heading in unused if self._has_split_names(heading)]
        flags = [heading for heading in unused if self._flagged_split(heading)]
        if setting == AUTO and not candidates and flags:
            return self._from_flags(self._chosen("split_column", setting, flags))
        candidates = candidates or [heading for heading, words in unused.items() if _SPLIT_HEADING.fullmatch(words)]
        heading = self._the_one("split_column", setting, ["split"] if "split" in unused else candidates)
        if heading is None:
            return [""] * len(self.rows)
        if self._flagged_split(heading):
            return self._from_flags([heading])
        splits = splits_named(set(self._cells[heading]))
        for line, cell, fold in zip(self.lines, self._cells[heading], folds, strict=True):
            if not cell and not fold:
                raise InputError(f"line {line} has no {heading}")
            if cell and cell not in splits:
                otherwise = f'; if it gives folds set dataset.fold_column = "{heading}", else dataset.split_column = ""'
                advice = did_you_mean(cell, SPLIT_WORDS) if splits else otherwise
                raise InputError(f'line {line}: {heading} is "{cell}" but must be train, valid or test{advice}')
        return [splits.get(cell, "train") for cell in self._cells[heading]]

    def _from_flags(self, headings: Sequence[str]) -> list[str]:
        names = {heading: self._flagged_split(heading) or "" for heading in headings}
        splits, found = splits_named(names.values()), []
        unflagged = next((split for split in ("train", "test") if split not in splits.values()), None)
        for at, line in enumerate(self.lines):
            own = [splits[name] for heading, name in names.items() if _FLAGS[self._cells[heading][at].lower()]]
            if len(own) > 1 or not (split := next(iter(own), unflagged)):
                raise InputError(f"line {line} must be true in exactly one of the columns {listed(headings)}")
            found.append(split)
        return found

    def folds(self, setting: str) -> list[int]:
        """Counted from 1. A row that is in no fold has 0."""
        candidates = [heading for heading, words in self._unused().items() if _FOLD_HEADING.fullmatch(words)]
        heading = self._the_one("fold_column", setting, [one for one in candidates if not self._has_split_names(one)])
        if heading is None:
            return [0] * len(self.rows)
        cells = [cell.lower().removesuffix(".0") for cell in self._cells[heading]]
        numbers = fold_numbers(cell for cell in cells if cell not in _NO_FOLD and meaning_of(cell) is None)
        return [numbers.get(cell, 0) for cell in cells]

    def artists(self, setting: str) -> list[str]:
        """Where the likeliest column has gaps, a row has the artists of all such columns, with semicolons."""
        unused = self._unused()
        found = list({one: None for rank in _ARTIST_HEADINGS for one, words in unused.items() if rank.fullmatch(words)})
        if not found:
            lesser = [heading for heading, words in unused.items() if _LESSER_ARTIST_HEADINGS.fullmatch(words)]
            found = list(filter(None, [self._the_one("artist", setting, lesser)]))
        else:
            found = list(self._chosen("artist", setting, found[:1] if all(self._cells[found[0]]) else found))
        return ["; ".join(dict.fromkeys(filter(None, (row.get(one, "") for one in found)))) for row in self.rows]
