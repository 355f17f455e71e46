"""`cache` and `cache clear`."""

from typing import Annotated

import typer

from genre_engine import cache as shards
from genre_engine.errors import check_among
from genretui.cli.console import JsonOption, heading, print_json, print_table
from genretui.text import printable, size_text

cache = typer.Typer(rich_markup_mode=None)


@cache.callback(invoke_without_command=True)
def sizes(context: typer.Context, as_json: JsonOption = False) -> None:
    """Show what the cache holds. `cache clear` empties it."""
    if context.invoked_subcommand:
        return
    found = {part: [stat.st_size for _, stat in shards.shards([part])] for part in shards.PARTS}
    if as_json:
        totals = {part: sum(own) for part, own in found.items()}
        print_json({"path": str(shards.cache_root()), "budget": shards.budget_bytes(), "bytes": totals})
        return
    print(heading(printable(str(shards.cache_root()))))
    rows = ([part, f"{len(own):,}", size_text(sum(own))] for part, own in found.items())
    print_table(["part", "files", "size"], rows, {"files", "size"})
    print(f"Audio and features are kept under {size_text(shards.budget_bytes())}, which GENRETUI_CACHE_GB sets.")


@cache.command()
def clear(
    parts: Annotated[list[str] | None, typer.Argument(metavar="[PART]...", help="Else all of them.")] = None,
) -> None:
    """Delete audio, features, listings or downloaded weights. No run needs them, and running ones go on."""
    for part in parts or ():
        check_among(part, shards.PARTS)
    print(f"Freed {size_text(shards.clear(parts or shards.PARTS))}.")
