"""A comparison as tables of text, which the terminal, the exports and the report all show."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median

import numpy as np

from genre_engine.sheets import from_cell
from genre_engine.spec.plugins import without_folders
from genre_engine.training.scoring import Counts
from genretui.analysis.cells import SCORE_TITLES, cells_of
from genretui.analysis.comparison import NEEDS_SEEDS, Comparison, Ranking, Row
from genretui.analysis.differences import Differences, label_of
from genretui.analysis.evidence import Evidence, Exam
from genretui.analysis.statistics import Estimate, Values
from genretui.store.layout import Store
from genretui.store.runs import RunFolder
from genretui.store.summary import Run
from genretui.text import NO_BETTER, chance_text, command_for, counted, percent

VIEWS = ("ranking", "heat", "genres", "robustness", "models", "confusion")


@dataclass(frozen=True)
class Table:
    view: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers: range  # the columns that align right
    before: Sequence[str] = ()
    after: Sequence[str] = ()
    heat: Mapping[tuple[int, int], float] = field(default_factory=dict)  # from 0 to 1, by row and column


def points(difference: float) -> str:
    return f"{100 * difference:+.1f}".replace("-0.0", "+0.0").replace("-", "−")


def _gain(gain: Estimate | None) -> tuple[str, str]:
    return (points(gain.mean), " to ".join(map(points, gain.interval))) if gain else ("", "")


def _spread(by_seed: Values) -> str:
    return f"{100 * by_seed.mean():.1f}" + (f" ± {100 * by_seed.std(ddof=1):.1f}" if len(by_seed) > 1 else "")


def _ends(test: Estimate) -> str:
    return "–".join(f"{100 * min(1, max(0, end)):.0f}" for end in test.interval)


def _scaled(values: Mapping[tuple[int, int], float]) -> dict[tuple[int, int], float]:
    low, high = min(values.values(), default=0), max(values.values(), default=0)
    return {place: (value - low) / (high - low) if high > low else 0.5 for place, value in values.items()}


def _around_zero(changes: Mapping[tuple[int, int], float], least: float) -> dict[tuple[int, int], float]:
    """The scale reaches at least this far either way, so that noise looks flat."""
    reach = max(least, *map(abs, changes.values()))
    return {place: 0.5 + change / reach / 2 for place, change in changes.items()}


def headline_of(ranking: Ranking) -> list[str]:
    best, tracks, artists = ranking.headline, len(ranking.groups), int(ranking.groups.max()) + 1
    lines = [f"Chosen on validation: {best.name}. Its test accuracy is {percent(best.test.mean)} ({_ends(best.test)})."]
    if best.gain and best.baseline:
        gain, ends = _gain(best.gain)
        unit = "points of balanced accuracy" if ranking.gain_score == "balanced_accuracy" else "points"
        opening = "No verdict" if best.verdict == NEEDS_SEEDS else best.verdict.capitalize()
        lines.append(f"{opening}: {gain} {unit} ({ends}) against {best.baseline.name}.")
    elif best.baseline and any(row.baseline is best for row in ranking.rows if row is not best):
        lines.append("It is the baseline: nothing beat it on validation.")
    lines += [f"It has {chance_text(best.evidence.test_scores)}.", *filter(None, [ranking.ties])]
    gains = [best.gain] if best.gain and best in ranking.rows else [row.gain for row in ranking.rows if row.gain]
    if gains:
        smallest = median(gain.smallest_gain for gain in gains)
        by = f" by {artists:,} artists" * (artists < tracks)
        lines.append(
            f"The smallest gain that these {tracks:,} test tracks{by} would show, four times in five, "
            f"is {100 * smallest:.1f} points."
        )
    elif len(ranking.rows) > 1:
        lines.append("No cell has a twin without augmentation, so name a baseline to test differences.")
    contender = best if best.gain else next((row for row in ranking.rows if row.gain), best)
    if contender.verdict == NEEDS_SEEDS:
        command = command_for("confirm", *best.run.experiments[-1:] or ["EXPERIMENT"])
        lines.append(f"One seed can't show seed noise, so it gets no verdict. To add seeds: {command}")
    return lines


def _ranking(ranking: Ranking) -> Table:
    rows = [
        [
            *(_spread(row.valid), _spread(row.evidence.correct.mean(1)), _ends(row.test)),
            f"{100 * row.evidence.test_scores['balanced_accuracy']:.1f}" + "!" * _is_guessing(row),
            *(*_gain(row.gain), str(len(row.evidence.by_seed)), row.verdict, *row.labels),
        ]
        for row in ranking.rows
    ]
    notes = [
        f"Ranked by validation. ± is the deviation over seeds, and gain is in points of "
        f"{ranking.gain_score.replace('_', ' ')} over the baseline. "
        f"Chance is {percent(ranking.headline.evidence.test_scores['chance'])}."
        + f" ! is {NO_BETTER}."
        * any(map(_is_guessing, ranking.rows))
    ]
    if any(len(row.valid) < len(row.evidence.by_seed) for row in ranking.rows):
        notes.append("Validation scores are those of the seeds that every cell has.")
    if sum(row.p_value is not None and row is not ranking.headline for row in ranking.rows) > 1:
        notes.append("All verdicts but the headline's are Holm-corrected together; the intervals are not.")
    scores = [f"{SCORE_TITLES[ranking.score]} %", "test %", "95%", "bal. %"]
    header = [*scores, "gain", "95% of gain", "seeds", "verdict", *ranking.columns]
    return Table("ranking", ranking.title, header, rows, range(7), headline_of(ranking), notes)


def _is_guessing(row: Row) -> bool:
    return not row.evidence.test_scores["beats_chance"]


def _family(ranking: Ranking, baseline: Row | None) -> list[Row]:
    return [row for row in ranking.rows if baseline and row.baseline is baseline and row is not baseline]


def _leading_baseline(ranking: Ranking) -> Row | None:
    return next((row.baseline for row in ranking.rows if _family(ranking, row.baseline)), None)


def _tested(ranking: Ranking, row: Row) -> float:
    """The test score in which gains are measured."""
    return row.test.mean if ranking.gain_score == "accuracy" else float(row.evidence.test_scores[ranking.gain_score])


def _heat_maps(ranking: Ranking) -> Iterator[Table]:
    for baseline in dict.fromkeys(row.baseline for row in ranking.rows if row.baseline):
        entries: dict[str, dict[float, Row]] = {}
        for row in _family(ranking, baseline):
            others = [label for column, label in zip(ranking.columns, row.labels, strict=True) if column != "augment"]
            if "p" in (augment := row.run.section("augment")):
                setting = label_of({key: value for key, value in without_folders(augment).items() if key != "p"})
                setting = " · ".join([setting, *filter(None, others)]) if row.rest != baseline.rest else setting
                entries.setdefault(setting, {}).setdefault(augment["p"], row)
        if len(chances := sorted({p for own in entries.values() for p in own})) > 1:
            settings = sorted(entries)
            gains = {
                (y, x): row.gain.mean
                for y, setting in enumerate(settings)
                for x, p in enumerate(chances, 1)
                if (row := entries[setting].get(p)) and row.gain  # type: ignore[assignment]
            }
            rows = [
                [s, *(points(gains[y, x]) if (y, x) in gains else "" for x in range(1, len(chances) + 1))]
                for y, s in enumerate(settings)
            ]
            yield Table(
                "heat",
                f"Test gain over {baseline.name} ({percent(_tested(ranking, baseline))}), by setting and probability",
                ["setting", *(f"p={p:g}" for p in chances)],
                rows,
                range(1, len(chances) + 1),
                heat=_around_zero(gains, max(row.gain.smallest_gain for row in _family(ranking, baseline) if row.gain)),
            )


def _genres(ranking: Ranking) -> Iterator[Table]:
    """Not where the folds are the test: their validation tracks, which choose here, are test tracks too."""
    if ranking.exam.folded == "test" or not (baseline := _leading_baseline(ranking)):
        return
    family, genres, base = _family(ranking, baseline), ranking.exam.genres, baseline.evidence.f1("test")
    valid, test = (np.array([row.evidence.f1(split) for row in family]) for split in ("valid", "test"))
    # The family is in the order of validation, so each effect's first row is its best.
    kinds = [row.run.section("augment").get("kind", "chain") for row in family]
    firsts = [kinds.index(kind) for kind in dict.fromkeys(kinds)][:8]
    changes = {(g, x): float(test[at, g] - base[g]) for x, at in enumerate(firsts, 2) for g in range(len(genres))}
    yield Table(
        "genres",
        f"Change in each genre's test F1 from {baseline.name}",
        ["genre", "F1 %", *(f"({number})" for number in range(1, len(firsts) + 1))],
        [
            [name, f"{100 * base[g]:.1f}", *(points(changes[g, x + 2]) for x in range(len(firsts)))]
            for g, name in enumerate(genres)
        ],
        range(1, len(firsts) + 2),
        after=[f"({number}) {family[at].name}" for number, at in enumerate(firsts, 1)],
        heat=_around_zero(changes, 0.2),
    )
    if len(family) > 1:
        base_valid = baseline.evidence.f1("valid")
        family, valid, test = [baseline, *family], np.vstack([base_valid, valid]), np.vstack([base, test])
        rows = [
            [name, points(valid[at, g] - base_valid[g]), points(test[at, g] - base[g]), family[at].name]
            for g, (name, at) in enumerate(zip(genres, valid.argmax(0), strict=True))
        ]
        note = "Exploratory: each is the best of many on a few validation tracks, and none is tested."
        yield Table(
            "genres",
            "The best setting for each genre",
            ["genre", "valid F1", "test F1", "cell"],
            rows,
            range(1, 3),
            after=[note],
        )


def _robustness(ranking: Ranking) -> Iterator[Table]:
    scores: dict[Row, dict[str, float]] = {}
    for row in (row for row in ranking.rows if "degrade" in row.run.section("score")):
        found: dict[str, list[Counts]] = {}
        for entry in (e for run in row.evidence.runs for e in RunFolder(ranking.exam.store, run.id).read()["scores"]):
            if (entry["split"], entry["unit"]) == ("test", "track"):
                found.setdefault(entry["condition"], []).append(entry["confusion"])
        scores[row] = {name: float(np.trace(total := np.sum(own, 0)) / total.sum()) for name, own in found.items()}
    if names := list(dict.fromkeys(name for own in scores.values() for name in own)):
        values = {(y, x): own[n] for y, own in enumerate(scores.values()) for x, n in enumerate(names, 1) if n in own}
        yield Table(
            "robustness",
            "Test accuracy, trained with × tested under",
            ["trained with", "clean", *(f"({number})" for number in range(1, len(names)))],
            [[row.name, *(percent(own.get(name)) for name in names)] for row, own in scores.items()],
            range(1, len(names) + 1),
            after=[f"({number}) {name}" for number, name in enumerate(names[1:], 1)],
            heat=_scaled(values),
        )


def _only(run: Run, kept: slice) -> Run:
    """For a label of just those sections."""
    parts, keys = ["{}"] * len(run.parts), [""] * len(run.parts)
    parts[kept], keys[kept] = run.parts[kept], run.cell[kept]
    data = run if kept.start is None else run._replace(data="", caveats=())
    return data._replace(parts=parts, keys=" ".join(keys), seed=0, fold=None)


def _models(comparison: Comparison) -> Iterator[Table]:
    """Each entry is one cell's own score, so nothing is chosen here.

    A model stands for its cells without augmentation. One that has none is listed with each of its augmentations.
    """
    cells = [(row.run, row.test.mean, row.evidence.test_scores) for one in comparison.rankings for row in one.rows]
    for leaky in cells_of(run for run in comparison.runs if run.is_leaky):
        scores = {name: leaky.mean("test", name) or 0 for name in ("balanced_accuracy", "chance")}
        cells.append((leaky.runs[0], leaky.mean("test") or 0, scores))
    plain = {run.cell[:3] for run, _, _ in cells if not run.is_augmented}
    if not (cells := [cell for cell in cells if not cell[0].is_augmented or cell[0].cell[:3] not in plain]):
        return
    as_data = {run.data: _only(run, slice(1)) for run, _, _ in cells}
    data, models = Differences(list(as_data.values())), Differences([_only(run, slice(1, 6)) for run, _, _ in cells])
    columns = {key: " ".join(data.row(run)) or data.shared["dataset"] for key, run in as_data.items()}
    found: dict[str, dict[str, str]] = {}
    for run, accuracy, scores in cells:
        model = " · ".join(filter(None, models.row(_only(run, slice(1, 6))))) or " · ".join(models.shared.values())
        found.setdefault(model, {})[run.data] = f"{percent(accuracy)} ({100 * scores['balanced_accuracy']:.1f})"
    if len(found) > 1 or len(columns) > 1 or any(run.is_leaky for run in comparison.runs):
        chances = {run.data: percent(scores["chance"]) for run, _, scores in cells}
        rows = [[model, *(own.get(key, "") for key in columns)] for model, own in sorted(found.items())]
        notes = ["Each column has its own test set."] * (len(columns) > 1)
        notes += [f"The augmentation of every row is {models.shared['augment']}."] if "augment" in models.shared else []
        header, title = ["model", *columns.values()], "Test accuracy (and balanced accuracy), model × data set"
        yield Table("models", title, header, [*rows, ["chance", *chances.values()]], range(1, len(header)), after=notes)


def confusion_table(title: str, genres: Sequence[str], matrix: Counts) -> Table:
    shares = matrix / np.maximum(1, matrix.sum(1, keepdims=True))
    return Table(
        "confusion",
        title,
        ["true genre", *(f"→{number}" for number in range(1, len(genres) + 1))],
        [[f"{y + 1} {genre}", *(str(count or "·") for count in matrix[y])] for y, genre in enumerate(genres)],
        range(1, len(genres) + 1),
        heat={(y, x + 1): float(share) for (y, x), share in np.ndenumerate(shares) if share},
    )


def two_runs(store: Store, first: Run, second: Run) -> list[Table]:
    """Their test confusion matrices, and the tracks on which they disagree."""
    names, tables = Differences([first, second]), []
    exams = [Exam(store, run) for run in (first, second)]
    for run, exam in zip((first, second), exams, strict=True):
        matrix = Evidence(exam, {0: [run]}).confusion("test")
        tables.append(confusion_table(f"Test confusion of {run.id}: {names.name(run)}", exam.genres, matrix))
    one, other = exams[0].answers(first)["test"], exams[1].answers(second)["test"]
    if first.data == second.data and one.tracks == other.tracks:
        genres, apart = exams[0].genres, np.flatnonzero(one.predicted != other.predicted).tolist()
        rows = [
            [*(genres[own[at]] for own in (one.labels, one.predicted, other.predicted)), from_cell(one.tracks[at])]
            for at in apart
        ]
        right = [int((own.predicted == own.labels)[apart].sum()) for own in (one, other)]
        title = f"They disagree on {len(apart):,} of {len(one.tracks):,} test tracks"
        note = f"{first.id} is right on {right[0]:,} of these, and {second.id} on {right[1]:,}."
        tables.append(Table("confusion", title, ["true", first.id, second.id, "track"], rows, range(0), [note]))
    return tables


def tables_of(comparison: Comparison) -> list[Table]:
    tables: list[Table] = []
    for ranking in comparison.rankings:
        tables += [_ranking(ranking), *_heat_maps(ranking), *_genres(ranking), *_robustness(ranking)]
        for row in dict.fromkeys(filter(None, (ranking.headline, ranking.headline.baseline))):
            title = f"Test confusion of {row.name}, over {counted(len(row.evidence.runs), 'run')}"
            tables += [confusion_table(title, ranking.exam.genres, row.evidence.confusion("test"))] * (
                len(comparison.runs) != 2
            )
    if len(comparison.runs) == 2:
        tables += two_runs(comparison.store, *comparison.runs)
    return sorted([*tables, *_models(comparison)], key=lambda table: VIEWS.index(table.view))
