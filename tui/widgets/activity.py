"""The rule above the draft, which says what is going on and for how long."""

import asyncio
import contextlib
import math
import time
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from sluice.core.api import Conversation
from sluice.core.entries import Logged, Result, UserShell
from sluice.core.frontend import Progress
from sluice.core.protocol import CallStarted, Event, FromAgent, StateChanged, TurnStarted
from sluice.providers.messages import Reasoning, Retrying, Text, Waiting
from sluice.tui.drawing.figures import duration, short
from sluice.tui.drawing.pen import Pen
from sluice.tui.drawing.rows import Span
from sluice.tui.keys import Keymap
from sluice.tui.results import USER_SHELL
from sluice.tui.widgets.panel import Panel

SPINNER = "⠋⠙⠸⠴⠦⠇"
SPIN_SECONDS = 0.2
WRITING, THINKING, WAITING = "Writing", "Thinking", "Waiting for the model"
BAR_CELLS = 12
SLOW_SECONDS = 3  # After which a command is offered the background.


class Work(Struct):
    """A turn, or a command that shows its progress."""

    doing: str = "Working"
    started: float = field(default_factory=time.monotonic)
    retry_at: float = 0
    calls: dict[str, str] = {}
    called: float = 0  # When the model's latest call started.
    done: int = 0
    total: int | None = None
    task: asyncio.Task[Any] | None = None


class Activity(Panel):
    """The activity line."""

    def __init__(self, keys: Keymap, *, reduced_motion: bool) -> None:
        super().__init__()
        self.jobs: list[Work] = []  # Commands that show their progress.
        self._keys = keys
        self._reduced_motion = reduced_motion
        self._turns: dict[str, Work] = {}
        self._tick: asyncio.TimerHandle | None = None

    def on_chat_event(self, chat: Conversation, event: Event) -> bool:
        """Whether there is something new to say. This runs for every token."""
        if not chat.busy:
            self._turns.pop(chat.id, None)
            return isinstance(event, StateChanged)
        work = self._turns.get(chat.id) or self._turns.setdefault(chat.id, Work())
        before = work.doing
        match event:
            case Text():
                work.doing = WRITING
            case Reasoning():
                work.doing = THINKING
            case Waiting():
                work.doing = event.status or WAITING
            case TurnStarted():
                work.doing = WAITING
            case Retrying():
                work.doing = f"Retrying (attempt {event.attempt} of {event.attempts})"
                work.retry_at = time.monotonic() + event.seconds
            case CallStarted():
                work.calls[event.call_id] = event.tool
                work.called = work.called if event.tool == USER_SHELL else time.monotonic()
            case Logged(entry=Result(call_id=call_id)):
                work.calls.pop(call_id, None)
                work.doing = WAITING
            case Logged(entry=UserShell()):
                work.calls.pop(USER_SHELL, None)
                work.doing = WAITING
            case FromAgent():
                return False
        if work.calls:
            work.doing = f"Running {', '.join(dict.fromkeys(work.calls.values()))}"
        return work.doing != before or isinstance(event, Retrying)

    @contextlib.contextmanager
    def progress(self, label: str) -> Iterator[Progress]:
        job = Work(label, task=asyncio.current_task())

        def advance(done: int, total: int | None) -> None:
            job.done, job.total = done, total  # The next tick shows it, so any thread may call this, at any rate.

        self.jobs.append(job)
        self.changed()
        try:
            yield advance
        finally:
            self.jobs = [other for other in self.jobs if other is not job]
            self.changed()

    def draw(self, pen: Pen, chat: Conversation, *, question_waits: bool, stoppable: bool) -> None:
        work = self._shown(chat)
        parts = self._describe(work) if work else []
        if question_waits:
            parts = [(f"A question waits: {self._keys.hint('focus')} opens it", "warning bold")]
        stop = f"{self._keys.hint('interrupt')} {'cancels' if self.jobs else 'stops'}"
        if chat.activity.runs_shell_beside and not self.jobs:
            stop += " your command"
        elif work and self._is_slow(work) and chat.jobs.has_foreground:
            stop = f"{self._keys.hint('background') or '/jobs'} to the background · {stop}"
        self.lines = [pen.rule(*parts, right=[(stop, "muted")] if stoppable else [])]
        if work and not self._tick:
            period = SPIN_SECONDS if self._spins(work) else 1
            wait = period - (time.monotonic() - work.started) % period
            self._tick = asyncio.get_running_loop().call_later(wait, self._ticked)

    def _shown(self, chat: Conversation) -> Work | None:
        """The work to describe. There is none while a card waits for the user."""
        if self.jobs:
            return self.jobs[-1]
        return None if chat.cards.waiting else self._turns.get(chat.id)

    def _is_slow(self, work: Work) -> bool:
        return bool(work.calls) and time.monotonic() - work.called >= SLOW_SECONDS

    def _spins(self, work: Work) -> bool:
        """Whether to animate the spinner. While text streams there is motion enough, and every frame counts."""
        return not self._reduced_motion and work.doing not in (WRITING, THINKING)

    def _ticked(self) -> None:
        self._tick = None
        self.changed()

    def _describe(self, work: Work) -> list[Span]:
        now = time.monotonic()
        sign = SPINNER[int((now - work.started) / SPIN_SECONDS) % len(SPINNER)] if self._spins(work) else "●"
        parts = [(f"{sign} ", "accent"), (work.doing, "text")]
        if work.retry_at > now and work.doing.startswith("Retrying"):
            return [*parts, (f" in {math.ceil(work.retry_at - now)} s", "warning")]
        if work.total:
            share = min(max(work.done / work.total, 0), 1)
            filled = round(share * BAR_CELLS)
            parts += [(" " + "█" * filled, "accent"), ("░" * (BAR_CELLS - filled), "border"), (f" {share:.0%}", "text")]
        elif work.done:
            parts.append((f" {short(work.done)}", "text"))
        return [*parts, (f" · {duration(int(now - work.started))}", "muted")]
