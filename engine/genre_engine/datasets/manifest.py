"""Data sets listed in a CSV file, which is also how a split is saved."""

import csv
import os
from pathlib import Path, PureWindowsPath

from genre_engine.datasets.columns import Columns
from genre_engine.datasets.folder import AUDIO_SUFFIXES, suffix_of
from genre_engine.datasets.tracks import Dataset, Track, listed
from genre_engine.errors import InputError
from genre_engine.files import path_from
from genre_engine.sheets import from_cell, to_csv
from genre_engine.spec.datasets import Csv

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
        rows, line = [], reader.line_num
        for row in reader:
            swallowed = (
                part.strip('" ') for cell in row for text in cell.splitlines()[1:] for part in text.split(delimiter)
            )
            if any("." in part and suffix_of(part) in AUDIO_SUFFIXES for part in swallowed):
                raise InputError(f"line {line + 1} opens a quote that takes in the rows after it; close or remove it")
            line = reader.line_num
            cells = [from_cell(cell.strip()) for cell in row]
            if any(cells[len(header) :]):
                raise InputError(f"line {reader.line_num} has more cells than the header; quote its text")
            if any(cells) and [cell.lower() for cell in cells] != header:
                rows.append((reader.line_num, dict(zip(header, cells, strict=False))))
        return rows
    raise InputError("needs a header row with the columns path and genre")


def list_tracks(spec: Csv) -> tuple[list[Track], list[str]]:
    file = Path(spec.path)
    try:
        rows = _rows(file)
    except csv.Error as error:
        raise InputError(f"not valid CSV: {error}") from None
    if not rows:
        raise InputError("lists no track")
    columns = Columns([row for _, row in rows], [line for line, _ in rows])
    folds = columns.folds(spec.fold_column)
    splits, artists = columns.splits(spec.split_column, folds), columns.artists(spec.artist)
    songs = columns.songs() if spec.by_song else [""] * len(rows)
    found: dict[str, Track] = {}
    folder, has_folds, missing = str(file.absolute().parent), any(folds), []
    for (line, row), split, fold, artist, song in zip(rows, splits, folds, artists, songs, strict=True):
        for column in ("path", "genre"):
            if not row.get(column):
                raise InputError(f"line {line} has no {column}")
        if has_folds and not fold and split != "test":
            raise InputError(f'line {line} has no fold; give it one, or set dataset.fold_column = ""')
        source = os.path.normpath(path_from(folder, row["path"]))
        if not os.path.lexists(source):
            hint = "; write it relative to the manifest" * (PureWindowsPath(row["path"]).drive != "")
            missing.append(f"line {line}: there is no file {row['path'] if hint else source}{hint}")
        track = Track("", source, row["genre"], split, artist, song=song, fold=0 if split == "test" else fold)
        if (first := found.setdefault(source, track)) != track and str(first).casefold() != str(track).casefold():
            raise InputError(f"line {line}: {source} is listed above with another genre, artist, split or fold")
    if missing:
        raise InputError(listed(missing, 20))
    root = os.path.commonpath(list({source.rpartition("/")[0] or "/" for source in found})).rstrip("/")
    return [track._replace(name=source[len(root) + 1 :]) for source, track in found.items()], columns.notices
