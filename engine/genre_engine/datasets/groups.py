"""Which tracks belong together: those of one recording, of one song, and of one artist."""

from collections.abc import Mapping, Sequence

from genre_engine.datasets.artists import artists_in
from genre_engine.datasets.tracks import SPLITS, Track


class Groups:
    """Names that have been joined, directly or through others."""

    def __init__(self) -> None:
        self._parent: dict[str, str] = {}

    def root(self, name: str) -> str:
        """The least name in its group."""
        parent = self._parent
        while (above := parent.get(name, name)) != name:
            parent[name] = name = parent[above]
        return name

    def join(self, one: str, other: str) -> None:
        least, greatest = sorted((self.root(one), self.root(other)))
        self._parent[least] = self._parent[greatest] = least

    def joined(self) -> dict[str, str]:
        return {name: self.root(name) for name in self._parent}


def groups_of(tracks: Sequence[Track], recordings: Mapping[str, str], *, by_artist: bool) -> dict[str, list[Track]]:
    """The tracks that no split may part, under a key that does not depend on their order."""
    groups, artists = Groups(), artists_in(track.artist for track in tracks if by_artist)
    for track in tracks:
        if track.digest in recordings:
            groups.join(track.digest, recordings[track.digest])
        for artist in artists.get(track.artist, ()):
            groups.join(track.digest, f"~artist {artist}")
        if track.song:
            groups.join(track.digest, f"~song {track.song}")
    found: dict[str, list[Track]] = {}
    for track in tracks:
        found.setdefault(groups.root(track.digest), []).append(track)
    return found


def can_be_split(tracks: Sequence[Track]) -> bool:
    """Whether the tracks of one genre have a group for each part, and enough in training for the parts to be cut."""
    groups = groups_of([track._replace(digest=track.name) for track in tracks], {}, by_artist=True).values()
    given = {track.split for track in tracks} & set(SPLITS[1:])
    in_training = sum(any(track.split not in given for track in group) for group in groups)
    return len(groups) >= len(SPLITS) and in_training >= len(SPLITS) - len(given)
