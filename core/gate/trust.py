"""Whether the user trusts the workspace's files that start programs or steer the model, as they now are."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec import Struct

from sluice.core.gate.repositories import repository
from sluice.core.patterns.paths import MCP_FILE
from sluice.core.process import hooks
from sluice.core.store.store import Store
from sluice.providers import lazy

FILE_BYTES = 2**20
# Git rewrites these lines in everyday work, and none of them can name a program.
_ROUTINE_GIT_CONFIG = lazy.regex(rb'(?m)^(?:\[branch "[^"\\\n]*"\]|\t(?:remote|merge|rebase) = [\w./-]+)\n')


class _Record(Struct, frozen=True):
    trusted: bool
    files: str  # The digests of what the answer was about.
    git: str


def _contents(path: Path) -> bytes:
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            start = file.read(FILE_BYTES)
            if not file.peek(1):
                return start
            rest = hashlib.file_digest(file, "sha256").hexdigest()
            return start + f"\n[The file goes on. The rest is not shown; its SHA-256 is {rest}.]".encode()
    except OSError:
        return b""


def _digest(files: dict[str, bytes]) -> str:
    return hashlib.sha256(repr(files).encode()).hexdigest()


class Trust:
    def __init__(self, workspace: Path, store: Store, more_files: Callable[[], Iterable[Path]]) -> None:
        """`more_files` are the project's skills and commands."""
        self._more_files = more_files
        self._workspace = workspace
        self._store = store

    def files(self) -> dict[str, bytes]:
        """What an answer is about, by name."""
        workspace = self._workspace
        paths = [workspace / MCP_FILE, workspace / hooks.WORKSPACE_FILE, *self._more_files()]
        for folder, _, names in os.walk(workspace / ".sluice" / "agents"):
            paths += [Path(folder, name) for name in names]
        return {os.path.relpath(path, workspace): _contents(path) for path in sorted(paths) if path.is_file()}

    @property
    def guards(self) -> list[str]:
        """Those of the files that may limit what the model does."""
        return [name for name in self.files() if name in (hooks.WORKSPACE_FILE, ".sluice/agents/orchestrator.toml")]

    def _git_digest(self) -> str:
        folder = Path(repository(str(self._workspace)) or self._workspace, ".git")
        return _digest(
            {"link": _contents(folder), "config": _ROUTINE_GIT_CONFIG.sub(b"", _contents(folder / "config"))}
        )

    def _answer(self) -> _Record | None:
        answer = self._store.fact(self._workspace, "trust", _Record)
        return answer if answer and answer.files == _digest(self.files()) else None

    @property
    def answered(self) -> bool:
        return self._answer() is not None

    @property
    def granted(self) -> bool:
        return bool(self.in_force)

    @property
    def in_force(self) -> str:
        """The digest of the files that are trusted. Empty if none are."""
        return answer.files if (answer := self._answer()) and answer.trusted else ""

    @property
    def has_lapsed(self) -> bool:
        """Whether it was granted, and the files have changed since."""
        answer = self._store.fact(self._workspace, "trust", _Record)
        return bool(answer and answer.trusted and not self.answered and self.files())

    @property
    def covers_git(self) -> bool:
        """Whether git may run unasked outside the sandbox."""
        return bool((answer := self._answer()) and answer.trusted and answer.git == self._git_digest())

    def record(self, trusted: bool, files: dict[str, bytes] | None = None) -> None:
        """`files` are those that the user was shown, if they may have changed since."""
        answer = _Record(trusted, _digest(self.files() if files is None else files), self._git_digest())
        self._store.set_fact(self._workspace, "trust", answer)
