"""A widget that is a list of rows, and repaints only those that change."""

from msgspec import Struct
from textual.geometry import Region, Size
from textual.strip import Strip

from sluice.tui.drawing.direct import DirectWidget
from sluice.tui.drawing.frames import Frames
from sluice.tui.drawing.palette import Mark, Painted, flatten, palette_of
from sluice.tui.drawing.rows import Row
from sluice.tui.theme import Theme, theme_of

GUTTER, MARGIN = 2, 1
ROWS_PER_SECOND = 150  # Nobody can follow more, so frames that bring more come less often.
MAX_FRAME_SECONDS = 0.25


class Drawn(Struct, frozen=True, gc=False):
    """A row with what decorates it."""

    row: Row = Row()
    focused: bool = False
    marks: tuple[Mark, ...] = ()


class Canvas(DirectWidget):
    """A widget that draws rows at most once a frame, and writes only those that changed."""

    def __init__(self) -> None:
        super().__init__()
        self.styles.height = "1fr"
        self._drawn_for: tuple[Size, Theme] | None = None
        self._rows: list[Painted] = []
        self._painted: dict[Drawn, Painted] = {}
        self._new_rows = 0  # In the last frame.
        self.frames = Frames(self.repaint)

    def draw(self, width: int, height: int) -> list[Drawn]:
        """`height` rows, none wider than `width`."""
        raise NotImplementedError

    def repaint_soon(self, seconds: float = 0) -> None:
        """Repaint when the running callbacks are done. With `seconds`, not until at least so long after a frame."""
        to_follow = min(self._new_rows / ROWS_PER_SECOND, MAX_FRAME_SECONDS)
        self.frames.request(max(to_follow, seconds) if seconds else 0)

    def repaint(self) -> None:
        if not (self._drawn_for and self.is_attached):
            return
        old = self._rows
        self._draw(*self._drawn_for)
        self.write_rows(old, self._rows)

    def _draw(self, size: Size, theme: Theme) -> None:
        palette = palette_of(theme, theme.background)
        width = max(size.width - GUTTER - MARGIN, 2)
        known = self._painted  # An unchanged row stays the same object, by which `write_rows` knows it.
        self._painted, self._rows, self._new_rows = {}, [], 0
        for drawn in self.draw(width, size.height):
            row = known.get(drawn)
            if row is None:
                self._new_rows += 1
                gutter = ("▌ ", "accent") if drawn.focused else ("  ", "")
                spans = gutter, *flatten(drawn.row, width, drawn.marks), (" " * MARGIN, "")
                row = known[drawn] = Painted(palette, spans, width + GUTTER + MARGIN)
            self._painted[drawn] = row
            self._rows.append(row)

    def render_lines(self, crop: Region) -> list[Strip]:
        wanted = self.size, theme_of(self)
        if wanted != self._drawn_for:
            self._drawn_for, self._painted = wanted, {}
            self._draw(*wanted)
        return [row.strip().crop(crop.x, crop.right) for row in self._rows[crop.y : crop.bottom]]

    def on_unmount(self) -> None:
        self.frames.cancel()
