"""Which kind of data set a path holds."""

import re
from pathlib import Path

from genre_engine.datasets import fma, gtzan
from genre_engine.datasets.folder import AUDIO_SUFFIXES, files_under, suffix_of
from genre_engine.errors import InputError, cause_of
from genre_engine.spec.datasets import Csv, DatasetSpec, Fma, Folder, Gtzan, Mtat, Unlabelled


def find_layout(path: str | Path) -> DatasetSpec:
    try:
        return _layout_of(Path(path).expanduser().resolve())
    except OSError as error:
        raise InputError(cause_of(error)) from None


def _layout_of(path: Path) -> DatasetSpec:
    if not path.is_dir():
        path.stat()
        if suffix_of(path.name) in AUDIO_SUFFIXES:
            raise InputError(f"{path} is one audio file; name a data set's folder or manifest")
        return Fma(path=str(path.parents[1])) if path.match("fma_metadata/tracks.csv") else Csv(path=str(path))
    if ((root := fma.root_of(path)) / "fma_metadata").is_dir() or any((root / n).is_dir() for n in fma.AUDIO_FOLDERS):
        is_larger = path.name != "fma_small" and any((root / name).is_dir() for name in fma.AUDIO_FOLDERS[1:])
        return Fma(path=str(path), subset="medium" if is_larger else "small")
    names = [name for name in files_under(path) if suffix_of(name) in AUDIO_SUFFIXES]
    # GTZAN's names beside others are someone's own folder.
    if gtzan.files_in(path) and all(map(gtzan.is_track_name, names)):
        return Gtzan(path=str(path))
    tops = {name.partition("/")[0] for name in names if "/" in name}
    if tops and tops <= set("0123456789abcdef") and all(re.search(r"-\d+-\d+\.mp3$", name) for name in names):
        return Mtat(path=str(path))
    return Folder(path=str(path)) if tops else Unlabelled(path=str(path))
