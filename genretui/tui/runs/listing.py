"""The store's runs as rows: filtered, sorted, and grouped by experiment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from genretui import api
from genretui.analysis.cells import in_ranked_order, rank_of
from genretui.analysis.differences import Differences, balanced_text, margin_of
from genretui.analysis.query import matching
from genretui.store.summary import by_experiment
from genretui.text import counted, percent
from genretui.tui.page import STATUS_LOOKS
from genretui.tui.widgets.lines import Line, fitted, squeezed, width_of

SORTS: dict[str, Callable[[api.Run], Any]] = {
    "grid": lambda run: 0,
    "valid": lambda run: 0,  # `arrange` ranks whole cells, as `compare` does
    "test": lambda run: rank_of(run, "test"),
    "status": lambda run: run.status,
    "settings": lambda run: (run.parts, run.seed, run.fold or 0),
}
# Where each column ends, by the sort that a click on its title chooses.
_ENDS = {"grid": 9, "status": 20, "valid": 27, "test": 49}
WIDE = 110


@dataclass(frozen=True)
class Arrangement:
    query: str = ""
    sort: str = "grid"
    reverse: bool = False
    folded: frozenset[str] = frozenset()
    short: bool = False


@dataclass(eq=False)
class Group:
    name: str
    runs: Sequence[api.Run]
    short: bool
    is_folded: bool

    @cached_property
    def differences(self) -> Differences:
        return Differences(self.runs, short=self.short)


# An experiment's heading has no run.
Row = tuple[Group, api.Run | None]


@dataclass(frozen=True)
class Listing:
    rows: Sequence[Row]
    count: int
    total: int
    warning: str


def arrange(catalog: api.Catalog, how: Arrangement) -> Listing:
    """The newest experiment first. A query that cannot be read filters nothing, and says why."""
    runs, warning = list(catalog.runs.values()), next(iter(catalog.damaged.values()), "")
    try:
        kept = matching(runs, how.query)
    except api.InputError as error:
        kept, warning = runs, str(error)
    wanted = {run.id for run in kept}
    rows: list[Row] = []
    for name, members in reversed(by_experiment(runs, catalog.experiments).items()):
        if shown := [run for run in members if run.id in wanted]:
            group = Group(name, members, how.short, name in how.folded)
            if len(rows) < 100 or len(members) > 200:
                _ = group.differences  # small groups further down work theirs out when scrolled to
            shown = in_ranked_order(shown) if how.sort == "valid" else sorted(shown, key=SORTS[how.sort])
            listed = [] if group.is_folded else shown[:: -1 if how.reverse else 1]
            rows += [(group, run) for run in (None, *listed)]
    return Listing(rows, len(kept), len(runs), warning)


def sort_at(x: int) -> str:
    return next((sort for sort, end in _ENDS.items() if x < end), "settings")


def header(how: Arrangement, width: int) -> Line:
    def title(text: str, sort: str) -> str:
        return text + "↓↑"[how.reverse] * (sort == how.sort != "grid")

    run, status, valid, test = "  run", *(title(sort, sort) for sort in ("status", "valid", "test"))
    more = f"{'95%':>7}{'bal.':>7} " + f"{'chance':>7}{'test F1':>9}" * (width >= WIDE)
    return [(f"{run:9}{status:11}{valid:>6} {test:>6}{more}  {title('settings', 'settings')}", "muted")]


def draw(row: Row, width: int) -> Line:
    group, run = row
    differences = group.differences
    if run is None:
        about = " · ".join([counted(len(group.runs), "run"), *differences.shared.values()])
        return [(f"{'+' if group.is_folded else '−'} {group.name}", "title"), (f"  {about}", "muted")]
    mark, role = STATUS_LOOKS[run.status]
    valid, test = run.valid or {}, run.test or {}
    more = [
        (f"{margin_of(run):>7}", "muted"),
        (f"{balanced_text(test):>8}", "" if test.get("beats_chance") else "warn"),
    ]
    if width >= WIDE:
        more += [(f"{percent(test.get('chance')):>7}", "muted"), (f"{percent(test.get('macro_f1')):>9}", "")]
    labels = zip(differences.cell(run), differences.widths, strict=True)
    settings = [fitted(text, room) for text, room in labels] + differences.repeat(run)
    tags = "".join(f" #{tag}" for tag in run.tags)
    room = width - 35 - width_of(["".join(text for text, _ in more)]) - min(12, width_of([tags]))
    return [
        (f"  {run.id[:6]} ", "muted"),
        (f"{mark} {run.status:9}", role),
        (f"{percent(valid.get('accuracy')):>6} {percent(test.get('accuracy')):>6}", ""),
        *more,
        ("  " + squeezed("  ".join(settings).rstrip(), room).rstrip(), ""),
        (tags, "accent"),
    ]
