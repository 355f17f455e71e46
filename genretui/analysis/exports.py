"""Tables for other programs. Whatever users named things stays text in each."""

import re
from collections.abc import Sequence
from typing import Any

from genre_engine.sheets import to_csv
from genretui.analysis.comparison import Comparison, Ranking, Row
from genretui.analysis.statistics import Values
from genretui.analysis.tables import Table, headline_of
from genretui.text import printable

_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$#!@]|(?<=\w):(?=//)|(?<=www)\.|^[-+=]")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "{}$&#_%"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "–": "--"}
    | {"±": r"$\pm$", "−": "$-$", "·": r"$\cdot$", "×": r"$\times$", "→": r"$\to$"}
)


def _deviation(by_seed: Values) -> float | None:
    return float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None


def _figures(ranking: Ranking, row: Row) -> dict[str, Any]:
    low, high = row.gain.interval if row.gain else (None, None)
    return {
        "seeds": len(row.evidence.by_seed),
        f"valid_{ranking.score}": float(row.valid.mean()),
        "valid_deviation": _deviation(row.valid),
        "test_accuracy": row.test.mean,
        "test_deviation": _deviation(row.evidence.correct.mean(1)),
        "test_low": max(0, row.test.interval[0]),
        "test_high": min(1, row.test.interval[1]),
        "test_balanced_accuracy": row.evidence.test_scores["balanced_accuracy"],
        "chance": row.evidence.test_scores["chance"],
        "beats_chance": row.evidence.test_scores["beats_chance"],
        "baseline": row.baseline and row.baseline.name,
        "gain": row.gain and row.gain.mean,
        "gain_low": low,
        "gain_high": high,
        "p_value": row.p_value,
        "smallest_gain": row.gain and row.gain.smallest_gain,
        "verdict": row.verdict,
    }


def _record(ranking: Ranking, row: Row) -> dict[str, Any]:
    spec = {key: value for key, value in row.run.spec.items() if key not in ("seed", "fold")}
    runs = [run.id for run in row.evidence.runs]
    return {"cell": row.name, "spec": spec if row in ranking.rows else None, "runs": runs, **_figures(ranking, row)}


def as_json(comparison: Comparison, tables: Sequence[Table]) -> dict[str, Any]:
    rankings = [
        {
            "title": ranking.title,
            "data": ranking.exam.data,
            "caveats": sorted({caveat for row in ranking.rows for caveat in row.run.caveats}),
            "gain_score": ranking.gain_score,
            "summary": headline_of(ranking),
            "headline": _record(ranking, ranking.headline),
            "cells": [_record(ranking, row) for row in ranking.rows],
        }
        for ranking in comparison.rankings
    ]
    others = [
        {"view": t.view, "title": t.title, "header": t.header, "rows": t.rows, "notes": [*t.before, *t.after]}
        for t in tables
        if t.view != "ranking"
    ]
    return {"rankings": rankings, "tables": others, "notices": comparison.notices}


def _with_numbers(table: Table, row: Sequence[str]) -> list[str | float]:
    plain = [cell.replace("−", "-").replace("·", "0").removesuffix("%") for cell in row]
    is_number = [x in table.numbers and re.fullmatch(r"[-+]?[\d.]+", cell) for x, cell in enumerate(plain)]
    return [float(plain[x]) if is_number[x] else cell for x, cell in enumerate(row)]


def as_csv(comparison: Comparison, tables: Sequence[Table]) -> str:
    """The rankings with their figures as fractions; or, without those, the tables one under another."""
    if not any(table.view == "ranking" for table in tables):
        return "\r\n".join(
            to_csv([table.header, *(_with_numbers(table, row) for row in table.rows)]) for table in tables
        )
    records = [
        {"data": ranking.headline.run.data_version, "shared": ranking.title}
        | dict(zip(ranking.columns, row.labels, strict=True))
        | _figures(ranking, row)
        for ranking in comparison.rankings
        for row in ranking.rows
    ]
    header = list(dict.fromkeys(key for record in records for key in record))
    rows = ([printable(v) if isinstance(v := record.get(key), str) else v for key in header] for record in records)
    return to_csv([header, *rows])


def as_markdown(tables: Sequence[Table]) -> str:
    def text(words: str) -> str:
        return _MARKDOWN.sub(lambda sign: f"\\{sign[0]}", printable(words))

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(cell if re.fullmatch(r'[-+−0-9.to ]+', cell) else text(cell) for cell in cells)} |"

    blocks = []
    for table in tables:
        rule = f"| {' | '.join('---:' if at in table.numbers else '---' for at in range(len(table.header)))} |"
        grid = "\n".join([line(table.header), rule, *map(line, table.rows)])
        blocks += [f"### {text(table.title)}", *map(text, table.before), grid, *map(text, table.after)]
    return "\n\n".join(blocks) + "\n"


def as_latex(tables: Sequence[Table]) -> str:
    """It needs the package booktabs. With graphicx too, a table that is wider than the text shrinks to fit."""

    def text(words: str) -> str:
        return printable(words).translate(_LATEX)

    def line(cells: Sequence[str]) -> str:
        return "  " + " & ".join(map(text, cells)) + r" \\"

    lines = []
    for table in tables:
        caption = text(" ".join([f"{table.title}.", *table.before, *table.after]))
        alignment = "".join("r" if at in table.numbers else "l" for at in range(len(table.header)))
        lines += [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{caption}}}",
            r"\providecommand{\resizebox}[3]{#3}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
        ]
        lines += [r"  \toprule", line(table.header), r"  \midrule", *map(line, table.rows), r"  \bottomrule"]
        lines += [r"\end{tabular}}", r"\end{table}", ""]
    return "\n".join(lines)
