"""The command line. It asks and shows; `genretui.api` does."""

import io
import os
import sys
from typing import Annotated

import typer

from genre_engine.errors import InputError, cause_of
from genretui import api
from genretui.cli import audition, cache, compare, data, housekeeping, manage, predict, results, run
from genretui.cli.console import StoreOption, say

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(run.run, run.watch, results.ls, results.show, results.logs),
    *(compare.compare, run.confirm, compare.report, predict.predict, predict.evaluate),
    *(manage.stop, run.resume, manage.tag, manage.rm),
    *(audition.audition, housekeeping.presets, housekeeping.doctor),
):
    app.command()(command)
app.add_typer(data.data, name="data")
app.add_typer(cache.cache, name="cache")


@app.callback(invoke_without_command=True)
def genretui(
    context: typer.Context,
    runs: StoreOption = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Experiments in music genre classification. With no command, opens the TUI."""
    if version:
        from importlib.metadata import version as installed

        print(f"genretui {installed('genretui')}")
        raise typer.Exit
    if runs:
        os.environ["GENRETUI_RUNS"] = str(runs)
    if context.invoked_subcommand is None:
        store = api.Store.open()
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise InputError("the TUI needs a terminal (over SSH, use ssh -t); for the commands, see --help")
        from genretui.tui import open_tui

        if farewell := open_tui(store):
            say(farewell)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a locale that is not UTF-8 lacks the tables' → and −
    try:
        app(prog_name="genretui")
    except InputError as error:
        for line in str(error).split("\n"):
            say(f"error: {line}")
        sys.exit(2)
    except OSError as error:
        say(f"error: {cause_of(error)}")
        sys.exit(1)
