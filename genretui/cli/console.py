"""What the commands share: options, and plain tables that stay quick at 10,000 rows."""

import json
import os
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer
from rich.cells import cell_len

from genretui.text import printable

StoreOption = Annotated[
    Path | None, typer.Option("--runs", metavar="DIR", help="The store; else $GENRETUI_RUNS, else ./runs.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
BaselineOption = Annotated[str, typer.Option(metavar="FILTER", help="Such as 'head=linear'; else no augmentation.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace files that genretui did not write.")]
TrustOption = Annotated[
    bool, typer.Option("--trust-plugins", help="Run plug-ins from the store that you did not submit, without asking.")
]
Targets = Annotated[list[str], typer.Argument(metavar="TARGET...", help="Experiments' names or runs' id prefixes.")]
OptionalTargets = Annotated[
    list[str] | None, typer.Argument(metavar="[TARGET]...", help="Experiments' names or runs' id prefixes.")
]


def say(text: str) -> None:
    """One line of progress or advice, which goes to standard error."""
    print(printable(text), file=sys.stderr, flush=True)


def agrees(question: str) -> bool:
    say(f"{question} [y/N]")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def with_consent[T](work: Callable[[], T], is_given: bool) -> T:
    """Do `work`. If it needs plug-ins that the user did not submit, ask first, where there is a terminal."""
    from genretui.store.trust import UntrustedCode

    while True:
        try:
            return work()
        except UntrustedCode as code:
            if not (is_given or (sys.stdin.isatty() and agrees(f"{code.warning} Do you trust it?"))):
                raise
            code.agree()


def print_json(value: object) -> None:
    print(json.dumps(value, check_circular=False))


def heading(text: str) -> str:
    return typer.style(text, bold=True) if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else text


def _width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], numbers: Collection[str] = ()) -> None:
    """Columns named in `numbers` align right; empty ones are left out."""
    columns = []
    for title, *cells in zip(header, *rows, strict=True):
        if any(cells):
            texts = {cell: printable(cell) for cell in {title, *cells}}
            width = max(map(_width, texts.values()))
            for cell, text in texts.items():
                gap = " " * (width - _width(text))
                texts[cell] = gap + text if title in numbers else text + gap
            columns.append([texts[cell] for cell in (title, *cells)])
    if columns:
        top, *lines = ("  ".join(row).rstrip() for row in zip(*columns, strict=True))
        print("\n".join([heading(top), *lines] if top else lines))
