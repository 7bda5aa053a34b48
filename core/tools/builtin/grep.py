"""The grep tool."""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import replace

from sluice.core import disk
from sluice.core.decoding import shown
from sluice.core.errors import ToolError
from sluice.core.text import count
from sluice.core.tools.builtin.base import Builtin, reading
from sluice.core.tools.builtin.fields import Count, Name
from sluice.core.tools.builtin.globs import Glob, has_wildcard
from sluice.core.tools.builtin.grep_passes import CUT_ENDINGS, MAX_MATCHES, Tally, matching_lines
from sluice.core.tools.builtin.grep_protected import PassedOver
from sluice.core.tools.builtin.nearest import corrected_path, require_path
from sluice.core.tools.builtin.ripgrep import UNWALKED
from sluice.core.tools.builtin.search import MAX_FILES, Pattern
from sluice.core.tools.tool import Effects, Output, ToolContext
from sluice.providers import lazy
from sluice.providers.messages import Json

MAX_CONTEXT = 100
QUICK_SECONDS = 0.015  # In a search as short as this, ripgrep's threads cost more than they save.
_CLASS_OR_ESCAPE = lazy.regex(r"\[(?:\\.|[^\]])*+\]|\\.")
_UNSUPPORTED = lazy.regex(r"error: (.* not supported)")
_Lines = Annotated[int, Meta(ge=0, le=MAX_CONTEXT)]


class _Search(Pattern):
    glob: Name = ""
    context: _Lines = 0
    count: bool = False
    ignore_case: bool = False
    output_mode: Literal["content", "count", "files_with_matches"] = "content"
    after: _Lines = field(default=0, name="-A")
    before: _Lines = field(default=0, name="-B")
    line_numbers: bool = field(default=True, name="-n")  # They are always shown.
    type: Name = ""  # One of ripgrep's, such as `py`.
    literal: bool = False
    multiline: bool = False
    limit: Count = 0  # Of lines.


class Grep(Builtin[_Search]):
    name = "grep"
    kind = "search"
    description = "Search file contents by regex; (?i) ignores case. context: lines around. count: only per file."
    aliases = "search", "rg", "search_files", "grep_search", "search_file_content"
    Arguments = _Search
    unlisted = "ignore_case", "output_mode", "-A", "-B", "-n", "type", "literal", "multiline", "limit"
    concurrent = True
    advertised_from = 0
    _quick_root: Path | None = None  # Of the last search, if that was quick.

    async def corrections(self, args: _Search, ctx: ToolContext) -> Json:
        if has_wildcard(args.path) and not args.glob and not os.path.lexists(disk.locate(ctx.workspace, args.path)):
            return {"path": str(Glob(args.path).root), "glob": args.path}
        return await corrected_path(ctx, args.path)

    def effects(self, args: _Search, ctx: ToolContext) -> Effects:
        effects = reading(self.name, ctx, args.path)
        return replace(effects, subject=f"{args.pattern} in {effects.subject}")

    async def run(self, args: _Search, ctx: ToolContext) -> Output:
        await require_path(ctx, args.path)
        root = disk.locate(ctx.workspace, args.path)
        wanted = _glob_filter(args.glob, ctx.workspace, root)
        root = _folder_of(args.glob, root) if root == ctx.workspace else root
        only_counts = args.count or args.output_mode != "content"
        is_plain = not (only_counts or args.multiline or args.context or args.after or args.before)
        tally = Tally(ctx, root, wanted, one_thread=root == self._quick_root, keeps_lines=is_plain)
        async with PassedOver(ctx, root, wanted, args.type) as passed_over:
            started = time.monotonic()
            search, remark = await _search_as_meant(args, tally)
            self._quick_root = root if time.monotonic() - started < QUICK_SECONDS else None
            if len(tally.found) <= MAX_FILES:  # Else the search was stopped, and has not seen every file either.
                await passed_over.complete()
        left_out = passed_over.notice
        if not (files := sorted(tally.found.values())[:MAX_FILES]):
            remark += " A PDF is not searched as text: use read_file." if root.suffix.lower() == ".pdf" else ""
            return Output(f"No matches.{remark}{left_out}", "no matches")
        total, has_more = sum(file.lines for file in files), len(tally.found) > MAX_FILES
        if only_counts:
            lines = [f"{shown(file.name)}:{file.lines}" for file in files]
        elif tally.lines is not None:
            lines = tally.lines
        else:
            around = f"-A{args.after or args.context}", f"-B{args.before or args.context}"
            lines = await matching_lines(ctx, files, "--line-number", *around, *search)
        most = min(args.limit or MAX_MATCHES, MAX_MATCHES)
        if len(lines) > most or has_more:
            remark += f" Stopped after {count(len(lines[:most]), 'line')}. Narrow the search."
        if any(line.endswith(CUT_ENDINGS) for line in lines[:most]):
            remark += " To see a match in a line that was cut, run `grep -o` in the shell."
        at_least = "at least " if has_more else ""
        footer = f"[Found {at_least}{count(total, 'matching line')} in {count(len(files), 'file')}.{remark}]{left_out}"
        return Output("\n".join([*lines[:most], footer]), count(total, "line"))


async def _search_as_meant(args: _Search, tally: Tally) -> tuple[list[str], str]:
    """Fills the tally. Returns ripgrep's options, and a remark if the pattern had to be read in another way."""
    flags = {
        "-i": args.ignore_case,
        "-F": args.literal,
        "--multiline": args.multiline or args.pattern.startswith("(?s)") or "\n" in args.pattern,
        f"--type={args.type}": args.type,
    }
    search, remark = ["--crlf", "--engine=auto", "--regexp", args.pattern, *filter(flags.get, flags)], ""

    take = partial(tally.take, search, western_too=not args.pattern.isascii())
    try:
        await take()
    except ToolError as error:
        if "regex" not in str(error).partition("\n")[0]:
            raise
        search.append("--fixed-strings")
        remark = " The pattern is no valid regex, so it was taken as plain text."
        found = await take()
        if not found and "--multiline" in str(error):  # It has a `\n`, which was not meant as plain text.
            search[-1], remark = "--multiline", ""
            search[search.index("--regexp") + 1] = _for_any_line_ending(args.pattern)
            await take()
        elif not found and (unsupported := _UNSUPPORTED.search(str(error))):
            raise ToolError(f"Nothing was searched: {unsupported[1]}. Use a simpler pattern.") from error
    if not tally.found and not args.ignore_case:
        search.append("-i")
        if await take():
            remark += " Nothing matched in the case given, so case was ignored."
    return search, remark


def _for_any_line_ending(pattern: str) -> str:
    return _CLASS_OR_ESCAPE.sub(lambda found: r"(?:\r?\n)" if found[0] == r"\n" else found[0], pattern)


def _folder_of(pattern: str, workspace: Path) -> Path:
    """Where a search for these files starts: in the folder that they name, if a walk would pass over it as ignored.

    Not in any other, as ripgrep misapplies the anchored patterns of an ignore file that lies above its start.
    """
    if not pattern or pattern.startswith("!") or _is_list(pattern):
        return workspace
    folder = workspace / (named := Glob(pattern).root)
    is_plain = os.path.realpath(folder) == str(folder) and folder.is_relative_to(workspace) and os.path.isdir(folder)
    if folder == workspace or not (is_plain and set(UNWALKED).isdisjoint(named.parts)):
        return workspace
    from sluice.core.snapshots.ignores import Ignores

    return folder if Ignores(str(workspace)).match(f"{folder.relative_to(workspace)}/") else workspace


def _is_list(pattern: str) -> bool:
    """As in `*.ts,*.tsx`."""
    return "," in pattern and "{" not in pattern and all("*" in each and "!" not in each for each in pattern.split(","))


def _glob_filter(pattern: str, workspace: Path, root: Path) -> Callable[[str], bool]:
    """The pattern may start from the workspace or from the folder that is searched. A leading `!` turns it round."""
    if not pattern:
        return lambda _: True
    if _is_list(pattern):
        filters = [_glob_filter(each.strip(), workspace, root) for each in pattern.split(",")]
        return lambda name: any(each(name) for each in filters)
    glob = Glob(os.path.expanduser(pattern.removeprefix("!")))
    folders = {os.path.join(os.path.normpath(base / glob.root), "") for base in (workspace, root)}

    def matches(name: str) -> bool:
        path = os.path.normpath(workspace / name)
        return any(path.startswith(folder) and glob.matches(path[len(folder) :]) for folder in folders)

    return lambda name: matches(name) != pattern.startswith("!")
