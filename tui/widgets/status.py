"""The last line: the model, what it has used, and the auto-accept switch."""

from rich.cells import cell_len
from textual.events import Click
from textual.message import Message

from sluice.core.api import Conversation
from sluice.core.entries import Logged, Reply
from sluice.core.protocol import Event
from sluice.tui.drawing.figures import short
from sluice.tui.drawing.pen import MARGIN, Pen, flat, tail
from sluice.tui.drawing.rows import Span, width_of
from sluice.tui.keys import Keymap
from sluice.tui.widgets.panel import Panel

NEARLY_FULL = 0.8
SHORTEST_MODEL = 12  # Characters.
SHORTEST_TIMED = 0.1  # Seconds. A quicker reply says nothing of the model's speed.
ROOMY_CELLS = 100


def _switch(on: bool, *, focused: bool) -> list[Span]:
    state = (" auto-accept ON ", "warning bold reverse") if on else (" auto-accept OFF ", "text bold")
    return [("Space ▸", "accent bold"), state, ("◂", "accent bold")] if focused else [state]


def _fitted(model: str, figures: list[Span], room: int) -> list[Span]:
    """Figures give way from the last. For the first, the model's name gives way, down to a few characters."""
    while len(figures) > 1 and cell_len(model) + width_of(figures) > room:
        figures = figures[:-1]
    if cell_len(model[:SHORTEST_MODEL]) + width_of(figures) > room:
        figures = []
    excess = cell_len(model) + width_of(figures) - room
    return [(tail(model, len(model) - excess), "text"), *figures]


class Status(Panel):
    class Flipped(Message):
        """The switch was clicked."""

    def __init__(self, keys: Keymap) -> None:
        super().__init__()
        self._keys = keys
        self._speeds: dict[str, float] = {}
        self._switch_width = 0

    def hear(self, chat: Conversation, event: Event) -> None:
        match event:
            case Logged(entry=Reply() as reply) if reply.seconds > SHORTEST_TIMED:
                self._speeds[chat.id] = reply.usage.output / reply.seconds

    def draw(self, pen: Pen, chat: Conversation, *, focused: bool) -> None:
        switch = _switch(chat.state.auto_accept, focused=focused)
        self._switch_width = width_of(switch)
        right = self._badge(chat, roomy=pen.width >= ROOMY_CELLS)
        if chat.state.plan:
            right += [(" PLAN ", "accent bold reverse"), (" ", "text")]
        right += switch
        model = flat(chat.state.model) or "no model: /model"
        left = _fitted(model, self._figures(chat), room=pen.width - width_of([MARGIN, *right]) - 1)
        self.lines = [pen.on("surface").line(MARGIN, *left, right=right)]

    def _figures(self, chat: Conversation) -> list[Span]:
        state, spent = chat.state, chat.state.spent
        used = state.context_tokens / state.window if state.window else 0
        context = f"context {used:.0%} of {short(state.window)}" if state.window else "context 0%"
        figures = [(context, "warning" if used >= NEARLY_FULL else "muted")]
        if spent.cost:
            figures.append((f"${spent.cost:.2f}" if spent.cost >= 0.1 else f"${spent.cost:.3f}", "muted"))
        if speed := self._speeds.get(chat.id):
            figures.append((f"{short(speed)} tok/s", "muted"))
        if spent.cached and spent.input:
            figures.append((f"cache {spent.cached / spent.input:.0%}", "muted"))
        return [(f" · {figure}", look) for figure, look in figures]

    def _badge(self, chat: Conversation, *, roomy: bool) -> list[Span]:
        """News of the conversations that are off screen."""
        others = [other for other in chat.runtime.conversations.values() if other is not chat]
        if waiting := sum(bool(other.cards.waiting) for other in others):
            words = "1 waits" if waiting == 1 else f"{waiting} wait"
            if roomy:
                words += " for approval"
            return [(f" {words}: {self._keys.hint('switch') or '/switch'} ", "warning bold reverse"), (" ", "text")]
        running = sum(other.busy for other in others)
        return [(f"{running} more running ", "muted")] if running else []

    def on_click(self, event: Click) -> None:
        if event.x >= self.size.width - self._switch_width:
            self.post_message(self.Flipped())
