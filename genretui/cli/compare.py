"""`compare` and `report`."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from genre_engine.errors import check_among
from genretui import api
from genretui.analysis.query import matching
from genretui.cli.console import (
    BaselineOption,
    ForceOption,
    JsonOption,
    OptionalTargets,
    StoreOption,
    TrustOption,
    heading,
    print_json,
    print_table,
    say,
    with_consent,
)
from genretui.text import printable

if TYPE_CHECKING:
    from genretui.analysis.comparison import Comparison
    from genretui.analysis.tables import Table

_Filter = Annotated[str, typer.Option("--filter", metavar="QUERY", help="Only the runs that match.")]


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    markdown = "markdown"
    latex = "latex"


def _comparison(targets: list[str] | None, query: str, baseline: str, runs: Path | None) -> "Comparison":
    catalog = api.Catalog(api.Store.open(runs))
    chosen = matching(catalog.runs_of(catalog.select(targets) if targets else catalog.runs), query)
    comparison = api.compare(catalog.store, chosen, baseline, catalog.damage_in(targets or ()))
    if not comparison.runs:
        nothing = f"there is no finished classifier to compare in {catalog.store.root}"
        raise api.InputError("; ".join([nothing, *catalog.damage_in(targets or ())[:1]]))
    for notice in comparison.notices:
        say(notice)
    return comparison


def print_tables(tables: "Sequence[Table]") -> None:
    for number, table in enumerate(tables):
        print("\n" * bool(number) + heading(printable(table.title)), *map(printable, table.before), sep="\n")
        print(end="\n" if table.before else "")
        print_table(table.header, table.rows, {table.header[at] for at in table.numbers})
        print(*(f"{printable(line)}\n" for line in table.after), sep="", end="")


def compare(
    targets: OptionalTargets = None,
    baseline: BaselineOption = "",
    query: _Filter = "",
    form: Annotated[Format, typer.Option("--format")] = Format.table,
    views: Annotated[
        list[str] | None,
        typer.Option("--view", metavar="NAME", help="Only ranking, heat, genres, robustness, models or confusion."),
    ] = None,
    as_json: JsonOption = False,
    runs: StoreOption = None,
) -> None:
    """Rank cells by validation, and say which gains over the baseline are real. Two runs: where they disagree."""
    from genretui.analysis import exports
    from genretui.analysis.tables import VIEWS, tables_of

    for view in views or ():
        check_among(view, VIEWS)
    comparison = _comparison(targets, query, baseline, runs)
    shown = views or [view for view in VIEWS if view != "confusion" or len(comparison.runs) == 2]
    tables = [table for table in tables_of(comparison) if table.view in shown]
    if not tables:
        say("These runs give no such table.")
    if as_json or form == Format.json:
        print_json(exports.as_json(comparison, tables))
    elif form == Format.csv:
        print(exports.as_csv(comparison, tables), end="")
    elif form != Format.table:
        print((exports.as_markdown if form == Format.markdown else exports.as_latex)(tables), end="")
    else:
        print_tables(tables)


def report(
    targets: OptionalTargets = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE.html", help="The report.")] = None,
    figures: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the figures as PDF and PNG.")] = None,
    audio: Annotated[bool, typer.Option("--audio", help="Put a clip in it, before and after each effect.")] = False,
    baseline: BaselineOption = "",
    query: _Filter = "",
    force: ForceOption = False,
    trust_plugins: TrustOption = False,
    runs: StoreOption = None,
) -> None:
    """Write a comparison as one self-contained page, or as figures for a paper."""
    if not output and not figures:
        raise api.InputError("say where to write: -o report.html, --figures DIR, or both")
    comparison = _comparison(targets, query, baseline, runs)
    written = []
    if output:
        written.append(
            with_consent(lambda: api.write_report(comparison, output, audio=audio, force=force), trust_plugins)
        )
    for path in (*written, *(api.write_figures(comparison, figures, force=force) if figures else ())):
        print(printable(str(path)))
