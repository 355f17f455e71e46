"""What a draft amounts to: its problems, its data, its cells and its cost."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from genre_engine.datasets import load_dataset
from genre_engine.datasets.tracks import SPLITS, Dataset
from genre_engine.errors import cause_of
from genre_engine.spec.base import Table
from genre_engine.spec.datasets import DatasetSpec
from genre_engine.spec.grid import expand_section, size_of
from genre_engine.spec.problems import PresetError, Problem
from genre_engine.spec.run import RunSpec
from genretui import api
from genretui.analysis.differences import Differences
from genretui.jobs.planner import data_record, plan_runs
from genretui.store.runs import remarks_on
from genretui.text import DRAFT_NOTICE
from genretui.tui.widgets.lines import Line, fitted, width_of, wrapped


@dataclass(frozen=True)
class GridCell:
    name: str
    spec: RunSpec
    dataset: Dataset
    ids: list[str]


@dataclass
class Review:
    table: Table
    size: tuple[int, int]  # cells and runs
    problems: list[Problem] = field(default_factory=list)
    datasets: list[Dataset] = field(default_factory=list)
    plan: api.Plan | None = None
    cells: list[GridCell] = field(default_factory=list)


def review(table: Table, store: api.Store) -> Review:
    """Slow the first time that it meets a data set, whose files it digests."""
    preset = api.Preset({k: v for k, v in table.items() if v or k != "variant"}, "the design").anchored(Path.cwd())
    found = Review(table, size_of(preset.table))
    loaded: dict[DatasetSpec, Dataset] = {}
    for index, alternative in enumerate(preset.table["dataset"]):
        try:
            loaded |= {spec: load_dataset(spec) for spec in expand_section("dataset", alternative, "")}
        except PresetError:
            continue  # reported with the rest
        except api.InputError as error:
            found.problems.append(Problem(f"dataset[{index}].path", cause_of(error)))
    found.datasets = list({dataset.digest: dataset for dataset in loaded.values()}.values())
    try:
        specs = preset.runs()
        if not found.problems:
            found.plan = api.Plan(preset, plan_runs(specs, store, {spec: d.listing for spec, d in loaded.items()}))
            found.cells = _cells(found.plan)
            found.size = len(found.cells), len(found.plan.runs)
    except PresetError as error:
        found.problems += error.problems
    except (api.InputError, OSError) as error:
        found.problems.append(Problem("", cause_of(error)))
    return found


def _cells(plan: api.Plan) -> list[GridCell]:
    runs = [api.Run.planned(run.id, run.spec.settings() | {"seed": 0, "fold": None}) for run in plan.runs]
    differences = Differences(runs, short=True)
    cells: dict[tuple[str, ...], GridCell] = {}
    for run, planned in zip(runs, plan.runs, strict=True):
        cell = GridCell(differences.name(run), planned.spec, planned.dataset, [])
        cells.setdefault(tuple(run.parts), cell).ids.append(run.id)
    return list(cells.values())


def data_lines(datasets: Sequence[Dataset], width: int) -> list[Line]:
    """Tracks for each genre and split."""
    lines: list[Line] = []
    for dataset in datasets:
        counts = Counter((track.genre, track.split) for track in dataset.tracks)
        title = "synthetic" if dataset.synthetic else "segments" if dataset.is_leaky else "tracks"
        title = "fold 1" if dataset.folded else title
        column = min(width - 18, width_of([title, *dataset.genres]))
        lines.append([(fitted(title, column), "bold"), ("".join(f"{split:>6}" for split in SPLITS), "muted")])
        lines.append([(fitted("all", column) + "".join(f"{len(dataset.part(s)):6}" for s in SPLITS), "accent")])
        lines += [[(fitted(g, column) + "".join(f"{counts[g, s]:6}" for s in SPLITS), "")] for g in dataset.genres]
        lines += [line for remark in remarks_on(data_record(dataset)) for line in wrapped(remark, width, "warn")]
        if dataset.is_draft and not dataset.synthetic:
            lines += wrapped(f"{DRAFT_NOTICE} Press d to check it now.", width, "muted")
    return lines
