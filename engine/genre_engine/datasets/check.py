"""What a folder or a manifest holds, and what in it could spoil a score."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from genre_engine.audio.survey import survey
from genre_engine.cache import prune
from genre_engine.datasets import formats, list_dataset
from genre_engine.datasets.artists import crossing_artists
from genre_engine.datasets.division import divide, usable, with_given_folds
from genre_engine.datasets.findings import FileFacts
from genre_engine.datasets.layouts import find_layout
from genre_engine.datasets.tracks import Dataset, Track
from genre_engine.errors import InputError
from genre_engine.spec.datasets import DatasetSpec, Gtzan


@dataclass(frozen=True)
class DataCheck:
    spec: DatasetSpec  # the layout that was found, with any folds that it gives
    tracks: Sequence[Track]  # the usable ones, each with the split that a run would give it, if any
    facts: Mapping[str, FileFacts]  # by digest
    skipped: Mapping[str, str]  # why, by name
    duplicates: Sequence[Sequence[Track]]
    crossing_artists: Sequence[str]
    giveaways: Sequence[str]
    bandwidth_hz: int  # at which a run low-passes all of it, or 0
    caveats: Sequence[str]
    notices: Sequence[str]
    refusal: str  # why a run would not take it

    @property
    def formats(self) -> dict[str, int]:
        facts = (self.facts[track.digest] for track in self.tracks)
        return dict(Counter(f"{one.codec}, {one.rate:,} Hz, {_channels(one)}" for one in facts).most_common())


def _channels(facts: FileFacts) -> str:
    return {1: "mono", 2: "stereo"}.get(facts.channels, f"{facts.channels} channels")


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
    dataset, refusal = Dataset(tuple(listing.tracks), tuple(listing.notices)), ""
    try:
        spec = with_given_folds(spec, listing)
        dataset = divide(spec, listing, findings)
    except InputError as error:
        refusal = str(error).removeprefix(f"{getattr(spec, 'path', '')}: ")
    in_run, files = {track.name: track for track in dataset.tracks}, formats.files_by_genre(tracks, findings.files)
    tracks = [in_run.get(track.name) or track._replace(split="") for track in tracks]
    recordings: dict[str, list[Track]] = {}
    for track in tracks:
        recordings.setdefault(findings.recordings.get(track.digest, track.digest), []).append(track)
    return DataCheck(
        spec,
        tracks,
        findings.files,
        dict(sorted({**skipped, **dataset.left_out}.items())),
        [same for same in recordings.values() if len(same) > 1],
        crossing_artists(tracks),
        [*formats.bandwidth_giveaways(files), *formats.rate_giveaways(files), *formats.codec_giveaways(files)],
        max((track.bandwidth_hz for track in tracks), default=0),
        dataset.caveats,
        dataset.notices,
        refusal,
    )
