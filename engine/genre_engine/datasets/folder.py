"""Data sets laid out as one folder for each genre."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from genre_engine.datasets.split_names import SPLIT_WORDS, fold_numbers, meaning_of, splits_named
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
    if depth == 0 and (loose := [name for name, own in folders.items() if len(own) < 2]):
        raise InputError(f"{listed(loose)} must be in a genre's folder, such as {folders[loose[0]][0]}/jazz/")
    if depth is None and not (splits := _splits_in_file_names(list(folders))):
        lists = (name for name in files if "/" not in name and suffix_of(name) in ("txt", "csv", "tsv"))
        if unread := sorted(name for name in lists if meaning_of(re.split(r"[._ -]", name)[0])):
            notices.append(f"The split in {listed(unread)} is not used; to use it, list the tracks in a manifest.")
    return [
        Track(name, f"{root}/{name}", own[depth == 0], splits.get(name, ""), fold=folds.get(name, 0))
        for name, own in folders.items()
    ], notices


def _given_parts(folders: Mapping[str, Sequence[str]]) -> tuple[int | None, dict[str, str], dict[str, int]]:
    """The depth of the folders that give a split or folds, and each file's split or fold."""
    for depth in range(max(map(len, folders.values()))):
        parts = {name: own[depth] if depth < len(own) else "" for name, own in folders.items()}
        distinct = set(parts.values())
        if len(distinct) > 1 and all(map(_FOLD_FOLDER.fullmatch, distinct)):
            numbers = fold_numbers(distinct)
            return depth, {}, {name: numbers[part] for name, part in parts.items()}
        splits = splits_named(distinct)
        genres = {folders[name][0] for name, part in parts.items() if part in splits}
        # Within one genre, a lone folder such as rock/Train/ is an artist's.
        if len(set(splits.values())) > 1 or len(genres) > (depth > 0):
            if others := sorted({"/".join(folders[n][: depth + 1]) for n, part in parts.items() if part not in splits}):
                hint = did_you_mean(others[0].rpartition("/")[2], SPLIT_WORDS)
                raise InputError(f"has {listed(others)} beside its split folders; move them into train/, or out{hint}")
            return depth, {name: splits[part] for name, part in parts.items()}, {}
    return None, {}, {}


def _splits_in_file_names(names: Sequence[str]) -> dict[str, str]:
    """Where every file is named like train_012.wav or rock.test.7.wav."""
    words = {name: re.findall(r"[a-z]+", name.rpartition("/")[2].lower()) for name in names}
    found = {name: [word for word in own if word in SPLIT_WORDS] for name, own in words.items()}
    if any(len(own) != 1 for own in found.values()):
        return {}
    splits = splits_named({own[0] for own in found.values()})
    return {name: splits[own[0]] for name, own in found.items()} if len(set(splits.values())) > 1 else {}


def list_unlabelled(root: Path) -> tuple[list[Track], list[str]]:
    names, notices = _audio_among(list(files_under(root)))
    if not names:
        raise InputError("holds no audio file")
    return [Track(name, f"{root}/{name}", "", "train") for name in names], notices
