"""`presets` and `doctor`."""

from typing import Annotated

import typer

from genre_engine.errors import check_among
from genretui import api
from genretui.cli.console import StoreOption, print_table
from genretui.text import printable


def presets(name: Annotated[str | None, typer.Argument(help="Print this one's TOML.")] = None) -> None:
    """List the built-in presets, or print one to start your own from."""
    from genretui.builtin import summary_of

    files = api.builtin_presets()
    if name is None:
        print_table(["preset", "what it runs"], [(key, summary_of(path)) for key, path in files.items()])
    else:
        check_among(name, files)
        print(files[name].read_text(encoding="utf-8"), end="")


def doctor(runs: StoreOption = None) -> None:
    """Check torch, CUDA, NVML, audio output, the store, the cache and their disks."""
    verdicts = set()
    for check in api.examine(api.Store.open(runs)):
        verdicts.add(check.verdict)
        print(printable(f"{check.verdict:8}{check.name:12}{check.finding}"), flush=True)
        if check.remedy:
            print(f"{'':20}{check.remedy}")
    raise typer.Exit("problem" in verdicts)
