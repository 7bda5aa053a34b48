"""glob and grep."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel

from sluice.core import disk
from sluice.core.text import count, unfinished_key
from sluice.core.tools.builtin.base import Builtin, Name, reading
from sluice.core.tools.builtin.globs import Glob
from sluice.core.tools.builtin.ripgrep import WALK, ripgrep
from sluice.core.tools.tool import Effects, Output, ToolContext

MAX_FILES = 5000
MAX_MATCHES = 5000
LINE_BYTES = 500
_BATCH = 200  # File names on one command line.


async def _files(ctx: ToolContext, root: Path, wanted: Callable[[str], bool], *arguments: str) -> list[str]:
    """Sorted, and one more than MAX_FILES if there are too many. Nothing tells whether a hidden file matched."""
    with disk.explained(root):  # ripgrep says nothing of a root that cannot be opened.
        opened = os.scandir(root) if root.is_dir() else disk.open_regular(root)
        opened.close()
    name = disk.label(ctx.workspace, root)
    found: list[str] = []
    batches = ripgrep(ctx.workspace, b"\0", *WALK, *arguments, "--", os.path.join(".", name))
    async with contextlib.aclosing(batches):
        async for batch in batches:
            names = [os.fsdecode(raw).removeprefix("./").removeprefix("./") for raw in batch]
            found += await asyncio.to_thread(_visible, ctx, [name for name in names if wanted(name)])
            if len(found) > MAX_FILES:
                break
    return sorted(found)[: MAX_FILES + 1]


def _visible(ctx: ToolContext, names: list[str]) -> list[str]:
    return [name for name in names if not ctx.is_hidden(ctx.workspace / name)]


def _match(raw: bytes) -> str:
    """ripgrep may cut a long line in the middle of a key, which could then not be redacted."""
    line = raw.decode(errors="replace").removesuffix("\r")
    start, cut, notice = line.rpartition(" [... ")
    if not cut:
        return line
    return start[: len(start) - unfinished_key(start)] + cut + notice


def _listing(lines: list[str], limit: int, noun: str, *, cut: bool = False) -> Output:
    if not lines:
        return Output("No matches. Ignored and protected files are left out.", "no matches")
    summary = count(len(lines[:limit]), noun)
    more = [f"[Stopped after {summary}. Narrow the search.]"] if cut or len(lines) > limit else []
    return Output("\n".join(lines[:limit] + more), summary)


class _Pattern(BaseModel, extra="forbid"):  # An unknown `ignore_case` that was ignored would miss matches.
    pattern: Name
    path: Name = "."


class GlobFiles(Builtin[_Pattern]):
    name = "glob"
    description = "Find files by name, e.g. src/**/*.py"
    Arguments = _Pattern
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
        found = await _files(ctx, root, lambda path: glob.matches(path[skip:]), "--files") if is_folder else []
        return _listing(found, MAX_FILES, "file")


class Grep(Builtin[_Pattern]):
    name = "grep"
    description = "Search file contents by regex; (?i) ignores case."
    Arguments = _Pattern
    concurrent = True
    advertised_from = 0

    def effects(self, args: _Pattern, ctx: ToolContext) -> Effects:
        effects = reading(self.name, ctx, args.path)
        return effects._replace(subject=f"{args.pattern} in {effects.subject}")

    async def run(self, args: _Pattern, ctx: ToolContext) -> Output:
        # Names come first, so that no line of a hidden file is ever fetched.
        search = "--crlf", "--engine=auto", "--regexp", args.pattern
        root = disk.locate(ctx.workspace, args.path)
        files = await _files(ctx, root, lambda _: True, "--files-with-matches", *search)
        layout = "--threads=1", "--with-filename", "--line-number", f"--max-columns={LINE_BYTES}"
        lines: list[str] = []
        for start in range(0, len(files), _BATCH):
            names = ["./-" if name == "-" else name for name in files[start : start + _BATCH]]
            batches = ripgrep(ctx.workspace, b"\n", *layout, "--max-columns-preview", *search, "--", *names)
            async with contextlib.aclosing(batches):
                async for batch in batches:
                    lines += map(_match, batch)
                    if len(lines) > MAX_MATCHES:
                        return _listing(lines, MAX_MATCHES, "line")
        return _listing(lines, MAX_MATCHES, "line", cut=len(files) > MAX_FILES)
