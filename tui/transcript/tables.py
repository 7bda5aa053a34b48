"""Markdown tables, a block to a row."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from msgspec import Struct
from rich.cells import cell_len

from sluice.providers import lazy
from sluice.tui.drawing.rows import CACHED, Row, Span, Spans, text_of, width_of, wrap
from sluice.tui.transcript.inline import inline
from sluice.tui.transcript.maths import FORMULA

MEASURED_ROWS = 100  # Below these, a cell is measured only if its source is the column's widest so far.
MIN_WIDTH = 6  # If columns would have to be narrower, each row is shown as a list of its cells.
_BAR = lazy.regex(r"(?<!\\)\|")
_DASHES = lazy.regex(r":?-+:?")
_DIVIDER = " │ "


def cells_of(line: str, columns: int = 0) -> tuple[str, ...]:
    """A line's cells. The bars at its ends are optional. If there are too many, those in formulas part no cells."""
    cells = _BAR.split(line.strip())
    if len(cells) - (not cells[0]) - (not cells[-1]) > columns:
        cells = _BAR.split(FORMULA.sub(lambda formula: _BAR.sub(r"\\|", formula[0]), line.strip()))
    start = 0 if cells[0] else 1
    end = len(cells) if cells[-1] else -1
    return tuple(cell.strip().replace("\\|", "|") for cell in cells[start:end])


def _shown_width(cell: str) -> int:
    return max(map(cell_len, text_of(inline(cell, in_table=True)).expandtabs(4).split("\n")))


def _alignment(dashes: str) -> float:
    """The share of a cell's spare room that goes to its left."""
    if not dashes.endswith(":"):
        return 0
    return 0.5 if dashes.startswith(":") else 1


class Measures(NamedTuple):
    """How wide a table's columns are, by the rows so far."""

    rows: int
    widths: tuple[int, ...]
    source_widths: tuple[int, ...]


class Table:
    """What the rows of one table share."""

    def __init__(self, header: tuple[str, ...], dashes: tuple[str, ...]) -> None:
        self.header = header
        self.alignments = tuple(map(_alignment, dashes))
        self.measures = Measures(0, (1,) * len(header), (0,) * len(header))

    @classmethod
    def opened_by(cls, header: str, line: str) -> "Table | None":
        dashes = cells_of(line)
        if "|" in header and dashes and all(map(_DASHES.fullmatch, dashes)) and not line.lstrip().startswith("- "):
            cells = cells_of(header, len(dashes))
            return cls(cells, dashes) if len(cells) == len(dashes) else None
        return None

    def add(self, line: str) -> tuple[str, ...]:
        """The line's cells. Any beyond the header's are kept in the last, so that no text is lost."""
        cells, last = cells_of(line, len(self.header)), len(self.header) - 1
        cells = (*cells[:last], *[""] * (last - len(cells)), " | ".join(cells[last:]))
        self.measure(cells)
        return cells

    def measure(self, cells: tuple[str, ...]) -> None:
        """Widen the columns for a row. A cell is never wider than its source, so most need not be parsed."""
        rows, widths, source_widths = self.measures
        sizes = tuple(map(cell_len, cells))
        to_beat = widths if rows < MEASURED_ROWS else source_widths
        widths = tuple(
            max(width, _shown_width(cell)) if size > limit else width
            for cell, size, width, limit in zip(cells, sizes, widths, to_beat, strict=True)
        )
        self.measures = Measures(rows + 1, widths, tuple(map(max, sizes, source_widths)))


class TableRow(Struct, frozen=True):
    """One row of a table."""

    table: Table
    cells: tuple[str, ...]
    first: Spans
    rest: Spans
    look: str
    is_header: bool = False

    @property
    def text(self) -> str:
        return " ".join(self.cells)

    def rows(self, width: int) -> Sequence[Row]:
        return _rows(self, self.table.measures.widths, width)


@lru_cache(16)
def _fit(widths: tuple[int, ...], room: int) -> tuple[int, ...] | None:
    """Column widths that fit, or None. The widest columns give way, all to one width."""
    room -= len(_DIVIDER) * (len(widths) - 1)
    for taken, width in enumerate(sorted(widths)):
        share = room // (len(widths) - taken)
        if width > share:
            return tuple(min(width, share) for width in widths) if share >= MIN_WIDTH else None
        room -= width
    return widths


@lru_cache(CACHED)
def _rows(row: TableRow, natural: tuple[int, ...], width: int) -> Sequence[Row]:
    widths = _fit(natural, width - width_of(row.rest))
    if not widths:
        return _listed(row, width)
    look = f"{row.look} bold" if row.is_header else row.look
    columns = [wrap(inline(cell, look, in_table=True), room) for cell, room in zip(row.cells, widths, strict=True)]
    rows: list[Row] = []
    for parts in zip_longest(*columns, fillvalue=Row()):
        spans: list[Span] = []
        for part, room, alignment in zip(parts, widths, row.table.alignments, strict=True):
            spare = room - width_of(part.body)
            left = int(spare * alignment)
            spans += (_DIVIDER, "border"), (" " * left, ""), *part.body, (" " * (spare - left), "")
        rows.append(Row(tuple(spans[1:-1]), row.rest if rows else row.first))
    if row.is_header:
        rows.append(Row((("─┼─".join("─" * room for room in widths), "border"),), row.rest))
    return rows


def _listed(row: TableRow, width: int) -> Sequence[Row]:
    if row.is_header:
        names = [span for cell in row.cells for span in ((" · ", "bold"), *inline(cell, "bold"))]
        return wrap(tuple(names[1:]), width, row.first, row.rest)
    rows = [Row((), row.rest)]
    for name, cell in zip(row.table.header, row.cells, strict=True):
        spans = *inline(name, "muted"), (": ", "muted"), *inline(cell, row.look, in_table=True)
        rows += wrap(spans, width, row.rest, (*row.rest, ("  ", "")))
    return rows
