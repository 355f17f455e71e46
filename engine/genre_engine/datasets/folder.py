"""Data sets laid out as one folder for each genre."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path

from genre_engine.datasets.split_names import (
    SPLIT_WORDS,
    fold_numbers,
    meaning_of,
    meaning_within,
    splits_named,
    without_split_word,
)
from genre_engine.datasets.tracks import Track, listed
from genre_engine.errors import InputError, did_you_mean

# Lossless formats come first, and win where one GTZAN track stands in several.
AUDIO_SUFFIXES = (
    *("wav", "wave", "au", "snd", "flac", "aif", "aiff", "aifc", "wv", "ape", "caf", "w64", "alac", "tta", "tak"),
    *("mp3", "mp2", "m4a", "m4b", "mp4", "aac", "ac3", "ogg", "oga", "opus", "webm", "mka", "wma", "amr", "mpc"),
    *(
        "rf64",
        "bwf",
        "sph",
        "voc",
        "shn",
        "dsf",
        "dff",
        "mp1",
        "mpga",
        "m4r",
        "eac3",
        "dts",
        "spx",
        "weba",
        "oma",
        "ra",
    ),
    *("mkv", "mov", "avi", "m4v", "3gp", "flv", "wmv", "asf", "ogv", "mpg", "mpeg", "ts", "mts", "m2ts", "vob"),
)
# What is known to lie beside music, and is passed over without a word.
_CLUTTER = {
    *("jpg", "jpeg", "png", "gif", "bmp", "webp", "tif", "tiff", "svg", "pdf", "txt", "md", "rtf", "doc", "docx"),
    *("html", "nfo", "log", "cue", "lrc", "m3u", "m3u8", "pls", "sfv", "md5", "url", "ini", "db", "asd", "mf"),
    *("csv", "tsv", "json", "xml", "toml", "yaml", "xlsx", "npy", "py", "ipynb", "readme", "license", "checksums"),
}
# "...And Justice for All" and ".38 Special" are music.
_HIDDEN = re.compile(r"\._.*|\.[A-Za-z]\S*|__MACOSX|@eaDir", re.DOTALL)
_FOLD_FOLDER = re.compile(r"fold[ _-]?\d+", re.IGNORECASE)


def suffix_of(name: str) -> str:
    """In lower case and without the dot. A file without one goes by its whole name."""
    return name.rpartition("/")[2].rpartition(".")[2].strip().lower()


def files_under(folder: str | Path, prefix: str = "", above: frozenset[str] = frozenset()) -> Iterator[str]:
    """Relative paths at any depth, without hidden files. Links are followed, but not in circles."""
    if (real := os.path.realpath(folder)) in above:
        return
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if not _HIDDEN.fullmatch(entry.name)]
    for entry in entries:
        if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112 (a link may be a loop)
            yield from files_under(entry.path, f"{prefix}{entry.name}/", above | {real})
        else:
            yield prefix + entry.name


def _audio_among(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The names of audio files, and a notice of those that may or may not be."""
    suffixes, audio = [suffix_of(name) for name in names], set(AUDIO_SUFFIXES)
    known = audio | _CLUTTER
    unknown = sorted(name for name, suffix in zip(names, suffixes, strict=True) if suffix not in known)
    notices = [f"Ignored files whose suffix is not that of audio: {listed(unknown)}."] if unknown else []
    return sorted(name for name, suffix in zip(names, suffixes, strict=True) if suffix in audio), notices


def list_tracks(root: Path) -> tuple[list[Track], list[str]]:
    files = list(files_under(root))
    names, notices = _audio_among(files)
    folders = {name: name.split("/")[:-1] for name in names if "/" in name}
    if not folders:
        raise InputError("no audio in its subfolders; lay it out as <genre>/<track>, such as jazz/take5.mp3")
    if loose := [name for name in names if name not in folders]:
        notices.append(f"Ignored files that are in no genre's folder: {listed(loose)}.")
    depth, splits, folds = _given_parts(folders)
    genres = {name: own[0] for name, own in folders.items()}
    if depth == 0 and splits and _names_genres_and_splits(folders):
        genres = {name: without_split_word(top) for name, top in genres.items()}
    elif depth == 0:
        if loose := [name for name, own in folders.items() if len(own) < 2]:
            raise InputError(f"{listed(loose)} must be in a genre's folder, such as {folders[loose[0]][0]}/jazz/")
        genres = {name: own[1] for name, own in folders.items()}
    if depth is None and not (splits := _splits_in_file_names(list(folders))):
        lists = (name for name in files if "/" not in name and suffix_of(name) in ("txt", "csv", "tsv"))
        if unread := sorted(name for name in lists if meaning_of(re.split(r"[._ -]", name)[0])):
            notices.append(f"The split in {listed(unread)} is not used; to use it, list the tracks in a manifest.")
    return [
        Track(name, f"{root}/{name}", genre, splits.get(name, ""), fold=folds.get(name, 0))
        for name, genre in genres.items()
    ], notices


def _given_parts(folders: Mapping[str, Sequence[str]]) -> tuple[int | None, dict[str, str], dict[str, int]]:
    """The depth of the folders that give a split or folds, and each file's split or fold."""
    for depth in range(max(map(len, folders.values()))):
        parts = {name: own[depth] if depth < len(own) else "" for name, own in folders.items()}
        distinct = set(parts.values())
        if len(distinct) > 1 and all(map(_FOLD_FOLDER.fullmatch, distinct)):
            numbers = fold_numbers(distinct)
            return depth, {}, {name: numbers[part] for name, part in parts.items()}
        is_worded = _differ_in_split_word(distinct) or (depth == 0 and _share_subfolders(folders))
        meaning_in = meaning_within if is_worded else meaning_of
        meanings = {part: meaning for part in distinct if (meaning := meaning_in(part))}
        if meanings and (depth == 0 or _are_splits([(folders[n][0], meanings.get(part)) for n, part in parts.items()])):
            splits = splits_named(distinct, meaning_in)
            if others := sorted({"/".join(folders[n][: depth + 1]) for n, part in parts.items() if part not in splits}):
                hint = did_you_mean(others[0].rpartition("/")[2], SPLIT_WORDS)
                raise InputError(f"has {listed(others)} beside its split folders; move them into train/, or out{hint}")
            return depth, {name: splits[part] for name, part in parts.items()}, {}
    return None, {}, {}


def _differ_in_split_word(names: Set[str]) -> bool:
    """Whether two of the names are such as gtzan_train and gtzan_test."""
    rests = {(re.sub(r"[\W\d_]", "", without_split_word(name).lower()), meaning_within(name)) for name in names}
    return any(count > 1 for count in Counter(rest for rest, meaning in rests if rest and meaning).values())


def _share_subfolders(folders: Mapping[str, Sequence[str]]) -> bool:
    """Whether the top folders all have several subfolders in common, which then are the genres."""
    tops = {own[0] for own in folders.values()}
    counts = Counter(below for _, below in {tuple(own[:2]) for own in folders.values() if len(own) > 1})
    return len(tops) > 1 and sum(count == len(tops) for count in counts.values()) > 1


def _names_genres_and_splits(folders: Mapping[str, Sequence[str]]) -> bool:
    """Whether the split folders at the top are such as blues_train, blues_test and rock_train."""
    tops = {own[0] for own in folders.values()}
    rests = {without_split_word(top).lower() for top in tops}
    return len(rests) > 1 and all(rests) and _differ_in_split_word(tops) and not _share_subfolders(folders)


def _are_splits(files: Sequence[tuple[str, str | None]]) -> bool:
    """Whether folders below the genres' are splits, and not bands such as Train, by each file's genre and meaning.

    They are if most genres have a held-out one, or if there are several and they hold most files of their genres.
    """
    named = {(genre, meaning) for genre, meaning in files if meaning}
    genres, held_out = {genre for genre, _ in named}, {genre for genre, meaning in named if meaning != "train"}
    meanings = [meaning for genre, meaning in files if genre in genres]
    is_most = len(named) > 1 and 2 * meanings.count(None) <= len(meanings)
    return is_most or len(held_out) > max(1, len({genre for genre, _ in files}) / 2)


def _splits_in_file_names(names: Sequence[str]) -> dict[str, str]:
    """Where most files are named like train_012.wav or rock.test.7.wav, all of them must be."""
    words = {name: re.findall(r"[a-z]+", name.rpartition("/")[2].lower()) for name in names}
    found = {name: own for name in names if (own := [word for word in words[name] if word in SPLIT_WORDS])}
    # A title may have such a word too, as in "test_Night Train".
    at = 0 if 2 * sum(words[name][0] == own[0] for name, own in found.items()) > len(found) else -1
    if 2 * len(found) <= len(names):
        return {}
    splits = splits_named({own[at] for own in found.values()})
    if len(set(splits.values())) < 2:
        return {}
    if others := [name for name in names if name not in found]:
        raise InputError(
            f"most of its files have their split in their name, but not {listed(others)}; "
            "put train, valid or test in each name, or list the tracks in a manifest"
        )
    return {name: splits[own[at]] for name, own in found.items()}


def list_unlabelled(root: Path) -> tuple[list[Track], list[str]]:
    names, notices = _audio_among(list(files_under(root)))
    if not names:
        raise InputError("holds no audio file")
    return [Track(name, f"{root}/{name}", "", "train") for name in names], notices
