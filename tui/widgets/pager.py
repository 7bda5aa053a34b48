"""A window on text that may be too long to show."""

from collections.abc import Sequence

from textual.strip import Strip

from sluice.core.protocol import Syntax
from sluice.tui.drawing.figures import clamp
from sluice.tui.drawing.pen import MARGIN, Pen, wrap_text
from sluice.tui.drawing.rows import Span
from sluice.tui.theme import Theme

HANGING_CHARS = 50_000  # Longer text is wrapped only as it comes into view.


class Pager:
    """Scrollable text inside a card or a dialog."""

    def __init__(self, text: str, syntax: Syntax, *, hanging: bool = False, path: str = "") -> None:
        self._path = path
        self._hanging = hanging and syntax == "text" and len(text) <= HANGING_CHARS
        self._text = text.rstrip("\n")
        self._syntax: Syntax = syntax
        self._laid_out_for: tuple[int, Theme] | None = None
        self._lines: Sequence[Strip] = ()
        self._top = 0
        self._page = 1

    def lines(self, pen: Pen) -> Sequence[Strip]:
        if self._text and self._laid_out_for != (pen.width, pen.theme):
            from sluice.tui.transcript.syntax import lay_out  # Not for the first frame.

            self._laid_out_for = pen.width, pen.theme
            width = pen.width - len(MARGIN[0]) - 1
            text = "\n".join(wrap_text(self._text, width, hanging=True)) if self._hanging else self._text
            self._lines = lay_out(text, self._syntax, width, pen.theme, self._path)
        return self._lines

    def scroll(self, rows: int) -> None:
        self._top = clamp(self._top + rows, 0, len(self._lines) - self._page)

    def press(self, key: str) -> bool:
        """Scroll, if the key is one that does."""
        page, whole = self._page, len(self._lines)
        moves = {"up": -1, "down": 1, "pageup": -page, "pagedown": page, "space": page, "home": -whole, "end": whole}
        self.scroll(moves.get(key, 0))
        return key in moves

    def draw(self, pen: Pen, limit: int, margin: Span = MARGIN, how: str = "↑ ↓ PgUp PgDn scroll") -> list[Strip]:
        """The lines in view. If some are hidden, the last one says so."""
        lines = self.lines(pen)
        self._page = len(lines) if len(lines) <= limit else max(limit - 1, 0)
        self.scroll(0)  # The page may have grown past the end.
        shown = [pen.framed(lines[y], margin) for y in range(self._top, self._top + self._page)]
        if len(shown) == len(lines):
            return shown
        above, below = self._top, len(lines) - self._top - len(shown)
        hidden = [f"{number:,} {where}" for number, where in ((above, "above"), (below, "below")) if number]
        more = f"More lines: {', '.join(hidden)}", "warning bold"
        return [*shown, pen.line(margin, more, (f" · {how}" if how else "", "muted"))]
