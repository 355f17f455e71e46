"""The grid as a heat map of validation scores, with a cursor on one cell."""

from collections.abc import Collection, Mapping

from rich.style import Style
from textual import events
from textual.binding import Binding

from genretui.analysis.cells import SCORE_TITLES, Cell
from genretui.tui.live.feed import CellKey, Grid, key_of, status_of
from genretui.tui.page import STATUS_LOOKS
from genretui.tui.theme import ink_of
from genretui.tui.widgets.lines import Line, Span, fitted, squeezed, width_of
from genretui.tui.widgets.rows import RowList

_CELL = 6
_Row = tuple[str, Mapping[str, Cell]]


class HeatMap(RowList[_Row]):
    """Brackets mark the cursor and a star marks an overlaid cell."""

    BINDINGS = [
        Binding("right", "across(1)", "Across", show=False, key_display="← →", tooltip="Move across the heads."),
        Binding("left", "across(-1)", show=False),
    ]

    def __init__(self) -> None:
        super().__init__(self._draw_row, marked=False)
        self.header = self._draw_header
        self._grid: Grid | None = None
        self._column, self._is_leaky = 0, False
        self._overlaid: Collection[CellKey] = ()
        self._range, self._label_width = (0.0, 0.0), 0

    @property
    def cell(self) -> Cell | None:
        return self.current[1].get(self._grid.columns[self._column]) if self.current and self._grid else None

    def show_grid(self, grid: Grid | None, at: CellKey | None, overlaid: Collection[CellKey]) -> None:
        """With `at` None, the cursor stays."""
        self._overlaid, cursor = overlaid, None
        if grid is not None and grid is not self._grid:
            scores = [cell.mean("valid", grid.score) or 0 for cell in grid.cells.values() if cell.ranks]
            self._is_leaky = any(cell.runs[0].is_leaky for cell in grid.cells.values())
            self._range = min(scores, default=0), max(scores, default=0)
            self._label_width = width_of([SCORE_TITLES[grid.score], "valid F1", *(label for label, _ in grid.rows)])
            needed = self._label_width + len(grid.columns) * max(_CELL, width_of(grid.columns) + 1)
            self.styles.width = needed + 4
            self._column = min(self._column, len(grid.columns) - 1)
        self._grid = grid
        if (
            grid is not None
            and at is not None
            and not (self.cell and key_of(self.cell) == at and self.rows is grid.rows)
        ):
            for index, (_, cells) in enumerate(grid.rows):
                for column, cell in cells.items():
                    if cell is grid.cells[at]:
                        cursor, self._column = index, grid.columns.index(column)
        self.show(grid.rows if grid else (), cursor)

    def _layout(self, width: int) -> tuple[int, int, list[str]]:
        """The widths of a label and a cell, and the columns that fit around the cursor's."""
        columns = self._grid.columns if self._grid else []
        count = max(1, min(len(columns), (width - min(12, self._label_width)) // _CELL))
        first = max(0, min(self._column - count // 2, len(columns) - count))
        cell = max(_CELL, min(width_of(columns) + 1, (width - self._label_width) // count))
        return min(self._label_width + 1, width - count * cell), cell, list(columns[first : first + count])

    def _draw_header(self, width: int) -> Line:
        if self._grid is None:
            return []
        label, cell, columns = self._layout(width)
        titles = (
            squeezed(column, min(len(column), cell - (len(column) > cell))).strip().center(cell) for column in columns
        )
        title = "valid %" if self._grid.score == "accuracy" else SCORE_TITLES[self._grid.score]
        title = "! leaky" if self._is_leaky else title
        return [(fitted(title, label), "bold"), ("".join(titles), "muted")]

    def _draw_row(self, row: _Row, width: int) -> Line:
        assert self._grid is not None
        label, cell_width, columns = self._layout(width)
        spans: list[Span] = [(squeezed(row[0], label - 1) + " ", "")]
        for column in columns:
            text, mark, style = self._look(row[1].get(column))
            is_here = row is self.current and column == self._grid.columns[self._column]
            before, after = ("[", mark or "]") if is_here else (" ", mark or " ")
            spans.append((f"{before}{text:^4}{after}".center(cell_width), style))
        return spans

    def _look(self, cell: Cell | None) -> tuple[str, str, str | Style]:
        """A cell's text, its mark and its style."""
        if cell is None or self._grid is None:
            return "", "", ""
        star = "*" if key_of(cell) in self._overlaid else ""
        if (score := cell.mean("valid", self._grid.score)) is None:
            sign, role = STATUS_LOOKS[status_of(cell.runs).status]
            return sign, star, role
        least, most = self._range
        partial = "~" if len(cell.finished) < len(cell.runs) else ""
        heat = (score - least) / (most - least) if most > least else 0.5
        text, leaky = f"{100 * score:4.1f}"[:4].rstrip("."), "!" * cell.runs[0].is_leaky
        return text, star or leaky or partial, ink_of(self.app).heat(heat) if cell.ranks else "warn" if leaky else ""

    def action_across(self, step: int) -> None:
        if self._grid is not None:
            self._column = max(0, min(self._column + step, len(self._grid.columns) - 1))
            self.redraw()
            self.post_message(self.Moved(self))

    def on_click(self, event: events.Click) -> None:
        label, cell, columns = self._layout(self.room)
        if self._grid is not None and 0 <= (index := (event.x - 2 - label) // cell) < len(columns):
            step = self._grid.columns.index(columns[index]) - self._column
            if step and event.y - 1 + self.scroll_offset.y == self.cursor:
                event.prevent_default()  # a move along the row, and no second click on the cell
            self.action_across(step)
