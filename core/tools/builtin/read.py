"""read_file and list_dir."""

import asyncio
import hashlib
import heapq
import io
import os
from itertools import accumulate
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from sluice.core import disk
from sluice.core.decoding import UNDECODED, encoding_of, errors_for, shown
from sluice.core.diff import lines_of
from sluice.core.errors import ToolError
from sluice.core.text import count, unfinished_key
from sluice.core.tools.builtin.base import Builtin, reading
from sluice.core.tools.builtin.fields import Count, Name
from sluice.core.tools.builtin.nearest import corrected_path, require_path
from sluice.core.tools.formats.content import MAX_BYTES, SNIFFED_BYTES, converted, kind_of
from sluice.core.tools.seen_files import END_OF_FILE, WHOLE, Span
from sluice.core.tools.tool import Effects, Output, ToolContext
from sluice.providers.messages import Json

MAX_ENTRIES = 10_000
FOOTER_BYTES = 120
SMALLEST_PAGE = 16  # Bytes. However small the budget, reading moves on.
CHUNK = 2**18
NOT_UTF_8 = "[Not UTF-8, so read as Windows-1252.]\n"


class _Page(Struct):
    path: Name
    offset: Count | None = None
    limit: Count | None = None
    column: Count | None = None  # Where to go on in a line that is longer than a page.
    end_line: Count | None = None

    @property
    def most_lines(self) -> int | None:
        return self.limit or (max(self.end_line - (self.offset or 1) + 1, 1) if self.end_line else None)


class ReadFile(Builtin[_Page]):
    name = "read_file"
    kind = "read"
    description = "Read text, an image or a PDF. offset (from 1) and limit count lines."
    aliases = "read", "view", "view_file", "open_file", "cat"
    Arguments = _Page
    unlisted = "column", "end_line"  # The result that needs `column` names it.
    concurrent = True
    advertised_from = 0

    async def corrections(self, args: _Page, ctx: ToolContext) -> Json:
        return await corrected_path(ctx, args.path)

    def effects(self, args: _Page, ctx: ToolContext) -> Effects:
        return reading(self.name, ctx, args.path)

    async def run(self, args: _Page, ctx: ToolContext) -> Output:
        await require_path(ctx, args.path)
        if os.path.isdir(path := disk.locate(ctx.workspace, args.path)):
            listing = await asyncio.to_thread(_listing, path)
            return replace(listing, text=f"[This is a folder, not a file. It holds:]\n{listing.text}")
        output, digest, span = await _read(path, args, ctx)
        real, seq = disk.real(ctx.workspace, args.path), ctx.log.last_seq
        ctx.on_shown = lambda is_uncut: ctx.files.note(real, digest, seq, span if is_uncut else None)
        return output


async def _read(path: Path, args: _Page, ctx: ToolContext) -> tuple[Output, str, Span | None]:
    with disk.explained(path), ctx.buffers.open(path) as file:
        is_small = 0 < file.seek(0, os.SEEK_END) <= disk.SMALL_BYTES  # Files in /proc seem empty, whatever they hold.
        file.seek(0)
        if is_small and not kind_of(data := file.read()):  # However small it is, a PDF can take long.
            return _read_open(io.BytesIO(data), args, ctx)
    return await asyncio.to_thread(_read_file, path, args, ctx)


def _read_file(path: Path, args: _Page, ctx: ToolContext) -> tuple[Output, str, Span | None]:
    with disk.explained(path), ctx.buffers.open(path) as file:
        return _read_open(file, args, ctx)


def _read_open(file: io.BufferedReader | io.BytesIO, args: _Page, ctx: ToolContext) -> tuple[Output, str, Span | None]:
    """The result, the file's digest, and the part of the file that the result shows as it is."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    digest = hashlib.file_digest(file, "sha256").hexdigest() if size <= disk.EDIT_BYTES else "too large"
    file.seek(0)
    start = file.read(SNIFFED_BYTES)
    if kind_of(start) and (content := converted(start + file.read(MAX_BYTES), args.path)):
        if content.image:
            return Output(content.text, "image", images=(content.image,)), digest, None
        return _fitting_page(io.StringIO(content.text, None), args, ctx, len(content.text.encode()))[0], digest, None
    mark, codec = encoding_of(start)
    if not mark and b"\0" in start:
        raise ToolError(f"{args.path} is a binary file of {size:,} bytes: not text, an image or a PDF.")
    file.seek(len(mark))
    text = io.TextIOWrapper(file, codec, errors_for(codec))
    output, span = _fitting_page(text, args, ctx, size)
    return output, digest, span


def _fitting_page(file: io.TextIOBase, args: _Page, ctx: ToolContext, size: int) -> tuple[Output, Span]:
    """One that still fits when placeholders, which may be longer, stand for its secrets."""
    beginning, room = file.tell(), max(ctx.result_budget - FOOTER_BYTES, SMALLEST_PAGE)
    while True:
        output, span = _page(file, args, ctx, size, room)
        length = len(ctx.log.secrets.hide(output.text).encode())
        if length <= ctx.result_budget or room == SMALLEST_PAGE:
            return output, span
        used = min(room, len(output.text.encode()))
        room = max(used * (ctx.result_budget - FOOTER_BYTES) // length, SMALLEST_PAGE)
        file.seek(beginning)


def _page(file: io.TextIOBase, args: _Page, ctx: ToolContext, size: int, room: int) -> tuple[Output, Span]:
    """As many whole lines as fit in `room` bytes, or else the start of one."""
    first, column = start = args.offset or 1, args.column or 1
    ahead = _seek(file, first, column)
    ahead = (ahead + file.read(room + 1))[: room + 1]
    notice, ahead = NOT_UTF_8 if UNDECODED.search(ahead) else "", shown(ahead)
    if not ahead:
        if first == column == 1:
            return Output("The file is empty.", "empty"), WHOLE
        place = f"line {first}, column {column}" if column > 1 else f"line {first}"
        raise ToolError(f"The file ends before {place}.")
    every = lines_of(ahead)
    lines = every[: args.most_lines]
    if ctx.line_numbers:
        lines = [f"{number}\t{line}" for number, line in enumerate(lines, first)]
    sizes = accumulate(len(line.encode()) for line in lines)
    fitting = sum(used <= room for used in sizes)
    page = notice + "".join(lines[:fitting])
    if fitting == len(every):
        return Output(page, count(fitting, "line")), (start, END_OF_FILE)
    if not fitting:
        page = ahead.encode()[:room].decode(errors="ignore").partition("\n")[0]
        page = page[: len(page) - unfinished_key(page)] or page  # Only a whole key is recognised and redacted.
        footer = f"[Line {first} goes on. Next: offset={first}, column={column + len(page)}]"
        number = f"{first}\t" if ctx.line_numbers else ""
        span = start, (first, column + len(page))
        return Output(f"{notice}{number}{page}\n{footer}", f"part of line {first:,}"), span
    last = first + fitting - 1
    footer = f"[Lines {first}-{last} of a file of {size:,} bytes. Next: offset={last + 1}]"
    return Output(page + footer, f"lines {first:,}–{last:,}"), (start, (last + 1, 1))


def _seek(file: io.TextIOBase, line: int, column: int) -> str:
    """Moves on in chunks, as neither the file nor a line need fit in memory. Returns what was read past the place."""
    chunk, lines, characters = "", line - 1, column - 1
    while lines and (chunk := file.read(CHUNK)):
        if (found := chunk.count("\n")) >= lines:
            chunk = chunk.split("\n", lines)[-1]
            break
        lines -= found
    while characters > len(chunk) and "\n" not in chunk:
        characters -= len(chunk)
        if not (chunk := file.read(CHUNK)):
            break
    return chunk[min(characters, len(chunk.partition("\n")[0])) :]


class _Folder(Struct):
    path: Name = "."


class ListDir(Builtin[_Folder]):
    name = "list_dir"
    kind = "search"
    description = "List a folder."
    aliases = "ls", "list", "list_files", "list_directory", "list_folder"
    Arguments = _Folder
    concurrent = True
    advertised_from = 0

    async def corrections(self, args: _Folder, ctx: ToolContext) -> Json:
        return await corrected_path(ctx, args.path)

    def effects(self, args: _Folder, ctx: ToolContext) -> Effects:
        return reading(self.name, ctx, args.path)

    async def run(self, args: _Folder, ctx: ToolContext) -> Output:
        await require_path(ctx, args.path)
        if os.path.isfile(path := disk.locate(ctx.workspace, args.path)):
            raise ToolError(f"{args.path} is a file, not a folder. Call read_file to see what it says.")
        return await asyncio.to_thread(_listing, path)


def _listing(folder: Path) -> Output:
    with disk.explained(folder), os.scandir(folder) as entries:
        first = heapq.nsmallest(MAX_ENTRIES + 1, entries, key=lambda entry: (entry.name.casefold(), entry.name))
    names = [f"{entry.name}/" if os.path.isdir(entry) else entry.name for entry in first[:MAX_ENTRIES]]
    more = [f"[Only the first {MAX_ENTRIES:,} are listed. Use glob.]"] if len(first) > MAX_ENTRIES else []
    return Output("\n".join(names + more) or "The folder is empty.", count(len(names), "name"))
