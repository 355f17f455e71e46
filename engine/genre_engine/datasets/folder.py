"""Data sets laid out as one folder for each genre."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from genre_engine.datasets.tracks import SPLIT_NAMES, Track, listed
from genre_engine.errors import InputError

# Lossless formats come first, and win where one GTZAN track stands in several.
AUDIO_SUFFIXES = (
    *("wav", "wave", "au", "snd", "flac", "aif", "aiff", "aifc", "wv", "ape", "caf", "w64", "alac"),
    *("mp3", "mp2", "m4a", "m4b", "mp4", "aac", "ac3", "ogg", "oga", "opus", "webm", "mka", "wma", "amr", "mpc"),
)
# What is known to lie beside music, and is passed over without a word.
_CLUTTER = {
    *("jpg", "jpeg", "png", "gif", "bmp", "webp", "tif", "tiff", "svg", "pdf", "txt", "md", "rtf", "doc", "docx"),
    *("html", "nfo", "log", "cue", "lrc", "m3u", "m3u8", "pls", "sfv", "md5", "url", "ini", "db", "asd", "mf"),
    *("csv", "tsv", "json", "xml", "toml", "yaml", "xlsx", "npy", "py", "ipynb", "readme", "license", "checksums"),
}
# "...And Justice for All" and ".38 Special" are music.
_HIDDEN = re.compile(r"\._.*|\.[A-Za-z]\S*|__MACOSX|@eaDir", re.DOTALL)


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
    notices = [f"Passed over, as no audio file is named so: {listed(unknown)}."] if unknown else []
    return sorted(name for name, suffix in zip(names, suffixes, strict=True) if suffix in audio), notices


def list_tracks(root: Path) -> tuple[list[Track], list[str]]:
    names, notices = _audio_among(list(files_under(root)))
    parts = {name: name.split("/") for name in names if "/" in name}
    if not parts:
        raise InputError("no audio in its subfolders; lay it out as <genre>/<track>, such as jazz/take5.mp3")
    if loose := [name for name in names if name not in parts]:
        notices.append(f"Passed over, as they are in no genre's folder: {listed(loose)}.")
    splits = {top: SPLIT_NAMES.get(top.strip().lower()) for top in {own[0] for own in parts.values()}}
    if not any(splits.values()):
        return [Track(name, f"{root}/{name}", own[0]) for name, own in parts.items()], notices
    if others := sorted(top for top, split in splits.items() if not split):
        raise InputError(f"has {listed(others)} beside its split folders; move them into train/, or out")
    if loose := [name for name, own in parts.items() if len(own) < 3]:
        raise InputError(f"{listed(loose)} must be in a genre's folder, such as train/jazz/")
    return [Track(name, f"{root}/{name}", own[1], splits[own[0]] or "") for name, own in parts.items()], notices


def list_unlabelled(root: Path) -> tuple[list[Track], list[str]]:
    names, notices = _audio_among(list(files_under(root)))
    if not names:
        raise InputError("holds no audio file")
    return [Track(name, f"{root}/{name}", "", "train") for name in names], notices
