"""What can be done. The CLI and the TUI call this, and so can a script:

    from genretui import api

    for run in api.run(api.load_preset("demo", ["head.kind=svm"])):
        print(run.id, run.test["accuracy"])

Bad input raises `InputError`. Names load on first use, so that listing runs never waits for the spec models.
"""

import copy
import importlib
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from genre_engine.errors import InputError
from genretui.jobs.catalog import Catalog
from genretui.jobs.control import Removal, plan_removal, remove, stop, tag
from genretui.store.layout import Store
from genretui.store.runs import RunFolder
from genretui.store.summary import ACTIVE, Run

if TYPE_CHECKING:
    import pandas

    from genre_engine.datasets.check import check_data
    from genre_engine.spec.preset import Preset
    from genretui.analysis.comparison import compare
    from genretui.analysis.folds import out_of_fold
    from genretui.audition.session import Audition
    from genretui.builtin import builtin_presets
    from genretui.confirmation import confirm
    from genretui.doctor import examine
    from genretui.jobs.evaluation import evaluate
    from genretui.jobs.planner import Plan, plan
    from genretui.jobs.predictor import Predictor
    from genretui.jobs.speeds import estimate_bytes, estimate_seconds
    from genretui.jobs.submit import resume, submit
    from genretui.reporting import write_figures, write_report
    from genretui.store.trust import UntrustedCode, require_trusted_preset

__all__ = [
    "Audition",
    "Catalog",
    "InputError",
    "Plan",
    "Predictor",
    "Preset",
    "Removal",
    "Run",
    "RunFolder",
    "Store",
    "UntrustedCode",
    "builtin_presets",
    "check_data",
    "compare",
    "confirm",
    "describe",
    "estimate_bytes",
    "estimate_seconds",
    "evaluate",
    "examine",
    "follow",
    "load_preset",
    "out_of_fold",
    "plan",
    "plan_removal",
    "preset_of",
    "remove",
    "require_trusted_preset",
    "results",
    "resume",
    "run",
    "stop",
    "submit",
    "tag",
    "write_figures",
    "write_report",
]
_HOMES = {
    "compare": "genretui.analysis.comparison",
    "confirm": "genretui.confirmation",
    "UntrustedCode": "genretui.store.trust",
    "require_trusted_preset": "genretui.store.trust",
    "Predictor": "genretui.jobs.predictor",
    "evaluate": "genretui.jobs.evaluation",
    "write_report": "genretui.reporting",
    "write_figures": "genretui.reporting",
    "Audition": "genretui.audition.session",
    "Plan": "genretui.jobs.planner",
    "Preset": "genre_engine.spec.preset",
    "builtin_presets": "genretui.builtin",
    "estimate_bytes": "genretui.jobs.speeds",
    "out_of_fold": "genretui.analysis.folds",
    "check_data": "genre_engine.datasets.check",
    "estimate_seconds": "genretui.jobs.speeds",
    "examine": "genretui.doctor",
    "plan": "genretui.jobs.planner",
    "resume": "genretui.jobs.submit",
    "submit": "genretui.jobs.submit",
}
_POLL_SECONDS = 0.2
_WORKER_EXIT_SECONDS = 5

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(name)
        return getattr(importlib.import_module(_HOMES[name]), name)


def load_preset(name: str | Path, settings: Sequence[str] = ()) -> "Preset":
    """A preset file or a built-in preset, after `KEY=VALUE` settings."""
    from genretui.builtin import find_preset

    return find_preset(name).with_settings(settings)


def preset_of(run: Run) -> "Preset":
    """The preset that makes just this run, with its other folds."""
    from genre_engine.spec.preset import Preset

    settings = copy.deepcopy(run.spec)
    settings.pop("fold", None)
    return Preset({"name": f"from-{run.id[:6]}", "seeds": [settings.pop("seed")], **settings}, f"run {run.id}")


def follow(catalog: Catalog, run_ids: Collection[str]) -> Iterator[list[Run]]:
    """The runs, several times a second, until none is queued or running and their workers have ended."""
    while True:
        catalog.refresh()
        runs = catalog.runs_of(run_ids)
        yield runs
        if not any(run.status in ACTIVE for run in runs):
            break
        time.sleep(_POLL_SECONDS)
    deadline = time.monotonic() + _WORKER_EXIT_SECONDS
    while time.monotonic() < deadline and any(job.alive and job.runs.issubset(run_ids) for job in catalog.jobs):
        time.sleep(0.02)
        catalog.refresh()


def run(
    preset: "Preset",
    store: Store | None = None,
    *,
    gpus: int | None = None,
    threads: int = 0,
    fresh: bool = False,
    slurm: bool = False,
) -> list[Run]:
    """Queue a preset's missing runs, wait, and return all of its runs."""
    from genretui.jobs.planner import plan
    from genretui.jobs.submit import submit

    store = store or Store.open()
    planned = plan(preset, store)
    submit(store, planned, gpus=gpus, threads=threads, fresh=fresh, slurm=slurm)
    catalog = Catalog(store)
    for _ in follow(catalog, planned.ids):
        pass
    return catalog.runs_of(planned.ids)


def results(*targets: str, store: Store | None = None) -> "pandas.DataFrame":
    """A row for each run of these experiments, or of the store. Columns are such as "head.kind" and "test.accuracy"."""
    import pandas

    catalog = Catalog(store or Store.open())
    runs = [
        describe(catalog.store, run) for run in catalog.runs_of(catalog.select(targets) if targets else catalog.runs)
    ]
    flat = [{**run.pop("spec"), **{key: value for key, value in run.items() if value is not None}} for run in runs]
    return pandas.json_normalize(flat).set_index("id") if flat else pandas.DataFrame()


def describe(store: Store, run: Run) -> dict[str, Any]:
    """A run as `--json` prints it."""
    scores = {"valid": run.valid, "test": run.test} if run.status == "finished" or run.valid else {}
    return {
        "id": run.id,
        "experiments": list(run.experiments),
        "status": run.status,
        "detail": run.detail,
        "path": f"{store.root}/{run.id}",
        "spec": run.spec,
        "leaky": run.is_leaky,
        "caveats": list(run.caveats),
        "data_version": run.data_version,
        "left_out": run.left_out,
        "tags": list(run.tags),
        "note": run.note,
        **scores,
    }
