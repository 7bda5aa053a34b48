"""What an empty conversation shows."""

from collections.abc import Sequence

from textual.strip import Strip

from sluice.core.api import Conversation
from sluice.core.frontend import home_relative
from sluice.tui.drawing.pen import Pen, flat, tail
from sluice.tui.drawing.rows import Span
from sluice.tui.keys import Keymap
from sluice.tui.widgets.panel import Panel

WIDTH, LABEL_WIDTH = 56, 12
TAUGHT = (
    ("palette", "find any command"),
    ("auto_accept", "let reads run without asking"),
    ("diff", "review what the model has changed"),
    ("interrupt", "stop the model at any moment"),
)


class Welcome(Panel):
    """The folder, the model, what was loaded for it, and the keys that matter most."""

    def __init__(self, keys: Keymap) -> None:
        super().__init__()
        self.loaded: Sequence[str] = ()  # It is found after the first frame.
        self._drawn_for: object = None  # `draw` is called at every key.
        self._keys = keys

    def draw(self, pen: Pen, height: int, chat: Conversation) -> None:
        if (wanted := (pen, height, chat.state.model, chat.state.auto_accept, self.loaded)) != self._drawn_for:
            self._drawn_for = wanted
            self.lines = self._lines(pen, height, chat) if height else []

    def _lines(self, pen: Pen, height: int, chat: Conversation) -> list[Strip]:
        room = min(WIDTH, pen.width) - LABEL_WIDTH
        about = [
            ("Folder", tail(flat(home_relative(chat.runtime.workspace)), room)),
            ("Model", tail(flat(chat.state.model), room) or "none yet: /model"),
            *(("" if place else "Loaded", what) for place, what in enumerate(self.loaded)),
        ]
        rows: list[list[Span]] = [[("≋ ", "accent"), ("Sluice", "text bold")], []]
        rows += [*([(label.ljust(LABEL_WIDTH), "muted"), (text, "text")] for label, text in about), []]
        for action, what in TAUGHT:
            if key := self._keys.hint(action) or f"/{action}" * (action == "diff"):
                said = "turn auto-accept off" if action == "auto_accept" and chat.state.auto_accept else what
                rows.append([(key.ljust(LABEL_WIDTH), "accent bold"), (said, "text")])
        margin = " " * ((pen.width - WIDTH + 8) // 2), "text"
        # What is loaded comes late, and must not move the rows above it.
        above = max(min((height - len(rows) + len(self.loaded)) // 2 - 1, height - len(rows)), 0)
        return pen.padded([pen.line()] * above + [pen.line(margin, *row) for row in rows[:height]], height)
