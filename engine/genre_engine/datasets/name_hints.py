"""What the names of files and folders say about who made a track, and about which song it was cut from."""

import re
from collections import Counter
from collections.abc import Sequence

from genre_engine.datasets import gtzan_artists
from genre_engine.datasets.artists import artist_key
from genre_engine.datasets.split_names import meaning_of
from genre_engine.datasets.tracks import Track

# Names that say what a folder or a file holds, and not whose it is.
_GENERIC = re.compile(
    r"(|albums?|audios?|wavs?|mp3s?|flacs?|oggs?|clips?|tracks?|songs?|music|files?|data|raw|misc|others?|singles|"
    r"samples?|rec|recordings?|takes?|excerpts?|untitled|copyof|new|old|cd|dis[ck]|vol|volume|fold|batch|part)\d*"
)
_PIECE = re.compile(
    r"(.+?)(?:[._ -]*(?:part|pt|seg|segment|chunk|clip|slice|piece|crop|window)[._ -]*\d+|[._ -]+\d+s?|[._ -]*\(\d+\))",
    re.IGNORECASE,
)
_ARTIST_AND_TITLE = re.compile(r"(?:\d{1,3}(?:\. *| - | ))??(\D.*?)(?: - | – |_-_).+")
_MOST_NUMBERS = 4  # at the end of a piece's name, as in song_0.0-3.0


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _is_uninformative(name: str, genre: str) -> bool:
    return _GENERIC.fullmatch(_plain(name).removeprefix(_plain(genre))) is not None or meaning_of(name) is not None


def _stem(track: Track) -> str:
    return track.name.rpartition("/")[2].rpartition(".")[0]


def with_songs(tracks: Sequence[Track]) -> list[Track]:
    """Files whose names differ only in a last number, such as song3_1 and song3_2, are pieces of one song.

    A name that most of a genre has, as in rock_001 and rock_002, is followed by a serial number instead.
    """
    genre_sizes, songs = Counter(track.genre for track in tracks), dict[str, str]()
    # The pieces of one song may stand in the folders of several splits.
    folders = {folder: _without_split(folder) for folder in {track.name.rpartition("/")[0] for track in tracks}}
    stems = {track: _stem(track) for track in tracks}
    for _ in range(_MOST_NUMBERS):
        alike: dict[str, list[tuple[Track, re.Match[str]]]] = {}
        for track, stem in stems.items():
            if match := _PIECE.fullmatch(stem):
                alike.setdefault(f"{folders[track.name.rpartition('/')[0]]}/{match[1]}", []).append((track, match))
        stems = {}
        for song, pieces in alike.items():
            (first, match), genres = pieces[0], {track.genre for track, _ in pieces}
            if len(pieces) == 1:
                stems[first] = match[1]
            elif 2 * len(pieces) <= sum(map(genre_sizes.__getitem__, genres)) and not _is_serial(match[1], first.genre):
                songs |= {track.name: song for track, _ in pieces}
    return [track._replace(song=songs[track.name]) if track.name in songs else track for track in tracks]


def _is_serial(stem: str, genre: str) -> bool:
    """Whether a number after this stem counts tracks. After "song3" or "00015" it counts that song's pieces."""
    return not stem[-1].isdigit() and _is_uninformative(stem, genre)


def _without_split(folder: str) -> str:
    return "/".join(part for part in folder.split("/") if not meaning_of(part) and not _plain(part).startswith("fold"))


def _artist_folder(track: Track) -> str:
    """The first folder below the genre's that can be an artist's, as in Genre/Artist/Album/."""
    folders = track.name.split("/")[:-1]
    below = next((folders[at + 1 :] for at, name in enumerate(folders) if _plain(name) == _plain(track.genre)), [])
    for at, name in enumerate(below):
        if re.fullmatch(r"(song|track)?\d+", _plain(name)):  # no artist, but its files belong together
            return "\\".join([track.genre, *below[: at + 1]])
        if not _is_uninformative(name, track.genre):
            return match[1] if (match := _ARTIST_AND_TITLE.fullmatch(name)) else name
    return ""


def _artist_in_file_name(track: Track) -> str:
    match = _ARTIST_AND_TITLE.fullmatch(_stem(track))
    return match[1] if match and not _is_uninformative(match[1], track.genre) else ""


def with_artists(tracks: Sequence[Track]) -> tuple[list[Track], list[str]]:
    """Tracks that have no artist get one from GTZAN's index, their folder or their name. Also returns notices."""
    unknown = {track for track in tracks if not artist_key(track.artist)}
    if not unknown:
        return list(tracks), []
    # Where only some files of a folder are tagged, the others take their tag too, which may be spelled otherwise.
    tagged = {_artist_folder(track): track.artist for track in sorted(tracks) if track not in unknown}

    def by_folder(track: Track) -> str:
        folder = _artist_folder(track)
        return "; ".join(dict.fromkeys([folder, tagged.get(folder, folder)])) if artist_key(folder) else ""

    sources = {
        "Sturm's index of GTZAN (2014)": lambda track: gtzan_artists.artist_of(_stem(track)),
        "the folders below their genre's": by_folder,
        'file names of the form "Artist - Title"': _artist_in_file_name,
    }
    artists, notices = dict[Track, str](), []
    for source, artist_of in sources.items():
        if found := {track: artist for track in unknown - artists.keys() if artist_key(artist := artist_of(track))}:
            artists |= found
            notices.append(f"The artists of {len(found):,} tracks are taken from {source}.")
    return [track._replace(artist=artists[track]) if track in artists else track for track in tracks], notices
