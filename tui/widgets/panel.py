"""The base of the widgets: each sets its `lines`, and `paint` writes only those that changed."""

from dataclasses import dataclass

from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from sluice.tui.drawing import direct


class Changed(Message):
    """Something that a panel shows is different now."""


@dataclass
class Pointed(Message):
    """A panel that takes keys was clicked."""

    panel: "Panel"


class Panel(Widget, inherit_css=False):
    """A widget that is as tall as its lines."""

    DEFAULT_CSS = "Panel { height: 0; }"
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[Strip] = []
        self._painted: list[Strip] = []

    def paint(self) -> None:
        old, self._painted = self._painted, self.lines
        if len(old) != len(self.lines):
            self.styles.height = len(self.lines)
            self.refresh()
        else:
            # `direct` knows an unchanged row by its identity.
            self._painted = [was if was is now or was == now else now for was, now in zip(old, self.lines, strict=True)]
            direct.repaint(self, old, self._painted)

    def changed(self) -> None:
        self.post_message(Changed())

    def render_lines(self, crop: Region) -> list[Strip]:
        lines = (self.lines[y] if y < len(self.lines) else Strip([]) for y in crop.line_range)
        return [line.adjust_cell_length(self.size.width).crop(crop.x, crop.right) for line in lines]
