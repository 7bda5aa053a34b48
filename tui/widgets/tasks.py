"""The model's task list, while it works through it."""

from collections.abc import Sequence

from sluice.core.entries import Task
from sluice.tui.drawing.figures import clamp
from sluice.tui.drawing.pen import MARGIN, Pen
from sluice.tui.widgets.panel import Panel

# A status's sign, the sign's look and the text's.
_LOOKS = {
    "done": ("✓ ", "success", "muted"),
    "active": ("▶ ", "accent", "text bold"),
    "pending": ("○ ", "muted", "text"),
}


def done(tasks: Sequence[Task]) -> int:
    return sum(task.status == "done" for task in tasks)


class Tasks(Panel):
    """As many tasks as fit, from the one in hand on."""

    def draw(self, pen: Pen, limit: int, tasks: Sequence[Task]) -> None:
        finished, self.lines = done(tasks), []
        if finished == len(tasks):
            return
        pen = pen.on("surface")
        first = clamp(finished - (limit > 2), 0, len(tasks) - limit)
        for task in tasks[first : first + limit]:
            sign, sign_look, look = _LOOKS[task.status]
            count = [] if self.lines else [(f" {finished} of {len(tasks)} done · /tasks ", "muted")]
            self.lines.append(pen.line(MARGIN, (sign, sign_look), (task.text, look), right=count))
