"""What the names of files and folders say about who made a track, and about which song it was cut from.

Most of this is guesswork. A guess that leaves a genre too few groups to be split is taken to be wrong for that genre.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from genre_engine.datasets import gtzan_artists
from genre_engine.datasets.artists import artist_key
from genre_engine.datasets.groups import can_be_split
from genre_engine.datasets.split_names import meaning_within, without_split_word
from genre_engine.datasets.tracks import Track, listed

# Names that say what a folder or a file holds, and not whose it is.
_GENERIC = re.compile(
    r"(|albums?|audios?|wavs?|mp3s?|flacs?|oggs?|clips?|tracks?|songs?|music|files?|data|raw|misc|others?|singles|"
    r"samples?|rec|recordings?|takes?|excerpts?|untitled|copyof|new|old|cd|dis[ck]|vol|volume|fold|batch|part)\d*"
)
_PART = r"(?:part|pt|seg|segment|chunk|slice|piece)[._ -]*\d+"
_NAMED_PIECE = re.compile(rf"(.+?)[._ (\[-]+{_PART}.*", re.IGNORECASE)
_LAST_NUMBER = re.compile(
    rf"(.+?)(?:[._ -]*(?:{_PART}|(?:clip|crop|window)[._ -]*\d+|\(\d+\))|[._ -]+\d+s?|(?:[._-]|(?<=\d))[a-z])",
    re.IGNORECASE,
)
_FIRST_NUMBER = re.compile(rf"(?:{_PART}|\d+)[._ -]+(.+)", re.IGNORECASE)
_MOST_NUMBERS = 4  # at the end of a piece's name, as in song_0.0-3.0
_SONG_FOLDER = re.compile(r"(song|track)\d+|(?!(19|20)\d\d$)\d+")
_ARTIST_AND_TITLE = re.compile(r"(?:\d+[._ -]+)*+(.+?)(?: - | – |_-_)(.+)")
# A number, a year, a decade, an initial, or a range of these.
_INDEX = re.compile(r"(\d+'?s?|\w|#)( ?- ?(\d+s?|\w))?")
_MOST_SOURCES = 5  # folders such as youtube/ and vinyl/, which every genre has


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _is_uninformative(name: str, genre: str) -> bool:
    return _GENERIC.fullmatch(_plain(name).removeprefix(_plain(genre))) is not None


def _stem(track: Track) -> str:
    return track.name.rpartition("/")[2].rpartition(".")[0]


def _folder(track: Track) -> str:
    return track.name.rpartition("/")[0]


def _below_genre(track: Track) -> list[str]:
    folders, genre = track.name.split("/")[:-1], _plain(track.genre)
    for at, name in enumerate(folders):
        if genre in (_plain(name), _plain(without_split_word(name))):
            return folders[at + 1 :]
    return []


def _grouped(tracks: Iterable[Track], key: Callable[[Track], str]) -> dict[str, list[Track]]:
    """Tracks whose key is empty are left out."""
    groups: dict[str, list[Track]] = {}
    for track in tracks:
        if name := key(track):
            groups.setdefault(name, []).append(track)
    return groups


def _in_every_genre(tracks: Sequence[Track], names_of: Callable[[Track], Iterable[str]]) -> set[str]:
    counts = Counter(name for name, _ in {(name, track.genre) for track in tracks for name in names_of(track)})
    genres = len({track.genre for track in tracks})
    return {name for name, count in counts.items() if count == genres > 1}


def with_songs(tracks: Sequence[Track]) -> list[Track]:
    """Files that are named as pieces of one song get that song, unless they have one.

    Names such as Amber_part1 say so. That song3_1 and song3_2 are pieces is a guess, since yt_1 and yt_2 are not.
    """
    places = {folder: _place(folder) for folder in set(map(_folder, tracks))}
    free = [track for track in tracks if not track.song]
    named = _same_rest(free, places, _NAMED_PIECE) | _in_piece_folders(free, places)
    free = [track for track in free if track not in named]
    guessed = _same_rest(free, places, _FIRST_NUMBER) | _numbered(free, places) | _in_song_folders(free)
    sizes, genre_sizes = Counter(guessed.values()), Counter(track.genre for track in tracks)
    songs = dict(named)
    for same in _grouped(tracks, lambda track: track.genre or " ").values():
        # A name that most of a genre has is followed by a serial number.
        own = {t: guessed[t] for t in same if t in guessed and 2 * sizes[guessed[t]] <= genre_sizes[t.genre]}
        if own and can_be_split([t._replace(artist="", song=t.song or named.get(t) or own.get(t, "")) for t in same]):
            songs |= own
    return [track._replace(song=songs[track]) if track in songs else track for track in tracks]


def song_key(track: Track, song: str) -> str:
    """What tells a song from others wherever its pieces are kept: its genre and its name, without folders."""
    return f"{_plain(track.genre)}/{song.rpartition('/')[2].casefold()}"


def possible_songs(track: Track) -> set[str]:
    """The keys of every song of which this file, by its name alone, may be a piece."""
    stem = _stem(track)
    names = {track.song, stem, *_below_genre(track)}
    names |= {match[1] for piece in (_NAMED_PIECE, _FIRST_NUMBER) if (match := piece.fullmatch(stem))}
    for _ in range(_MOST_NUMBERS):
        if match := _LAST_NUMBER.fullmatch(stem):
            names.add(stem := match[1])
    return {song_key(track, name) for name in names if name}


def _place(folder: str) -> str:
    """The same for folders that differ only in their split, fold or piece, since a song may be spread over those."""
    names = (without_split_word(name) for name in folder.split("/"))
    return "/".join(name for name in names if name and not re.fullmatch(rf"fold\d*|{_PART}", _plain(name)))


def _songs_of(groups: Mapping[str, Sequence[Track]]) -> dict[Track, str]:
    return {track: song for song, pieces in groups.items() if len(pieces) > 1 for track in pieces}


def _same_rest(tracks: Sequence[Track], places: Mapping[str, str], piece: re.Pattern[str]) -> dict[Track, str]:
    """The songs of files whose names agree in the pattern's group. What every genre has, such as "yt", is no song."""
    rests = {track: match[1] for track in tracks if (match := piece.fullmatch(_stem(track)))}
    common = _in_every_genre(tracks, lambda track: [rests.get(track, "")])

    def song_of(track: Track) -> str:
        rest = rests[track]
        is_numbered = piece is _NAMED_PIECE and rest[-1].isdigit()  # as in song3_part1
        is_song = is_numbered or not (rest in common or _is_uninformative(without_split_word(rest), track.genre))
        return f"{places[_folder(track)]}/{rest}" * is_song

    return _songs_of(_grouped(rests, song_of))


def _in_piece_folders(tracks: Sequence[Track], places: Mapping[str, str]) -> dict[Track, str]:
    """The songs of files such as part1/Amber.wav and part2/Amber.wav."""
    folders = {folder for folder in places if re.search(rf"(^|/){_PART}(/|$)", folder, re.IGNORECASE)}
    pieces = (
        t for t in tracks if _folder(t) in folders and not _is_serial(_stem(t), t.genre) and not _stem(t).isdigit()
    )
    return _songs_of(_grouped(pieces, lambda track: f"{places[_folder(track)]}/{_stem(track)}"))


def _in_song_folders(tracks: Sequence[Track]) -> dict[Track, str]:
    """The songs of files such as song3/1.wav."""

    def song_of(track: Track) -> str:
        for name in _below_genre(track):
            if _SONG_FOLDER.fullmatch(_plain(name)):
                return f"{track.genre}/{name}"
            if not _is_uninformative(without_split_word(name), track.genre):
                break
        return ""

    return _songs_of(_grouped(tracks, song_of))


def _numbered(tracks: Sequence[Track], places: Mapping[str, str]) -> dict[Track, str]:
    """The songs of files whose names differ only in their last numbers, or in a last letter."""
    stems, songs = {track: _stem(track) for track in tracks}, dict[Track, str]()
    for _ in range(_MOST_NUMBERS):
        rests = {track: match[1] for track, stem in stems.items() if (match := _LAST_NUMBER.fullmatch(stem))}
        keys = {track: f"{places[_folder(track)]}/{rest}" for track, rest in rests.items()}
        alike = _songs_of(_grouped(keys, keys.__getitem__))
        songs |= {track: song for track, song in alike.items() if not _is_serial(rests[track], track.genre)}
        stems = {track: rest for track, rest in rests.items() if track not in alike}
    return songs


def _is_serial(stem: str, genre: str) -> bool:
    """Whether a number after this stem counts tracks. After "song3" or "00015" it counts that song's pieces."""
    return not stem[-1:].isdigit() and _is_uninformative(without_split_word(stem), genre)


def _artist_folders(paths: Mapping[Track, Sequence[str]], common: set[str]) -> dict[Track, str]:
    """Each track's folder at the first level below its genre that does not sort artists into categories."""
    while paths := {track: path for track, path in paths.items() if path}:
        is_few = len({path[0] for path in paths.values()}) <= _MOST_SOURCES
        categories = sum(_is_category(own[0], t) or (is_few and own[0] in common) for t, own in paths.items())
        if 2 * categories <= len(paths) and not _sorts_artists(paths.values()):
            break
        paths = {track: path[1:] for track, path in paths.items()}
    return {t: match[1] if (match := _ARTIST_AND_TITLE.fullmatch(own[0])) else own[0] for t, own in paths.items()}


def _is_category(name: str, track: Track) -> bool:
    """Whether it may be an index, a split or a subgenre. So may a few artists' names, such as The Moody Blues."""
    is_subgenre = re.search(rf"[\W_]{re.escape(track.genre)}$", name, re.IGNORECASE)
    return bool(is_subgenre or _INDEX.fullmatch(name) or (track.split and meaning_within(name)))


def _sorts_artists(paths: Iterable[Sequence[str]]) -> bool:
    """Whether many names of the second level stand under several of the first, as artists do and albums do not."""
    pairs = {(path[0], path[1]) for path in paths if len(path) > 1 and not _INDEX.fullmatch(path[1])}
    parents = Counter(name for _, name in pairs)
    recurring = sum(count > 1 for count in parents.values())
    return len(parents) > len({parent for parent, _ in pairs}) and recurring >= max(2, len(parents) / 4)


def _artists_in_file_names(tracks: Sequence[Track]) -> tuple[dict[Track, str], set[Track]]:
    """The artists in names such as "03 - Artist - Title", and the tracks whose folder is a compilation."""
    artists, compiled = dict[Track, str](), set[Track]()
    for same in _grouped(tracks, lambda track: f"{_folder(track)}/").values():
        matches = {track: match for track in same if (match := _ARTIST_AND_TITLE.fullmatch(_stem(track)))}
        own = {track: match[1] for track, match in matches.items() if not _is_uninformative(match[1], track.genre)}
        names = len(set(own.values()))
        # Where the second halves are what repeats, as in "Title - Remastered", the first ones are titles.
        if 2 * len({matches[track][2] for track in own}) > names:
            artists |= own
            compiled.update(same if names > max(2, len(same) / 2) else ())
    return artists, compiled


def _guessed_artists(tracks: Sequence[Track], common: set[str], *, for_split: bool) -> dict[Track, str]:
    """For the tracks of one genre, from their folders and names together, or else from their names alone."""
    unknown = [track for track in tracks if not artist_key(track.artist)]
    named, compiled = _artists_in_file_names(tracks)
    paths = {
        t: [name for name in _below_genre(t) if name.isdigit() or not _is_uninformative(name, t.genre)] for t in tracks
    }
    folders = {t: name for t, name in _artist_folders(paths, common).items() if artist_key(name) and t not in compiled}
    # Where only some files of a folder are tagged, the others take their tag too, which may be spelled otherwise.
    tags = {folders[track]: track.artist for track in sorted(folders) if artist_key(track.artist)}
    for used in (folders, {}):
        names = {t: [used.get(t, ""), tags.get(used.get(t, ""), ""), named.get(t, "")] for t in unknown}
        artists = {
            t: credit for t, own in names.items() if (credit := "; ".join(dict.fromkeys(filter(artist_key, own))))
        }
        credited = [track._replace(artist=artists.get(track, track.artist)) for track in tracks]
        if artists and (not for_split or can_be_split(credited)):
            return artists
    return {}


def with_artists(tracks: Sequence[Track], *, for_split: bool = True) -> tuple[list[Track], list[str]]:
    """Tracks that have no artist get one from GTZAN's index, their folder or their name. Also returns notices.

    Unless it is `for_split`, a guess stands however few artists it gives.
    """
    indexed = {t: artist for t in tracks if not artist_key(t.artist) and (artist := gtzan_artists.artist_of(_stem(t)))}
    tracks = [track._replace(artist=indexed[track]) if track in indexed else track for track in tracks]
    guessed, genres = dict[Track, str](), []
    if not all(artist_key(track.artist) for track in tracks):
        common = _in_every_genre(tracks, _below_genre)
        for genre, same in sorted(_grouped(tracks, lambda track: track.genre or " ").items()):
            guessed |= (own := _guessed_artists(same, common, for_split=for_split))
            genres += [genre] * (not own and not any(artist_key(track.artist) for track in same))
    sources = {"Sturm's index of GTZAN (2014)": indexed, "the names of their folders and files": guessed}
    notices = [f"The artists of {len(own):,} tracks are taken from {source}." for source, own in sources.items() if own]
    if guessed and genres:
        notices.append(f"The names in {listed(genres)} give no artists, or too few to split by.")
    return [track._replace(artist=guessed[track]) if track in guessed else track for track in tracks], notices
