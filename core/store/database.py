"""The SQLite file: opening it safely, transactions, and its failures in words."""

import contextlib
import json
import os
import sqlite3
import time
from collections.abc import Iterator
from operator import methodcaller
from pathlib import Path
from typing import Any

from sluice.core.errors import StoreError
from sluice.core.files import make_private_folder, uri_of
from sluice.core.store.migrations import MIGRATIONS
from sluice.providers.secrets import known, redact
from sluice.providers.wire.encoding import encoded

BUSY_SECONDS = 30
_DAMAGED = "is damaged. Sluice has not changed it: restore a backup, or move it away to start afresh"
_READ_ONLY = "is read-only. Make it and its folder writable, or set SLUICE_HOME"
_PROBLEMS = {
    sqlite3.SQLITE_FULL: "cannot grow, because the disk is full. Free some space and try again",
    sqlite3.SQLITE_IOERR: "cannot be written. The disk may be full or failing: free some space and try again",
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_CANTOPEN: "cannot be opened. Make it and its folder writable, or set SLUICE_HOME",
    sqlite3.SQLITE_BUSY: "is held by another program. Close that and try again",
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
}


class Locked(StoreError):
    """Another connection is writing."""


class Rejected(StoreError):
    """The write breaks a constraint, so it can never be made."""


_KINDS = {sqlite3.SQLITE_BUSY: Locked, sqlite3.SQLITE_CONSTRAINT: Rejected}


def storable(text: str) -> str:
    """Free of keys, and of the lone surrogates that undecodable file names bring."""
    return redact(text).encode(errors="replace").decode()


def redact_json(text: str) -> str:
    """JSON spells a key differently if it has quotes or backslashes."""
    for key in known():
        if (spelled := json.dumps(key, ensure_ascii=False)[1:-1]) != key:
            text = text.replace(spelled, redact(key))
    return storable(text)


def encode(value: object) -> str:
    return redact_json(encoded(value).decode())


_decode_text = methodcaller("decode", "utf-8", "replace")  # One bad byte must not hide a whole log.


class Database:
    """One that cannot be written, for its mode or for a full disk, can still be read."""

    _db: sqlite3.Connection

    def __init__(self, path: Path) -> None:
        self.path = path
        self._unwritable = ""
        try:
            with self.explained():
                self._open_to_write()
        except StoreError as error:
            if not os.path.exists(path):
                raise
            self._unwritable = str(error)
            with self.explained():
                self._open_to_read()

    def _open_to_write(self) -> None:
        make_private_folder(self.path.parent)
        if not self.path.exists():
            self.path.touch(mode=0o600)  # SQLite gives its journals the same mode.
        for path in self.path.parent, self.path:
            if (mode := path.stat().st_mode) & 0o077:  # As after a copy from a backup.
                with contextlib.suppress(OSError):  # Some file systems have no modes.
                    path.chmod(mode & 0o700)
        # SQLite would make read-only journals, which stay in the way after the user has mended the file.
        if not os.access(self.path, os.W_OK):
            raise StoreError(f"The database {self.path} {_READ_ONLY}.")
        self._connect("mode=rw")
        try:
            self._db.execute("PRAGMA foreign_keys = ON")
            self._db.execute("PRAGMA synchronous = NORMAL")
            self._db.execute("PRAGMA secure_delete = ON")
            if self._version() < len(MIGRATIONS):
                self._migrate()
        except BaseException:
            self.close()
            raise

    def _open_to_read(self) -> None:
        """`immutable` needs no journal files, but would overlook what is in one."""
        journal = Path(f"{self.path}-wal")
        self._connect("mode=ro" if journal.exists() and journal.stat().st_size else "immutable=1")
        if self._version() < len(MIGRATIONS):  # An older format is read through a migrated copy.
            with contextlib.closing(self._db) as original:
                self._db = sqlite3.connect(
                    "", isolation_level=None
                )  # In memory, and in a temporary file if it is large.
                original.backup(self._db)
            self._db.text_factory = _decode_text
            self._apply_migrations()
            self._db.execute("PRAGMA query_only = ON")

    def _connect(self, options: str) -> None:
        address = f"{uri_of(self.path)}?{options}"
        self._db = sqlite3.connect(address, timeout=BUSY_SECONDS, isolation_level=None, uri=True)
        self._db.text_factory = _decode_text

    def require_writable(self) -> None:
        if self._unwritable:
            raise StoreError(self._unwritable)

    def _version(self) -> int:
        version: int = self._db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            raise StoreError(
                f"{self.path} was written by a newer Sluice (format {version}; this one knows {len(MIGRATIONS)}). "
                "It has not been changed: upgrade Sluice to open it."
            )
        return version

    def _migrate(self) -> None:
        deadline = time.monotonic() + BUSY_SECONDS
        while True:  # A change of journal mode does not wait for other processes as other statements do.
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        self._apply_migrations()

    def _apply_migrations(self) -> None:
        with self.transaction():
            for step in MIGRATIONS[self._version() :]:  # Another process may have got here first.
                step(self._db)
            self._db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            problem = _PROBLEMS.get(code, f"may be damaged ({error})")
            known_cause = problem == _READ_ONLY and self._unwritable
            raise _KINDS.get(code, StoreError)(known_cause or f"The database {self.path} {problem}.") from error
        except UnicodeDecodeError as error:  # SQLite's own message quotes a damaged schema.
            raise StoreError(f"The database {self.path} {_DAMAGED}.") from error
        except OSError as error:
            raise StoreError(f"The database {self.path} cannot be used: {error.strerror}.") from error

    @property
    def in_transaction(self) -> bool:
        return self._db.in_transaction

    @contextlib.contextmanager
    def transaction(self, *, wait: bool = True) -> Iterator[None]:
        """Unless it may `wait` for another writer, it raises `Locked` at once."""
        if self._db.in_transaction:
            yield
            return
        with self.explained(), self._db:
            self._db.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000 if wait else 0}")
            try:
                self._db.execute("BEGIN IMMEDIATE")
            finally:
                self._db.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")
            self._version()  # A newer Sluice may have migrated the file since this one opened it.
            yield

    def execute(self, sql: str, *parameters: object) -> list[Any]:
        try:
            return self._db.execute(sql, parameters).fetchall()
        except Exception:
            with self.explained():  # Only now, as it costs more than most statements do.
                raise

    def rows(self, sql: str, *parameters: object) -> Iterator[Any]:
        """For a reader that may stop early."""
        with self.explained(), contextlib.closing(self._db.execute(sql, parameters)) as cursor:
            yield from cursor

    def close(self) -> None:
        self._db.close()
