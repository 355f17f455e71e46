"""`ls`, `show` and `logs`, and the table that a run ends with."""

import contextlib
import statistics
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from genre_engine.training.chance import against_chance
from genretui import api
from genretui.analysis.cells import (
    SCORE_TITLES,
    RankedCell,
    by_data,
    in_ranked_order,
    ranked_cells,
    selection_score,
    tie_notice,
)
from genretui.analysis.differences import Differences, balanced_text, margin_of, score_lines, section_label
from genretui.analysis.query import matching
from genretui.cli.console import (
    JsonOption,
    OptionalTargets,
    StoreOption,
    heading,
    print_json,
    print_table,
    say,
)
from genretui.jobs.logs import log_files
from genretui.store.experiments import Experiment
from genretui.store.index import SECTIONS
from genretui.store.lines import Tail
from genretui.store.runs import remarks_on, scores_in
from genretui.store.summary import ACTIVE, by_experiment
from genretui.text import NO_BETTER, chance_text, counted, interval, percent, printable, printable_lines, with_interval

if TYPE_CHECKING:
    from genretui.analysis.folds import Pooled

_NUMBERS = {"balanced", "chance", "valid", "test", "95%", "test F1", "segments", "left out", "seed", "fold", "tracks"}
_Target = Annotated[str, typer.Argument(metavar="TARGET", help="An experiment's name or a run's id prefix.")]


def _print_runs(runs: Sequence[api.Run], *, title: str = "") -> Differences:
    differences = Differences(runs)
    print(heading(printable(" · ".join(filter(None, [title, *differences.shared.values()])))))
    score = selection_score(runs)
    show_status = bool(title) or any(run.status != "finished" for run in runs)
    rows = []
    for run in runs:
        valid, test = run.valid or {}, run.test or {}
        scores = (
            percent(valid.get(score)),
            percent(test.get("accuracy")),
            margin_of(run),
            balanced_text(test),
            percent(test.get("chance")),
        )
        more = (percent(test.get("macro_f1")), percent(test.get("segment_accuracy")), str(run.left_out or ""))
        settings = (*differences.row(run), " ".join(run.tags))
        rows.append([run.id, run.status * show_status, *scores, *more, *settings])
    valid_title = SCORE_TITLES[score]
    header = ["run", "status", valid_title, "test", "95%", "balanced", "chance", "test F1", "segments", "left out"]
    print_table([*header, *differences.columns, "tags"], rows, {valid_title, *_NUMBERS})
    if any(run.test and not run.test["beats_chance"] for run in runs):
        print(f"! is {NO_BETTER}: these test tracks cannot tell that balanced accuracy from a guesser's.")
    return differences


def _details(runs: Sequence[api.Run]) -> list[str]:
    counts = Counter((run.status, run.detail) for run in runs if run.detail)
    return [f"{counted(count, 'run')} {status}: {detail}" for (status, detail), count in counts.items()]


def _notices(store: api.Store, runs: Sequence[api.Run]) -> list[str]:
    notices = []
    for run in {(run.data, run.fold): run for run in runs if run.status == "finished" or run.valid}.values():
        with contextlib.suppress(api.InputError):
            notices += remarks_on(api.RunFolder(store, run.id).read()["data"])
    return list(dict.fromkeys(notices))


def _print_pools(store: api.Store, pools: Sequence["Pooled"]) -> None:
    differences, rows = Differences([pool.runs[0] for pool in pools]), []
    for pool in pools:
        scores = pool.scores
        figures = (
            percent(scores["accuracy"]),
            interval(scores["accuracy_interval"]),
            balanced_text(scores),
            percent(scores["chance"]),
            percent(scores["macro_f1"]),
        )
        rows.append([pool.split, *figures, f"{scores['count']:,}", *differences.row(pool.runs[0])])
    print("\n" + heading("Out of fold, pooled"))
    print_table(
        ["as", "accuracy", "95%", "balanced", "chance", "F1", "tracks", *differences.columns],
        rows,
        {"accuracy", "F1", *_NUMBERS},
    )
    rivals = [run for pool in pools if pool.split == "test" for run in pool.runs]
    for ranking in api.compare(store, rivals).rankings if len({run.cell for run in rivals}) > 1 else ():
        if len(ranking.rows) > 1:
            test = percent(ranking.headline.test.mean)
            print(
                f"With each fold taking its best cell on validation, the pooled test accuracy is {test}.", ranking.ties
            )


def _print_best(ranked: Sequence[RankedCell], differences: Differences) -> None:
    first, *others = ranked[0].runs
    tests = [run.test for run in ranked[0].runs if run.test]
    means = {
        name: statistics.fmean(test[name] for test in tests) for name in ("accuracy", "balanced_accuracy", "chance")
    }
    test = with_interval(first.test, "accuracy")
    if others:
        test = f"{percent(means['accuracy'])}, the mean of {len(tests)} {'runs' if first.fold else 'seeds'}"
    name = " · ".join(filter(None, differences.cell(first)))
    print(printable(f"Best on validation: {name}. Its test accuracy is {test}."))
    beats_chance = any(test["beats_chance"] for test in tests)
    print(f"It has {chance_text(means | {'beats_chance': beats_chance})}. {tie_notice(ranked)}".rstrip())


def _print_ranking(store: api.Store, runs: Sequence[api.Run], pools: Sequence["Pooled"]) -> None:
    """Of one version of one data set."""
    differences = _print_runs(in_ranked_order(runs))
    if pools:
        _print_pools(store, pools)
    # Where the folds take turns as the test, no cell can be chosen without it.
    if len(ranked := ranked_cells(runs)) > 1 and not any(pool.split == "test" for pool in pools):
        _print_best(ranked, differences)


def print_results(store: api.Store, runs: Sequence[api.Run], *, as_json: bool) -> None:
    """A table for each version of the data, with the best cell on validation first."""
    pools = api.out_of_fold(store, runs) if any(run.fold for run in runs) else []
    in_pools = {run.id: run for pool in pools for run in pool.runs}
    runs = [in_pools.get(run.id, run) for run in runs]  # a pool's folds are one cell, even with weights of their own
    if as_json:
        pooled = {run.id: {"out_of_fold": {"split": p.split} | p.scores} for p in pools for run in p.runs}
        print_json([api.describe(store, run) | pooled.get(run.id, {}) for run in runs])
    else:
        for number, own in enumerate(by_data(runs)):
            print(end="\n" * bool(number))
            _print_ranking(store, own, [pool for pool in pools if pool.runs[0].data == own[0].data])
    hints = [
        f"To build on its weights: --set encoder.weights={r.id}"
        for r in runs
        if r.is_pretraining and r.status == "finished"
    ]
    for line in (*_notices(store, runs), *_details(runs), *hints[:1] * (len(hints) == 1)):
        say(line)
    if failed := [run for run in runs if run.status == "failed"]:
        say(f"For a traceback: genretui logs {failed[0].id}")


def ls(
    targets: OptionalTargets = None,
    query: Annotated[str, typer.Option("--filter", metavar="QUERY", help="Such as 'head=mlp p>0.2'.")] = "",
    as_json: JsonOption = False,
    runs: StoreOption = None,
) -> None:
    """List the runs, by experiment."""
    catalog = api.Catalog(api.Store.open(runs))
    listed = matching(catalog.runs_of(catalog.select(targets) if targets else catalog.runs), query)
    if as_json:
        print_json([api.describe(catalog.store, run) for run in listed])
    else:
        groups = by_experiment(listed, catalog.experiments)
        named = {name: group for name, group in groups.items() if name in (targets or ())}
        for index, (name, group) in enumerate((named if len(named) == len(targets or groups) else groups).items()):
            print(end="\n" if index else "")
            _print_runs(group, title=name)
            for line in _details(group):
                print(printable(line))
        if not listed:
            say("No run matches." if catalog.runs else f"No runs in {catalog.store.root}. Try: genretui run demo")
    for damage in catalog.damaged.values():
        say(f"warning: {damage}")


def show(target: _Target, as_json: JsonOption = False, runs: StoreOption = None) -> None:
    """Show a run's settings and scores, or an experiment's results."""
    catalog = api.Catalog(api.Store.open(runs))
    found = catalog.find(target)
    if isinstance(found, Experiment):
        print_results(catalog.store, catalog.runs_of(found.runs), as_json=as_json)
        for damage in catalog.damage_in([target]):
            say(f"warning: {damage}")
        return
    if found not in catalog.runs:
        raise api.InputError(catalog.damaged[found])
    run, folder = catalog.runs[found], api.RunFolder(catalog.store, found)
    record = folder.read()
    if as_json:
        print_json(record | api.describe(catalog.store, run))
        return
    facts = {
        "run": run.id,
        "status": ": ".join(filter(None, (run.status, run.detail))),
        "experiments": ", ".join(run.experiments),
        "tags": " ".join(run.tags),
        "note": run.note,
        **{section: section_label(run, section) for section in SECTIONS},
        "seed": str(run.seed),
        "fold": str(run.fold or ""),
        "device": f"{record['device']}, encoder in {record['precision']}" if record["device"] else "",
        "kept epoch": str(record["epoch"] or ""),
        "folder": str(folder.path),
        "notices": " ".join(remarks_on(record["data"])),
    }
    for split, scores in (("valid", run.valid), ("test", run.test)):
        if scores:
            facts[split], facts[f"{split} vs. chance"] = score_lines(run, scores)
    degraded = (entry for entry in record["scores"] if entry["condition"] != "clean" and entry["unit"] == "track")
    for number, entry in enumerate(degraded, 1):
        balanced = f"balanced {percent(against_chance(entry['confusion'])['balanced_accuracy'])},"
        facts[f"degraded {number}"] = (
            f"accuracy {with_interval(entry, 'accuracy')}, {balanced} under {entry['condition']}"
        )
    if run.valid and not run.is_leaky:
        counts = " and ".join(f"{scores['count']:,}" for scores in (run.valid, run.test) if scores)
        facts["intervals"] = f"95%, over {counts} tracks"
    print_table(["", ""], [fact for fact in facts.items() if fact[1]])
    if run.test:
        print_genres(record["data"]["genres"], scores_in(record, "test"))


def print_genres(genres: Sequence[str], scores: Mapping[str, Any]) -> None:
    print()
    predicted = [f"→{number}" for number in range(1, len(genres) + 1)]
    header = ["test", "precision", "recall", "F1", *predicted]
    rows = []
    for index, genre in enumerate(genres):
        shares = (percent(scores[name][index]) for name in ("precision", "recall", "f1"))
        rows.append([f"{index + 1:2} {genre}", *shares, *(str(n or "·") for n in scores["confusion"][index])])
    print_table(header, rows, header[1:])
    print("A row's tracks are counted under the number of the genre that was predicted.")


def logs(
    target: _Target,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until it ends.")] = False,
    runs: StoreOption = None,
) -> None:
    """Print a run's log, or the logs of an experiment's workers."""
    catalog = api.Catalog(api.Store.open(runs))
    found, run_ids = catalog.find(target), catalog.select([target])
    tails = [Tail(path) for path in log_files(catalog, found)]
    while True:
        is_over = not follow or not any(run.status in ACTIVE for run in catalog.runs_of(run_ids))
        for line in (line for tail in tails for line in tail.lines()):
            print(printable_lines(line), flush=follow)
        if is_over:
            break
        time.sleep(0.2)
        catalog.refresh()
    for line in _details(catalog.runs_of(run_ids)):
        say(line)
