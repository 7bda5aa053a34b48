"""What is remembered of a server between runs. Without it the next start only waits longer, so a failure is ignored."""

import contextlib
import math
import time
from pathlib import Path
from typing import Literal

import msgspec

from sluice.core.files import write_atomically
from sluice.core.store.database import encode
from sluice.providers.messages import Json, Record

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


class Cache:
    def __init__(self, stem: Path) -> None:
        self._stem = stem
        self.log_file = stem.with_suffix(".log")

    def tools(self) -> list[ListedTool] | None:
        try:
            return msgspec.json.decode(self._stem.with_suffix(".json").read_bytes(), type=list[ListedTool])
        except (OSError, ValueError):
            return None

    def keep(self, tools: list[ListedTool]) -> None:
        with contextlib.suppress(OSError):
            write_atomically(self._stem.with_suffix(".json"), encode(tools).encode())

    def extras(self) -> Extras:
        try:
            return msgspec.json.decode(self._stem.with_suffix(".extras").read_bytes(), type=Extras)
        except (OSError, ValueError):
            return Extras()

    def keep_extras(self, extras: Extras) -> None:
        with contextlib.suppress(OSError):
            write_atomically(self._stem.with_suffix(".extras"), encode(extras).encode())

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
