"""The protected files that a search passes over: all in its reach, as to name those that match would give them away."""

import asyncio
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Self

from sluice.core.text import left_out_notice
from sluice.core.tools.builtin.ripgrep import UNWALKED
from sluice.core.tools.builtin.search import walk, walked_name
from sluice.core.tools.tool import ToolContext

FEW_ENTRIES = 1000  # To look through so few is quicker than to start ripgrep.


def _surely_has_none(root: Path, is_protected: Callable[[str], bool]) -> bool:
    """Whether a folder has few entries and no protected file, even among those that a search ignores."""
    folders, left = [str(root)], FEW_ENTRIES
    try:
        while folders:
            with os.scandir(folders.pop()) as listing:
                for entry in listing:
                    if (left := left - 1) < 0:
                        return False
                    if not entry.is_dir(follow_symlinks=False):
                        if is_protected(entry.path):
                            return False
                    elif entry.name not in UNWALKED:
                        folders.append(entry.path)
    except OSError:
        return False
    return True


class PassedOver:
    """Lists them beside the search. ripgrep could name every file as it searches, but that doubles its time.

    `kind` is one of ripgrep's types.
    """

    def __init__(self, ctx: ToolContext, root: Path, wanted: Callable[[str], bool], kind: str) -> None:
        self._ctx = ctx
        self._wanted = wanted
        self._names: list[str] = []
        self._list_all = partial(self._list, root, kind)

    async def __aenter__(self) -> Self:
        self._listing = asyncio.create_task(self._list_all())
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._listing.cancel():
            await asyncio.wait([self._listing])
        if not self._listing.cancelled():
            self._listing.exception()  # Or asyncio would print one that the search has raised too.

    async def complete(self) -> None:
        await self._listing

    async def _list(self, root: Path, kind: str) -> None:
        if await asyncio.to_thread(_surely_has_none, root, self._ctx.is_protected):
            return
        options = "--files", "--threads=1", *([f"--type={kind}"] if kind else [])
        async with walk(self._ctx, root, b"\0", *options) as batches:
            async for batch in batches:
                self._names += await asyncio.to_thread(self._protected, batch)

    def _protected(self, batch: list[bytes]) -> list[str]:
        top, names = os.path.join(self._ctx.workspace, ""), map(walked_name, batch)
        protected = (name for name in names if self._ctx.is_protected(name if name.startswith("/") else top + name))
        return list(filter(self._wanted, protected))

    @property
    def notice(self) -> str:
        """A line to add to the result, or nothing."""
        return f"\n{left_out_notice(self._names)}" if self._names else ""
