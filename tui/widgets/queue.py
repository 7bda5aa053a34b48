"""Messages that wait for the model's next step, or for the end of the turn."""

from sluice.core.api import Conversation
from sluice.core.text import one_line
from sluice.tui.drawing.pen import Pen
from sluice.tui.widgets.panel import Panel


class Queue(Panel):
    """The panel that lists the latest queued messages."""

    def draw(self, pen: Pen, limit: int, chat: Conversation) -> None:
        queued = [("Queued", each) for each in chat.inbox.queue] + [
            ("After the turn", each) for each in chat.inbox.follow_ups
        ]
        shown = queued[-limit:] if limit else []
        hidden = len(queued) - len(shown)
        hint = f" +{hidden} · ↑ edits " if hidden else " ↑ edits "
        self.lines = [
            pen.line(
                (f"  {when}: ", "muted"),
                (one_line(message.text, pen.width), "text"),
                right=[(hint if number == len(shown) else "", "muted")],
            )
            for number, (when, message) in enumerate(shown, 1)
        ]
