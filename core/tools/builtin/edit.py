"""write_file and edit_file."""

import asyncio
import contextlib
import os
import threading
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

from msgspec import Struct

from sluice.core import disk
from sluice.core.cancellation import uninterrupted
from sluice.core.decoding import shown, text_of
from sluice.core.diff import unified_diff
from sluice.core.errors import ToolError
from sluice.core.text import whole_words
from sluice.core.tools.builtin.base import Builtin
from sluice.core.tools.builtin.document import Document
from sluice.core.tools.builtin.fields import Name
from sluice.core.tools.builtin.matching import NotFound, appended, replacements
from sluice.core.tools.builtin.nearest import corrected_path, require_path, respelled_path
from sluice.core.tools.builtin.syntax import new_syntax_error
from sluice.core.tools.formats.content import SNIFFED_BYTES, kind_of, notebook_in
from sluice.core.tools.tool import Effects, Output, ToolContext
from sluice.providers.messages import Json
from sluice.providers.secrets import REDACTED

QUOTED_CHARS = 1500
KEPT_DIFF_CHARS = 2**20  # Of a result. The card shows the whole.
_writing: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()  # Sub-agents write side by side.
_ENDINGS_KEPT = "The file tools keep a file's line endings, CRLF too. To convert them, use a command."


class _Target(Struct, forbid_unknown_fields=True):  # An unknown `mode` that was ignored would overwrite the file.
    path: Name


class _Write(_Target):
    content: str
    append: bool = False


class _Edit(_Target):
    old: str
    new: str
    all: bool = False


Args = TypeVar("Args", bound=_Target)


class _Change(Struct, frozen=True):
    data: bytes
    digest: str
    diff: str
    warning: str


class _Writer(Builtin[Args]):
    kind = "edit"
    writes = True
    advertised_from = 0

    @abstractmethod
    def rewrite(self, args: Args, before: bytes | None) -> bytes: ...

    def discards(self, args: Args) -> bool:
        """Whether the call replaces all that the file has, whatever that is."""
        return False

    async def corrections(self, args: Args, ctx: ToolContext) -> Json:
        return respelled_path(ctx.workspace, args.path)

    def effects(self, args: Args, ctx: ToolContext) -> Effects:
        path = disk.locate(ctx.workspace, args.path)
        return Effects(self.name, disk.label(ctx.workspace, path), writes=(path,))

    def preview(self, args: Args, ctx: ToolContext) -> str:
        path = disk.real(ctx.workspace, args.path)
        name, seen = disk.label(ctx.workspace, path), ctx.files.digest(path)
        self._require_known(args, ctx, path)
        found = ""
        try:
            before, found = ctx.buffers.version(path)
            ctx.previewed = f"{found} {path}"
            _require_fresh(name, found, seen)
            return unified_diff(name, *_texts(before, self.rewrite(args, before), ctx.log.secrets.values_in))
        except ToolError:
            is_readable = ctx.files.has_been_shown(path) and not ctx.is_hidden(disk.locate(ctx.workspace, args.path))
            if is_readable or ctx.files.knows_whole(path, ctx.reply_seq) or (seen and found != seen):
                raise
            return ""  # The error says something of the contents, which the model may learn only once it is allowed.

    def _require_known(self, args: Args, ctx: ToolContext, path: Path) -> None:
        has_content = os.path.isfile(path) and os.path.getsize(path)
        if self.discards(args) and has_content and not ctx.files.knows_whole(path, ctx.reply_seq):
            raise ToolError(
                f"Nothing was written: {disk.label(ctx.workspace, path)} exists, and what you have not read of it "
                'would be lost. Change part of it with edit_file, or add to its end with edit_file and old="". '
                "To replace all of a text file, read all of it first (again, if that was cleared or summarised). "
                "Any other file must be removed first."
            )

    def _plan(self, args: Args, ctx: ToolContext, name: str, before: bytes | None) -> _Change:
        data = self.rewrite(args, before)
        old, new = _texts(before, data, ctx.log.secrets.values_in)
        diff = unified_diff(name, old, new)
        warning = new_syntax_error(name, old, new) or self.remark(args, old, new)
        return _Change(data, disk.digest(data), diff, warning)

    def remark(self, args: Args, before: str, after: str) -> str:
        """What the model should know of the new text."""
        return ""

    async def run(self, args: Args, ctx: ToolContext) -> Output:
        path = disk.real(ctx.workspace, args.path)
        async with _writing.setdefault(path, asyncio.Lock()):
            return await self._write(args, ctx, path)

    def _change(
        self, args: Args, ctx: ToolContext, path: Path, stopped: threading.Event
    ) -> tuple[bytes | None, str, _Change]:
        """Makes the change, unless `stopped` in time. Returns it, after what the file held and the digest of that."""
        name, seen = disk.label(ctx.workspace, path), ctx.files.digest(path)
        before, found = disk.version(path)
        if before is None and not ctx.workspace.is_dir():  # Writing would make it anew, and nearly empty.
            raise ToolError(f"The workspace {ctx.workspace} no longer exists.")
        previewed, _, previewed_path = (ctx.previewed or f"{found} {path}").partition(" ")
        # Edits that were allowed together build on each other, and so differ from their previews.
        as_the_agent_left_it = bool(seen) and found == seen
        if previewed_path != str(path) or not (found == previewed or as_the_agent_left_it):
            raise ToolError(f"{name} changed while the call waited for approval. Nothing was written. Read it again.")
        _require_fresh(name, found, seen)
        self._require_known(args, ctx, path)
        change = self._plan(args, ctx, name, before)
        if change.digest != found and not stopped.is_set():
            disk.replace(path, change.data, found)
        return before, found, change

    async def _write(self, args: Args, ctx: ToolContext, path: Path) -> Output:
        name, stopped = disk.label(ctx.workspace, path), threading.Event()
        working = asyncio.get_running_loop().run_in_executor(None, self._change, args, ctx, path, stopped)
        try:
            before, found, change = await asyncio.shield(working)
        except asyncio.CancelledError:
            stopped.set()
            # A write that has begun must come before the snapshot that follows.
            await uninterrupted(asyncio.gather(working, return_exceptions=True))
            raise
        if change.digest == found:
            kept = f" {_ENDINGS_KEPT}" if b"\r\n" in (before or b"") else ""
            return Output(f"Nothing was changed: {name} already has this content.{kept}", "unchanged")
        is_whole = not before or self.discards(args)
        ctx.files.note_change(path, change.digest, ctx.log.last_seq, ctx.reply_seq, is_whole=is_whole)
        return _report(f"{'Created' if before is None else 'Changed'} {name}", change.diff, change.warning)


def _texts(before: bytes | None, after: bytes, secrets_in: Callable[[str], set[str]]) -> tuple[str, str]:
    """Both as text. A change is refused if it puts a mere mark where a secret was: the model has not seen the value."""
    old, new = text_of(before), text_of(after)
    for mark in REDACTED, "[redacted]":
        if new.count(mark) > old.count(mark) and any(new.count(each) < old.count(each) for each in secrets_in(old)):
            raise ToolError(
                f"Nothing was changed: {mark} would overwrite a secret that you are not shown. Copy each placeholder "
                "whole, or use edit_file on the text around it. To remove a secret on purpose, write REDACTED."
            )
    return old, new


def _report(deed: str, diff: str, warning: str) -> Output:
    hunks = diff.partition("\n@@")[2]
    added, removed = hunks.count("\n+"), hunks.count("\n-")
    size = f"+{added} -{removed}"
    if len(diff) > KEPT_DIFF_CHARS:
        diff = f"{diff[:KEPT_DIFF_CHARS]}\n[The rest of the diff is left out.]\n"
    return Output(f"{deed} ({size} lines). {warning}".rstrip(), size, diff=diff)


def _require_fresh(name: str, found: str, seen: str) -> None:
    if seen and found and found != seen:
        raise ToolError(f"{name} has changed since you read it. Nothing was written. Read it again.")


def _with_end(before: bytes | None, text: str) -> bytes:
    before = before or b""
    if not text:
        return before
    if notebook := notebook_in(before):
        return notebook.with_cell(shown(text))
    document = _editable(before)
    return document.edited(appended(document.text, shown(text)))


def _editable(data: bytes) -> Document:
    if kind_of(data) in ("image", "PDF") or "\0" in text_of(data[:SNIFFED_BYTES]):
        raise ToolError("Nothing was changed: the file is not text, and an edit would damage it.")
    return Document(data)


class WriteFile(_Writer[_Write]):
    name = "write_file"
    description = "Create a file, or replace one that you have read."
    aliases = "write", "create_file", "write_to_file", "save_file"
    Arguments = _Write
    unlisted = ("append",)

    def discards(self, args: _Write) -> bool:
        return not args.append

    def rewrite(self, args: _Write, before: bytes | None) -> bytes:
        if args.path.endswith("/"):
            raise ToolError(f"{args.path} names a folder. Folders are made along with the files in them.")
        if not before:
            return args.content.encode(errors="replace")
        if args.append:
            return _with_end(before, args.content)
        document, content = Document(before), args.content.removeprefix("\ufeff")
        # Content that spells out its line endings is taken at its word.
        return document.encoded(content) if "\r" in content else document.changed_to(shown(content))


class EditFile(_Writer[_Edit]):
    name = "edit_file"
    description = 'Replace the text `old` with `new`. It must occur once, unless `all`. old="" appends.'
    aliases = "edit", "replace", "str_replace", "search_replace", "replace_in_file"
    Arguments = _Edit

    async def corrections(self, args: _Edit, ctx: ToolContext) -> Json:
        if args.old:  # Finding it there confirms the guess.
            return await corrected_path(ctx, args.path)
        return await super().corrections(args, ctx)

    async def run(self, args: _Edit, ctx: ToolContext) -> Output:
        if args.old:
            await require_path(ctx, args.path)
        return await super().run(args, ctx)

    def remark(self, args: _Edit, before: str, after: str) -> str:
        """It quotes only what stands for `new`. The rest of those lines may be a secret."""
        if not args.old or (new := shown(args.new).strip()) in after or args.path.endswith(".ipynb"):
            return ""
        with contextlib.suppress(ToolError):
            if (fitted := replacements(before, shown(args.old), shown(args.new), every=args.all)[0].new).strip() != new:
                return f"`new` was fitted to the file, as:\n{whole_words(fitted, QUOTED_CHARS)}"
        return ""

    def rewrite(self, args: _Edit, before: bytes | None) -> bytes:
        old, new = shown(args.old), shown(args.new)
        if old == new and args.old != args.new:
            raise ToolError(f"Nothing was changed. {_ENDINGS_KEPT}")
        if old == new:
            raise ToolError("Nothing was changed: `old` and `new` are the same. Put the changed text in `new`.")
        if not old:
            return _with_end(before, new)
        document = _editable(before or b"")
        if notebook := notebook_in(before or b""):
            try:
                return notebook.edited(replacements(notebook.text(outputs=False), old, new, every=args.all))
            except NotFound:
                # `old` may be a piece of the JSON, as grep shows it. Without a quote it would be an output's text.
                if '"' not in old or old not in document.text:
                    raise
        return document.edited(*replacements(document.text, old, new, every=args.all))
