"""The synthetic demo data set. Its pieces have no files: `audio.synthesis` makes them when asked."""

from genre_engine.datasets.tracks import SYNTHETIC, Track
from genre_engine.keys import digest

STYLES = ("hiphop", "house", "jazz", "reggae", "rock")
# Raised whenever the synthesis changes.
VERSION = 1


def list_tracks(pieces: int) -> list[Track]:
    return [
        Track(
            name=f"{style}/synthetic-{style}-{number:02}",
            source=f"{SYNTHETIC}{style}/{number}",
            genre=style,
            split=("train", "valid", "train", "test")[number % 4],
            digest=digest(["demo", VERSION, style, number]),
        )
        for style in STYLES
        for number in range(pieces)
    ]
