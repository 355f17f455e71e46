"""`data get` and `data check`."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from genre_engine.errors import check_among
from genretui import api
from genretui.cli.console import JsonOption, heading, print_json, print_table, say
from genretui.cli.progress import meter
from genretui.text import counted, printable, size_text

if TYPE_CHECKING:
    from genre_engine.datasets.check import DataCheck

data = typer.Typer(help="Download a public data set, or check any.", no_args_is_help=True, rich_markup_mode=None)
_MOST_LINES = 100


@data.command()
def get(
    name: Annotated[str, typer.Argument(metavar="NAME", help="gtzan, fma-small, fma-medium or mtat.")],
    mirror: Annotated[str | None, typer.Option(metavar="URL", help="Another address that has the same files.")] = None,
) -> None:
    """Download a data set into $GENRETUI_DATA, else ~/data, where presets then find it."""
    from genre_engine.datasets import downloads

    check_among(name, downloads.DOWNLOADS)
    download = downloads.DOWNLOADS[name]
    say(f"{download.credit}. Licence: {download.licence}.")
    for archive in download.archives:
        sizes = f"about {size_text(archive.size)} to download, {size_text(archive.unpacked_size)} unpacked"
        say(f"{archive.path}: {sizes if archive in download.missing else 'already there, and left as it is'}")
    with meter(size_text) as progress:
        downloads.get(download, progress, mirror)
    print(printable(f"{archive.path} is ready. A preset finds it by {download.setting}."))


@data.command()
def check(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A data set's folder or manifest.")],
    as_json: JsonOption = False,
) -> None:
    """Decode a data set and report its genres, formats, bad files, duplicates and leaks."""
    from genretui.jobs.launch import WORKER_VARIABLES, default_threads

    # multiprocessing starts the decoders with `python -c`, which would import a signal.py from the working folder.
    os.environ.update(WORKER_VARIABLES, PYTHONSAFEPATH="1")
    with meter("{:,}".format) as progress:
        found = api.check_data(path, default_threads(), lambda done, total: progress("decoding", done, total))
    print_json(_as_json(found)) if as_json else _print_check(found)


def _as_json(found: "DataCheck") -> dict[str, object]:
    return {
        "dataset": found.spec.table(),
        "tracks": len(found.tracks),
        "hours": sum(found.facts[track.digest].seconds for track in found.tracks) / 3600,
        "genres": dict(sorted(Counter(track.genre for track in found.tracks if track.genre).items())),
        "splits": Counter(track.split for track in found.tracks if track.split),
        "formats": found.formats,
        "skipped": [{"track": name, "reason": why} for name, why in found.skipped.items()],
        "duplicates": [[track.name for track in same] for same in found.duplicates],
        "crossing_artists": found.crossing_artists,
        "giveaways": found.giveaways,
        "bandwidth_hz": found.bandwidth_hz or None,
        "caveats": found.caveats,
        "notices": found.notices,
        "refusal": found.refusal or None,
    }


def _print_list(title: str, lines: Sequence[str]) -> None:
    print(f"\n{heading(title)}: {f'{len(lines):,}' if lines else 'none'}")
    for line in lines[:_MOST_LINES]:
        print(f"  {printable(line)}")
    if len(lines) > _MOST_LINES:
        print(f"  and {len(lines) - _MOST_LINES:,} more, which --json lists")


def _print_check(found: "DataCheck") -> None:
    counts, hours = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for track in found.tracks:
        for place in {(row, column) for row in (track.genre, "") for column in (track.split or "unused", "all")}:
            counts[place] += 1
            hours[place] += found.facts[track.digest].seconds / 3600  # type: ignore[assignment]
    subset = f', subset = "{found.spec.subset}"' if hasattr(found.spec, "subset") else ""
    print(heading(f'kind = "{found.spec.kind}"{subset}: {counted(len(found.tracks), "usable track")}\n'))
    columns = [column for column in ("train", "valid", "test", "unused", "all") if counts["", column]]
    rows = [
        [genre or "all", *(f"{counts[genre, c]:,} {hours[genre, c]:6.2f} h" for c in columns)]
        for genre in [*sorted({track.genre for track in found.tracks} - {""}), ""]
    ]
    print_table(["", *columns], rows, columns)
    _print_list("Formats", [f"{name}: {counted(count, 'track')}" for name, count in found.formats.items()])
    _print_list("Files that a run leaves out", [f"{name} {why}" for name, why in found.skipped.items()])
    _print_list(
        "Recordings that stand more than once",
        [", ".join(f"{track.name} ({track.split or 'unused'})" for track in same) for same in found.duplicates],
    )
    if any(track.artist for track in found.tracks):
        _print_list("Artists on more than one side", found.crossing_artists)
    _print_list("Formats that give a genre away", found.giveaways)
    for remark in (*found.notices, *[f"A run would be refused: {found.refusal}."] * bool(found.refusal)):
        print(f"\n{printable(remark)}")
