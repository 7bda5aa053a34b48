"""A buffer on the screen: wrapping, the cursor and the editing keys."""

import bisect
import itertools
from collections.abc import Callable, Iterator

from textual.events import Key
from textual.geometry import Offset
from textual.strip import Strip

from sluice.tui.drawing.figures import clamp, scrolled_to
from sluice.tui.drawing.pen import MARGIN, Pen
from sluice.tui.drawing.rows import Span
from sluice.tui.widgets.buffer import Buffer

Place = Callable[[Buffer], int]
MOVES: dict[str, Place] = {
    **dict.fromkeys(("left", "ctrl+b"), Buffer.left),
    **dict.fromkeys(("right", "ctrl+f"), Buffer.right),
    **dict.fromkeys(("ctrl+left", "alt+left", "alt+b"), Buffer.word_left),
    **dict.fromkeys(("ctrl+right", "alt+right", "alt+f"), Buffer.word_right),
    **dict.fromkeys(("home", "ctrl+a"), Buffer.line_start),
    **dict.fromkeys(("end", "ctrl+e"), Buffer.line_end),
}
DELETIONS: dict[str, Place] = {
    "backspace": Buffer.left,
    **dict.fromkeys(("delete", "ctrl+d"), Buffer.right),
    **dict.fromkeys(("ctrl+w", "alt+backspace", "ctrl+backspace"), Buffer.word_left),
    **dict.fromkeys(("alt+d", "alt+delete", "ctrl+delete"), Buffer.word_right),
    "ctrl+u": lambda buffer: min(buffer.line_start(), buffer.left()),
    "ctrl+k": lambda buffer: max(buffer.line_end(), buffer.right()),
}
UNDO, REDO = ("ctrl+underscore", "ctrl+slash", "ctrl+shift+minus", "alt+z"), ("alt+y",)


def typed(event: Key) -> str:
    """The text that a key types, if any."""
    is_text = event.is_printable or event.key == event.character
    return (event.character or "") if is_text else ""


class Field(Buffer):
    """A text field."""

    def __init__(self, text: str = "", *, masked: bool = False) -> None:
        super().__init__(text)
        self.caret = Offset()  # Within the lines last drawn.
        self._masked = masked
        self._width = 78
        self._top = 0
        self._breaks: dict[str, list[int]] = {}  # By line, so that a key wraps only the line that it changes.

    def load(self, text: str) -> None:
        super().load(text)
        self._breaks = {}  # The same character may now stand for another fold.

    def press(self, event: Key) -> bool:
        """Handle a key. False if it is not one of the field's."""
        key, selecting = event.key.replace("shift+", ""), "shift+" in event.key
        if text := typed(event):
            self.insert(text)
        elif key in MOVES:
            self.move(MOVES[key](self), selecting=selecting)
        elif key in DELETIONS:
            if self.cursor == self.anchor:
                self.anchor = DELETIONS[key](self)
            self.insert("")
        elif key in ("up", "down"):
            return self.step(-1 if key == "up" else 1, selecting=selecting)
        elif event.key in UNDO:
            self.undo()
        elif event.key in REDO:
            self.redo()
        else:
            return False
        return True

    def step(self, rows: int, *, selecting: bool = False) -> bool:
        """Move the cursor up or down, as drawn. False at the edge."""
        spans = self._rows()
        here = self._row_of_cursor(spans)
        there = clamp(here + rows, 0, len(spans) - 1)
        if there != here:
            self.move(self._nearest(spans, there, self._column(spans[here][0])), selecting=selecting)
        return there != here

    def point(self, x: int, y: int) -> None:
        spans = self._rows()
        self.move(self._nearest(spans, clamp(self._top + y, 0, len(spans) - 1), x - len(MARGIN[0])))

    def draw(self, pen: Pen, limit: int, *, focused: bool = True, placeholder: str = "") -> list[Strip]:
        width = max(pen.width - 4, 4)
        if width != self._width:
            self._width, self._breaks = width, {}
        spans = self._rows()
        here = self._row_of_cursor(spans)
        self._top = scrolled_to(here, self._top, limit, len(spans))
        self.caret = Offset(len(MARGIN[0]) + self._column(spans[here][0]), here - self._top)
        mark = "❯ ", "accent bold" if focused else "muted"
        if not self.chars:
            return [pen.line(mark, (" ", "reverse" if focused else "text"), (placeholder, "muted"))]
        shown = range(self._top, min(self._top + limit, len(spans)))
        more = {shown[0]: "↑" if shown[0] > 0 else "", shown[-1]: "↓" if shown[-1] < len(spans) - 1 else ""}
        return [
            pen.line(
                MARGIN if row else mark,
                *self._parts(*spans[row], with_cursor=focused and row == here),
                right=[(more.get(row, ""), "muted")],
            )
            for row in shown
        ]

    def pieces(self, chars: str) -> Iterator[tuple[str, bool]]:
        return iter([("•" * len(chars), False)]) if self._masked else super().pieces(chars)

    def _parts(self, start: int, end: int, *, with_cursor: bool) -> list[Span]:
        first, last = self.span
        marked = "selected"
        if first == last and with_cursor:
            last, marked = self.right(), "reverse"
        first, last = clamp(first, start, end), clamp(last, start, end)
        parts = [
            (piece, look or ("accent" if stands_in else "text"))
            for begin, stop, look in ((start, first, ""), (first, last, marked), (last, end, ""))
            for piece, stands_in in self.pieces(self.chars[begin:stop])
        ]
        return [*parts, (" ", "reverse")] if with_cursor and self.cursor == end else parts

    def _rows(self) -> list[tuple[int, int]]:
        """Where each drawn row starts and ends."""
        lines = self.chars.split("\n")
        self._breaks = {line: self._breaks.get(line) or self._wrap(line) for line in lines}
        rows, at = [], 0
        for line in lines:
            breaks = self._breaks[line]
            rows += [(at + start, at + end) for start, end in itertools.pairwise(breaks)]
            at += len(line) + 1
        return rows

    def _wrap(self, line: str) -> list[int]:
        """Where each of the line's rows starts, and where the last ends."""
        breaks, used = [0], 0
        word, word_width = 0, 0  # The start of the last word, and its width so far.
        for at, width in self.cells(line):
            if used + width > self._width and used:
                if word <= breaks[-1] or word_width + width > self._width:
                    word, word_width = at, 0
                breaks.append(word)
                used = word_width
            used, word_width = used + width, word_width + width
            if line[at] == " " and not self._masked:
                word, word_width = at + 1, 0
        return [*breaks, len(line)]

    def _row_of_cursor(self, rows: list[tuple[int, int]]) -> int:
        return bisect.bisect_right(rows, self.cursor, key=lambda row: row[0]) - 1

    def _column(self, start: int) -> int:
        return sum(width for _, width in self.cells(self.chars[start : self.cursor]))

    def _nearest(self, rows: list[tuple[int, int]], row: int, column: int) -> int:
        start, end = rows[row]
        cells = self.cells(self.chars[start:end])
        for at, width in cells:
            if (column := column - width) < 0:
                return start + at
        goes_on = row + 1 < len(rows) and rows[row + 1][0] == end
        return start + cells[-1][0] if goes_on else end
