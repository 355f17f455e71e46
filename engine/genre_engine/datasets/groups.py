"""Which tracks belong together: those of one recording, and those of one artist."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from genre_engine.datasets.tracks import Track

_GUESTS = re.compile(r"[\s(\[]+(feat|ft|featuring)\b\W*\w.*|;.*")
_BETWEEN = re.compile(r"[/,&+]| (?:and|with|x|vs\.?) ", re.IGNORECASE)
_NOBODY = re.compile(
    r"various( ?(artist|composer|performer)( ?s)?)?|v ?a|(artist )?unknown( ?(artist|author|composer)s?)?|"
    r"(no )?artist|n ?a|none|null|nan|anon(ymous)?|"
    r"compilation|soundtrack|ost|verschiedene( interpreten| kunstler)?|unbekannt(er (interpret|kunstler))?|"
    r"(artistes )?divers|artiste inconnu|multi interpretes|varios( artistas)?|artista desconocido|artisti vari|"
    r"diverse (artiesten|interpreten)|onbekende artiest|artistes varies|varios interpretes|interprete desconocido|"
    r"разные исполнители|群星|"
)


@lru_cache(maxsize=65_536)
def artist_key(name: str) -> str:
    """The same for each spelling of an artist, with or without guests. Empty for "Various Artists" and the like."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(c))
    words = " ".join(re.findall(r"[^\W_]+", _GUESTS.sub("", plain).replace("&", " and ")))
    if _NOBODY.fullmatch(words):
        return "" if words else plain.strip(" -–—?._[]()<>")  # a name may be all signs, as "!!!" is
    return words.removeprefix("the ").removesuffix(" the").replace(" ", "")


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


def _artists_in(names: Iterable[str]) -> dict[str, set[str]]:
    """The keys that each name stands for. A duo's member counts only where they also stand alone."""
    keys = {name: key for name in names if (key := artist_key(name))}
    known = set(keys.values())
    return {name: {key, *known.intersection(map(artist_key, _BETWEEN.split(name)))} for name, key in keys.items()}


def crossing_artists(tracks: Sequence[Track]) -> list[str]:
    """Those in more than one split, alone, in a duo or anywhere in a list with semicolons."""
    credits = {(name.strip(), track.split) for track in tracks if track.split for name in track.artist.split(";")}
    artists = _artists_in(name for name, _ in credits)
    sides = Counter(key for key, _ in {(key, split) for name, split in credits for key in artists.get(name, ())})
    shortest = {artist_key(name): name for name in sorted(artists, key=lambda name: (-len(name), name))}
    return sorted(shortest[key] for key, count in sides.items() if count > 1)


def groups_of(tracks: Sequence[Track], recordings: Mapping[str, str], *, by_artist: bool) -> dict[str, list[Track]]:
    """The tracks that no split may part, under a key that does not depend on their order."""
    groups = Groups()
    for track in tracks:
        if track.digest in recordings:
            groups.join(track.digest, recordings[track.digest])
        if by_artist and (artist := artist_key(track.artist)):
            groups.join(track.digest, f"~artist {artist}")
        if track.block:
            groups.join(track.digest, f"~block {track.block}")
    for name, artists in _artists_in({track.artist for track in tracks if by_artist}).items():
        for artist in artists:
            groups.join(f"~artist {artist_key(name)}", f"~artist {artist}")
    found: dict[str, list[Track]] = {}
    for track in tracks:
        found.setdefault(groups.root(track.digest), []).append(track)
    return found
