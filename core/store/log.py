"""One conversation's append-only log."""

from __future__ import annotations

import contextlib
import hashlib
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, cast

import msgspec

from sluice.core.entries import (
    Compaction,
    E,
    Entry,
    Logged,
    Note,
    Reply,
    Result,
    Rewind,
    State,
    UserShell,
    spoken,
)
from sluice.core.store import fulltext
from sluice.core.store.database import encode, storable
from sluice.core.store.partials import REASONING, TEXT, Partials
from sluice.core.store.redaction import without_secrets
from sluice.core.store.writer import LAZY_SECONDS, Key, Statement, Writer

if TYPE_CHECKING:
    from sluice.core.secrets.filter import SecretFilter

__all__ = [
    "END",
    "REASONING",
    "STEP_SECONDS",
    "TEXT",
    "USER_COMMAND",
    "USER_OUTPUT",
    "Header",
    "Log",
    "hidden_by",
    "searchable",
    "sound_time",
]

USER_COMMAND, USER_OUTPUT = "!command", "!"
END = 2**62
LONG_SCAN = 32  # Entries in a page.
RECENT = 8  # Entries that stay in memory: about one step's.
STEP_SECONDS = 0.02  # How long a reply with calls, and the decision on a read, may wait to be stored with what follows.
LAST_SECOND = 253_402_000_000  # Of the year 9999, where dates end.
_decode = msgspec.json.Decoder(Entry).decode


class Header(NamedTuple):
    id: str
    parent: str | None  # Set on a sub-agent's log, which is neither listed nor indexed.
    workspace: str
    created: float
    updated: float
    state: State


def searchable(entry: Entry) -> str:
    match entry:
        case Result(protected=False, indexed=True):
            return entry.text
        case UserShell():
            return entry.command
    return spoken(entry)


def sound_time(at: object) -> float:
    """A damaged one becomes the start of 1970."""
    return at if isinstance(at, float) and 0 <= at < LAST_SECOND else 0


def hidden_by(rewinds: Sequence[range]) -> list[range]:
    """Each reaches up to its own entry, and they are oldest first. One that has itself been rewound hides nothing."""
    hidden: list[range] = []
    for span in reversed(rewinds):
        if not any(span.stop in later for later in hidden):
            hidden.append(span)
    return hidden


def _channels(entry: Entry) -> tuple[str, ...]:
    """Those whose text the entry replaces."""
    match entry:
        case Reply():
            return TEXT, REASONING
        case Result():
            return (entry.call_id,)
        case UserShell():
            return USER_COMMAND, USER_OUTPUT
    return ()


def _kind(kind: type) -> str:
    return kind.__name__.lower()


def _decoded(seq: int, at: object, body: str) -> Logged[Entry]:
    try:
        entry = _decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError, TypeError):
        entry = Note(f"Entry {seq} of this conversation is damaged and was left out.", "damaged")
    return Logged(seq, sound_time(at), entry)


class Log:
    """Nothing is stored until there is an entry or a draft, so an unused conversation leaves no trace.

    In an event loop no write waits or fails: what the `Writer` has not stored yet is read from its queue.
    """

    def __init__(self, writer: Writer, secrets: Callable[[], SecretFilter], header: Header, *, stored: bool) -> None:
        self.id = header.id
        self.header = header
        self.state = header.state
        self.stored = stored
        self.on_append: Callable[[Logged[Entry]], None] = lambda _: None
        self._writer = writer
        self._secrets = secrets
        self._db = writer.db
        self._partials = Partials(writer, self.id, lambda statements: self.write("partials", object(), statements))
        self.reload()

    @property
    def secrets(self) -> SecretFilter:
        return self._secrets()

    def reload(self) -> None:
        [(last_stored,)] = self._db.execute("SELECT max(seq) FROM entries WHERE conversation = ?", self.id)
        self.last_seq: int = max([last_stored or 0, *self._writer.waiting(self.id, "entries")])
        # What was appended here is not read back. As a log only grows, a rewind is all that can outdate these.
        self._recent: deque[Logged[Entry]] = deque(maxlen=RECENT)
        self._latest: dict[type, Logged[Entry]] = {}  # Of each kind.
        self._in_hand: dict[int, Logged[Entry]] = {}  # A long scan's page. Its reader may ask for neighbours.
        self._rewinds = [range(item.entry.to, item.seq) for item in self._scan((Rewind,), 0, 1)]
        self._rewound = hidden_by(self._rewinds)

    @property
    def rewind_count(self) -> int:
        return len(self._rewinds)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Makes many writes one transaction. It waits for the database, so it is not for a chat's event loop."""
        with self._db.transaction():
            self._create()
            yield

    def _create(self) -> None:
        if not self.stored:
            insert = "INSERT OR IGNORE INTO conversations VALUES (?, ?, ?, ?, ?, ?)"
            self._writer.write(Key(self.id, "header"), [(insert, *self.header[:-1], encode(self.state))], self.header)
            self.stored = True

    def write(
        self, table: str, name: object, statements: Sequence[Statement], value: object = None, *, within: float = 0
    ) -> None:
        self._create()
        self._writer.write(Key(self.id, table, name), statements, value, within=within)

    async def flush(self) -> None:
        """Returns once all that was written is on disk. Raises `StoreError` if it cannot be yet."""
        await self._writer.flush()

    async def catch_up(self) -> None:
        """Like `flush`, but a write that is only waiting for company is left to wait."""
        if self._writer.is_behind:
            await self.flush()

    def save_state(self, *, lazily: bool = False) -> None:
        if self.stored or self.state.draft:
            self._create()
            update = "UPDATE conversations SET state = ? WHERE id = ?", encode(self.state), self.id
            self._writer.write(Key(self.id, "state"), [update], self.state, within=LAZY_SECONDS if lazily else 0)

    def move_to(self, workspace: str) -> None:
        self.header = self.header._replace(workspace=workspace)
        self.write("workspace", None, [("UPDATE conversations SET workspace = ? WHERE id = ?", workspace, self.id)])

    def append(self, entry: E, *, within: float = 0) -> Logged[E]:  # type: ignore[misc]
        """It is stored at once, or else `within` so many seconds."""
        logged = self.append_quietly(without_secrets(entry, lambda text: self.secrets.hide(text)), within=within)
        self.on_append(logged)
        return logged

    def append_quietly(self, entry: E, at: float | None = None, *, within: float = 0) -> Logged[E]:  # type: ignore[misc]
        body = encode(entry)
        # What is handed on is what a restart would read, so that both give the same prompt.
        logged = Logged(self.last_seq + 1, at or time.time(), cast(E, _decode(body)))
        statements = [*self._insertion(logged, body), *self._partials.drop(_channels(entry))]
        self.write("entries", logged.seq, statements, logged, within=within)
        self.last_seq = logged.seq
        self._recent.append(cast("Logged[Entry]", logged))
        self._latest[type(entry)] = self._recent[-1]
        if isinstance(entry, Rewind):
            self._rewinds.append(range(entry.to, logged.seq))
            self._rewound = hidden_by(self._rewinds)
        return logged

    def _insertion(self, logged: Logged[Entry], body: str) -> Iterator[Statement]:
        row = self.id, logged.seq, _kind(type(logged.entry)), logged.at, body
        yield "INSERT INTO entries (conversation, seq, type, at, body) VALUES (?, ?, ?, ?, ?)", *row
        if not self.header.parent and (words := fulltext.indexable(searchable(logged.entry))):
            yield "INSERT INTO entry_words (rowid, text) VALUES (last_insert_rowid(), ?)", words
        yield "UPDATE conversations SET updated = ? WHERE id = ?", logged.at, self.id

    def backwards(self, *kinds: type[E], before: int = END) -> Iterator[Logged[E]]:
        """Newest first, read as needed, without what was rewound. No kinds means all."""
        return (item for item in self._scan(kinds, before, -1) if self._is_live(item.seq))

    def forwards(self, *kinds: type[E], after: int = 0, rewound: bool = False) -> Iterator[Logged[E]]:
        items = self._scan(kinds, after, 1)
        if self._recent and after >= self._recent[0].seq - 1:
            later = [item for item in self._recent if item.seq > after and (not kinds or isinstance(item.entry, kinds))]
            items = iter(cast("list[Logged[E]]", later))
        return (item for item in items if rewound or self._is_live(item.seq))

    def last(self, kind: type[E]) -> Logged[E] | None:
        if (item := self._latest.get(kind)) and self._is_live(item.seq):
            return cast("Logged[E]", item)
        return next(self.backwards(kind), None)

    def at(self, seq: int, *kinds: type[E]) -> Logged[E] | None:
        item = next(self.backwards(*kinds, before=seq + 1), None)
        return item if item and item.seq == seq else None

    def standing_compactions(self) -> Iterator[Logged[Compaction]]:
        """Those that were not undone, newest first."""
        undone = set()
        for marker in self.backwards(Compaction):
            if marker.entry.kind == "undone":
                undone.add(marker.entry.through)
            elif marker.seq not in undone:
                yield marker

    def _is_live(self, seq: int) -> bool:
        return not (self._rewound and any(seq in span for span in self._rewound))

    def _scan(self, kinds: tuple[type[E], ...], start: int, step: Literal[1, -1]) -> Iterator[Logged[E]]:
        """The entries beyond `start`, nearest first."""
        for item in self._entries(kinds, start, step):
            if not kinds or isinstance(item.entry, kinds):
                yield cast("Logged[E]", item)

    def _entries(self, kinds: tuple[type, ...], start: int, step: Literal[1, -1]) -> Iterator[Logged[Entry]]:
        """Entries of other kinds are left out only if they would have to be read."""
        start += step
        while item := self._in_hand.get(start):
            yield item
            start += step
        size = 2  # Most readers want one or two entries, and some want all.
        while page := self._page(kinds, start, step, size):
            if size >= LONG_SCAN:
                self._in_hand = page
            try:
                yield from page.values()
            finally:
                if self._in_hand is page:
                    self._in_hand = {}
            start, size = next(reversed(page)) + step, min(size * 4, 128)

    def _page(self, kinds: tuple[type, ...], start: int, step: Literal[1, -1], size: int) -> dict[int, Logged[Entry]]:
        of_kinds = f"AND type IN ({', '.join('?' * len(kinds))})" if kinds else ""
        onwards, order = (">=", "ASC") if step > 0 else ("<=", "DESC")
        sql = (
            f"SELECT seq, at, body FROM entries WHERE conversation = ? AND seq {onwards} ? {of_kinds} "
            f"ORDER BY seq {order} LIMIT ?"
        )
        found = {
            seq: item for seq, item in self._writer.waiting(self.id, "entries").items() if (seq - start) * step >= 0
        }
        found |= {row[0]: _decoded(*row) for row in self._db.execute(sql, self.id, start, *map(_kind, kinds), size)}
        return {seq: found[seq] for seq in sorted(found, reverse=step < 0)[:size]}

    def put_blob(self, data: bytes, blob_id: str = "") -> str:
        blob_id = blob_id or hashlib.sha256(data).hexdigest()[:16]
        self.write("blobs", blob_id, [("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)", self.id, blob_id, data)], data)
        return blob_id

    def put_text(self, text: str) -> str:
        return self.put_blob(storable(text).encode())

    def blob(self, blob_id: str) -> bytes | None:
        """Its own, or that of a log that it descends from."""
        for owner in filter(None, (self.id, self.header.parent)):
            if (data := self._writer.waiting(owner, "blobs").get(blob_id)) is not None:
                return cast(bytes, data)
        rows = self._db.execute(
            "WITH RECURSIVE line (id) AS (VALUES (?) UNION SELECT parent FROM conversations JOIN line USING (id)) "
            "SELECT data FROM blobs WHERE conversation IN line AND id = ?",
            *(self.id, blob_id),
        )
        return rows[0][0] if rows else None

    def stream(self, channel: str, text: str) -> None:
        """Keep text that is on screen but in no entry yet."""
        self._partials.add(channel, text)

    def partial(self, channel: str) -> str:
        return self._partials.text(channel)

    def discard(self, *channels: str) -> None:
        self.write("partials", object(), self._partials.drop(channels))
