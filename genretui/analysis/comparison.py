"""Cells ranked by validation, each against its baseline on the test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from genre_engine.errors import InputError
from genretui.analysis.cells import RankedCell, by_data, ranked_cells, tie_notice
from genretui.analysis.differences import Differences
from genretui.analysis.evidence import Evidence, Exam
from genretui.analysis.folds import with_folds_joined
from genretui.analysis.query import matching
from genretui.analysis.statistics import Estimate, Values, estimate, holm, verdict
from genretui.store.index import SECTIONS
from genretui.store.layout import Store
from genretui.store.summary import Run
from genretui.text import counted

NEEDS_SEEDS = "needs seeds"
_AUGMENT = SECTIONS.index("augment")


@dataclass(eq=False)
class Row:
    evidence: Evidence
    labels: Sequence[str]  # the settings that differ
    valid: Values  # for each seed that ranks it
    test: Estimate
    baseline: "Row | None" = None
    gain: Estimate | None = None
    p_value: float | None = None  # Holm-corrected, except for the headline; None where there is no verdict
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
    ties: str = ""  # a sentence, where validation could not tell the best cell from others

    @property
    def gain_score(self) -> str:
        """The test score in which gains are measured."""
        return "balanced_accuracy" if self.score == "balanced_accuracy" else "accuracy"


@dataclass(frozen=True)
class Comparison:
    store: Store
    runs: Sequence[Run]  # the finished classifiers, leaky ones too
    rankings: Sequence[Ranking]
    notices: Sequence[str] = field(default_factory=list)


def compare(store: Store, runs: Sequence[Run], baseline: str = "", damage: Sequence[str] = ()) -> Comparison:
    """`baseline` is a filter; without one, a cell's baseline is its twin with no augmentation.

    `damage` says which runs are missing from `runs` because they are damaged.
    """
    finished = [run for run in with_folds_joined(store, runs) if run.test]
    groups = by_data(run for run in finished if run.ranks)
    asked = asked = {run.cell for run in matching(finished, baseline)} if baseline.strip() else None
    if asked == set() and finished:
        raise InputError(f'no finished run matches the baseline "{baseline}"')
    rankings = [ranking for own in groups if (ranking := _ranking(Exam(store, own[0]), own, asked))]
    ranked = sum(len(row.evidence.runs) for ranking in rankings for row in ranking.rows)
    left_out = {
        "not finished": sum(run.status != "finished" and not run.valid for run in runs),
        "leaky, and never ranked": sum(run.is_leaky for run in finished),
        "waiting for the other folds": sum(map(len, groups)) - ranked,
    }
    notices = [f"{counted(count, 'run')} {why}." for why, count in left_out.items() if count]
    notices += [f"Left out, so the choice may differ: {line}." for line in damage]
    return Comparison(store, finished, rankings, notices)


def _ranking(exam: Exam, runs: Sequence[Run], asked: set[tuple[str, ...]] | None) -> Ranking | None:
    if not (cells := ranked_cells(runs)):
        return None
    groups = exam.groups(next(iter(cells[0].by_seed.values())))
    differences = Differences([run._replace(seed=0, fold=None) for cell in cells for run in cell.runs[:1]])
    rows = {cell: _row(exam, cell, differences.row(cell.runs[0]), groups) for cell in cells}
    _set_baselines([*rows.values()], asked)
    if exam.folded == "test" and len(rows) > 1:
        headline, ties = _chosen_within_folds(rows, groups)
    else:
        headline, ties = rows[cells[0]], tie_notice(cells)
    title, score = " · ".join(differences.shared.values()), cells[0].score
    judge([*rows.values()], headline, groups, headline.evidence.class_weights if score == "balanced_accuracy" else None)
    return Ranking(exam, title, differences.columns, score, [*rows.values()], headline, groups, ties)


def _row(exam: Exam, cell: RankedCell, labels: Sequence[str], groups: NDArray[np.intp]) -> Row:
    evidence = Evidence(exam, cell.by_seed)
    return Row(evidence, labels, np.array(cell.valid()), estimate(evidence.correct, groups))


def _set_baselines(rows: Sequence[Row], asked: set[tuple[str, ...]] | None) -> None:
    if asked is None:
        plain = {row.rest: row for row in reversed(rows) if not row.run.is_augmented}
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


def _chosen_within_folds(rows: Mapping[RankedCell, Row], groups: NDArray[np.intp]) -> tuple[Row, str]:
    """One fold's validation tracks are other folds' test tracks, so each fold must choose for itself.

    Also returns a sentence on any ties.
    """
    first = next(iter(rows))

    def spliced(picks: Sequence[Row], label: str) -> Row | None:
        seeds = sorted(set.intersection(*(set(pick.evidence.by_seed) for pick in picks)))
        by_seed = {seed: [pick.evidence.by_seed[seed][fold] for fold, pick in enumerate(picks)] for seed in seeds}
        return _row(picks[0].evidence.exam, RankedCell(by_seed, seeds, first.score), [label], groups) if seeds else None

    folds = range(len(first.runs) // len(first.by_seed))
    by_fold = [sorted((cell.sort_key(fold), at) for at, cell in enumerate(rows)) for fold in folds]
    picks = [[*rows.values()][ranked[0][1]] for ranked in by_fold]
    tied = sum(ranked[0][0][0] == ranked[1][0][0] for ranked in by_fold)
    ties = f"In {tied} of {len(folds)} folds, cells tie for the best validation score." * bool(tied)
    if len(set(picks)) == 1:
        return picks[0], ties
    if not (chosen := spliced(picks, "each fold's best")):
        raise InputError("the folds' best cells have no seed in common; compare experiments with the same seeds")
    if len(baselines := [pick.baseline for pick in picks if pick.baseline]) == len(picks):
        chosen.baseline = baselines[0] if len(set(baselines)) == 1 else spliced(baselines, "their baselines")
    return chosen, ties


def _paired(one: Evidence, other: Evidence) -> Values:
    """First the seeds that they have in common, since those share their crops, and then the others in order.

    A cell without any randomness is the same for every seed, so one of its seeds stands for all.
    """
    common = one.by_seed.keys() & other.by_seed.keys()
    mine, theirs = (
        cell.correct[np.argsort([seed not in common for seed in cell.by_seed], kind="stable")] for cell in (one, other)
    )
    if one.is_random and other.is_random:
        return np.asarray(mine[: len(theirs)] - theirs[: len(mine)])
    return np.asarray(mine[: None if one.is_random else 1] - theirs[: None if other.is_random else 1])


def judge(rows: Sequence[Row], headline: Row, groups: NDArray[np.intp], weights: Values | None = None) -> None:
    """Test each row against its baseline, in the accuracy under the tracks' `weights`.

    A gain and its interval depend on those two cells alone. The headline was chosen without the test, so it is one
    test, and the other rows are corrected together. One seed cannot show the noise of seeds, and gets no verdict.
    """
    weights = np.ones(len(groups)) if weights is None else weights
    for row in dict.fromkeys([*rows, headline]):
        if (baseline := row.baseline) and baseline is not row:
            differences = _paired(row.evidence, baseline.evidence)
            row.gain = estimate(differences * weights, groups, float(weights.max()))
            is_testable = len(differences) > 1 or not (row.evidence.is_random or baseline.evidence.is_random)
            row.p_value, baseline.verdict = row.gain.p_value if is_testable else None, "baseline"
    others = {row: row.p_value for row in rows if row.p_value is not None and row is not headline}
    for row, p_value in zip(others, holm([*others.values()]) if others else (), strict=True):
        row.p_value = p_value
    for row in (*rows, headline):
        if row.gain:
            row.verdict = NEEDS_SEEDS if row.p_value is None else verdict(row.gain.mean, row.p_value)
