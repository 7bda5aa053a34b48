"""All conversations, and the small facts that are kept beside them."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from sluice.core.entries import Entry, FilesChanged, Logged, State, User, UserShell, spoken
from sluice.core.errors import StoreError, UsageError
from sluice.core.store.database import Database, encode, storable
from sluice.core.store.log import END, Header, Log, sound_time
from sluice.core.store.recovery import recover
from sluice.core.store.writer import LAZY_SECONDS, Key, Statement, Writer

if TYPE_CHECKING:
    from sluice.core.secrets.filter import SecretFilter

T = TypeVar("T")
_decode_state = msgspec.json.Decoder(State).decode


def new_id() -> str:
    return os.urandom(6).hex()


def header_of(row: Any) -> Header:
    try:
        state = _decode_state(row[5])
    except (msgspec.DecodeError, TypeError):
        state = State(title="(its title and settings are damaged)")
    return Header(row[0], row[1], row[2], sound_time(row[3]), sound_time(row[4]), state)


def _decode_fact(value: str, shape: type[T]) -> T | None:
    try:
        return msgspec.json.decode(value, type=shape)
    except msgspec.DecodeError:
        return None


class Store:
    def __init__(self, folder: Path) -> None:
        self.db = Database(folder / "sluice.db")
        self.writer = Writer(self.db)
        self._locks = folder / "locks"
        self._claims: dict[str, int] = {}

    @cached_property
    def secrets(self) -> SecretFilter:
        """Its key is kept here, so that a value has the same placeholder after a restart."""
        from sluice.core.secrets.filter import SecretFilter

        if not (key := self.fact("", "placeholder key", bytes)):
            self.set_fact("", "placeholder key", key := os.urandom(16))
        return SecretFilter(key)

    def log_of(self, header: Header, *, stored: bool) -> Log:
        return Log(self.writer, lambda: self.secrets, header, stored=stored)

    def create(self, workspace: Path | str, state: State, parent: str | None = None) -> Log:
        now = time.time()
        return self.log_of(Header(new_id(), parent, storable(str(workspace)), now, now, state), stored=False)

    def open(self, id_or_prefix: str) -> Log:
        """For reading. `claim` it before writing."""
        prefix = storable(id_or_prefix).strip().lower()
        if header := self.writer.waiting(prefix, "header").get(None):
            return self.log_of(header, stored=True)
        rows = self.db.execute("SELECT * FROM conversations WHERE id BETWEEN ? AND ? LIMIT 2", prefix, prefix + "~")
        if len(rows) != 1 or not prefix:
            problem = "More than one conversation has" if rows and prefix else "No conversation has"
            raise UsageError(f"{problem} an id that starts with {id_or_prefix!r}. `sluice list` shows them.")
        return self.log_of(self._current(header_of(rows[0])), stored=True)

    def _current(self, header: Header) -> Header:
        return header._replace(state=self.writer.waiting(header.id, "state").get(None, header.state))

    def has(self, log_id: str) -> bool:
        sql = "SELECT 1 FROM conversations WHERE id = ?"
        return bool(self.writer.waiting(log_id, "header") or self.db.execute(sql, log_id))

    def children(self, log_id: str) -> list[str]:
        rows = self.db.execute("SELECT id FROM conversations WHERE parent = ? ORDER BY created", log_id)
        return [child for (child,) in rows]

    def claim(self, log_id: str) -> None:
        """Become the only writer. The system lets go when this process ends, however it ends."""
        self.db.require_writable()
        while log_id not in self._claims:
            with self.db.explained():
                self._locks.mkdir(mode=0o700, exist_ok=True)
                handle = os.open(self._locks / log_id, os.O_CREAT | os.O_RDWR, 0o600)
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(handle)
                raise StoreError(f"Conversation {log_id} is open in another Sluice. Close it there first.") from None
            if os.fstat(handle).st_nlink:
                self._claims[log_id] = handle
            else:  # Its last holder removed it between our open and our lock.
                os.close(handle)

    def is_open(self, log_id: str) -> bool:
        """In any Sluice, this one included."""
        try:
            with (self._locks / log_id).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def resume(self, log_id: str) -> Log:
        """Claim a conversation, and close whatever a crash left open in it and in its sub-agents' logs."""
        self.claim(log_id)
        return self._recovered(log_id)

    def _recovered(self, log_id: str) -> Log:
        if recover(log := self.open(log_id)):
            for child in self.children(log_id):
                self._recovered(child)
        return log

    def release(self, log_id: str) -> None:
        if (handle := self._claims.pop(log_id, None)) is not None:
            with contextlib.suppress(StoreError):
                self.writer.hurry()
            with contextlib.suppress(OSError):  # A file that is left behind locks nothing.
                (self._locks / log_id).unlink()
            os.close(handle)

    def headers(self, workspace: Path | None = None, limit: int = -1) -> list[Header]:
        """Newest first, without sub-agents' logs and those that only ever held a draft, since erased."""
        sql = "SELECT * FROM conversations c WHERE parent IS NULL AND workspace = coalesce(?, workspace)"
        sql += """ AND (EXISTS (SELECT 1 FROM entries WHERE conversation = c.id) OR instr(state, '"draft":'))"""
        rows = self.db.execute(f"{sql} ORDER BY updated DESC LIMIT ?", workspace and storable(str(workspace)), limit)
        stored = [self._current(header_of(row)) for row in rows]
        unlisted = self.writer.owners - {header.id for header in stored}
        waiting = [header for owner in unlisted for header in self.writer.waiting(owner, "header").values()]
        here = workspace and storable(str(workspace))
        new = [header for header in waiting if not header.parent and here in (None, header.workspace)]
        return [*new, *stored][: limit if limit >= 0 else None]

    def sent_messages(self, workspace: Path, limit: int = 200) -> list[str]:
        """What the user sent in this workspace, newest first, each text once."""
        texts: dict[str, None] = {}
        for header in self.headers(workspace, limit):
            for item in self.log_of(header, stored=True).backwards(User, UserShell):
                match item.entry:
                    case User(as_typed=text):
                        texts[text] = None
                    case UserShell(command=command):
                        texts[f"!{command}"] = None
                if len(texts) == limit:
                    return list(texts)
        return list(texts)

    def copy(self, source: Log, target: Log, after: int = 0, before: int = END) -> None:
        """Start the empty `target` with entries of `source`, under the same numbers."""
        statements: list[Statement] = [
            (
                "INSERT INTO entries (conversation, seq, type, at, body) "
                "SELECT ?, seq, type, at, body FROM entries WHERE conversation = ? AND seq > ? AND seq < ?",
                *(target.id, source.id, after, min(before, source.last_seq + 1)),
            )
        ]
        if not target.header.parent:  # A sub-agent reads its parent's blobs, and is not indexed.
            statements += [
                (  # Without the whole texts of the results that are left out.
                    "WITH wholes (id, seq) AS (SELECT json_extract(body, '$.whole'), seq FROM entries "
                    "WHERE ?3 <= ?4 AND conversation = ?2 AND type = 'result' AND json_valid(body)) "
                    "INSERT INTO blobs SELECT ?1, id, data FROM blobs WHERE conversation = ?2 "
                    "AND id NOT IN (SELECT id FROM wholes WHERE id NOT NULL GROUP BY id HAVING min(seq) >= ?3)",
                    *(target.id, source.id, before, source.last_seq),
                ),
                (
                    "INSERT INTO entry_words (rowid, text) SELECT copy.id, text FROM entries copy "
                    "JOIN entries original ON original.conversation = ? AND original.seq = copy.seq "
                    "JOIN entry_words ON entry_words.rowid = original.id WHERE copy.conversation = ?",
                    *(source.id, target.id),
                ),
            ]
        target.write("copy", None, statements)
        if self.writer.waiting(target.id, "copy"):  # Until it is made, readers find the entries in the queue.
            entries: Iterator[Logged[Entry]] = source.forwards(after=after, rewound=True)
            for item in entries:
                if item.seq < before:
                    target.write("entries", item.seq, [], item)
        target.reload()

    async def delete(self, log_id: str) -> None:
        from sluice.core.store.erasure import erase

        self.claim(log_id)
        try:
            await self.in_thread(lambda store: erase(store.db, log_id))
        finally:
            self.release(log_id)

    async def in_thread(self, work: Callable[[Store], T]) -> T:
        """For work that takes long. It follows every earlier write, and has a connection of its own."""

        def with_connection() -> T:
            with contextlib.closing(Store(self.db.path.parent)) as store:
                return work(store)

        await self.writer.flush()
        return await asyncio.to_thread(with_connection)

    def unsaved_text(self) -> list[str]:
        """The messages, replies and drafts that are only in memory."""
        texts = []
        for owner in sorted(self.writer.owners):
            texts += [spoken(item.entry) for item in self.writer.waiting(owner, "entries").values()]
            texts += [state.draft for state in self.writer.waiting(owner, "state").values()]
        return list(filter(None, texts))

    def file_changes(self) -> Iterator[FilesChanged]:
        """Those of every conversation, newest first."""
        for (body,) in self.db.execute("SELECT body FROM entries WHERE type = 'fileschanged' ORDER BY at DESC"):
            with contextlib.suppress(msgspec.DecodeError):
                yield msgspec.json.decode(body, type=FilesChanged)

    def fact(self, owner: str | Path, name: str, shape: type[T]) -> T | None:
        """The owner is a conversation's id or a workspace. A damaged fact counts as missing."""
        rows = self.db.execute("SELECT value FROM facts WHERE owner = ? AND name = ?", storable(str(owner)), name)
        value = self.writer.waiting(str(owner), "facts").get(name) or (rows and rows[0][0])
        return _decode_fact(value, shape) if value else None

    def facts(self, owner: str, prefix: str, shape: type[T]) -> dict[str, T]:
        """Those whose names start with the prefix, by the rest of their names."""
        rows = dict(self.db.execute("SELECT name, value FROM facts WHERE owner = ?", owner))
        rows |= self.writer.waiting(owner, "facts")
        found = ((name, _decode_fact(value, shape)) for name, value in rows.items() if name.startswith(prefix))
        return {name.removeprefix(prefix): fact for name, fact in found if fact is not None}

    def set_fact(self, owner: str | Path, name: str, value: object, *, lazily: bool = False) -> None:
        encoded = encode(value)
        insert = "INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", storable(str(owner)), name, encoded
        self.writer.write(Key(str(owner), "facts", name), [insert], encoded, within=LAZY_SECONDS if lazily else 0)

    def close(self) -> None:
        for log_id in list(self._claims):
            self.release(log_id)
        self.writer.close()
        self.db.close()
