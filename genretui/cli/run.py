"""`run`, `resume` and `watch`: queueing runs and following them."""

import contextlib
import shlex
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from genretui import api
from genretui.analysis.differences import Differences
from genretui.cli import progress
from genretui.cli.compare import print_tables
from genretui.cli.console import (
    BaselineOption,
    JsonOption,
    OptionalTargets,
    StoreOption,
    TrustOption,
    print_json,
    print_table,
    say,
    with_consent,
)
from genretui.cli.results import print_results
from genretui.store.runs import remarks_on
from genretui.store.summary import ACTIVE
from genretui.text import DRAFT_NOTICE, command_for, counted, duration, size_text

if TYPE_CHECKING:
    from genretui.jobs.planner import Plan

SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; may be repeated.")
]
_Detach = Annotated[bool, typer.Option("--detach", help="Return at once; the runs go on.")]
_Gpus = Annotated[
    str | None, typer.Option(metavar="N|all", help="Cards to use, if there are that many. On Slurm, workers.")
]
_Threads = Annotated[int | None, typer.Option(min=1, max=1024, metavar="N", help="CPU threads for each worker.")]


def _cards(text: str | None) -> int | None:
    if not text:
        return None
    if text != "all" and not (text.isdecimal() and len(text) < 5 and int(text) > 0):
        raise api.InputError(f'--gpus is "{text}" but must be a number above 0, or all')
    return 0 if text == "all" else int(text)


def _command(verb: str, store: api.Store, targets: Sequence[str]) -> str:
    """As it can be typed from any folder."""
    return command_for(f"{verb} --runs {shlex.quote(str(store.root))}", *targets)


def run(
    preset: Annotated[str, typer.Argument(help="A TOML file, or a name from `genretui presets`.")],
    settings: SetOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check it and list its runs; train nothing.")] = False,
    detach: _Detach = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Train finished runs again; their results stay until then.")
    ] = False,
    slurm: Annotated[bool, typer.Option("--slurm", help="Send it to Slurm; see --set slurm.KEY=VALUE.")] = False,
    gpus: _Gpus = None,
    threads: _Threads = None,
    as_json: JsonOption = False,
    runs: StoreOption = None,
) -> None:
    """Run a preset and follow it. Finished runs are reused."""
    store, cards = api.Store.open(runs), _cards(gpus)
    plan = api.plan(api.load_preset(preset, settings or ()), store)
    catalog = api.Catalog(store)
    finished = set() if fresh else {run.id for run in catalog.runs_of(plan.ids) if run.status == "finished"}
    estimate = not slurm and api.estimate_seconds([run for run in plan.runs if run.id not in finished])
    say(
        f"{plan.preset.name}: {counted(plan.cells, 'cell')}, {counted(len(plan.runs), 'run')}"
        + (f", {len(finished):,} already done" if finished else "")
        + (f"; about {duration(estimate)} with an empty cache" if estimate else "")
    )
    for run_id in (run_id for run_id in plan.ids if run_id in catalog.damaged and run_id not in catalog.runs):
        say(f"{catalog.damaged[run_id].partition('); ')[0]}), so it is trained again")
    if dry_run:
        _print_plan(plan, finished, as_json)
        return

    def submit() -> list[str]:
        api.submit(store, plan, gpus=cards, threads=threads or 0, fresh=fresh, slurm=slurm)
        return plan.ids

    try:
        if _start(catalog, [plan.preset.name], submit, plan.ids, detach, as_json):
            _report(catalog, plan.ids, as_json, were_retrained=fresh)
    except typer.Exit as end:
        if end.exit_code == 1 and any(dataset.is_draft for dataset in plan.datasets):
            api.plan(plan.preset, store)  # what decoding found wrong with the data is bad input
        raise


def resume(
    targets: OptionalTargets = None,
    detach: _Detach = False,
    slurm: Annotated[
        bool | None,
        typer.Option("--slurm/--local", help="Where to go on; else where it last went.", show_default=False),
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="slurm.KEY=VALUE", help="Change what Slurm is asked for.")
    ] = None,
    gpus: _Gpus = None,
    threads: _Threads = None,
    trust_plugins: TrustOption = False,
    as_json: JsonOption = False,
    runs: StoreOption = None,
) -> None:
    """Go on with stopped, lost and failed runs. With no target, with every lost run."""
    catalog, cards = api.Catalog(api.Store.open(runs)), _cards(gpus)
    lost = (run for run in catalog.runs.values() if run.status == "lost")
    names = targets or list(dict.fromkeys((*run.experiments, run.id)[0] for run in lost))
    if not names:
        raise api.InputError("no run is lost; name the experiment or run to resume, as `genretui ls` shows it")

    def queue() -> list[str]:
        return api.resume(
            catalog.store, targets or (), gpus=cards, threads=threads, slurm=slurm, settings=settings or ()
        )

    if run_ids := _start(catalog, names, lambda: with_consent(queue, trust_plugins), None, detach, as_json):
        _report(catalog, run_ids, as_json, were_retrained=True)


def confirm(
    experiment: Annotated[str, typer.Argument(help="An experiment's name.")],
    seeds: Annotated[int, typer.Option(min=2, max=100, metavar="N", help="Seeds that each of the two then has.")] = 5,
    baseline: BaselineOption = "",
    detach: _Detach = False,
    trust_plugins: TrustOption = False,
    as_json: JsonOption = False,
    runs: StoreOption = None,
) -> None:
    """Add seeds to the chosen cell and its baseline only, so that they can get a verdict."""
    from genretui.analysis.tables import tables_of

    catalog = api.Catalog(api.Store.open(runs))

    def queue() -> list[str]:
        return api.confirm(catalog.store, experiment, seeds=seeds, baseline=baseline)

    if not (
        run_ids := _start(catalog, [experiment], lambda: with_consent(queue, trust_plugins), None, detach, as_json)
    ):
        return
    if as_json or not all(run.test for run in catalog.runs_of(run_ids)):
        _report(catalog, run_ids, as_json)
    else:
        comparison = api.compare(
            catalog.store, catalog.runs_of(catalog.select([experiment])), baseline, catalog.damage_in([experiment])
        )
        print_tables([table for table in tables_of(comparison) if table.view == "ranking"])


def watch(targets: OptionalTargets = None, as_json: JsonOption = False, runs: StoreOption = None) -> None:
    """Follow runs again; with no target, the whole queue. Ctrl-C leaves them running."""
    catalog = api.Catalog(api.Store.open(runs))
    queued = dict.fromkeys(job.experiment for job in catalog.jobs)
    run_ids = catalog.select(targets or [n for n in queued if n in catalog.experiments or n in catalog.runs])
    if not run_ids:
        say(f"Nothing is queued or running in {catalog.store.root}.")
    try:
        _follow(catalog, run_ids)
    except KeyboardInterrupt:
        say("The runs go on.")
        raise typer.Exit(130) from None
    _report(catalog, run_ids, as_json)


def _start(
    catalog: api.Catalog,
    targets: Sequence[str],
    queue: Callable[[], list[str]],
    only: Sequence[str] | None,
    detach: bool,
    as_json: bool,
) -> list[str]:
    """Queue runs and follow them to their end. Returns their ids, or none if it has detached from them."""
    try:
        run_ids = queue()
        catalog.refresh()
        if not detach:
            _follow(catalog, run_ids)
    except KeyboardInterrupt:
        say("Stopping…")
        with contextlib.suppress(api.InputError):  # it came before the experiment was stored
            stopped = api.stop(catalog.store, targets, only and set(only))
            say(f"Stopped {counted(len(stopped), 'run')}. To go on: {_command('resume', catalog.store, targets)}")
        raise typer.Exit(130) from None
    if not detach:
        return run_ids
    say(f"To follow it: {_command('watch', catalog.store, targets)}")
    if as_json:
        print_json([api.describe(catalog.store, run) for run in catalog.runs_of(run_ids)])
    return []


def _follow(catalog: api.Catalog, run_ids: Sequence[str]) -> None:
    if any(run.status in ACTIVE for run in catalog.runs_of(run_ids)):
        progress.follow(catalog, dict.fromkeys(run_ids))


def _report(catalog: api.Catalog, run_ids: Sequence[str], as_json: bool, *, were_retrained: bool = False) -> None:
    runs = catalog.runs_of(run_ids)
    print_results(catalog.store, runs, as_json=as_json)
    if len({run.cell for run in runs if run.ranks}) > 1 and runs[0].experiments:
        say(f"To see which differences are real: {_command('compare', catalog.store, runs[0].experiments[-1:])}")
    if missing := len(run_ids) - len(runs):
        say(f"{counted(missing, 'run')} removed or damaged; run the preset again to make them anew.")
    if missing or any(run.status != "finished" or (were_retrained and run.detail) for run in runs):
        raise typer.Exit(1)


def _print_plan(plan: "Plan", finished: set[str], as_json: bool) -> None:
    from genre_engine.cache import budget_bytes, cache_root
    from genre_engine.files import free_bytes
    from genretui.jobs.planner import data_record

    remarks: list[str] = []
    for dataset in plan.datasets:
        sizes = " / ".join(f"{len(dataset.part(split)):,} {split}" for split in ("train", "valid", "test"))
        data, items = "Synthetic data" if dataset.synthetic else "Data", "segments" if dataset.is_leaky else "tracks"
        say(f"{data}: {len(dataset.genres) or 'no'} genres, {sizes} {items}")
        remarks += remarks_on(data_record(dataset))
        remarks += [DRAFT_NOTICE] * (dataset.is_draft and not dataset.synthetic)
    for remark in dict.fromkeys(remarks):
        say(remark)
    audio, features = api.estimate_bytes(plan.runs)
    say(
        f"Disk: about {size_text(audio)} of audio and {size_text(features)} of features in {cache_root()}, "
        f"which has {size_text(free_bytes(cache_root()))} free"
    )
    if audio + features > budget_bytes():
        say(f"That is over the budget of {size_text(budget_bytes())}, so work is redone; raise GENRETUI_CACHE_GB.")
    if as_json:
        print_json([{"id": run.id, "spec": run.spec.settings()} for run in plan.runs])
        return
    runs = [api.Run.planned(run.id, run.spec.settings()) for run in plan.runs]
    differences = Differences(runs)
    rows = ([run.id, "finished" if run.id in finished else "to do", *differences.row(run)] for run in runs)
    print_table(["run", "status", *differences.columns], rows, numbers={"seed", "fold"})
