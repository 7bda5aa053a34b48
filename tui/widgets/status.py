"""The last line: the folder, the model and what it has used, what may run unasked, and the auto-accept switch."""

from functools import lru_cache
from typing import NamedTuple

from textual.events import Click
from textual.message import Message

from sluice.core.api import Conversation
from sluice.core.entries import Logged, Reply
from sluice.core.frontend import Standing, standing
from sluice.core.protocol import Event
from sluice.core.text import count
from sluice.tui.drawing.figures import dollars, short
from sluice.tui.drawing.pen import MARGIN, Pen, flat, tail
from sluice.tui.drawing.rows import Span, Spans, width_of
from sluice.tui.keys import Keymap
from sluice.tui.widgets.panel import Panel
from sluice.tui.widgets.tasks import done

NEARLY_FULL = 0.8
WORDY_COLUMNS = 80  # With so many for each, a mode is named in two words.
MIN_TIMED_SECONDS = 0.1  # A quicker reply says nothing of the model's speed.
# As the line narrows, each of these steps gives one fact its next shorter form. After its last form, a fact goes.
GIVING_WAY = (
    "cache folder grants speed context badge model effort cost branch context folder tasks cost effort "
    "model branch folder grants jobs model context"
)


class Fact(NamedTuple):
    """One thing that the line says, in ever shorter forms."""

    name: str
    look: str
    forms: tuple[str, ...]


def _fact(name: str, *forms: str, look: str = "muted") -> Fact:
    return Fact(name, look, tuple(map(flat, forms)) if forms[0] else ())


def _joined(facts: tuple[Fact, ...], steps: list[str]) -> Spans:
    spans: list[Span] = []
    for name, look, forms in facts:
        for form in forms[steps.count(name) :][:1]:
            spans += (" · " if spans else "", "muted"), (form, look)
    return tuple(spans)


@lru_cache(4)
def _fitted(left: tuple[Fact, ...], right: tuple[Fact, ...], room: int) -> tuple[Spans, Spans]:
    """The line's two sides, after as few steps of giving way as make them fit."""
    steps = GIVING_WAY.split()
    for taken in range(len(steps) + 1):
        start, end = _joined(left, steps[:taken]), _joined(right, steps[:taken])
        if width_of(start + end) + bool(end) * 2 <= room:
            break
    return start, end


def _switch(on: bool, *, focused: bool) -> list[Span]:
    state = (" auto-accept ON ", "warning bold reverse") if on else (" auto-accept OFF ", "text bold")
    return [("Space ▸", "accent bold"), state, ("◂", "accent bold")] if focused else [state]


class Status(Panel):
    """The status line."""

    class Flipped(Message):
        """The switch was clicked."""

    def __init__(self, keys: Keymap) -> None:
        super().__init__()
        self._keys = keys
        self._speeds: dict[str, float] = {}
        self._drawn_for: object = None  # `draw` is called at every key, and the facts change only with an event.
        self._switch_width = 0

    def on_chat_event(self, chat: Conversation, event: Event) -> None:
        self.forget_standing()
        match event:
            case Logged(entry=Reply() as reply) if reply.seconds > MIN_TIMED_SECONDS:
                self._speeds[chat.id] = reply.usage.output / reply.seconds

    def forget_standing(self) -> None:
        """Read the facts again for the next draw."""
        self._drawn_for = None

    def draw(self, pen: Pen, chat: Conversation, *, focused: bool) -> None:
        if (wanted := (pen, chat.id, focused, chat.state.context_tokens, chat.state.spent)) == self._drawn_for:
            return
        self._drawn_for, now = wanted, standing(chat)
        switch = _switch(chat.state.auto_accept, focused=focused)
        self._switch_width = width_of(switch)
        is_wordy = pen.width >= WORDY_COLUMNS * len(now.modes)
        names = [f" {mode} mode " if is_wordy else f" {mode} " for mode in now.modes]
        modes = [span for name in names for span in ((name, "accent bold reverse"), (" ", "text"))]
        room = pen.width - width_of([MARGIN, *modes, *switch]) - 1
        left, right = _fitted((*self._place(now), *self._usage(chat)), self._under_way(chat, now), room)
        self.lines = [pen.on("surface").line(MARGIN, *left, right=[*right, (" ", "text"), *modes, *switch])]

    def _place(self, now: Standing) -> tuple[Fact, ...]:
        name = now.folder.rpartition("/")[2] or "/"
        return (
            _fact("folder", now.folder, name, tail(name, 14), look="accent"),
            _fact("branch", now.branch, tail(now.branch, 14), look="keyword"),
        )

    def _usage(self, chat: Conversation) -> tuple[Fact, ...]:
        state, spent, speed = chat.state, chat.state.spent, self._speeds.get(chat.id)
        model = state.model or "no model: /model"
        name = state.model.rpartition("/")[2] or model
        effort, cost = chat.effort, dollars(spent.cost) if spent.cost else ""
        used = state.context_tokens / state.window if state.window else 0
        window = f" of {short(state.window)}" if state.window else ""
        context = f"context {used:.0%}{window}", f"context {used:.0%}", f"{used:.0%}"
        return (
            _fact("model", model, name, tail(name, 18), tail(name, 12), look="text"),
            _fact("effort", f"effort {effort}" if effort else "", effort),
            _fact("context", *context, look="warning" if used >= NEARLY_FULL else "muted"),
            _fact("cost", f"{cost or '$0'} of ${state.max_cost:g}" if state.max_cost else cost, cost or "$0"),
            _fact("speed", f"{short(speed)} tok/s" if speed else ""),
            _fact("cache", f"cache {spent.cached / spent.input:.0%}" if spent.cached and spent.input else ""),
        )

    def _under_way(self, chat: Conversation, now: Standing) -> tuple[Fact, ...]:
        """What runs, or may run, without the user."""
        grants = f"allows {', '.join(now.grants)}" if now.grants else ""
        progress = f"{done(chat.tasks)}/{len(chat.tasks)}" if done(chat.tasks) < len(chat.tasks) else ""
        jobs = len(chat.jobs.running)
        return (
            self._badge(chat),
            _fact("tasks", progress and f"tasks {progress}"),
            _fact("jobs", count(jobs, "job") if jobs else "", look="accent"),
            _fact("grants", grants, count(len(now.grants), "rule"), look="warning"),
        )

    def _badge(self, chat: Conversation) -> Fact:
        """News of the conversations that are off screen."""
        others = [other for other in chat.runtime.conversations.values() if other is not chat]
        if waiting := sum(bool(other.cards.waiting) for other in others):
            words, key = "1 waits" if waiting == 1 else f"{waiting} wait", self._keys.hint("switch") or "/switch"
            return _fact("badge", f" {words} for approval: {key} ", f" {words}: {key} ", look="warning bold reverse")
        running = sum(other.busy for other in others)
        return _fact("badge", f"{running} more running" if running else "", f"+{running} running")

    def on_click(self, event: Click) -> None:
        if event.x >= self.size.width - self._switch_width:
            self.post_message(self.Flipped())
