"""What a folder or a manifest holds, and what in it could spoil a score."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from genre_engine.audio.survey import survey
from genre_engine.cache import prune
from genre_engine.datasets import list_dataset
from genre_engine.datasets.division import divide, usable
from genre_engine.datasets.findings import FileFacts
from genre_engine.datasets.groups import crossing_artists
from genre_engine.datasets.layouts import find_layout
from genre_engine.datasets.tracks import Track
from genre_engine.errors import InputError
from genre_engine.spec.datasets import DatasetSpec, Gtzan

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
    spec = find_layout(path)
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
