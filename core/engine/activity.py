"""What keeps a conversation busy: one piece of work at a time, and perhaps a `!command` beside it."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from sluice.core.errors import UsageError
from sluice.core.store.log import Log


class Activity:
    """`on_rest` is given the log's last entry from before the work, and whether the work was stopped."""

    def __init__(
        self,
        log: Log,
        background: Callable[[Coroutine[Any, Any, Any]], asyncio.Task[Any]],
        on_change: Callable[[], None],
        on_rest: Callable[[int, bool], None],
    ) -> None:
        self._log = log
        self._background = background
        self._on_change = on_change
        self._on_rest = on_rest
        self._work: asyncio.Task[Any] | None = None
        self._shell: asyncio.Task[Any] | None = None
        self._interrupted: asyncio.Task[Any] | None = None

    @property
    def busy(self) -> bool:
        return self._work is not None

    @property
    def is_stopping(self) -> bool:
        return self.busy and self._work is self._interrupted

    @property
    def runs_shell_beside(self) -> bool:
        """Whether a `!command` runs beside a turn, and so is what `interrupt` would stop."""
        return bool(self._shell and not self._shell.done() and self._shell is not self._work)

    @property
    def foremost(self) -> asyncio.Task[Any] | None:
        """What `interrupt` would stop."""
        return self._shell if self.runs_shell_beside else self._work

    def require_idle(self) -> None:
        if self.busy:
            raise UsageError("A turn is running. Wait for it, or stop it first.")

    def occupy(self, work: Callable[[], Coroutine[Any, Any, Any]]) -> None:
        """Run work that needs the conversation to itself."""
        self.require_idle()
        self._occupy_with(self._background(work()), self._log.last_seq)

    def _occupy_with(self, work: asyncio.Task[Any], seq_before: int) -> None:
        self._work = work
        work.add_done_callback(partial(self._finished, seq_before))
        self._on_change()

    def _finished(self, seq_before: int, work: asyncio.Task[Any]) -> None:
        if self._shell and self.runs_shell_beside:  # It has outlasted the turn.
            self._occupy_with(self._shell, seq_before)
        else:
            self._work = None
            self._on_rest(seq_before, work.cancelled())

    def run_shell(self, command: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run the user's own command: as the conversation's work if it is idle, or else beside that work."""
        if self._shell and not self._shell.done():
            raise UsageError("Your last command is still running. Wait for it, or stop it first.")
        if self.busy:
            self._shell = self._background(command())
            self._shell.add_done_callback(lambda _: self._on_change())
        else:
            self.occupy(command)
            self._shell = self._work

    def interrupt(self) -> None:
        if task := self.foremost:
            self._interrupted = task
            # Not at once: a task that is cancelled before its first step could not end its turn.
            asyncio.get_running_loop().call_soon(task.cancel)

    async def wait(self) -> None:
        while self._work:
            await asyncio.wait([self._work])
