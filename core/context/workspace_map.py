"""The workspace's files in a few tokens, for a model that would otherwise invent paths."""

import asyncio
import contextlib
import heapq
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from pathlib import Path

from sluice.core.context.tokens import estimate
from sluice.core.errors import ToolError
from sluice.core.tools.builtin.ripgrep import WALK, ripgrep

MAX_FILES = 20_000
DEPTHS = 64, 4, 2, 1  # Each is tried if the one before it has too many files.
LISTING_TIMEOUT = 2
MAX_NAME_CHARS = 60  # Whoever made the repository chose the names, and a long one can hold an instruction.
_MORE = "…"


def _children(files: Iterable[str]) -> dict[str, set[str]]:
    """The paths directly in each folder. A folder's path ends with a slash, and the top one's is empty."""
    children: defaultdict[str, set[str]] = defaultdict(set)
    for file in files:
        folder, names = "", file.split("/")
        if not file.isprintable() or max(map(len, names)) > MAX_NAME_CHARS:
            continue
        for name in names[:-1]:
            children[folder].add(folder := f"{folder}{name}/")
        children[folder].add(file)
    return children


def _order(path: str) -> tuple[bool, int, str]:
    return path.startswith("."), path.rstrip("/").count("/"), path


def _cost(paths: Iterable[str]) -> int:
    return sum(estimate(f"{path}, ") for path in paths)


def outline(files: Iterable[str], tokens: int) -> list[str]:
    """Whole paths, which can be copied into a call. Shallow and small folders are opened first, while they fit."""
    children = _children(files)
    shown = set(children.get("", ()))
    if (room := tokens - _cost(shown)) < 0:
        top, room = [], tokens - _cost([_MORE])
        for path in sorted(shown, key=lambda path: (path.startswith("."), not path.endswith("/"), path)):
            if (room := room - _cost([path])) < 0:
                break
            top.append(path)
        return [*top, _MORE]
    closed: list[tuple[bool, int, int, str]] = []

    def note_folders(paths: Iterable[str]) -> None:
        for folder in filter(children.__contains__, paths):
            heapq.heappush(closed, (folder.startswith("."), folder.count("/"), len(children[folder]), folder))

    note_folders(shown)
    while closed:
        *_, size, folder = heapq.heappop(closed)
        if size <= tokens and (cost := _cost(children[folder]) - _cost([folder])) <= room:
            room -= cost
            shown = shown - {folder} | children[folder]
            note_folders(children[folder])
    return sorted(shown, key=_order)


class WorkspaceMap:
    """The files that are not ignored. `hiding` gives the test for those that the model may not see."""

    def __init__(self, workspace: Path, hiding: Callable[[], Callable[[Path], bool]]) -> None:
        self._workspace = workspace
        self._hiding = hiding
        self._depths = list(DEPTHS)
        self._listed_at: float | None = None
        self.files: list[str] = []

    async def refresh(self, max_age: float = 0) -> None:
        """List them again, unless that was done within `max_age` seconds."""
        if self._listed_at is not None and time.monotonic() - self._listed_at < max_age:
            return
        with contextlib.suppress(ToolError):
            while not await self._list(self._depths[0]) and len(self._depths) > 1:
                del self._depths[0]
        self._listed_at = time.monotonic()

    async def _list(self, depth: int) -> bool:
        """Whether the listing is whole."""
        files: list[str] = []
        batches = ripgrep(self._workspace, b"\0", *WALK, "--files", f"--max-depth={depth}")
        is_whole = False
        with contextlib.suppress(TimeoutError):
            async with contextlib.aclosing(batches), asyncio.timeout(LISTING_TIMEOUT):
                async for batch in batches:
                    files += map(os.fsdecode, batch)
                    if len(files) > MAX_FILES:
                        break
                else:
                    is_whole = True
        self.files = files
        return is_whole

    async def holding(self, terms: Sequence[str]) -> set[str]:
        """Those of the patterns that some file matches, as far as a short search shows."""

        async def is_held(term: str) -> bool:
            options = "--files-with-matches", "--regexp", term, "."
            with contextlib.suppress(TimeoutError, ToolError):
                batches = ripgrep(self._workspace, b"\0", *WALK, *options)
                async with contextlib.aclosing(batches), asyncio.timeout(LISTING_TIMEOUT):
                    return bool(await anext(batches, None))
            return False

        return set(compress(terms, await asyncio.gather(*map(is_held, terms))))

    def text(self, tokens: int) -> str:
        is_hidden = self._hiding()
        return ", ".join(path for path in outline(self.files, tokens) if not is_hidden(self._workspace / path))
