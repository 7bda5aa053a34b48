"""Messages that wait for the model's next step."""

from sluice.core.entries import User
from sluice.core.text import one_line
from sluice.tui.drawing.pen import Pen
from sluice.tui.widgets.panel import Panel


class Queue(Panel):
    def draw(self, pen: Pen, most: int, queue: list[User]) -> None:
        shown = queue[-most:]
        hidden = len(queue) - len(shown)
        hint = f" +{hidden} · ↑ edits " if hidden else " ↑ edits "
        self.lines = [
            pen.line(
                ("  Queued: ", "muted"),
                (one_line(message.text, pen.width), "text"),
                right=[(hint if number == len(shown) else "", "muted")],
            )
            for number, message in enumerate(shown, 1)
        ]
