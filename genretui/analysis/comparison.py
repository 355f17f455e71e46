"""Cells ranked by validation, each against its baseline on the test."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from genre_engine.errors import InputError
from genretui.analysis.cells import cells_of, selection_score
from genretui.analysis.differences import Differences
from genretui.analysis.evidence import Evidence, Exam, evidence_of
from genretui.analysis.folds import with_folds_joined
from genretui.analysis.query import matching
from genretui.analysis.statistics import Estimate, Values, estimate, holm, shared_noise, verdict
from genretui.store.index import SECTIONS
from genretui.store.layout import Store
from genretui.store.summary import Run
from genretui.text import counted

_AUGMENT = SECTIONS.index("augment")


@dataclass(eq=False)
class Row:
    evidence: Evidence
    labels: Sequence[str]  # the settings that differ
    valid: Values  # by seed
    test: Estimate
    baseline: "Row | None" = None
    gain: Estimate | None = None
    p_value: float = 1  # Holm-corrected, except for the headline
    verdict: str = ""

    @property
    def run(self) -> Run:
        return self.evidence.runs[0]

    @property
    def rest(self) -> tuple[str, ...]:
        """All that decides it but its augmentation."""
        return (*self.run.cell[:_AUGMENT], *self.run.cell[_AUGMENT + 1 :])

    @property
    def name(self) -> str:
        return " · ".join(filter(None, self.labels)) or "the only cell"


@dataclass(frozen=True)
class Ranking:
    """The cells that were scored on one data set, best on validation first."""

    exam: Exam
    title: str
    columns: Sequence[str]
    score: str  # the validation score that ranks
    rows: Sequence[Row]
    headline: Row
    groups: NDArray[np.intp]


@dataclass(frozen=True)
class Comparison:
    store: Store
    runs: Sequence[Run]  # the finished classifiers, leaky ones too
    rankings: Sequence[Ranking]
    notices: Sequence[str] = field(default_factory=list)


def compare(store: Store, runs: Sequence[Run], baseline: str = "") -> Comparison:
    """`baseline` is a filter; without one, a cell's baseline is its twin with no augmentation."""
    finished = [run for run in with_folds_joined(store, runs) if run.status == "finished" and not run.is_pretraining]
    by_data: dict[str, list[Run]] = {}
    for run in (run for run in finished if run.ranks):
        by_data.setdefault(run.data, []).append(run)
    asked = {run.cell for run in matching(finished, baseline)} if baseline.strip() else None
    if asked == set() and finished:
        raise InputError(f'no finished run matches the baseline "{baseline}"')
    rankings = [ranking for own in by_data.values() if (ranking := _ranking(Exam(store, own[0]), own, asked))]
    ranked = sum(len(row.evidence.runs) for ranking in rankings for row in ranking.rows)
    left_out = {
        "not finished": sum(run.status != "finished" for run in runs),
        "leaky, and never ranked": sum(run.is_leaky for run in finished),
        "waiting for the other folds": sum(map(len, by_data.values())) - ranked,
    }
    notices = [f"{counted(count, 'run')} {why}." for why, count in left_out.items() if count]
    return Comparison(store, finished, rankings, notices)


def _ranking(exam: Exam, runs: Sequence[Run], asked: set[tuple[str, ...]] | None) -> Ranking | None:
    cells = [evidence for cell in cells_of(runs) if (evidence := evidence_of(exam, cell.runs))]
    if not cells:
        return None
    score, groups = selection_score(runs), exam.groups(cells[0].correct.shape[1])
    differences = Differences([cell.runs[0]._replace(seed=0, fold=None) for cell in cells])
    rows = [Row(one, differences.row(one.runs[0]), one.valid(score), estimate(one.correct, groups)) for one in cells]
    rows.sort(key=lambda row: -round(row.valid.mean(), 12))
    _set_baselines(rows, asked)
    headline = _chosen_within_folds(rows, score, groups) if exam.folded == "test" and len(rows) > 1 else rows[0]
    judge(rows, headline, groups)
    return Ranking(exam, " · ".join(differences.shared.values()), differences.columns, score, rows, headline, groups)


def _set_baselines(rows: Sequence[Row], asked: set[tuple[str, ...]] | None) -> None:
    if asked is None:
        plain = {row.rest: row for row in reversed(rows) if row.run.section("augment").get("kind") == "none"}
        for row in rows:
            row.baseline = plain.get(row.rest)
        return
    candidates = [row for row in rows if row.run.cell in asked]
    for row in rows if candidates else ():
        distances = [sum(a != b for a, b in zip(row.run.cell, other.run.cell, strict=True)) for other in candidates]
        nearest = [other for other, distance in zip(candidates, distances, strict=True) if distance == min(distances)]
        if len(nearest) > 1:
            raise InputError(
                f"the baseline of {row.name} could be {nearest[0].name} or {nearest[1].name}; narrow the filter"
            )
        row.baseline = nearest[0]


def _chosen_within_folds(rows: Sequence[Row], score: str, groups: NDArray[np.intp]) -> Row:
    """One fold's validation tracks are other folds' test tracks, so each fold must choose for itself."""

    def in_fold(row: Row, fold: int) -> float:
        return float(np.mean([(runs[fold].valid or {})[score] for runs in row.evidence.by_seed.values()]))

    def spliced(picks: Sequence[Row], label: str) -> Row | None:
        seeds = sorted(set.intersection(*(set(pick.evidence.by_seed) for pick in picks)))
        one = Evidence(exam, {s: [pick.evidence.by_seed[s][fold] for fold, pick in enumerate(picks)] for s in seeds})
        return Row(one, [label], one.valid(score), estimate(one.correct, groups)) if seeds else None

    exam = rows[0].evidence.exam
    picks = [max(rows, key=lambda row: in_fold(row, fold)) for fold in range(len(exam.folds))]
    if len(set(picks)) == 1:
        return picks[0]
    if not (chosen := spliced(picks, "each fold's best")):
        raise InputError("the folds' best cells have no seed in common; compare experiments with the same seeds")
    if len(baselines := [pick.baseline for pick in picks if pick.baseline]) == len(picks):
        chosen.baseline = baselines[0] if len(set(baselines)) == 1 else spliced(baselines, "their baselines")
    return chosen


def _paired(one: Evidence, other: Evidence) -> Values:
    """First the seeds that they have in common, since those share their crops, and then the others in order."""
    common = one.by_seed.keys() & other.by_seed.keys()
    mine, theirs = (
        cell.correct[np.argsort([seed not in common for seed in cell.by_seed], kind="stable")] for cell in (one, other)
    )
    return np.asarray(mine[: len(theirs)] - theirs[: len(mine)])


def judge(rows: Sequence[Row], headline: Row, groups: NDArray[np.intp]) -> None:
    """The headline was chosen without the test, so it is one test. The other rows are corrected together."""
    families: dict[Row, list[Row]] = {}
    for row in dict.fromkeys([*rows, headline]):
        if row.baseline and row.baseline is not row:
            families.setdefault(row.baseline, []).append(row)
    for baseline, family in families.items():
        baseline.verdict = "baseline"
        alike = [row for row in (baseline, *family) if row.evidence.by_seed.keys() == baseline.evidence.by_seed.keys()]
        noise = shared_noise(np.array([row.evidence.correct.mean(1) for row in alike]))
        for row in family:
            row.gain = estimate(_paired(row.evidence, baseline.evidence), groups, noise)
            row.p_value = row.gain.p_value
    others = [row for row in rows if row.gain and row is not headline]
    for row, p_value in zip(others, holm([row.p_value for row in others]) if others else (), strict=True):
        row.p_value = p_value
    for row in (*others, headline):
        row.verdict = verdict(row.gain.mean, row.p_value) if row.gain else row.verdict
