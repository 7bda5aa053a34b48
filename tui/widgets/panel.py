"""The base of the widgets: each sets its `lines`, and `paint` writes only those that changed."""

from collections.abc import Callable

from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip

from sluice.tui.drawing.direct import DirectWidget


class Pointed(Message):
    """A panel that takes keys was clicked."""

    def __init__(self, panel: "Panel") -> None:
        super().__init__()
        self.panel = panel


class Panel(DirectWidget):
    """A widget that is as tall as its lines."""

    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self.styles.height = 0
        self.lines: list[Strip] = []
        self.changed: Callable[[], None] = lambda: None  # To be called when something that it shows is different.
        self._painted: list[Strip] = []

    def paint(self) -> None:
        old, self._painted = self._painted, self.lines
        if len(old) != len(self.lines):
            self.styles.height = len(self.lines)
            self.refresh()
        elif old:
            # `write_rows` knows an unchanged row by its identity.
            self._painted = [was if was is now or was == now else now for was, now in zip(old, self.lines, strict=True)]
            self.write_rows(old, self._painted)

    def render_lines(self, crop: Region) -> list[Strip]:
        lines = (self.lines[y] if y < len(self.lines) else Strip([]) for y in crop.line_range)
        return [line.adjust_cell_length(self.size.width).crop(crop.x, crop.right) for line in lines]
