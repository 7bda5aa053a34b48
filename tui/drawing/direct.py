"""A short cut from a widget's changed rows to the terminal.

`Widget.refresh` sends two messages, waits for a timer and composites the screen, which together cost several
times as much as laying out a frame of the stream. Rows that nothing covers need none of that.
"""

from collections.abc import Sequence
from itertools import count
from operator import is_

from rich.console import Console
from textual.geometry import Region, Size
from textual.reactive import Reactive
from textual.strip import Strip
from textual.widget import Widget

from sluice.tui.drawing.palette import Painted
from sluice.tui.textual_adapter import CompositorUpdate, display, writable_region

WORTH_SCROLLING = 4  # Changed rows.


class _Rows(CompositorUpdate):
    """A screen update that writes only the rows that changed, scrolling the terminal where that saves writes."""

    def __init__(
        self, region: Region, old: Sequence[Strip | Painted], new: Sequence[Strip | Painted], may_scroll: bool
    ) -> None:
        self._region, self._old, self._new, self._may_scroll = region, old, new, may_scroll

    def _shift(self) -> int:
        """How far up the old rows should move for the most of them to be right."""
        old, new = self._old, self._new
        if not self._may_scroll or len(new) - sum(map(is_, old, new)) < WORTH_SCROLLING:
            return 0
        places = dict(zip(map(id, old), count()))
        moves = [places[key] - y for y, key in enumerate(map(id, new)) if key in places]
        return max(dict.fromkeys(moves), key=moves.count, default=0)

    def render_segments(self, console: Console) -> str:
        x, top, _, height = self._region
        parts = []
        if shift := self._shift():
            # Within scrolling margins, an index at the bottom moves the rows up, and a reverse one at the top down.
            move = f"\x1b[{top + height}H" + "\x1bD" * shift if shift > 0 else f"\x1b[{top + 1}H" + "\x1bM" * -shift
            parts.append(f"\x1b[{top + 1};{top + height}r{move}\x1b[r")
        for y, strip in enumerate(self._new):
            if not (0 <= y + shift < height and self._old[y + shift] is strip):
                parts += f"\x1b[{top + y + 1};{x + 1}H", strip.render(console)
        return "".join(parts)


class DirectWidget(Widget, inherit_css=False):
    """A widget that has no scrollbars, and that nothing covers."""

    virtual_size = Reactive(Size(0, 0), repaint=False)  # Textual's would lay the screen out again after each layout.

    def write_rows(self, old: Sequence[Strip | Painted], new: Sequence[Strip | Painted]) -> None:
        """Write the rows that differ. They are as wide as the widget, and are compared by identity."""
        if len(old) == len(new) and all(map(is_, old, new)):
            return
        region = writable_region(self)
        if region and len(old) == len(new) and region.size == (new[0].cell_length, len(new)):
            display(self, _Rows(region, old, new, region.width == self.app.size.width))
        else:
            self.refresh()
