"""Print a manifest of GTZAN's training and validation tracks, with artists, for choosing without the test tracks.

python -m scripts.gtzan_manifest GTZAN INDEX > choose.csv

INDEX is Sturm's (2014), with a line `file ::: artist ::: title` for each track.
"""

import sys
from pathlib import Path

from genre_engine.datasets import list_dataset
from genre_engine.sheets import to_csv
from genre_engine.spec.datasets import Gtzan

if __name__ == "__main__":
    lines = (line.split(":::") for line in Path(sys.argv[2]).read_text(errors="replace").splitlines())
    artists = {Path(cells[0].strip()).stem: cells[1].strip() for cells in lines if len(cells) > 1}
    tracks = [t for t in list_dataset(Gtzan(path=str(Path(sys.argv[1]).resolve()))).tracks if t.split != "test"]
    rows = [(track.source, track.genre, artists.get(Path(track.name).stem, "")) for track in tracks]
    print(to_csv([("path", "genre", "artist"), *rows]), end="")
