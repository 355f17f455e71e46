"""Data sets laid out as one folder for each genre."""

from collections.abc import Iterator
from pathlib import Path

from genre_engine.datasets.tracks import SPLIT_NAMES, Track, listed
from genre_engine.errors import InputError

# Lossless formats come first, and win where one GTZAN track stands in several.
AUDIO_SUFFIXES = (
    *(".wav", ".wave", ".au", ".flac", ".aif", ".aiff", ".aifc", ".wv", ".ape", ".caf", ".w64"),
    *(".mp3", ".mp2", ".m4a", ".mp4", ".aac", ".ogg", ".oga", ".opus", ".webm", ".mka", ".wma"),
)


def _entries(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if not p.name.startswith(".") and p.name != "__MACOSX")


def audio_files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The audio at any depth, without hidden files. Links are followed, but not in circles."""
    real = folder.resolve()
    if real in above:
        return
    for path in _entries(folder):
        if path.is_dir():
            yield from audio_files(path, above | {real})
        elif path.suffix.lower() in AUDIO_SUFFIXES:
            yield path


def list_tracks(root: Path) -> list[Track]:
    above = frozenset({root.resolve()})
    tops = [path for path in _entries(root) if path.is_dir()]
    files = [file.relative_to(root) for top in tops for file in audio_files(top, above)]
    if not files:
        raise InputError("no audio in its subfolders; lay it out as <genre>/<track>, such as jazz/take5.mp3")
    is_split = {file.parts[0]: file.parts[0].lower() in SPLIT_NAMES for file in files}
    if not any(is_split.values()):
        return [Track(file.as_posix(), str(root / file), file.parts[0]) for file in files]
    if others := [name for name, split in is_split.items() if not split]:
        raise InputError(f"has {listed(others)} beside its split folders; move them into train/, or out")
    if loose := [file.as_posix() for file in files if len(file.parts) < 3]:
        raise InputError(f"{listed(loose)} must be in a genre's folder, such as train/jazz/")
    return [Track(f.as_posix(), str(root / f), f.parts[1], SPLIT_NAMES[f.parts[0].lower()]) for f in files]


def list_unlabelled(root: Path) -> list[Track]:
    return [Track(file.relative_to(root).as_posix(), str(file), "", "train") for file in audio_files(root)]
