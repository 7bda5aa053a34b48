"""A menu's rows as aligned columns."""

from collections.abc import Sequence
from itertools import zip_longest

from rich.cells import cell_len, set_cell_size

from sluice.core.frontend import Row
from sluice.tui.drawing.pen import CHARS_PER_CELL, flat

MEASURED_ROWS, MEASURED_CHARS = 300, 500  # As much as decides how wide the columns are.
GAP, CURRENT = "  ", " ✓"
MIN_WIDTH = 8  # A column with less room is left out.


def _cut(text: str, width: int) -> str:
    text = flat(text[: width * CHARS_PER_CELL])
    return set_cell_size(text, width) if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"


def _mark(row: Row) -> str:
    return CURRENT if row.current else ""


def _cells(row: Row) -> list[str]:
    """A row's cells, without the empty ones at the end."""
    cells = [row.label + _mark(row), *row.columns]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return cells


def _span(widths: Sequence[int]) -> int:
    return sum(width + len(GAP) for width in widths if width)


def _whole_widths(rows: Sequence[Row]) -> list[int]:
    """Each column's width, uncut. The last cell of a row that ends early has the rest of the line, so it is skipped."""
    table = [_cells(row) for row in rows[:MEASURED_ROWS]]
    limit = max(map(len, table), default=1)
    columns = zip_longest(*(cells if len(cells) == limit else cells[:-1] for cells in table), fillvalue="")
    return [max(cell_len(text[:MEASURED_CHARS]) for text in column) for column in columns] or [0]


def _fitted(whole: list[int], room: int) -> list[int]:
    """The widths that fit: up to half of the room for the label, and the rest for the columns, from the first."""
    label_width, *columns = whole
    widths = [min(label_width, max(room // 2, room - _span(columns)))]
    room -= widths[0]
    for width in columns:
        spare = room - len(GAP)
        widths.append(min(width, spare) if spare >= min(width, MIN_WIDTH) else 0)
        room -= _span([width])
    return widths


class Columns:
    """The widths of a menu's columns, fitted to the room."""

    def __init__(self, rows: Sequence[Row], room: int) -> None:
        whole = _whole_widths(rows)
        self._room = room
        self._widths = _fitted(whole, room)
        self.are_cut = self._widths != whole

    def texts(self, row: Row) -> tuple[str, str]:
        """The label, whose mark is never cut, and the columns after it."""
        widths, last = self._widths, len(_cells(row)) - 1
        if last == 0 or (last < len(widths) and widths[last]):
            widths = [*widths[:last], self._room - _span(widths[:last])]
        label = _cut(row.label, max(widths[0] - len(_mark(row)), 1)).rstrip() + _mark(row)
        columns = (GAP + _cut(text, width) for text, width in zip(row.columns, widths[1:], strict=False) if width)
        return set_cell_size(label, widths[0]), "".join(columns)
