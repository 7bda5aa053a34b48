"""What is remembered of a server between runs. Without it the next start only waits longer, so a failure is ignored."""

import contextlib
import hashlib
import math
import os
import shutil
import time
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from sluice.core.connections.failures import Challenge
from sluice.core.files import write_atomically
from sluice.core.settings import ServerSettings
from sluice.core.store.database import encode
from sluice.providers.messages import Json, Record

T = TypeVar("T")
FRESH_SECONDS = 24 * 3600  # How long a catalog is taken on trust.
Mark = Literal["late", "legacy"]
_MARK_SECONDS: dict[Mark, float] = {
    "late": 3600,  # The last wait for it was in vain.
    "legacy": math.inf,  # It speaks a revision from before 2026.
}


class ListedTool(Record, frozen=True):
    """A tool as its server lists it, with the schema slimmed."""

    name: str
    description: str
    schema: Json
    dialect: str = ""
    read_only: bool = False


class ListedPrompt(Record, frozen=True):
    name: str
    description: str
    arguments: dict[str, bool]  # Whether each is required.


class Extras(Record, frozen=True):
    """What a server has beside its tools."""

    instructions: str = ""
    prompts: tuple[ListedPrompt, ...] = ()
    has_resources: bool = False


def is_recent(checked_at: float) -> bool:
    return 0 <= time.time() - checked_at < FRESH_SECONDS


def fingerprint(settings: ServerSettings) -> str:
    """Changes with what may give a server another catalog: its expanded settings, and the files that they name."""
    parts: list[object] = [settings.url, settings.headers]
    if settings.command:
        parts += settings.command, settings.args, settings.env, settings.cwd
        for name in shutil.which(settings.command) or settings.command, *settings.args:
            if os.path.isfile(path := os.path.join(settings.cwd, name)):
                with contextlib.suppress(OSError):
                    parts.append(os.stat(path).st_mtime_ns)
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


class Cache:
    def __init__(self, stem: Path) -> None:
        self._stem = stem
        self.log_file = stem.with_suffix(".log")

    def _read(self, suffix: str, shape: type[T]) -> T | None:
        try:
            return msgspec.json.decode(self._stem.with_suffix(suffix).read_bytes(), type=shape)
        except (OSError, ValueError):
            return None

    def _write(self, suffix: str, value: object) -> None:
        write_atomically(self._stem.with_suffix(suffix), encode(value).encode())

    def tools(self) -> list[ListedTool] | None:
        return self._read(".json", list[ListedTool])

    def extras(self) -> Extras:
        return self._read(".extras", Extras) or Extras()

    def checks(self) -> dict[str, float]:
        """When the server last listed this catalog, for each `fingerprint` under which it lately did."""
        return {key: at for key, at in (self._read(".checks", dict[str, float]) or {}).items() if is_recent(at)}

    def keep(self, tools: list[ListedTool], extras: Extras, fingerprint: str) -> None:
        """What the server has just listed."""
        with contextlib.suppress(OSError):
            if (tools, extras) != (self.tools(), self.extras()):
                self._stem.with_suffix(".checks").unlink(missing_ok=True)
                self._write(".json", tools)
                self._write(".extras", extras)
            self._write(".checks", self.checks() | {fingerprint: time.time()})

    def challenge(self) -> Challenge | None:
        """Of the last call that needed more scopes than the sign-in has."""
        return self._read(".challenge", Challenge)

    def keep_challenge(self, challenge: Challenge | None) -> None:
        with contextlib.suppress(OSError):
            self._write(".challenge", challenge)

    def has(self, mark: Mark) -> bool:
        try:
            return time.time() - self._stem.with_suffix(f".{mark}").stat().st_mtime < _MARK_SECONDS[mark]
        except OSError:
            return False

    def mark(self, mark: Mark, *, on: bool) -> None:
        path = self._stem.with_suffix(f".{mark}")
        with contextlib.suppress(OSError):
            if not on:
                path.unlink()
            elif not self.has(mark):
                write_atomically(path, b"")
