"""All conversations, and the small facts that are kept beside them."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from sluice.core.entries import FilesChanged, State, User, UserShell
from sluice.core.errors import StoreError, UsageError
from sluice.core.store.database import Database, encode, storable
from sluice.core.store.log import END, Header, Log, sound_time
from sluice.core.store.recovery import recover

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


class Store:
    def __init__(self, folder: Path) -> None:
        self.db = Database(folder / "sluice.db")
        self._locks = folder / "locks"
        self._claims: dict[str, int] = {}

    def create(self, workspace: Path | str, state: State, parent: str | None = None) -> Log:
        now = time.time()
        return Log(self.db, Header(new_id(), parent, storable(str(workspace)), now, now, state), stored=False)

    def open(self, id_or_prefix: str) -> Log:
        """For reading. `claim` it before writing."""
        prefix = storable(id_or_prefix).strip().lower()
        rows = self.db.execute("SELECT * FROM conversations WHERE id BETWEEN ? AND ? LIMIT 2", prefix, prefix + "~")
        if len(rows) != 1 or not prefix:
            problem = "More than one conversation has" if rows and prefix else "No conversation has"
            raise UsageError(f"{problem} an id that starts with {id_or_prefix!r}. `sluice list` shows them.")
        return Log(self.db, header_of(rows[0]), stored=True)

    def has(self, log_id: str) -> bool:
        return bool(self.db.execute("SELECT 1 FROM conversations WHERE id = ?", log_id))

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
            with contextlib.suppress(OSError):  # A file that is left behind locks nothing.
                (self._locks / log_id).unlink()
            os.close(handle)

    def headers(self, workspace: Path | None = None, limit: int = -1) -> list[Header]:
        """Newest first, without sub-agents' logs and those that only ever held a draft, since erased."""
        sql = "SELECT * FROM conversations c WHERE parent IS NULL AND workspace = coalesce(?, workspace)"
        sql += """ AND (EXISTS (SELECT 1 FROM entries WHERE conversation = c.id) OR instr(state, '"draft":'))"""
        rows = self.db.execute(f"{sql} ORDER BY updated DESC LIMIT ?", workspace and storable(str(workspace)), limit)
        return [header_of(row) for row in rows]

    def sent_messages(self, workspace: Path, limit: int = 200) -> list[str]:
        """What the user sent in this workspace, newest first, each text once."""
        texts: dict[str, None] = {}
        for header in self.headers(workspace, limit):
            for item in Log(self.db, header, stored=True).backwards(User, UserShell):
                match item.entry:
                    case User(text=text):
                        texts[text] = None
                    case UserShell(command=command):
                        texts[f"!{command}"] = None
                if len(texts) == limit:
                    return list(texts)
        return list(texts)

    def copy(self, source: Log, target: Log, after: int = 0, before: int = END) -> None:
        """Start the empty `target` with entries of `source`, under the same numbers."""
        span = source.id, after, before
        with target.writing():
            self.db.execute(
                "INSERT INTO entries (conversation, seq, type, at, body) "
                "SELECT ?, seq, type, at, body FROM entries WHERE conversation = ? AND seq > ? AND seq < ?",
                *(target.id, *span),
            )
            if not target.header.parent:  # A sub-agent reads its parent's blobs, and is not indexed.
                self.db.execute(
                    "INSERT INTO blobs SELECT ?, id, data FROM blobs WHERE conversation = ?", target.id, source.id
                )
                self.db.execute(
                    "INSERT INTO entry_words (rowid, text) SELECT copy.id, text FROM entries copy "
                    "JOIN entries original ON original.conversation = ? AND original.seq = copy.seq "
                    "JOIN entry_words ON entry_words.rowid = original.id WHERE copy.conversation = ?",
                    *(source.id, target.id),
                )
        target.reload()

    def delete(self, log_id: str) -> None:
        self.claim(log_id)
        with self.db.transaction():
            # A fork shares the logs of earlier sub-agents, and inherits them.
            self.db.execute(
                "UPDATE conversations AS child SET parent = coalesce(("
                " SELECT fork.id FROM conversations fork JOIN entries e ON e.conversation = fork.id"
                " WHERE fork.parent IS NULL AND fork.id != child.parent AND fork.updated >= child.created"
                " AND e.type = 'result' AND instr(e.body, '\"child\":\"' || child.id)), parent) WHERE parent = ?",
                log_id,
            )
            self.db.execute("DELETE FROM conversations WHERE id = ?", log_id)
        self.release(log_id)

    def file_changes(self) -> Iterator[FilesChanged]:
        """Those of every conversation, newest first."""
        for (body,) in self.db.execute("SELECT body FROM entries WHERE type = 'fileschanged' ORDER BY at DESC"):
            with contextlib.suppress(msgspec.DecodeError):
                yield msgspec.json.decode(body, type=FilesChanged)

    def fact(self, owner: str | Path, name: str, shape: type[T]) -> T | None:
        """The owner is a conversation's id or a workspace. A damaged fact counts as missing."""
        rows = self.db.execute("SELECT value FROM facts WHERE owner = ? AND name = ?", storable(str(owner)), name)
        try:
            return msgspec.json.decode(rows[0][0], type=shape) if rows else None
        except msgspec.DecodeError:
            return None

    def set_fact(self, owner: str | Path, name: str, value: object) -> None:
        with self.db.transaction():
            self.db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", storable(str(owner)), name, encode(value))

    def close(self) -> None:
        for log_id in list(self._claims):
            self.release(log_id)
        self.db.close()
