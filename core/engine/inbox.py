"""The user's messages on their way into the log. Those that wait are stored, so a crash loses none."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Any

from sluice.core.entries import Attachment, Note, User
from sluice.core.store.log import Log
from sluice.core.store.store import Store
from sluice.core.text import one_line

TITLE_CHARS = 60
STORE_SECONDS = 0.1  # A message that takes longer to put together is stored meanwhile.


def title_without(title: str, message: User) -> str:
    """Empty if the title was made from the message, here or in a conversation that this one was forked from."""
    return "" if title.replace(" (fork)", "") == one_line(message.text, TITLE_CHARS).replace(" (fork)", "") else title


class Inbox:
    def __init__(self, log: Log, store: Store, on_change: Callable[[], None]) -> None:
        self.queue: list[User] = []  # For the turn's next step.
        self.follow_ups: list[User] = []  # Each starts a turn of its own, once the one before has finished.
        self._blocked: list[User] = []  # A hook did not let them through, or the user stopped them.
        self.composing = asyncio.Lock()  # Held while the attachments of a message are read.
        self._in_hand: dict[asyncio.Task[Any] | None, str] = {}  # The lines that hold that lock or wait for it.
        self.returned_images: dict[str, Attachment] = {}  # By name, those of messages that became the draft again.
        self._log = log
        self._store = store
        self._on_change = on_change
        self._stored: list[str] = []

    def recover(self) -> None:
        """Messages that still waited when Sluice stopped come back as the draft."""
        if self._log.stored and (queued := self._store.fact(self._log.id, "queue", list[str])):
            self._stored = queued
            self._log.state.draft = "\n\n".join(filter(None, [*queued, self._log.state.draft]))
            self._changed()

    @contextlib.asynccontextmanager
    async def in_hand(self, line: str) -> AsyncIterator[None]:
        """While a message is put together, which no later one may overtake."""
        self._in_hand[task := asyncio.current_task()] = line
        storing = asyncio.get_running_loop().call_later(STORE_SECONDS, self._store_waiting)
        try:
            async with self.composing:
                yield
        finally:
            storing.cancel()
            if self._in_hand.pop(task, None) is None:  # It has gone back to the user, and must not be sent too.
                raise asyncio.CancelledError
            self._store_waiting()

    def stop_composing(self) -> bool:
        """The messages that are being put together will not be sent, and wait for `take`. False if there are none."""
        stopped, self._in_hand = self._in_hand, {}
        self._blocked += map(User, stopped.values())
        for task in filter(None, stopped):
            task.cancel()
        if stopped:
            self._changed()
        return bool(stopped)

    def keep_images(self, messages: Iterable[User]) -> None:
        """For sending them again. A dropped screenshot's file may be gone by then."""
        self.returned_images |= {each.name: each for message in messages for each in message.attachments if each.image}

    def put(self, message: User, *, after_turn: bool = False) -> None:
        (self.follow_ups if after_turn else self.queue).append(message)
        self._changed()

    def advance(self) -> None:
        """Make the first follow-up the next message, unless another one waits."""
        if self.follow_ups and not self.queue:
            self.queue.append(self.follow_ups.pop(0))

    def deliver(self, *more: User) -> None:
        """Store the queue, and then these. A message leaves the queue only once it is stored."""
        while self.queue:
            self._append(self.queue[0])
            del self.queue[0]
            self._changed()
        for message in more:
            self._append(message)
            self._changed()

    @contextlib.contextmanager
    def checking(self) -> Iterator[None]:
        """If a check fails, all that wait go back to the user. Another turn would only fail in the same way."""
        try:
            yield
        except Exception:
            self._blocked, self.queue = [*self._blocked, *self.queue], []
            self._changed()
            raise

    async def deliver_checked(self, check: Callable[[User], Awaitable[Sequence[Note]]]) -> None:
        """Store the first message, with the notes that `check` gives."""
        notes = await check(message := self.queue[0])
        if message in self.queue:  # The user may have taken it back meanwhile.
            self._append(message)
            self.queue.remove(message)
            self._changed()
            for note in notes:
                self._log.append(note)

    def take(self) -> str:
        """All that wait, as one text for the user to edit."""
        taken, self.queue, self.follow_ups, self._blocked = [*self._blocked, *self.queue, *self.follow_ups], [], [], []
        if taken:
            self._changed()
        return "\n\n".join(message.as_typed for message in taken)

    def _append(self, message: User) -> None:
        log = self._log
        if log.rewind_count and not log.last(User):  # A title goes with the message that it was made from.
            for undone in log.forwards(User, rewound=True):
                log.state.title = title_without(log.state.title, undone.entry)
        log.append(message)
        log.state.title = log.state.title or one_line(message.text, TITLE_CHARS)

    def _changed(self) -> None:
        self._on_change()
        self._store_waiting()

    def _store_waiting(self) -> None:
        queued = [message.as_typed for message in self._blocked + self.queue + self.follow_ups]
        queued += self._in_hand.values()
        if queued != self._stored:
            self._store.set_fact(self._log.id, "queue", queued)
        self._stored = queued
