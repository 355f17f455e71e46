"""Which of GTZAN's tracks share an artist.

The facts are from the index of B. L. Sturm, "The state of the art ten years after a state of the art: Future research
in music information retrieval", Journal of New Music Research 43(2), 2014. For classical music the artist is the
composer. Artists who share a track count as one. A track that is not listed shares its artist with no other, or is one
of the few that the index does not identify.
"""

import re
from functools import cache

# Track numbers, with a comma between one artist and the next.
_WITHIN_A_GENRE = {
    "blues": "0-11, 12-28, 29-39, 40-49, 50-60, 61-72, 73-84, 85-97, 98-99",
    "classical": (
        "0-4, 5-10, 11-29, 30-33, 34-37, 38-41, 42 53, 43 45, 44 48, 49 77-79, 51 80-81, 58-60, 63-67, 68-76, "
        "82-88, 89-99"
    ),
    "country": "8 50-64, 12 27, 15 49, 16 41, 19 26 65-80, 81-93, 94-99",
    "disco": (
        "1 21 38 78, 4 48, 13 46-47 95, 15 41, 16 56 58-59, 17 24 44-45, 22 28 30 35 37, 23 26, 25 29 34, 32 "
        "40, 49-51 69-71 73-74, 52 75 90, 55 60 89, 57 63 98-99, 62 79, 67-68 72"
    ),
    "hiphop": "1 7 41-42, 2 4 32, 3 5-6, 8-25 36, 43-44, 46-51 62-75, 52-54, 55-61, 76 78, 79-80, 81-98",
    "jazz": "2-10, 11-24, 25-32, 33-46 51 53 55 57-58 60 62 65 67-72, 73-78, 79-86, 87-92, 94-99",
    "metal": (
        "2 5 34 92-94, 3 26-27, 4 10 12-15, 16-20 35-36, 22 85, 25 30, 28 31, 33 38-39 73 75-76 78 83 87, "
        "40-45 61-66, 46-57, 67 70, 68 77, 69 84 90-91, 71 79-80, 88-89, 95-99"
    ),
    "pop": "0 87-96, 3-9, 15-38, 44-51 80, 52-62, 67-73, 74-78 82, 83-86",
    "reggae": "28-40 42 44 50 62-63, 41 49 69, 46-48 64-68 71, 61 73-74, 70 76-78, 75 90-93, 80-82, 83-84, 85 94-99",
    "rock": "0-9, 10-15, 28-31 33 35 37, 32 39-48, 49-56, 57-63, 64-70, 71-78, 79-85, 91-99",
}
_ACROSS_GENRES = (
    {"classical": "47 52 55 57", "jazz": "0-1"},
    {"country": "5 45", "pop": "2 11-12 39-40 42 97-99"},
    {"hiphop": "39-40 45", "reggae": "0-27 54-60 87"},
    {"metal": "58-60", "rock": "16-26"},
    {"metal": "81-82", "rock": "38"},
)
# As in blues.00012, and in the names of its pieces and copies: blues.00012.3, blues00012 or blues_00012_1.
_TRACK_NAME = re.compile(rf"({'|'.join(_WITHIN_A_GENRE)})[._]?(000\d\d)(?:[._ -].*)?")


def tracks_in(genre: str, ranges: str) -> list[str]:
    """The names, without a suffix, for numbers such as "3-5 9"."""
    ends = [text.split("-") for text in ranges.split()]
    return [f"{genre}.{number:05}" for own in ends for number in range(int(own[0]), int(own[-1]) + 1)]


@cache
def _first_tracks() -> dict[str, str]:
    """For each listed track, the first one by its artist."""
    within = ({genre: ranges} for genre, artists in _WITHIN_A_GENRE.items() for ranges in artists.split(","))
    groups = [[name for item in one.items() for name in tracks_in(*item)] for one in (*within, *_ACROSS_GENRES)]
    return {name: group[0] for group in groups for name in group}


def artist_of(stem: str) -> str:
    """A name for the artist of a file that is named as GTZAN's are, or "" for any other."""
    if not (match := _TRACK_NAME.fullmatch(stem.lower())):
        return ""
    track = f"{match[1]}.{match[2]}"
    return f"the artist of {_first_tracks().get(track, track)}"
