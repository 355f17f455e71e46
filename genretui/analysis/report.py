"""A comparison as one HTML file that loads nothing and runs nothing."""

import base64
import contextlib
import html
import time
from collections.abc import Iterator, Sequence

from genretui.analysis.comparison import Comparison
from genretui.analysis.figures import drawings, rendered
from genretui.analysis.tables import Table
from genretui.store.experiments import preset_file
from genretui.store.runs import RunFolder, remarks_on
from genretui.text import counted, printable, printable_lines

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #262626; max-width: 76em; margin: 2em auto; padding: 0 1.5em }
h1 { margin-bottom: 0 } h2 { margin-top: 2em; border-bottom: 1px solid #dadada }
h3 { font-size: 1em; margin: 1.6em 0 .4em }
.lead { font-size: 1.15em; margin: .2em 0 } .note { color: #626262; margin: .2em 0; font-size: .9em }
.scroll { overflow-x: auto; margin: .6em 0 } table { border-collapse: collapse; font-size: .9em }
th, td { padding: .15em .6em; text-align: left; white-space: nowrap } th { border-bottom: 1px solid #8a8a8a }
.number { text-align: right; font-variant-numeric: tabular-nums } tbody tr:hover { background: #f3f3f3 }
img { width: 52em; max-width: 100% } pre { background: #f3f3f3; padding: 1em; overflow-x: auto } audio { height: 2em }
"""
_POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"
_HEADINGS = {
    "ranking": "Ranking",
    "heat": "Settings and probabilities",
    "genres": "Genres",
    "robustness": "Robustness",
    "models": "Models and data sets",
    "confusion": "Confusion",
}


def _text(words: str) -> str:
    return html.escape(printable(words))


def _address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _paragraphs(lines: Sequence[str], look: str) -> str:
    return "".join(f'<p class="{look}">{_text(line)}</p>' for line in lines)


def _table(table: Table) -> str:
    def cell(tag: str, y: int, x: int, words: str) -> str:
        shade = f' style="background: rgb(0 135 215 / {0.6 * table.heat[y, x]:.2f})"' if (y, x) in table.heat else ""
        look = ' class="number"' * (x in table.numbers)
        return f"<{tag}{look}{shade}>{_text(words)}</{tag}>"

    columns = [x for x in range(len(table.header)) if any(row[x] for row in table.rows)]
    head = "".join(cell("th", -1, x, table.header[x]) for x in columns)
    body = "\n".join(
        f"<tr>{''.join(cell('td', y, x, row[x]) for x in columns)}</tr>" for y, row in enumerate(table.rows)
    )
    before = _paragraphs(() if table.view == "ranking" else table.before, "lead")
    grid = f'<div class="scroll"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
    return f"<h3>{_text(table.title)}</h3>{before}{grid}{_paragraphs(table.after, 'note')}"


def _provenance(comparison: Comparison, experiments: Sequence[str]) -> Iterator[str]:
    records = [RunFolder(comparison.store, run.id).read() for run in comparison.runs]
    if remarks := list(dict.fromkeys(remark for record in records for remark in remarks_on(record["data"]))):
        yield f"<h2>The data</h2>{_paragraphs(remarks, 'note')}"
    yield "<h2>How it was made</h2>"
    for name in experiments:
        with contextlib.suppress(FileNotFoundError):
            preset = preset_file(comparison.store, name).read_text(encoding="utf-8", errors="replace")
            yield f"<h3>The latest preset of {_text(name)}</h3><pre>{html.escape(printable_lines(preset))}</pre>"
    used = [record["versions"] | {"device": record["device"], "precision": record["precision"]} for record in records]
    names = dict.fromkeys(name for own in used for name in own)
    rows = [[name, ", ".join(dict.fromkeys(str(own[name]) for own in used if name in own))] for name in names]
    yield _table(Table("", "Versions", ["", ""], rows, range(0)))


def page(
    comparison: Comparison, tables: Sequence[Table], experiments: Sequence[str], sounds: Sequence[tuple[str, bytes]]
) -> str:
    """`sounds` are labelled WAV files."""
    title = _text(", ".join(experiments) or "Runs")
    about = f"{counted(len(comparison.runs), 'run')}, reported by genretui on {time.strftime('%Y-%m-%d')}."
    parts = [f"<h1>{title}</h1>", _paragraphs([about, *comparison.notices], "note")]
    for table in (table for table in tables if table.view == "ranking"):
        parts.append(f"<h3>{_text(table.title)}</h3>{_paragraphs(table.before, 'lead')}")
    for kind, draw in drawings(comparison):
        parts.append(f'<p><img alt="{kind}" src="{_address("image/svg+xml", rendered(draw, "svg")[0])}"></p>')
    for view, heading in _HEADINGS.items():
        if own := [_table(table) for table in tables if table.view == view]:
            parts += [f"<h2>{heading}</h2>", *own]
    if sounds:
        players = (
            f'<tr><td><audio controls src="{_address("audio/wav", wav)}"></audio></td><td>{_text(label)}</td></tr>'
            for label, wav in sounds
        )
        parts.append(f'<h2>Before and after</h2><div class="scroll"><table>{"".join(players)}</table></div>')
    head = (
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<meta name="viewport" content="width=device-width"><title>{title}</title><style>{_STYLE}</style>'
    )
    body = "\n".join([*parts, *_provenance(comparison, experiments)])
    return f'<!doctype html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n'
