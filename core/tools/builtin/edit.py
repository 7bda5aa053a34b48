"""write_file and edit_file."""

import asyncio
from abc import abstractmethod
from pathlib import Path
from typing import NamedTuple, TypeVar
from weakref import WeakValueDictionary

from pydantic import BaseModel

from sluice.core import disk
from sluice.core.errors import ToolError
from sluice.core.snapshots.checkpoints import checkpoint
from sluice.core.tools.builtin.base import Builtin, Name
from sluice.core.tools.builtin.diff import unified_diff
from sluice.core.tools.builtin.document import Document, shown, text_of
from sluice.core.tools.builtin.matching import find_once
from sluice.core.tools.tool import Effects, Output, ToolContext
from sluice.providers.secrets import REDACTED, redact

KEPT_DIFF_CHARS = 2**20  # Of a result. The card shows the whole.
_writing: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()  # Sub-agents write side by side.


class _Target(BaseModel, extra="forbid"):  # An unknown `append` that was ignored would overwrite the file.
    path: Name


class _Write(_Target):
    content: str


class _Edit(_Target):
    old: str
    new: str


Args = TypeVar("Args", bound=_Target)


class _Change(NamedTuple):
    data: bytes
    digest: str
    diff: str


class _Writer(Builtin[Args]):
    writes = True
    advertised_from = 0

    @abstractmethod
    def rewrite(self, args: Args, before: bytes | None) -> bytes: ...

    def effects(self, args: Args, ctx: ToolContext) -> Effects:
        path = disk.locate(ctx.workspace, args.path)
        return Effects(self.name, disk.label(ctx.workspace, path), writes=(path,))

    def preview(self, args: Args, ctx: ToolContext) -> str:
        path = disk.real(ctx.workspace, args.path)
        name, seen = disk.label(ctx.workspace, path), ctx.files.digest(path)
        try:
            before, found = disk.version(path)
            ctx.previewed = f"{found} {path}"
            _require_fresh(name, found, seen)
            return self._plan(args, name, before).diff
        except ToolError:
            if seen:
                raise
            return ""  # The error says something of the contents, which the model may learn only once it is allowed.

    def _plan(self, args: Args, name: str, before: bytes | None) -> _Change:
        data = self.rewrite(args, before)
        old, new = text_of(before), text_of(data)
        if redact(old) != old and new.count(REDACTED) > old.count(REDACTED):
            raise ToolError(f"{REDACTED} stands for a key that you are not shown. Use edit_file on the text around it.")
        return _Change(data, disk.digest(data), unified_diff(name, old, new))

    async def run(self, args: Args, ctx: ToolContext) -> Output:
        path = disk.real(ctx.workspace, args.path)
        async with _writing.setdefault(path, asyncio.Lock()):
            return await self._write(args, ctx, path)

    async def _write(self, args: Args, ctx: ToolContext, path: Path) -> Output:
        name, seen = disk.label(ctx.workspace, path), ctx.files.digest(path)
        before, found = await asyncio.to_thread(disk.version, path)
        previewed, _, previewed_path = (ctx.previewed or f"{found} {path}").partition(" ")
        # Edits that were allowed together build on each other, and so differ from their previews.
        as_the_agent_left_it = bool(seen) and found == seen
        if previewed_path != str(path) or not (found == previewed or as_the_agent_left_it):
            raise ToolError(f"{name} changed while the call waited for approval. Nothing was written. Read it again.")
        _require_fresh(name, found, seen)
        change = await asyncio.to_thread(self._plan, args, name, before)
        if change.digest == found:
            return Output(f"{name} already has this content.", "unchanged")
        await checkpoint(ctx.conversation_log, ctx.call_id, path, before, change.digest)
        await asyncio.to_thread(disk.replace, path, change.data, found)
        ctx.files.note(path, change.digest, ctx.log.last_seq)
        return _report(f"{'Created' if before is None else 'Changed'} {name}", change.diff)


def _report(deed: str, diff: str) -> Output:
    hunks = diff.partition("\n@@")[2]
    added, removed = hunks.count("\n+"), hunks.count("\n-")
    size = f"+{added} -{removed}"
    if len(diff) > KEPT_DIFF_CHARS:
        diff = f"{diff[:KEPT_DIFF_CHARS]}\n[The rest of the diff is left out.]\n"
    return Output(f"{deed} ({size} lines).", size, diff=diff)


def _require_fresh(name: str, found: str, seen: str) -> None:
    if seen and found and found != seen:
        raise ToolError(f"{name} has changed since you read it. Nothing was written. Read it again.")


class WriteFile(_Writer[_Write]):
    name = "write_file"
    description = "Create or overwrite a file."
    Arguments = _Write

    def rewrite(self, args: _Write, before: bytes | None) -> bytes:
        if args.path.endswith("/"):
            raise ToolError(f"{args.path} names a folder. Folders are made along with the files in them.")
        # Content that spells out its line endings is taken at its word.
        if not before or "\r" in args.content:
            return args.content.encode(errors="replace")
        try:
            return Document(before).changed_to(shown(args.content.removeprefix("\ufeff")))
        except ToolError:
            if "\ufffd" in args.content:
                raise
            return args.content.encode(errors="replace")  # The old encoding cannot hold it, and none of that is left.


class EditFile(_Writer[_Edit]):
    name = "edit_file"
    description = "Replace the exact text `old`, which must occur once, with `new`."
    Arguments = _Edit

    def rewrite(self, args: _Edit, before: bytes | None) -> bytes:
        if before is None:
            raise ToolError(f"There is no file {args.path}. write_file creates one.")
        document, old, new = Document(before), shown(args.old), shown(args.new)
        if old == new:
            raise ToolError("`old` and `new` are the same, so nothing would change.")
        if not old and document.text:
            raise ToolError("`old` is empty. To insert text, give the line beside it in both `old` and `new`.")
        start = find_once(document.text, old)
        return document.edited(start, start + len(old), new)
