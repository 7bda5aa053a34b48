"""The lines of the panels and dialogs. All their text passes here, and none of it is parsed."""

import functools
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace
from rich.cells import cell_len
from rich.segment import Segment
from textual.strip import Strip

from sluice.core.text import printable
from sluice.providers import lazy
from sluice.tui.drawing.palette import Palette, palette_of
from sluice.tui.drawing.rows import TAB_STOP, Span, Spans, width_of, wrap
from sluice.tui.theme import Theme

MARGIN = ("  ", "text")
CHARS_PER_CELL = 8  # A generous bound, by which huge text is cut before it is measured.
_INDENT_OR_FIRST_COLUMN = lazy.regex(r" +|.*?  +")


def flat(text: str) -> str:
    """Printable text on one line."""
    return printable(text).replace("\n", " ").replace("\t", " ")


def tail(text: str, chars: int) -> str:
    """The end of a text, for a path or a model's name, whose end matters most."""
    return text if len(text) <= chars else "…" + text[len(text) - chars + 1 :]


def wrap_text(text: str, width: int, *, hanging: bool = False) -> list[str]:
    """Plain text as rows. With `hanging`, a line goes on under its own indent, or under the second of two columns."""
    rows, width = [], max(width, 2)
    for line in printable(text).expandtabs(TAB_STOP).split("\n"):
        indent = ""
        if hanging and (lead := _INDENT_OR_FIRST_COLUMN.match(line[: width // 2])):
            indent = " " * min(cell_len(lead[0]), width // 2)
        rows += [row.text for row in wrap(((line.rstrip(" "), ""),), width, rest=((indent, ""),))]
    return rows


class Pen(Struct, frozen=True):
    """Draws lines of one width, in a theme's colours, on one background."""

    theme: Theme
    width: int
    ground: str = "background"  # The name of one of the theme's colours.

    @property
    def palette(self) -> Palette:
        return palette_of(self.theme, getattr(self.theme, self.ground))

    def on(self, ground: str) -> "Pen":
        return replace(self, ground=ground)

    def line(self, *spans: Span, right: Sequence[Span] = (), fill: Span = (" ", "text")) -> Strip:
        """One line, exactly as wide as the pen. What does not fit ends in an ellipsis."""
        left = tuple((text[: self.width * CHARS_PER_CELL], look) for text, look in spans)
        return _line(self, left, tuple(right), fill)

    def padded(self, lines: list[Strip], height: int) -> list[Strip]:
        return lines + [self.line()] * (height - len(lines))

    def rule(self, *spans: Span, right: Sequence[Span] = (), look: str = "border") -> Strip:
        left = [("─ ", look), *spans, (" ", look)] if spans else []
        return self.line(*left, right=[(" ", look), *right, (" ─", look)] if right else (), fill=("─", look))

    def paragraph(self, text: str, look: str = "text", margin: Span = MARGIN, limit: int = 100) -> list[Strip]:
        """Wrapped text of at most `limit` lines, the last of which ends in an ellipsis if there is more."""
        width = self.width - cell_len(margin[0]) - 1
        kept = text[: max(width, 2) * (limit + 1) * CHARS_PER_CELL]
        rows = wrap_text(kept, width) if text else []
        if len(rows) > limit or kept != text:
            end = limit if "\n" in kept else limit + 1  # Prose fills the last row, but separate lines stay apart.
            rows[limit - 1 :] = [" ".join([*rows[limit - 1 : end], "…"])]
        return [self.line(margin, (row, look)) for row in rows]

    def hints(self, hints: Iterable[tuple[str, str]], margin: Span = MARGIN, spaces: int = 3) -> list[Strip]:
        """Keys and what they do, on as many lines as they need. One without a key is left out."""
        rows: list[list[Span]] = []
        gap = " " * spaces, "text"
        for key, what in hints:
            if not key:
                continue
            hint = [(key, "accent bold"), (f" {what}", "muted")]
            if rows and width_of([*rows[-1], gap, *hint]) <= self.width:
                rows[-1] += [gap, *hint]
            else:
                rows.append([margin, *hint])
        return [self.line(*row) for row in rows]

    def hint_row(self, hints: Sequence[tuple[str, str]], margin: Span = MARGIN, first: int = 0) -> Strip:
        """As many of the hints as fit on one line. The `first` ones are kept before all others, and stand last."""
        for kept in range(len(hints), first, -1):
            if len(lines := self.hints([*hints[first:kept], *hints[:first][::-1]], margin)) == 1:
                return lines[0]
        return [*self.hints(hints[: max(first, 1)], margin), self.line()][0]

    def framed(self, strip: Strip, margin: Span = MARGIN) -> Strip:
        """A line that was laid out elsewhere, behind a margin and on the pen's background."""
        base = self.palette["text"]
        segments = Segment.apply_style([*self.palette.strip([margin]), *strip], base)
        return Strip(segments).adjust_cell_length(self.width, base)


@functools.lru_cache(maxsize=256)
def _line(pen: Pen, left: Spans, right: Spans, fill: Span) -> Strip:
    def strip(*spans: Span) -> Strip:
        return pen.palette.strip((flat(text), look) for text, look in spans if text)

    start, end = strip(*left), strip(*right)
    room = max(pen.width - end.cell_length, 1)
    if start.cell_length > room:
        start = Strip.join([start.crop(0, room - 1), strip(("…", left[-1][1]))])
    gap = strip((fill[0] * (room - start.cell_length), fill[1]))
    return Strip.join([start, gap, end]).adjust_cell_length(pen.width, pen.palette["text"])
