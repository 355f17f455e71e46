"""The reasons why a data set's scores may overstate, in a few words that stand beside every score."""

from collections.abc import Iterator, Sequence

from genre_engine.datasets.artists import artist_key, crossing_artists
from genre_engine.datasets.tracks import Track, listed

NO_ARTISTS = "no artists known"
FORMAT_LEAK = "leaky: formats give genres away"
# A caveat, and the notice that explains it.
Caveat = tuple[str, str]
# Nearly every collection has a few tracks of unknown origin.
_ENOUGH_ARTISTS = 0.9


def split_caveats(tracks: Sequence[Track]) -> Iterator[Caveat]:
    known = sum(bool(artist_key(track.artist)) for track in tracks)
    if known < _ENOUGH_ARTISTS * len(tracks):
        which = f"{len(tracks) - known:,} of the {len(tracks):,} tracks name no" if known else "No track names its"
        yield (
            f"artists known for {known / len(tracks):.0%}" if known else NO_ARTISTS,
            f"{which} artist, so an artist may be on both sides of the split, and the scores may overstate. "
            "Artists are read from tags, Genre/Artist/ folders, or a manifest's artist column.",
        )
    if crossing := crossing_artists(tracks):
        yield "artists cross the split", f"Artists on more than one side of the split: {listed(crossing)}."
    sides = {track.song: track.split for track in tracks if track.song}
    if parted := sorted({track.name for track in tracks if track.song and track.split != sides[track.song]}):
        yield (
            "leaky: songs cross the split",
            f"By their names, these are pieces of songs that have other pieces on another side: {listed(parted)}. "
            "If they are whole songs, set dataset.by_song = false.",
        )
