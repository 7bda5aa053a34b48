"""The real path behind one that a model got wrong."""

import asyncio
import contextlib
import os
import unicodedata
from difflib import get_close_matches
from pathlib import Path

from sluice.core import disk
from sluice.core.errors import ToolError
from sluice.core.tools.builtin.ripgrep import WALK, ripgrep
from sluice.core.tools.tool import ToolContext
from sluice.providers.messages import Json

MAX_PATHS = 200_000  # A larger workspace is not searched.
SUGGESTIONS = 3
CANDIDATES = 200


async def corrected_path(ctx: ToolContext, written: str) -> Json:
    """For `Tool.corrections`: the real path, if there is no such one as was written and it can mean only one."""
    path = disk.locate(ctx.workspace, written)
    if not _is_missing(path) or ctx.is_hidden(path):
        return {}
    found = await asyncio.to_thread(_meant, ctx.workspace, path, await _paths(ctx.workspace))
    return {"path": found} if found and not ctx.is_hidden(ctx.workspace / found) else {}


def respelled_path(workspace: Path, written: str) -> Json:
    """Likewise for a file that may be new: with the accents of each name stored as they are in one that is there."""
    path = disk.locate(workspace, written)
    if written.isascii() or not (_is_missing(path) and path.is_relative_to(workspace)):
        return {}
    found = workspace
    for part in path.relative_to(workspace).parts:
        forms = (unicodedata.normalize("NFC", part), unicodedata.normalize("NFD", part))
        found /= next((name for name in (part, *forms) if os.path.lexists(found / name)), part)
    return {} if found == path else {"path": disk.label(workspace, found)}


async def require_path(ctx: ToolContext, written: str) -> None:
    """Raises `ToolError`, with the nearest real paths, if there is no such one."""
    if _is_missing(disk.locate(ctx.workspace, written)):
        advice = await did_you_mean(ctx, written) or "list_dir shows what there is."
        raise ToolError(f"No such file or folder: {written}. {advice}")


async def did_you_mean(ctx: ToolContext, written: str) -> str:
    """A question that names the nearest real paths. Empty if none is near."""
    near = await asyncio.to_thread(_suggestions, written, await _paths(ctx.workspace))
    visible = [path for path in near if not ctx.is_hidden(ctx.workspace / path)]
    return f"Did you mean {' or '.join(visible)}?" if visible else ""


def _is_missing(path: Path) -> bool:
    try:
        path.lstat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


async def _paths(workspace: Path) -> list[str]:
    """The files that are not ignored, and every folder that leads to one."""
    paths: set[str] = set()
    async with contextlib.aclosing(ripgrep(workspace, b"\0", *WALK, "--files")) as batches:
        async for batch in batches:
            for path in map(os.fsdecode, batch):
                while path and path not in paths:
                    paths.add(path)
                    path = path.rpartition("/")[0]
            if len(paths) > MAX_PATHS:
                return []
    return sorted(paths)


def _key(path: str) -> str:
    """macOS puts a narrow space in the name of a screenshot, and stores accents apart from their letters."""
    return f"/{' '.join(unicodedata.normalize('NFC', path).split()).casefold()}"


def _meant(workspace: Path, missing: Path, paths: list[str]) -> str | None:
    """The one path of the workspace that this is but for its case, its suffix, or the folders that lead to it."""
    base = workspace if missing.is_relative_to(workspace) else Path(missing.anchor)
    wanted = _key(str(missing.relative_to(base)))
    # `/path/to/a.txt` and `project/a.txt` stand for `a.txt`. `/etc/a.txt` and `tests/a.txt` name another place.
    is_made_up = _is_missing(base / missing.relative_to(base).parts[0]) if missing != base else False
    keys = {path: _key(path) for path in paths}
    for matches in (
        [path for path, key in keys.items() if key == wanted],
        [path for path, key in keys.items() if os.path.splitext(key)[0] == wanted],
        [path for path, key in keys.items() if key.endswith(wanted) or (is_made_up and wanted.endswith(key))],
    ):
        if matches:
            return matches[0] if len(matches) == 1 else None
    return None


def _suggestions(written: str, paths: list[str]) -> list[str]:
    """The paths whose names are most like it, best first."""
    wanted = written.rstrip("/").casefold()[-200:]
    name = wanted.rpartition("/")[2]
    pieces = {name[start : start + 3] for start in range(max(len(name) - 2, 1))}
    by_name: dict[str, list[str]] = {}
    for path in paths:
        by_name.setdefault(path.rpartition("/")[2].casefold(), []).append(path)
    # A full comparison with every name is slow, so shared pieces pick the candidates.
    likely = sorted(by_name, key=lambda each: (-sum(map(each.__contains__, pieces)), len(each)))[:CANDIDATES]
    found: list[str] = []
    for each in get_close_matches(name, likely, SUGGESTIONS):
        found += get_close_matches(wanted, by_name[each][:CANDIDATES], SUGGESTIONS, cutoff=0)
    return found[:SUGGESTIONS]
