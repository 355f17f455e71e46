"""Data sets listed in a CSV file, which is also how a split is saved."""

import csv
import os
from pathlib import Path, PureWindowsPath

from genre_engine.datasets.tracks import SPLIT_NAMES, Dataset, Track, listed
from genre_engine.errors import InputError, did_you_mean
from genre_engine.files import path_from
from genre_engine.sheets import from_cell, to_csv

COLUMNS = ("path", "genre", "artist", "split")


def manifest_of(dataset: Dataset) -> str:
    return to_csv([COLUMNS, *((t.source, t.genre, t.artist, t.split) for t in dataset.tracks)])


def _rows(file: Path) -> list[tuple[int, dict[str, str]]]:
    """The rows under the header, with their line numbers."""
    try:
        with file.open(encoding="utf-8-sig", newline="") as text:
            lines = text.readlines()
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text; save it as CSV UTF-8") from None
    for delimiter in ",;\t":
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        headers = ([cell.strip().lower() for cell in row] for row in reader)
        header = next((row for row in headers if {"path", "genre"} <= set(row)), None)
        if header is None:
            continue
        if twice := [name for name in COLUMNS if header.count(name) > 1]:
            raise InputError(f"has the column {listed(twice)} twice")
        rows = []
        for row in reader:
            cells = [from_cell(cell.strip()) for cell in row]
            if any(cells[len(header) :]):
                raise InputError(f"line {reader.line_num} has more cells than the header; quote its text")
            if any(cells) and [cell.lower() for cell in cells] != header:
                rows.append((reader.line_num, dict(zip(header, cells, strict=False))))
        return rows
    raise InputError("needs a header row with the columns path and genre")


def list_tracks(file: Path) -> list[Track]:
    try:
        rows = _rows(file)
    except csv.Error as error:
        raise InputError(f"not valid CSV: {error}") from None
    if not rows:
        raise InputError("lists no track")
    has_split = any(row.get("split") for _, row in rows)
    found: dict[str, Track] = {}
    folder = str(file.absolute().parent)
    for line, row in rows:
        for column in ("path", "genre", "split") if has_split else ("path", "genre"):
            if not row.get(column):
                raise InputError(f"line {line} has no {column}")
        split = row.get("split", "").lower()
        if has_split and split not in SPLIT_NAMES:
            hint = did_you_mean(split, SPLIT_NAMES)
            raise InputError(f'line {line}: split is "{row["split"]}" but must be train, valid or test{hint}')
        source = os.path.normpath(path_from(folder, row["path"]))
        if not os.path.lexists(source):
            hint = "; write it relative to the manifest" * (PureWindowsPath(row["path"]).drive != "")
            raise InputError(f"line {line}: there is no file {row['path'] if hint else source}{hint}")
        track = Track("", source, row["genre"], SPLIT_NAMES.get(split, ""), row.get("artist", ""))
        if (first := found.setdefault(source, track)) != track and str(first).casefold() != str(track).casefold():
            raise InputError(f"line {line}: {source} is listed above with another genre, artist or split")
    root = os.path.commonpath(list({source.rpartition("/")[0] or "/" for source in found})).rstrip("/")
    return [track._replace(name=source[len(root) + 1 :]) for source, track in found.items()]
