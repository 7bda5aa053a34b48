"""read_file and list_dir."""

import asyncio
import base64
import contextlib
import hashlib
import heapq
import io
import os
from pathlib import Path

from pydantic import BaseModel, NonNegativeInt

from sluice.core import disk
from sluice.core.entries import Attachment
from sluice.core.errors import ToolError
from sluice.core.text import count, unfinished_key
from sluice.core.tools.builtin.base import Builtin, Name, reading
from sluice.core.tools.builtin.diff import count_lines
from sluice.core.tools.builtin.document import encoding_of, image_type, shown, text_of
from sluice.core.tools.seen_files import SeenFiles
from sluice.core.tools.tool import Effects, Output, ToolContext
from sluice.providers.messages import Image

IMAGE_BYTES = 3_750_000  # 5 MB as base64, the lowest limit among the services.
MAX_ENTRIES = 10_000
FOOTER_BYTES = 120
SMALLEST_PAGE = 16  # Bytes. However small the budget, reading moves on.
SNIFFED_BYTES = 8192  # Enough to tell text from an image or a binary file.
CHUNK = 2**18


class _Page(BaseModel):
    path: Name
    offset: NonNegativeInt | None = None
    limit: NonNegativeInt | None = None
    column: NonNegativeInt | None = None  # Where to go on in a line that is longer than a page.


class ReadFile(Builtin[_Page]):
    name = "read_file"
    description = "Read a text file or image. offset (from 1) and limit count lines."
    Arguments = _Page
    concurrent = True
    advertised_from = 0

    def effects(self, args: _Page, ctx: ToolContext) -> Effects:
        return reading(self.name, ctx, args.path)

    async def run(self, args: _Page, ctx: ToolContext) -> Output:
        path = disk.locate(ctx.workspace, args.path)
        output, digest = await asyncio.to_thread(_read, path, args, ctx.result_budget)
        ctx.files.note(disk.real(ctx.workspace, args.path), digest, ctx.log.last_seq)
        return output


def note_attachment(files: SeenFiles, workspace: Path, attachment: Attachment, seq: int) -> None:
    """A file that the user attaches counts as read, though it may have changed while the message was queued."""
    path = disk.real(workspace, attachment.name)
    with contextlib.suppress(ToolError):
        data, digest = disk.version(path)
        is_current = attachment.image or text_of(data) == shown(attachment.text)
        files.note(path, digest if is_current else "an earlier version", seq)


def _read(path: Path, args: _Page, budget: int) -> tuple[Output, str]:
    with disk.explained(path), disk.open_regular(path) as file:
        size = os.fstat(file.fileno()).st_size
        digest = hashlib.file_digest(file, "sha256").hexdigest() if size <= disk.EDIT_BYTES else "too large"
        file.seek(0)
        start = file.read(SNIFFED_BYTES)
        if media_type := image_type(start):
            if size > IMAGE_BYTES:
                raise ToolError(f"The image has {size:,} bytes, and the limit is {IMAGE_BYTES:,}. Scale it down first.")
            picture = Image(media_type, base64.b64encode(start + file.read()).decode())
            return Output(f"An image of {size:,} bytes.", "image", images=(picture,)), digest
        mark, codec = encoding_of(start)
        if not mark and b"\0" in start:
            raise ToolError(f"{args.path} is a binary file of {size:,} bytes, neither text nor an image.")
        file.seek(len(mark))
        text = io.TextIOWrapper(file, codec, "surrogateescape" if codec == "utf-8" else "replace")
        return _page(text, args, max(budget - FOOTER_BYTES, SMALLEST_PAGE), size), digest


def _page(file: io.TextIOWrapper, args: _Page, room: int, size: int) -> Output:
    first, column = args.offset or 1, args.column or 1
    ahead = _seek(file, first, column)
    ahead = shown((ahead + file.read(room + 1))[: room + 1])
    if not ahead:
        if first == column == 1:
            return Output("The file is empty.", "empty")
        place = f"line {first}, column {column}" if column > 1 else f"line {first}"
        raise ToolError(f"The file ends before {place}.")
    page = ahead.encode()[:room].decode(errors="ignore")
    if args.limit and page.count("\n") >= args.limit:
        page = "\n".join(page.split("\n")[: args.limit]) + "\n"
    if page == ahead:
        return Output(page, count(count_lines(page), "line"))
    if not (lines := page.count("\n")):
        page = page[: len(page) - unfinished_key(page)] or page  # Only a whole key is recognised and redacted.
        footer = f"[Line {first} goes on. Next: offset={first}, column={column + len(page)}]"
        return Output(f"{page}\n{footer}", f"part of line {first:,}")
    footer = f"[Lines {first}-{first + lines - 1} of a file of {size:,} bytes. Next: offset={first + lines}]"
    return Output(page[: page.rindex("\n") + 1] + footer, f"lines {first:,}–{first + lines - 1:,}")


def _seek(file: io.TextIOWrapper, line: int, column: int) -> str:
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


class _Folder(BaseModel):
    path: Name = "."


class ListDir(Builtin[_Folder]):
    name = "list_dir"
    description = "List a folder."
    Arguments = _Folder
    concurrent = True
    advertised_from = 0

    def effects(self, args: _Folder, ctx: ToolContext) -> Effects:
        return reading(self.name, ctx, args.path)

    async def run(self, args: _Folder, ctx: ToolContext) -> Output:
        names = await asyncio.to_thread(_names, disk.locate(ctx.workspace, args.path))
        more = [f"[Only the first {MAX_ENTRIES:,} are listed. Use glob.]"] if len(names) > MAX_ENTRIES else []
        return Output(
            "\n".join(names[:MAX_ENTRIES] + more) or "The folder is empty.", count(len(names[:MAX_ENTRIES]), "name")
        )


def _names(folder: Path) -> list[str]:
    with disk.explained(folder), os.scandir(folder) as entries:
        first = heapq.nsmallest(MAX_ENTRIES + 1, entries, key=lambda entry: (entry.name.casefold(), entry.name))
    return [f"{entry.name}/" if os.path.isdir(entry) else entry.name for entry in first]
