"""Finding the lines that match.

A plain search takes one pass. Any other takes two: the files and their counts, and then the lines that will be shown.
"""

import asyncio
import contextlib
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from sluice.core import disk
from sluice.core.decoding import errors_for, shown, text_of
from sluice.core.errors import ToolError
from sluice.core.text import whole_words
from sluice.core.tools.builtin.ripgrep import Batches, ripgrep
from sluice.core.tools.builtin.search import MAX_FILES, walk, walked_name
from sluice.core.tools.formats.content import SNIFFED_BYTES
from sluice.core.tools.tool import ToolContext
from sluice.providers import lazy

MAX_MATCHES = 5000
LINE_BYTES = 500
CUT_ENDINGS = "omitted end of long line]", " more match]", " more matches]"  # As ripgrep marks a longer line.
_LONE_CR = lazy.regex(rb"\r[^\n\0]")
_COUNTED = lazy.regex(rb"([^\0]*)\0(\d+)\r?\n")
_NUMBERED = lazy.regex(rb"([^\0]+)\0(\d+:.*)")
_LAYOUT = "--with-filename", f"--max-columns={LINE_BYTES}", "--max-columns-preview"
_INLINE_FILES = 10  # More are looked at in a thread.
_BATCH = 200  # File names on one command line.


class Found(NamedTuple):
    """A file with a match."""

    name: str
    lines: int  # That match.
    needs_decoding: bool  # ripgrep would not see the lines that read_file shows.


class Tally:
    """The first pass of a search. No hidden file gets past it. With `keeps_lines` it tries to be the only one."""

    def __init__(
        self, ctx: ToolContext, root: Path, wanted: Callable[[str], bool], *, one_thread: bool, keeps_lines: bool
    ) -> None:
        self.found: dict[str, Found] = {}
        self.lines: list[str] | None = None  # Those that match, if they could be kept.
        self._keeps_lines = keeps_lines
        self._ctx = ctx
        self._root = root
        self._wanted = wanted
        self._threads = f"--threads={int(one_thread)}"  # With 0, ripgrep chooses.

    async def take(self, search: list[str], *, western_too: bool) -> bool:
        """Whether any file matches. `western_too` also looks for the text as Windows-1252 spells it."""
        self.lines = await self._read_lines(search) if self._keeps_lines and not western_too else None
        if self.lines is not None:
            return bool(self.found)
        await self._count(search, is_western=False)
        if western_too:
            await self._count(["--encoding=windows-1252", *search], is_western=True)
        for file in tuple(self.found.values()):
            if file.needs_decoding:
                counted = await matching_lines(self._ctx, [file], "--count", *search)
                self.found[file.name] = file._replace(lines=int(counted[-1].rpartition(":")[2]) if counted else 0)
        self.found = {name: file for name, file in self.found.items() if file.lines}
        return bool(self.found)

    async def _read_lines(self, search: list[str]) -> list[str] | None:
        """None if there are too many, or if it is not beyond doubt which file each is from."""
        by_file: defaultdict[bytes, list[bytes]] = defaultdict(list)
        room = MAX_MATCHES
        # ripgrep holds a file's lines in memory until it has all of them.
        options = self._threads, "--line-number", f"--max-count={MAX_MATCHES + 1}", *_LAYOUT
        async with walk(self._ctx, self._root, b"\n", *options, *search) as batches:
            async for batch in batches:
                if (room := room - len(batch)) < 0:
                    return None
                for line in batch:
                    if not (record := _NUMBERED.fullmatch(line)):  # A word on a binary file, or a name with a newline.
                        return None
                    by_file[record[1]].append(record[2])
        return await asyncio.to_thread(self._keep, by_file) if len(by_file) > _INLINE_FILES else self._keep(by_file)

    def _keep(self, by_file: dict[bytes, list[bytes]]) -> list[str] | None:
        named = ((walked_name(raw), lines) for raw, lines in by_file.items())
        visible = {name: lines for name, lines in sorted(named) if self._may_show(name)}
        if any(_ends_lines_with_cr(self._ctx.workspace / name) for name in visible):
            return None
        self.found = {name: Found(name, len(lines), False) for name, lines in visible.items()}
        return [_match(b"%s:%s" % (os.fsencode(name), line)) for name, lines in visible.items() for line in lines]

    def _may_show(self, name: str) -> bool:
        return self._wanted(name) and not self._ctx.is_hidden(self._ctx.workspace / name)

    async def _count(self, search: list[str], *, is_western: bool) -> None:
        records = bytearray()
        async with walk(self._ctx, self._root, b"\n", self._threads, "--count", "--with-filename", *search) as batches:
            async for batch in batches:
                records += b"".join(line + b"\n" for line in batch)
                del records[: await asyncio.to_thread(self._add, bytes(records), is_western)]
                if len(self.found) > MAX_FILES:
                    break

    def _add(self, records: bytes, is_western: bool) -> int:
        """Returns where the last whole record ends. A name may hold a newline."""
        end = 0
        while record := _COUNTED.match(records, end):
            name, lines, end = walked_name(record[1]), int(record[2]), record.end()
            if name not in self.found and self._may_show(name):
                self.found[name] = Found(name, lines, is_western or _ends_lines_with_cr(self._ctx.workspace / name))
        return end


def _ends_lines_with_cr(path: Path) -> bool:
    with contextlib.suppress(OSError, ToolError), disk.open_regular(path) as file:
        start = file.read(SNIFFED_BYTES)
        is_lone = _LONE_CR.search(start) or (b"\r" in start and b"\n" not in start)
        return bool(is_lone) and path.stat().st_size <= disk.EDIT_BYTES
    return False


def _match(raw: bytes) -> str:
    """ripgrep may cut a long line in the middle of a secret, which could then not be recognised."""
    line = shown(raw.decode(errors=errors_for("utf-8")).removesuffix("\r").replace("\r", " "))
    start, cut, notice = line.rpartition(" [... ")
    if not cut:
        return line
    return whole_words(start + cut, len(start)) + cut + notice


async def _printed(ctx: ToolContext, files: list[Found], *options: str) -> Batches:
    for needs_decoding, group in groupby(files, lambda file: file.needs_decoding):
        names, step = [file.name for file in group], 1 if needs_decoding else _BATCH
        for start in range(0, len(names), step):
            if needs_decoding:
                batches = _printed_as_text(ctx, names[start], *options)
            else:
                paths = ["./-" if name == "-" else name for name in names[start : start + step]]
                batches = ripgrep(ctx.workspace, b"\n", *options, "--", *paths)
            async with contextlib.aclosing(batches):
                async for batch in batches:
                    yield batch


async def _printed_as_text(ctx: ToolContext, name: str, *options: str) -> Batches:
    with tempfile.TemporaryFile() as text:
        await asyncio.to_thread(lambda: text.write(text_of(disk.contents(ctx.workspace / name)).encode()))
        text.seek(0)
        async with contextlib.aclosing(ripgrep(ctx.workspace, b"\n", *options, "--", "-", stdin=text)) as batches:
            async for batch in batches:
                yield [line.replace(b"<stdin>", os.fsencode(name), 1) for line in batch]


async def matching_lines(ctx: ToolContext, files: list[Found], *options: str) -> list[str]:
    """What ripgrep prints for these files, until that is more than MAX_MATCHES lines."""
    lines: list[str] = []
    async with contextlib.aclosing(_printed(ctx, files, "--threads=1", "--no-ignore", *_LAYOUT, *options)) as batches:
        async for batch in batches:
            lines += map(_match, batch)
            if len(lines) > MAX_MATCHES:
                break
    return lines
