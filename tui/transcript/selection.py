"""Selecting with the mouse. What is copied is the text, without the wrapping and decoration of the screen."""

from typing import NamedTuple

from sluice.providers import lazy
from sluice.tui.drawing.palette import Mark
from sluice.tui.drawing.rows import Ruler, Spans, StandIn, cut, text_of
from sluice.tui.transcript.feed import Feed
from sluice.tui.transcript.viewport import Line, Viewport

_WORD = lazy.regex(r"[\w~/]+(?:[-.:@=?&%#+]+[\w~/]+)*")  # Paths and addresses count as words.


class Point(NamedTuple):
    """A character on the screen, as a range of its row's text."""

    line: Line
    start: int
    end: int

    @classmethod
    def at(cls, line: Line, cell: int) -> "Point":
        ruler = Ruler(line.row.text)
        start = ruler.reach(0, max(cell, 0))
        return cls(line, start, ruler.reach(start, 0, at_least=1) if cell >= 0 else start)

    def word(self) -> "Point":
        words = (word.span() for word in _WORD.finditer(self.line.row.text))
        return next((Point(self.line, *span) for span in words if span[0] <= self.start < span[1]), self)


def _source(spans: Spans, copied: str = "") -> str:
    """What the spans stand for. `copied` is the look that the row above ended in, whose source is not repeated."""
    parts = []
    for text, look in spans:
        if isinstance(look, StandIn):
            parts.append("" if look is copied else look.source)
        elif not look.endswith(" pad"):
            parts.append("\t" if look.endswith(" tab") else text)
    return "".join(parts)


class Selection(NamedTuple):
    """The text between two points."""

    anchor: Point
    head: Point

    def _ends(self) -> list[Point]:
        return sorted(self, key=lambda point: (point.line.order, point.start))

    def marks(self, line: Line) -> tuple[Mark, ...]:
        first, last = self._ends()
        if not first.line.order <= line.order <= last.line.order:
            return ()
        start = first.start if line.order == first.line.order else 0
        end = last.end if line.order == last.line.order else len(line.row.text)
        return ((start, end, "selected"),) if start < end else ()

    def text(self, viewport: Viewport[Feed]) -> str:
        first, last = self._ends()
        parts: list[str] = []
        copied = ""
        for line in viewport.down(first.line):
            if line.order > last.line.order:
                break
            row = line.row
            if row.body and not _source(row.body) and row.text.strip():
                continue  # A label, such as a code block's language.
            copied = copied if line.offset else ""
            in_stand_in = isinstance(copied, StandIn) and row.body and row.body[0][1] is copied
            parts.append(row.joint if parts and not in_stand_in else "")
            for start, end, _ in self.marks(line):
                markers = (span for span in cut(row.lead, start, end) if span[1] == "marker" and row.joint == "\n")
                lead = len(text_of(row.lead))
                body = cut(row.body, start - lead, end - lead)
                parts += text_of(markers), _source(body, copied)
                copied = body[-1][1] if body else ""
        return "".join(parts)
