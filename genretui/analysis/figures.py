"""A comparison's figures, for the report and for a paper."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from genretui.analysis.comparison import Comparison, Ranking
from genretui.analysis.curves import Curves
from genretui.analysis.tables import Table
from genretui.store.runs import RunFolder
from genretui.text import printable

Drawing = Callable[[], Figure]
_BLUE, _GREY, _MOST_ROWS = "#005faf", "#8a8a8a", 30
_STYLE: Any = {
    "text.parse_math": False,  # a name may have dollar signs
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "legend.frameon": False,
}


def _label(text: str, width: int = 70) -> str:
    text = printable(text)
    return text if len(text) <= width else f"{text[: width - 1]}…"


def _gains(ranking: Ranking) -> Figure:
    pairs = [(row, row.gain) for row in ranking.rows if row.gain]
    shown = pairs[:_MOST_ROWS]
    axes = (figure := Figure((8, 1.1 + 0.2 * len(shown)), layout="constrained")).subplots()
    for y, (row, gain) in enumerate(shown):
        colour = _BLUE if row is ranking.headline else _GREY
        axes.plot(100 * np.array(gain.interval), [y, y], color=colour)
        axes.plot(100 * gain.mean, y, "o", color=colour, markersize=4)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(shown)), [_label(row.name) for row, _ in shown])
    axes.set(xlabel="test gain over the baseline, in points, with 95% intervals", ylim=(len(shown) - 0.4, -0.6))
    axes.set_title(f"{len(shown)} of {len(pairs)} cells, best on validation first", loc="left")
    return figure


def _curves(ranking: Ranking) -> Figure:
    figure = Figure((8, 3.2), layout="constrained")
    rows = dict.fromkeys(filter(None, (ranking.headline, ranking.headline.baseline)))
    both = dict(zip(("loss", "accuracy"), figure.subplots(1, 2), strict=True))
    for row, colour in zip(rows, (_BLUE, _GREY), strict=False):
        for name, points in Curves(RunFolder(ranking.exam.store, row.run.id).events).refresh().items():
            split, _, measure = name.partition("_")
            label = f"{split}: {_label(row.name, 50)}" if measure == "loss" else None
            both[measure].plot(*zip(*points, strict=True), "--" if split == "train" else "-", color=colour, label=label)
    for measure, axes in both.items():
        axes.set(xlabel="epoch", ylabel=measure)
    figure.legend(loc="outside lower center", ncols=2)
    figure.suptitle(f"Seed {ranking.headline.run.seed}", x=0.01, ha="left", fontsize=9)
    return figure


def _heat(table: Table) -> Figure:
    rows, columns = table.rows[:60], list(table.numbers)
    shades = np.array([[table.heat.get((y, x), np.nan) for x in columns] for y in range(len(rows))])
    axes = (figure := Figure((4.5 + 0.5 * len(columns), 1.4 + 0.28 * len(rows)), layout="constrained")).subplots()
    axes.imshow(shades, cmap="Blues", vmin=-0.1, vmax=1.1, aspect="auto")
    for (y, x), shade in np.ndenumerate(shades):
        axes.text(x, y, rows[y][columns[x]], ha="center", va="center", color="white" if shade > 0.6 else "black")
    axes.set_xticks(range(len(columns)), [_label(table.header[x]) for x in columns])
    axes.set_yticks(range(len(rows)), [_label(row[0]) for row in rows])
    axes.set_xlabel("\n".join(_label(note) for note in table.after))
    figure.suptitle(textwrap.fill(printable(table.title), 80), fontsize=9)
    return figure


def drawings(comparison: Comparison, tables: Sequence[Table] = ()) -> Iterator[tuple[str, Drawing]]:
    """Each figure's kind, and what draws it. Tables that have heat become heat maps."""
    for ranking in comparison.rankings:
        if any(row.gain for row in ranking.rows):
            yield "gains", partial(_gains, ranking)
        if Curves(RunFolder(comparison.store, ranking.headline.run.id).events).refresh():
            yield "curves", partial(_curves, ranking)
    yield from ((table.view, partial(_heat, table)) for table in tables if table.heat and len(table.numbers) <= 60)


def rendered(draw: Drawing, *formats: str) -> list[bytes]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a browser has its own fonts for them
        figure, contents = draw(), [io.BytesIO() for _ in formats]
        for content, kind in zip(contents, formats, strict=True):
            figure.savefig(content, format=kind, dpi=200)
    return [content.getvalue() for content in contents]
