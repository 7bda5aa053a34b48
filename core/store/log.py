"""One conversation's append-only log."""

import asyncio
import contextlib
import hashlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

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
    TurnEnd,
    UserShell,
    spoken,
)
from sluice.core.errors import StoreError
from sluice.core.store import fulltext
from sluice.core.store.database import Database, encode, storable
from sluice.core.text import HARMLESS_CHARS, unfinished_key
from sluice.providers.secrets import redact

FLUSH_SECONDS = 0.5
PARTIAL_CHARS = 256 * 1024  # How much of a running call's latest output survives a crash.
TEXT, REASONING = "text", "reasoning"  # The channels of a streaming reply. A call's channel is its id.
USER_COMMAND, USER_OUTPUT = "!command", "!"
END = 2**62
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


class Log:
    """Nothing is stored until there is an entry or a draft, so an unused conversation leaves no trace."""

    def __init__(self, db: Database, header: Header, *, stored: bool) -> None:
        self.id = header.id
        self.header = header
        self.state = header.state
        self.stored = stored
        self.on_append: Callable[[Logged[Entry]], None] = lambda _: None
        # While the disk is full: what has happened and cannot be had again, and the end of the turn that it stopped.
        self.unstored: list[Entry] = []
        self.unstored_end: TurnEnd | None = None
        self._db = db
        self._unflushed: defaultdict[str, list[str]] = defaultdict(list)
        self._flush_timer: asyncio.TimerHandle | None = None
        self.reload()

    def reload(self) -> None:
        self.last_seq: int = self._db.execute("SELECT max(seq) FROM entries WHERE conversation = ?", self.id)[0][0] or 0
        self._rewound: list[range] = []
        self._rewinds = [range(item.entry.to, item.seq) for item in self._scan((Rewind,), 0, ">", "ASC")]
        self._apply_rewinds()

    def _apply_rewinds(self) -> None:
        """One that has itself been rewound hides nothing."""
        self._rewound = []
        for span in reversed(self._rewinds):
            if self._is_live(span.stop):
                self._rewound.append(span)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        with self._db.transaction():
            if not self.stored:
                row = *self.header[:-1], encode(self.state)
                self._db.execute("INSERT OR IGNORE INTO conversations VALUES (?, ?, ?, ?, ?, ?)", *row)
            yield
        self.stored = True

    def save_state(self) -> None:
        if self.stored or self.state.draft:
            with self.writing():
                self._db.execute("UPDATE conversations SET state = ? WHERE id = ?", encode(self.state), self.id)

    def append(self, entry: E) -> Logged[E]:  # type: ignore[misc]
        logged = self.append_quietly(entry)
        self.on_append(logged)
        return logged

    def append_quietly(self, entry: E, at: float | None = None) -> Logged[E]:  # type: ignore[misc]
        body = encode(entry)
        # What is handed on is what a restart would read, so that both give the same prompt.
        logged = Logged(self.last_seq + 1, at or time.time(), cast(E, _decode(body)))
        channels = _channels(entry)
        try:
            self._insert(logged, body, channels)
        except StoreError:
            if channels:
                self.unstored.append(entry)
            raise
        self._drop_unflushed(channels)
        self.last_seq = logged.seq
        if isinstance(entry, Rewind):
            self._rewinds.append(range(entry.to, logged.seq))
            self._apply_rewinds()
        return logged

    def _insert(self, logged: Logged[Entry], body: str, replaced: tuple[str, ...]) -> None:
        with self.writing():
            self._db.execute(
                "INSERT INTO entries (conversation, seq, type, at, body) VALUES (?, ?, ?, ?, ?)",
                *(self.id, logged.seq, _kind(type(logged.entry)), logged.at, body),
            )
            if not self.header.parent and (words := fulltext.indexable(searchable(logged.entry))):
                self._db.execute("INSERT INTO entry_words (rowid, text) VALUES (last_insert_rowid(), ?)", words)
            self._db.execute("UPDATE conversations SET updated = ? WHERE id = ?", logged.at, self.id)
            self._forget(*replaced)

    def backwards(self, *kinds: type[E], before: int = END) -> Iterator[Logged[E]]:
        """Newest first, read as needed, without what was rewound. No kinds means all."""
        return (item for item in self._scan(kinds, before, "<", "DESC") if self._is_live(item.seq))

    def forwards(self, *kinds: type[E], after: int = 0, rewound: bool = False) -> Iterator[Logged[E]]:
        return (item for item in self._scan(kinds, after, ">", "ASC") if rewound or self._is_live(item.seq))

    def last(self, kind: type[E]) -> Logged[E] | None:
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

    def _scan(self, kinds: tuple[type[E], ...], start: int, beyond: str, order: str) -> Iterator[Logged[E]]:
        of_kinds = f"AND type IN ({', '.join('?' * len(kinds))})" if kinds else ""
        sql = (
            f"SELECT seq, at, body FROM entries WHERE conversation = ? AND seq {beyond} ? {of_kinds} "
            f"ORDER BY seq {order} LIMIT ?"
        )
        page = 2  # Most readers want one or two entries, and some want all.
        while rows := self._db.execute(sql, self.id, start, *map(_kind, kinds), page):
            for start, at, body in rows:
                try:
                    entry = _decode(body)
                except (msgspec.DecodeError, UnicodeDecodeError, TypeError):
                    if kinds and Note not in kinds:
                        continue
                    entry = Note(f"Entry {start} of this conversation is damaged and was left out.", "damaged")
                yield Logged(start, sound_time(at), cast(E, entry))
            page = min(page * 4, 512)

    def put_blob(self, data: bytes) -> str:
        blob_id = hashlib.sha256(data).hexdigest()[:16]
        with self.writing():
            self._db.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)", self.id, blob_id, data)
        return blob_id

    def put_text(self, text: str) -> str:
        return self.put_blob(storable(text).encode())

    def blob(self, blob_id: str) -> bytes | None:
        """Its own, or that of a log that it descends from."""
        rows = self._db.execute(
            "WITH RECURSIVE line (id) AS (VALUES (?) UNION SELECT parent FROM conversations JOIN line USING (id)) "
            "SELECT data FROM blobs WHERE conversation IN line AND id = ?",
            *(self.id, blob_id),
        )
        return rows[0][0] if rows else None

    def stream(self, channel: str, text: str) -> None:
        """Keep text that is on screen but in no entry yet. It reaches the disk within FLUSH_SECONDS."""
        self._unflushed[channel].append(text)
        self._flush_timer = self._flush_timer or asyncio.get_running_loop().call_later(FLUSH_SECONDS, self._flush)

    def _flush(self) -> None:
        self._flush_timer = None
        # On a failure the text stays in memory, and the next append reports the cause.
        with contextlib.suppress(StoreError):
            with self.writing():
                held = {channel: self._flush_channel(channel) for channel in self._unflushed}
            self._unflushed = defaultdict(list, {channel: [text] for channel, text in held.items() if text})

    def _flush_channel(self, channel: str) -> str:
        """Returns what is held back, because it may turn out to be a key."""
        text = "".join(self._unflushed[channel])
        recent = self._flushed(channel, HARMLESS_CHARS) + text
        cut = max(0, len(text) - unfinished_key(recent))
        text, held = text[:cut], text[cut:]
        is_output = channel not in (TEXT, REASONING)
        if is_output or redact(recent) != recent:  # A key may have begun in an earlier row.
            text = redact(self._flushed(channel) + text)[-PARTIAL_CHARS if is_output else 0 :]
            self._forget(channel)
        if text:
            self._db.execute("INSERT INTO partials VALUES (?, ?, ?)", self.id, channel, storable(text))
        return held

    def _flushed(self, channel: str, last_rows: int = -1) -> str:
        sql = "SELECT text FROM partials WHERE conversation = ? AND channel = ? ORDER BY rowid DESC LIMIT ?"
        return "".join(text for (text,) in reversed(self._db.execute(sql, self.id, channel, last_rows)))

    def partial(self, channel: str) -> str:
        return self._flushed(channel) + "".join(self._unflushed.get(channel, []))

    def discard(self, *channels: str) -> None:
        self._forget(*channels)
        self._drop_unflushed(channels)

    def _forget(self, *channels: str) -> None:
        for channel in channels:
            self._db.execute("DELETE FROM partials WHERE conversation = ? AND channel = ?", self.id, channel)

    def _drop_unflushed(self, channels: tuple[str, ...]) -> None:
        for channel in channels:
            self._unflushed.pop(channel, None)
        if self._flush_timer and not self._unflushed:
            self._flush_timer.cancel()
            self._flush_timer = None
