"""The protected files that a search passes over: all in its reach, as to name those that match would give them away."""

import asyncio
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Self

from sluice.core.text import left_out_notice
from sluice.core.tools.builtin.search import walk, walked_name
from sluice.core.tools.tool import ToolContext


class PassedOver:
    """Lists them beside the search. ripgrep could name every file as it searches, but that doubles its time.

    `kind` is one of ripgrep's types, and `files` are all that there are, if they are few.
    """

    def __init__(
        self, ctx: ToolContext, root: Path, wanted: Callable[[str], bool], kind: str, files: list[str] | None
    ) -> None:
        self._ctx = ctx
        self._wanted = wanted
        self._names: list[str] = []
        self._list_all = partial(self._list, root, kind, files)

    async def __aenter__(self) -> Self:
        self._listing = asyncio.create_task(self._list_all())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._listing.cancel()
        await asyncio.gather(self._listing, return_exceptions=True)

    async def complete(self) -> None:
        await self._listing

    async def _list(self, root: Path, kind: str, files: list[str] | None) -> None:
        if files is not None and not await asyncio.to_thread(any, map(self._ctx.is_protected, files)):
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
