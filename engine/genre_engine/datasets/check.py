"""What a folder or a manifest holds, and what in it could spoil a score."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from genre_engine.audio.survey import survey
from genre_engine.cache import prune
from genre_engine.datasets import fma, gtzan, list_dataset
from genre_engine.datasets.division import crossing_artists, divide, usable
from genre_engine.datasets.findings import FileFacts
from genre_engine.datasets.folder import AUDIO_SUFFIXES, files_under, suffix_of
from genre_engine.datasets.tracks import Track
from genre_engine.errors import InputError, cause_of
from genre_engine.spec.datasets import Csv, DatasetSpec, Fma, Folder, Gtzan, Mtat, Unlabelled

# By how much a format must be more common in one genre than in the rest.
_TELLING_GAP = 0.5


@dataclass(frozen=True)
class DataCheck:
    spec: DatasetSpec  # the layout that was found
    tracks: Sequence[Track]  # the usable ones, each with the split that a run would give it, if any
    facts: Mapping[str, FileFacts]  # by digest
    skipped: Mapping[str, str]  # why, by name
    duplicates: Sequence[Sequence[Track]]
    crossing_artists: Sequence[str]
    giveaways: Sequence[str]
    notices: Sequence[str]
    refusal: str  # why a run would not take it

    @property
    def formats(self) -> dict[str, int]:
        facts = (self.facts[track.digest] for track in self.tracks)
        return dict(Counter(f"{one.codec}, {one.rate:,} Hz, {_channels(one)}" for one in facts).most_common())


def _channels(facts: FileFacts) -> str:
    return {1: "mono", 2: "stereo"}.get(facts.channels, f"{facts.channels} channels")


def find_layout(path: Path) -> DatasetSpec:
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
    known = gtzan.files_in(path)
    if known and all(".".join(name.rpartition("/")[2].split(".")[:2]) in known for name in names):
        return Gtzan(path=str(path))
    tops = {name.partition("/")[0] for name in names if "/" in name}
    if tops and tops <= set("0123456789abcdef") and all(re.search(r"-\d+-\d+\.mp3$", name) for name in names):
        return Mtat(path=str(path))
    return Folder(path=str(path)) if tops else Unlabelled(path=str(path))


def _giveaways(tracks: Sequence[Track], facts: Mapping[str, FileFacts]) -> Iterator[str]:
    sizes = Counter(track.genre for track in tracks)
    traits: list[Callable[[FileFacts], str]] = [lambda one: f"at {one.rate:,} Hz", lambda one: one.codec]
    for trait in traits if len(sizes) > 1 else ():
        counts = Counter((trait(facts[track.digest]), track.genre) for track in tracks)
        totals = Counter(trait(facts[track.digest]) for track in tracks)
        for (value, genre), count in sorted(counts.items()):
            here, elsewhere = count / sizes[genre], (totals[value] - count) / (len(tracks) - sizes[genre])
            if count > 1 and here - elsewhere >= _TELLING_GAP > elsewhere:
                yield f"{here:.0%} of {genre} is {value}, and {elsewhere:.0%} of the rest"


def check_data(
    path: str | Path, processes: int = 1, progress: Callable[[int, int], object] = lambda *_: None
) -> DataCheck:
    """Decodes everything, so a run afterwards need not. `progress` gets the files done, and their number."""
    try:
        spec = find_layout(Path(path).expanduser().resolve())
    except OSError as error:
        raise InputError(cause_of(error)) from None
    whole = listing = list_dataset(spec)
    if isinstance(spec, Gtzan):  # with the 70 tracks that its split leaves out
        whole = list_dataset(spec.model_copy(update={"split": "shuffled-segments"}))
    findings = survey(whole.tracks, processes, lambda done: progress(done, len(whole.tracks)))
    findings.remember(listing.tracks)
    prune()
    tracks, skipped = usable(whole, findings)
    splits, refusal = {track.name: track.split for track in listing.tracks}, ""
    try:
        splits = {track.name: track.split for track in divide(spec, listing, findings).tracks}
    except InputError as error:
        refusal = str(error).removeprefix(f"{getattr(spec, 'path', '')}: ")
    tracks = [track._replace(split=splits.get(track.name, "")) for track in tracks]
    recordings: dict[str, list[Track]] = {}
    for track in tracks:
        recordings.setdefault(findings.recordings.get(track.digest, track.digest), []).append(track)
    return DataCheck(
        spec,
        tracks,
        findings.files,
        dict(sorted(skipped.items())),
        [same for same in recordings.values() if len(same) > 1],
        crossing_artists(tracks),
        list(_giveaways(tracks, findings.files)),
        whole.notices,
        refusal,
    )
