"""Writing to the database without making the screen wait, and without losing what cannot be written yet."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Sequence
from itertools import chain
from operator import length_hint
from typing import Any, NamedTuple

from msgspec import Struct

from sluice.core.errors import StoreError
from sluice.core.store.database import BUSY_SECONDS, Database, Locked, Rejected

Statement = tuple[Any, ...]  # SQL, and then its parameters.

MAX_INLINE_BYTES = 256 * 1024  # A larger write is made in a thread.
POLL_SECONDS = 0.02  # For another program's lock.
RETRY_SECONDS = 1  # After a failure.
LAZY_SECONDS = 0.5
CHECKPOINT_WRITES = 200


class Key(NamedTuple):
    """What a write is about. A later write with the same key replaces one that still waits."""

    owner: str
    table: str
    name: object = None


class _Write(Struct, frozen=True):
    statements: Sequence[Statement]
    value: Any

    @property
    def is_large(self) -> bool:
        sizes = map(length_hint, chain.from_iterable(self.statements))  # 0 for a number or None.
        return sum(sizes) > MAX_INLINE_BYTES

    def commit(self, db: Database, *, wait: bool = True) -> None:
        with db.transaction(wait=wait):
            for statement in self.statements:
                db.execute(*statement)


class Writer:
    """A write is usually made at once. While the database is locked or full, writes wait here, in order.

    Outside an event loop nothing else needs to go on, so a write blocks, and raises if it fails.
    """

    def __init__(self, db: Database) -> None:
        self.on_problem: Callable[[str], None] = lambda _: None  # Told when writes begin to fail.
        self.problem: StoreError | None = None
        self.db = db
        self._queue: dict[Key, _Write] = {}
        self._lazy: dict[Key, _Write] = {}  # Only while the queue is empty.
        self._hurry: asyncio.TimerHandle | None = None
        self._draining: asyncio.Task[None] | None = None
        self._retry: asyncio.TimerHandle | None = None
        self._writes = 0

    def write(self, key: Key, statements: Sequence[Statement], value: object = None, *, within: float = 0) -> None:
        """The statements are one transaction. Until it is made, readers find `value` in `waiting`.

        One that may be made `within` some seconds waits that long to join the transaction of a later one.
        """
        self._lazy[key] = _Write(statements, value)
        if within and not self._queue and _in_event_loop():
            self._hurry_within(within)
        else:
            self.hurry()

    def _hurry_within(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        due = loop.time() + seconds
        if self._hurry and self._hurry.when() > due:
            self._hurry.cancel()
            self._hurry = None
        self._hurry = self._hurry or loop.call_at(due, self.hurry)

    def hurry(self) -> None:
        """Makes the lazy writes now."""
        if self._hurry:
            self._hurry.cancel()
        writes, self._lazy, self._hurry = self._lazy, {}, None
        if not writes:
            return None
        joined = _Write([statement for write in writes.values() for statement in write.statements], None)
        if self.db.in_transaction or not _in_event_loop():
            return joined.commit(self.db)
        if not self._queue and not joined.is_large and os.path.exists(self.db.path):
            with contextlib.suppress(StoreError):  # The queue tries again, and reports the cause.
                return self._commit_now(joined)
        self._queue |= writes
        if not self._retry:
            self._start()
        return None

    def waiting(self, owner: str, table: str) -> dict[Any, Any]:
        """The values of the writes that have not been made yet, by name, oldest first."""
        writes = *self._queue.items(), *self._lazy.items()
        return {key.name: write.value for key, write in writes if key[:2] == (owner, table)}

    @property
    def is_behind(self) -> bool:
        return bool(self._queue)

    @property
    def owners(self) -> set[str]:
        """Those of the writes that wait."""
        return {key.owner for key in self._queue}

    async def flush(self) -> None:
        """Returns once all is stored. Raises `StoreError` if it cannot be now; it is then still kept."""
        self.hurry()
        if self._queue:
            await asyncio.shield(self._start())
            if self.problem:
                raise self.problem

    def close(self) -> None:
        """Gives up on what still waits."""
        for pending in self._draining, self._retry, self._hurry:
            if pending:
                pending.cancel()
        self._queue, self._lazy = {}, {}

    def _start(self) -> asyncio.Task[None]:
        if self._retry:
            self._retry.cancel()
            self._retry = None
        self._draining = self._draining or asyncio.create_task(self._drain())
        return self._draining

    async def _drain(self) -> None:
        try:
            while self._queue:
                key, write = next(iter(self._queue.items()))
                try:
                    await self._commit(write)
                except Rejected as error:  # It would fail for ever, and hold up all the others.
                    self.on_problem(str(error))
                if self._queue.get(key) is write:
                    del self._queue[key]
                if self._queue:
                    await asyncio.sleep(0)
            self.problem = None
        except StoreError as error:
            if not self.problem:
                self.on_problem(f"{error} What is not saved yet is kept, and will be stored as soon as it can be.")
            self.problem = error
            self._retry = asyncio.get_running_loop().call_later(RETRY_SECONDS, self._start)
        finally:
            self._draining = None

    async def _commit(self, write: _Write) -> None:
        if not os.path.exists(self.db.path):  # SQLite would go on writing to a file that nobody can open.
            raise StoreError(f"The database {self.db.path} has been deleted. Restart Sluice to make a new one.")
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                if write.is_large:
                    return await asyncio.to_thread(self._commit_apart, write)
                return self._commit_now(write)
            except Locked:
                if time.monotonic() > deadline:
                    raise
            await asyncio.sleep(POLL_SECONDS)

    def _commit_now(self, write: _Write) -> None:
        if not self._writes:  # A checkpoint waits for the disk, so a thread makes those.
            self.db.execute("PRAGMA wal_autocheckpoint = 0")
        write.commit(self.db, wait=False)
        self._writes += 1
        if self._writes % CHECKPOINT_WRITES == 0:
            asyncio.get_running_loop().run_in_executor(None, self._checkpoint)

    def _commit_apart(self, write: _Write) -> None:
        with contextlib.closing(Database(self.db.path)) as db:
            db.require_writable()
            write.commit(db, wait=False)

    def _checkpoint(self) -> None:
        with contextlib.suppress(StoreError), contextlib.closing(Database(self.db.path)) as db:
            db.execute("PRAGMA wal_checkpoint")


def _in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
