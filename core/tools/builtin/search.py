"""The glob tool, and the walk of a folder that it shares with grep."""

import asyncio
import contextlib
import os
import stat
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from sluice.core import disk
from sluice.core.text import count
from sluice.core.tools.builtin.base import Builtin
from sluice.core.tools.builtin.fields import Name
from sluice.core.tools.builtin.globs import Glob, has_wildcard
from sluice.core.tools.builtin.nearest import did_you_mean
from sluice.core.tools.builtin.ripgrep import WALK, Batches, ripgrep
from sluice.core.tools.tool import Effects, Output, ToolContext

MAX_FILES = 5000
_IGNORE_FILES = ".git/info/exclude", ".gitignore", ".ignore", ".rgignore"  # Each outranks those before it.


def walk(ctx: ToolContext, root: Path, separator: bytes, *arguments: str) -> contextlib.aclosing[Batches]:
    with disk.explained(root):  # ripgrep says nothing of a root that cannot be opened.
        opened = os.scandir(root) if root.is_dir() else disk.open_regular(root)
        opened.close()
    name = os.path.join(".", disk.label(ctx.workspace, root))
    options = *WALK, *_ignores_above(ctx.workspace, root), *arguments
    return contextlib.aclosing(ripgrep(ctx.workspace, separator, *options, "--", name))


def _ignores_above(workspace: Path, root: Path) -> list[str]:
    """ripgrep 14 misapplies the anchored patterns of ignore files above its start, and so misses files.

    It reads them rightly as options, but takes those to lie in its own folder. So this helps only if they all do.
    """
    if workspace not in root.parents or os.path.realpath(root) != str(root):
        return []
    files = [(folder, name) for folder in root.parents for name in _IGNORE_FILES if os.path.isfile(f"{folder}/{name}")]
    if not files or any(folder != workspace for folder, _ in files) or os.path.isfile(workspace / ".git"):
        return []
    return ["--no-ignore-parent", *(f"--ignore-file={name}" for _, name in files)]


def walked_name(raw: bytes) -> str:
    return os.fsdecode(raw).removeprefix("./").removeprefix("./")


async def _files(ctx: ToolContext, root: Path, wanted: Callable[[str], bool]) -> list[str]:
    """Sorted, and one more than MAX_FILES if there are too many. `wanted` is called in a thread."""
    found: list[str] = []
    async with walk(ctx, root, b"\0", "--files") as batches:
        async for batch in batches:
            found += await asyncio.to_thread(list, filter(wanted, map(walked_name, batch)))
            if len(found) > MAX_FILES:
                break
    return sorted(found)[: MAX_FILES + 1]


class Pattern(Struct, forbid_unknown_fields=True):  # An unknown `invert` that was ignored would miss matches.
    pattern: Name
    path: Name = "."


class GlobFiles(Builtin[Pattern]):
    name = "glob"
    kind = "search"
    description = "Find files by name, e.g. src/**/*.py"
    Arguments = Pattern
    aliases = "find", "find_files", "file_search"
    unlisted = ("path",)
    concurrent = True

    def _glob(self, args: Pattern, ctx: ToolContext) -> tuple[Path, Glob]:
        glob = Glob(os.path.expanduser(args.pattern))
        return disk.locate(ctx.workspace, args.path) / glob.root, glob

    def effects(self, args: Pattern, ctx: ToolContext) -> Effects:
        return Effects(self.name, args.pattern, read_only=True, reads=(self._glob(args, ctx)[0],))

    async def run(self, args: Pattern, ctx: ToolContext) -> Output:
        root, glob = self._glob(args, ctx)
        name = disk.label(ctx.workspace, root)
        skip = 0 if name == "." else len(name.rstrip("/")) + 1
        is_folder = False
        with disk.explained(root), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            is_folder = stat.S_ISDIR(root.stat().st_mode)  # From Python 3.14, `is_dir` hides a lack of permission.

        def is_listed(name: str) -> bool:
            if not glob.matches(name[skip:]):
                return False
            return not ctx.is_hidden(path := ctx.workspace / name) or ctx.is_protected(str(path))

        found = await _files(ctx, root, is_listed) if is_folder else []
        if not found:
            near = "" if has_wildcard(args.pattern) else await did_you_mean(ctx, args.pattern)
            return Output(f"No matches among file names. {near or 'grep searches inside files.'}", "no matches")
        summary = count(len(found[:MAX_FILES]), "file")
        more = [f"[Stopped after {summary}. Narrow the search.]"] if len(found) > MAX_FILES else []
        return Output("\n".join(found[:MAX_FILES] + more), summary)
