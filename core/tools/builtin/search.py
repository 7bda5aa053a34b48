"""glob and grep."""

import asyncio
import contextlib
import os
import re
import string
import tempfile
from collections.abc import AsyncGenerator, Callable
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from sluice.core import disk
from sluice.core.decoding import errors_for, shown, text_of
from sluice.core.errors import ToolError
from sluice.core.text import count, left_out_notice, unfinished_key
from sluice.core.tools.builtin.base import Builtin, Name, reading
from sluice.core.tools.builtin.globs import Glob, has_wildcard
from sluice.core.tools.builtin.nearest import corrected_path, did_you_mean, require_path
from sluice.core.tools.builtin.ripgrep import WALK, ripgrep
from sluice.core.tools.formats.content import SNIFFED_BYTES
from sluice.core.tools.tool import Effects, Output, ToolContext
from sluice.providers.messages import Json

MAX_FILES = 5000
MAX_MATCHES = 5000
MAX_CONTEXT = 100
LINE_BYTES = 500
_WORD_CHARS = string.ascii_letters + string.digits + "_-+/=.~"
_BATCH = 200  # File names on one command line.


async def _files(ctx: ToolContext, root: Path, wanted: Callable[[str], bool], *arguments: str) -> list[str]:
    """Sorted, and one more than MAX_FILES if there are too many. `wanted` is called in a thread."""
    with disk.explained(root):  # ripgrep says nothing of a root that cannot be opened.
        opened = os.scandir(root) if root.is_dir() else disk.open_regular(root)
        opened.close()
    name = disk.label(ctx.workspace, root)
    found: list[str] = []
    batches = ripgrep(ctx.workspace, b"\0", *WALK, *arguments, "--", os.path.join(".", name))
    async with contextlib.aclosing(batches):
        async for batch in batches:
            names = [os.fsdecode(raw).removeprefix("./").removeprefix("./") for raw in batch]
            found += await asyncio.to_thread(list, filter(wanted, names))
            if len(found) > MAX_FILES:
                break
    return sorted(found)[: MAX_FILES + 1]


async def _left_out(args: "_Search", ctx: ToolContext) -> str:
    """Names the protected files in the search's reach. To name only those that match would give their text away."""
    root = disk.locate(ctx.workspace, args.path)
    wanted = _glob_filter(args.glob, ctx.workspace, root)
    of_type = [f"--type={args.type}"] if args.type else []
    names = await _files(
        ctx, root, lambda name: wanted(name) and ctx.is_protected(ctx.workspace / name), "--files", *of_type
    )
    return f"\n{left_out_notice(names)}" if names else ""


def _match(raw: bytes) -> str:
    """ripgrep may cut a long line in the middle of a secret, which could then not be recognised."""
    line = shown(raw.decode(errors=errors_for("utf-8")).removesuffix("\r").replace("\r", " "))
    start, cut, notice = line.rpartition(" [... ")
    if not cut:
        return line
    start = start[: len(start) - unfinished_key(start)]
    whole_words = start.rstrip(_WORD_CHARS)
    return (whole_words if len(start) - len(whole_words) < LINE_BYTES // 2 else start) + cut + notice


class _Found(NamedTuple):
    name: str
    needs_decoding: bool  # ripgrep would not see the lines that read_file shows.


def _ends_lines_with_cr(path: Path) -> bool:
    with contextlib.suppress(OSError, ToolError), disk.open_regular(path) as file:
        start = file.read(SNIFFED_BYTES)
        return b"\r" in start and b"\n" not in start and path.stat().st_size <= disk.EDIT_BYTES
    return False


class _Pattern(BaseModel, extra="forbid"):  # An unknown `invert` that was ignored would miss matches.
    pattern: Name
    path: Name = "."


class GlobFiles(Builtin[_Pattern]):
    name = "glob"
    kind = "search"
    description = "Find files by name, e.g. src/**/*.py"
    Arguments = _Pattern
    aliases = "find", "find_files", "file_search"
    unlisted = ("path",)
    concurrent = True

    def _glob(self, args: _Pattern, ctx: ToolContext) -> tuple[Path, Glob]:
        glob = Glob(os.path.expanduser(args.pattern))
        return disk.locate(ctx.workspace, args.path) / glob.root, glob

    def effects(self, args: _Pattern, ctx: ToolContext) -> Effects:
        return Effects(self.name, args.pattern, read_only=True, reads=(self._glob(args, ctx)[0],))

    async def run(self, args: _Pattern, ctx: ToolContext) -> Output:
        root, glob = self._glob(args, ctx)
        name = disk.label(ctx.workspace, root)
        skip = 0 if name == "." else len(name.rstrip("/")) + 1
        with disk.explained(root):
            is_folder = root.is_dir()

        def is_listed(name: str) -> bool:
            path = ctx.workspace / name
            return glob.matches(name[skip:]) and (not ctx.is_hidden(path) or ctx.is_protected(path))

        found = await _files(ctx, root, is_listed, "--files") if is_folder else []
        if not found:
            near = "" if has_wildcard(args.pattern) else await did_you_mean(ctx, args.pattern)
            return Output(f"No matches among file names. {near or 'grep searches inside files.'}", "no matches")
        summary = count(len(found[:MAX_FILES]), "file")
        more = [f"[Stopped after {summary}. Narrow the search.]"] if len(found) > MAX_FILES else []
        return Output("\n".join(found[:MAX_FILES] + more), summary)


class _Search(_Pattern):
    glob: Name = ""
    context: int = Field(0, ge=0, le=MAX_CONTEXT)
    count: bool = False
    ignore_case: bool = False
    output_mode: Literal["content", "count", "files_with_matches"] = "content"
    after: int = Field(0, ge=0, le=MAX_CONTEXT, alias="-A")
    before: int = Field(0, ge=0, le=MAX_CONTEXT, alias="-B")
    line_numbers: bool = Field(True, alias="-n")  # They are always shown.
    type: Name = ""  # One of ripgrep's, such as `py`.
    literal: bool = False
    multiline: bool = False
    limit: int = Field(0, ge=0)  # Of lines.


class Grep(Builtin[_Search]):
    name = "grep"
    kind = "search"
    description = "Search file contents by regex; (?i) ignores case. context: lines around. count: only per file."
    aliases = "search", "rg", "search_files", "grep_search", "search_file_content"
    Arguments = _Search
    unlisted = "ignore_case", "output_mode", "-A", "-B", "-n", "type", "literal", "multiline", "limit"
    concurrent = True
    advertised_from = 0

    async def corrections(self, args: _Search, ctx: ToolContext) -> Json:
        if has_wildcard(args.path) and not args.glob and not os.path.lexists(disk.locate(ctx.workspace, args.path)):
            return {"path": str(Glob(args.path).root), "glob": args.path}
        return await corrected_path(ctx, args.path)

    def effects(self, args: _Search, ctx: ToolContext) -> Effects:
        effects = reading(self.name, ctx, args.path)
        return effects._replace(subject=f"{args.pattern} in {effects.subject}")

    async def run(self, args: _Search, ctx: ToolContext) -> Output:
        await require_path(ctx, args.path)
        search, files, remark = await _matching_files(args, ctx)
        left_out = await _left_out(args, ctx)
        if not files:
            return Output(f"No matches.{remark}{left_out}", "no matches")
        counts = await _lines(ctx, files[:MAX_FILES], "--count", *search)
        total = sum(int(found[1]) for line in counts if (found := re.search(r":(\d+)$", line)))
        if args.count or args.output_mode != "content":
            lines = counts
        else:
            around = f"-A{args.after or args.context}", f"-B{args.before or args.context}"
            lines = await _lines(ctx, files[:MAX_FILES], "--line-number", *around, *search)
        most = min(args.limit or MAX_MATCHES, MAX_MATCHES)
        if len(lines) > most or len(files) > MAX_FILES:
            remark += f" Stopped after {count(len(lines[:most]), 'line')}. Narrow the search."
        at_least = "at least " if len(files) > MAX_FILES else ""
        footer = f"[Found {at_least}{count(total, 'matching line')} in {count(len(counts), 'file')}.{remark}]{left_out}"
        return Output("\n".join([*lines[:most], footer]), count(total, "line"))


async def _matching_files(args: _Search, ctx: ToolContext) -> tuple[list[str], list[_Found], str]:
    """ripgrep's options, the files that they find, and a remark if the pattern had to be read in another way.

    Names come first, so that no line of a hidden file is ever fetched.
    """
    root = disk.locate(ctx.workspace, args.path)
    wanted = _glob_filter(args.glob, ctx.workspace, root)
    flags = {
        "-i": args.ignore_case,
        "-F": args.literal,
        "--multiline": args.multiline,
        f"--type={args.type}": args.type,
    }
    search, remark = ["--crlf", "--engine=auto", "--regexp", args.pattern, *filter(flags.get, flags)], ""

    def is_searched(name: str) -> bool:
        return wanted(name) and not ctx.is_hidden(ctx.workspace / name)

    async def files() -> list[_Found]:
        names = western = await _files(ctx, root, is_searched, "--files-with-matches", *search)
        if not args.pattern.isascii():
            western = await _files(ctx, root, is_searched, "--files-with-matches", "--encoding=windows-1252", *search)
        found = dict.fromkeys(western, True)
        found |= await asyncio.to_thread(lambda: {name: _ends_lines_with_cr(ctx.workspace / name) for name in names})
        return sorted(map(_Found._make, found.items()))

    try:
        found = await files()
    except ToolError as error:
        if "regex" not in str(error).partition("\n")[0]:
            raise
        search.append("--fixed-strings")
        remark = " The pattern is no valid regex, so it was taken as plain text."
        found = await files()
    if not found and not args.ignore_case:
        search.append("-i")
        if found := await files():
            remark += " Nothing matched in the case given, so case was ignored."
    return search, found, remark


def _glob_filter(pattern: str, workspace: Path, root: Path) -> Callable[[str], bool]:
    """The pattern may start from the workspace or from the folder that is searched. A leading `!` turns it round."""
    if not pattern:
        return lambda _: True
    glob = Glob(os.path.expanduser(pattern.removeprefix("!")))
    folders = {os.path.join(os.path.normpath(base / glob.root), "") for base in (workspace, root)}

    def matches(name: str) -> bool:
        path = os.path.normpath(workspace / name)
        return any(path.startswith(folder) and glob.matches(path[len(folder) :]) for folder in folders)

    return lambda name: matches(name) != pattern.startswith("!")


async def _printed(ctx: ToolContext, files: list[_Found], *options: str) -> AsyncGenerator[list[bytes], None]:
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


async def _printed_as_text(ctx: ToolContext, name: str, *options: str) -> AsyncGenerator[list[bytes], None]:
    with tempfile.TemporaryFile() as text:
        await asyncio.to_thread(lambda: text.write(text_of(disk.contents(ctx.workspace / name)).encode()))
        text.seek(0)
        async with contextlib.aclosing(ripgrep(ctx.workspace, b"\n", *options, "--", "-", stdin=text)) as batches:
            async for batch in batches:
                yield [line.replace(b"<stdin>", os.fsencode(name), 1) for line in batch]


async def _lines(ctx: ToolContext, files: list[_Found], *options: str) -> list[str]:
    """What ripgrep prints for these files, until that is more than MAX_MATCHES lines."""
    layout = "--threads=1", "--with-filename", f"--max-columns={LINE_BYTES}", "--max-columns-preview"
    lines: list[str] = []
    async with contextlib.aclosing(_printed(ctx, files, *layout, *options)) as batches:
        async for batch in batches:
            lines += map(_match, batch)
            if len(lines) > MAX_MATCHES and "--count" not in options:
                break
    return lines
