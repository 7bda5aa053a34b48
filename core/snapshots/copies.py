"""The copies of one workspace's files, in a database of their own, each stored once under its digest."""

import hashlib
import os
import sqlite3
import time
import zlib
from collections.abc import Iterable
from pathlib import Path

from msgspec import msgpack

from sluice.core.diff import shared
from sluice.core.entries import FileChange
from sluice.core.files import make_private_folder
from sluice.core.snapshots.attributes import Attributes
from sluice.providers import secrets

MAX_DELTA_DEPTH = 100
MIN_DELTA_BYTES = 4096
LOCK_TIMEOUT = 30
CLAIM_NS = 7 * 24 * 3600 * 10**9  # How long a claim is kept.
EMPTY_DIGEST = hashlib.sha256().hexdigest()
_MASK = b"\0a key that Sluice did not store\0"
# A copy is `head` bytes of its base, then its own data, then `tail` bytes of its base.
# `files` says which copy a path had when it was last read, so that an unchanged file is not read again.
# `dates` says when a path was modified, as of the last time that it had a copy's contents. Its digests are cut.
# `attributes` says the same of its extended attributes, if it had any.
# `claims` are recent changes whose author is known.
_SCHEMA = """
PRAGMA synchronous = NORMAL;
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS copies (digest TEXT PRIMARY KEY, base TEXT, depth INT, head INT, tail INT, data BLOB);
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp INT, digest TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS dates (path BLOB, digest TEXT, time_ns INT, PRIMARY KEY (path, digest)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS attributes (path BLOB, digest TEXT, data BLOB, PRIMARY KEY (path, digest));
CREATE TABLE IF NOT EXISTS claims (time_ns INTEGER PRIMARY KEY, changes BLOB);
"""


class NoCopy(Exception):
    """The message says why, as a sentence about the file."""


def _masks() -> list[tuple[bytes, bytes]]:
    """Each of the providers' keys, with what stands for it in a copy."""
    return [(key, _MASK + hashlib.sha256(key).digest()) for key in map(os.fsencode, secrets.known())]


def unmasked(data: bytes) -> bytes:
    """Raises `NoCopy`."""
    for key, mask in _masks():
        data = data.replace(mask, key)
    if _MASK in data:
        raise NoCopy("It held a provider's key, which Sluice does not store and no longer has.")
    return data


class Copies:
    """For one thread at a time. Its methods raise `sqlite3.Error`."""

    def __init__(self, file: Path) -> None:
        make_private_folder(file.parent)
        file.touch(0o600)
        self._db = sqlite3.connect(file, timeout=LOCK_TIMEOUT, check_same_thread=False)
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def commit(self) -> None:
        self._db.commit()

    def rollback(self) -> None:
        self._db.rollback()

    @property
    def generation(self) -> int:
        """It changes whenever any process drops copies."""
        return int(self._db.execute("PRAGMA user_version").fetchone()[0])

    def last_read(self, path: str) -> tuple[int | None, str]:
        """The stamp that the file had then, and the digest of its copy."""
        row = self._db.execute("SELECT stamp, digest FROM files WHERE path = ?", [os.fsencode(path)]).fetchone()
        return row or (None, "")

    def note_read(self, path: str, stamp: int, digest: str, modified_ns: int) -> None:
        self._db.execute("REPLACE INTO files VALUES (?, ?, ?)", (os.fsencode(path), stamp, digest))
        if abs(modified_ns) < 2**63:  # SQLite's integers end in the year 2262.
            self._db.execute("REPLACE INTO dates VALUES (?, ?, ?)", (os.fsencode(path), digest[:16], modified_ns))

    def modified_ns(self, path: str, digest: str) -> int | None:
        select = "SELECT time_ns FROM dates WHERE path = ? AND digest = ?"
        row = self._db.execute(select, (os.fsencode(path), digest[:16])).fetchone()
        return row[0] if row else None

    def note_attributes(self, path: str, digest: str, attributes: Attributes) -> None:
        if attributes != self.attributes(path, digest):
            row = os.fsencode(path), digest, msgpack.encode(attributes)
            self._db.execute("REPLACE INTO attributes VALUES (?, ?, ?)", row)

    def attributes(self, path: str, digest: str) -> Attributes:
        select = "SELECT data FROM attributes WHERE path = ? AND digest = ?"
        row = self._db.execute(select, (os.fsencode(path), digest)).fetchone()
        return msgpack.decode(row[0], type=Attributes) if row else {}

    def claim(self, changes: list[FileChange]) -> None:
        self._db.execute("DELETE FROM claims WHERE time_ns < ?", [time.time_ns() - CLAIM_NS])
        self._db.execute("REPLACE INTO claims VALUES (?, ?)", (time.time_ns(), msgpack.encode(changes)))

    def claimed(self, since_ns: int) -> list[FileChange]:
        rows = self._db.execute("SELECT changes FROM claims WHERE time_ns >= ? ORDER BY time_ns", [since_ns])
        return [change for (data,) in rows for change in msgpack.decode(data, type=list[FileChange])]

    def drop_claims(self) -> None:
        self._db.execute("DELETE FROM claims")

    def put(self, data: bytes, similar: str = "") -> str:
        """Returns the digest. Only what differs from the copy `similar` is stored, if that is much less."""
        digest = hashlib.sha256(data).hexdigest()
        if self._depth(digest) is not None:
            return digest
        for key, mask in _masks():
            data = data.replace(key, mask)
        depth = self._depth(similar) if len(data) >= MIN_DELTA_BYTES else None
        if depth is not None and depth < MAX_DELTA_DEPTH:
            head, tail = shared(self._masked(similar), data)
            if head + tail > len(data) // 2:
                self._write(digest, data[head : len(data) - tail], similar, depth + 1, head, tail)
                return digest
        self._write(digest, data)
        return digest

    def get(self, digest: str) -> bytes:
        """Raises `NoCopy`."""
        return unmasked(self._masked(digest))

    def _depth(self, digest: str) -> int | None:
        row = self._db.execute("SELECT depth FROM copies WHERE digest = ?", [digest]).fetchone()
        return row[0] if row else None

    def _write(self, digest: str, data: bytes, base: str = "", depth: int = 0, head: int = 0, tail: int = 0) -> None:
        row = digest, base, depth, head, tail, zlib.compress(data, 1)
        self._db.execute("REPLACE INTO copies VALUES (?, ?, ?, ?, ?, ?)", row)

    def _masked(self, digest: str) -> bytes:
        row = self._db.execute("SELECT base, head, tail, data FROM copies WHERE digest = ?", [digest]).fetchone()
        if not row:
            raise NoCopy("Its copy is no longer kept.")
        base, head, tail, packed = row
        try:
            data = zlib.decompress(packed)
        except zlib.error:
            raise NoCopy("Its copy is damaged.") from None
        around = self._masked(base) if base else b""
        return b"".join((around[:head], data, around[len(around) - tail :]))

    def files(self) -> list[tuple[str, int, str]]:
        """Each path that was read, with its stamp and digest."""
        rows = self._db.execute("SELECT * FROM files")
        return [(os.fsdecode(path), stamp, digest) for path, stamp, digest in rows]

    def keep_only(self, needed: set[str], wanted: Iterable[str], max_bytes: int) -> None:
        """Keeps the `needed` copies, and as many of the first `wanted` ones as fit in `max_bytes`."""
        rows = self._db.execute("SELECT digest, base, length(data) FROM copies ORDER BY depth").fetchall()
        sizes, kept = {digest: size for digest, _, size in rows}, set(needed)
        for digest in wanted:
            if digest in sizes and digest not in kept:
                if (max_bytes := max_bytes - sizes[digest]) < 0:
                    break
                kept.add(digest)
        for digest, base, _ in rows:
            if digest in kept and base and base not in kept:
                self._write(digest, self._masked(digest))
        self._db.executemany("DELETE FROM copies WHERE digest = ?", ([digest] for digest in sizes.keys() - kept))
        self._db.execute("DELETE FROM files WHERE digest NOT IN (SELECT digest FROM copies)")
        self._db.execute("DELETE FROM dates WHERE digest NOT IN (SELECT substr(digest, 1, 16) FROM copies)")
        self._db.execute("DELETE FROM attributes WHERE digest NOT IN (SELECT digest FROM copies)")
        self._db.execute(f"PRAGMA user_version = {self.generation + 1}")
        self._db.commit()
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
