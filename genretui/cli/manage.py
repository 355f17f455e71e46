"""`stop`, `tag` and `rm`."""

from typing import Annotated

import typer

from genretui import api
from genretui.cli.console import StoreOption, Targets, agrees, say
from genretui.store.summary import ACTIVE
from genretui.text import command_for, counted


def stop(targets: Targets, runs: StoreOption = None) -> None:
    """Stop runs, keeping their last whole epoch. Those that another queued experiment lists go on."""
    store = api.Store.open(runs)
    stopped, catalog = api.stop(store, targets), api.Catalog(store)
    if stopped:
        say(f"Stopped {counted(len(stopped), 'run')}. To go on: {command_for('resume', *targets)}")
    if shared := sum(run.status in ACTIVE for run in catalog.runs_of(catalog.select(targets))):
        say(f"Left running for another experiment: {counted(shared, 'run')}.")
    elif not stopped:
        say("Nothing was queued or running.")


def tag(
    target: Annotated[str, typer.Argument(help="An experiment's name or a run's id prefix.")],
    tags: Annotated[list[str] | None, typer.Argument(metavar="[TAG]...", help="Tags to add.")] = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="TAG", help="A tag to take off.")] = None,
    note: Annotated[str | None, typer.Option(help="Replaces the note; '' clears it.")] = None,
    runs: StoreOption = None,
) -> None:
    """Change the tags and the note of a run, or of all an experiment's runs."""
    if not tags and not remove and note is None:
        raise api.InputError("give a tag to add, --remove TAG or --note TEXT")
    changed = api.tag(api.Store.open(runs), [target], tags or (), remove or (), note)
    say(f"Changed {counted(len(changed), 'run')}.")


def rm(
    targets: Targets,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Don't ask.")] = False,
    runs: StoreOption = None,
) -> None:
    """Delete runs or experiments, but no run that another experiment or run needs."""
    store = api.Store.open(runs)
    removal = api.plan_removal(api.Catalog(store), targets)
    if not removal.runs and not removal.experiments:
        raise api.InputError("other experiments or runs need that, so it stays; remove them instead")
    if not yes and not agrees(removal.question):
        raise api.InputError("nothing was deleted; answer y, or pass --yes")
    api.remove(store, targets, removal)
    say(f"Deleted {removal.what}.")
