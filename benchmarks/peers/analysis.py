"""A store's ranking and report by pandas, SciPy and Matplotlib, from the runs' own files."""

import io
import json
from pathlib import Path

import pandas
from scipy import stats

from benchmarks.timing import warm


def _ranking(store: str) -> pandas.DataFrame:
    runs, correct = [], []
    for file in Path(store).glob("*/run.json"):
        spec = json.loads(file.read_bytes())["spec"]
        answers = pandas.read_csv(file.with_name("predictions.csv"), usecols=["split", "label", "predicted"])
        right, is_test = (answers["label"] == answers["predicted"]).to_numpy(), (answers["split"] == "test").to_numpy()
        runs.append((spec["head"]["kind"], " ".join(map(str, spec["augment"].values())), right[~is_test].mean()))
        correct.append(right[is_test])
    table = pandas.DataFrame(runs, columns=["head", "augment", "valid"])
    by_track = pandas.DataFrame(correct).groupby([table["head"], table["augment"]]).mean()
    cells = table.groupby(["head", "augment"])["valid"].agg(["mean", "std"])
    gains = by_track.to_numpy() - by_track.loc[[(head, "none") for head, _ in by_track.index]].to_numpy()
    cells = cells.assign(test=by_track.mean(axis=1), gain=gains.mean(1), error=stats.sem(gains, 1))
    return cells.assign(p=stats.ttest_1samp(gains, 0, axis=1).pvalue).sort_values("mean", ascending=False)


def compare(store: str) -> str:
    return _ranking(store).to_string()


def report(store: str, page: str) -> None:
    from matplotlib.figure import Figure

    best, drawing = (cells := _ranking(store)).head(30), io.StringIO()
    axes = (figure := Figure((8, 7), layout="constrained")).subplots()
    axes.errorbar(best["gain"], [" ".join(cell) for cell in best.index], xerr=2 * best["error"], fmt="o")
    figure.savefig(drawing, format="svg")
    Path(page).write_text(drawing.getvalue() + cells.to_html())


def warm_seconds(store: str, page: str) -> tuple[float, float]:
    return warm(lambda: compare(store), 0), warm(lambda: report(store, page), 0)
