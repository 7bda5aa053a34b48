"""The model's ways into memory."""

import difflib
from collections.abc import Callable, Mapping
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from sluice.core.errors import ToolError, UsageError
from sluice.core.memory.file import HISTORICAL, SAVED, Memory
from sluice.core.memory.search import Recalled, WithoutShown, search
from sluice.core.store.database import Database
from sluice.core.store.search import Document
from sluice.core.text import count, one_line
from sluice.core.tools.builtin.base import Builtin
from sluice.core.tools.builtin.fields import Args, stripped
from sluice.core.tools.tool import Caller, Effects, Output, ToolContext


class _MemoryTool(Builtin[Args]):
    def __init__(self, memory: Memory) -> None:
        self._memory = memory


class Nothing(Struct):
    pass


class MemoryRead(_MemoryTool[Nothing]):
    name = "memory_read"
    description = "Read this workspace's saved memory."
    Arguments = Nothing
    concurrent = True
    indexed = False
    recalls = True

    def effects(self, args: Nothing, ctx: ToolContext) -> Effects:
        needs_consent = self._memory.withholds_from(ctx.caller) and not ctx.caller.is_archivist
        must_ask = _consent_wanted(ctx.caller) if needs_consent else ""
        return Effects(self.name, read_only=True, internal=True, must_ask=must_ask)

    async def run(self, args: Nothing, ctx: ToolContext) -> Output:
        memory = self._memory
        if ctx.approved and self.effects(args, ctx).must_ask:
            memory.open_to_remote_models()
        text = memory.read_for(ctx.caller)
        return Output(f"{SAVED}\n{text}" if text else "Memory is empty.", count(len(text.splitlines()), "line"))


class Facts(Struct):
    text: Annotated[str, stripped]
    old: Annotated[str | None, Meta(description="Saved text that this replaces"), stripped] = None


class MemoryWrite(_MemoryTool[Facts]):
    name = "memory_write"
    description = "Add lasting facts to this workspace's memory, one a line."
    Arguments = Facts
    keeps_placeholders = True
    writes = True

    def __init__(self, memory: Memory, without_shown: WithoutShown) -> None:
        super().__init__(memory)
        self._without_shown = without_shown

    def _saved_with(self, saved: str, args: Facts, ctx: ToolContext) -> str:
        return _with_facts(saved, Facts(ctx.previewed or "", args.old))

    def effects(self, args: Facts, ctx: ToolContext) -> Effects:
        # Here, as a preview runs in a thread, where the log cannot be read.
        ctx.previewed = text = self._without_shown(ctx.conversation_log.id, self._without_shown(ctx.log.id, args.text))
        return Effects(self.name, one_line(text or f"forget {args.old}"), internal=ctx.caller.is_archivist)

    def preview(self, args: Facts, ctx: ToolContext) -> str:
        before = self._memory.read()
        lines = before.splitlines(), self._saved_with(before, args, ctx).splitlines()
        return "\n".join(difflib.unified_diff(*lines, "MEMORY.md", "MEMORY.md", lineterm=""))

    async def run(self, args: Facts, ctx: ToolContext) -> Output:
        memory = self._memory
        text, diff = self._saved_with(memory.read(), args, ctx), self.preview(args, ctx)
        try:
            memory.save(text, local_only=memory.is_local_only(ctx.conversation_log.state))
        except UsageError as error:
            raise ToolError(f"{error} Write less, or pass outdated lines as `old` to replace them.") from error
        return Output("Saved.", "saved", diff=diff) if diff else Output("Memory already holds that.", "already known")


def _bare(line: str) -> str:
    """A fact is the same whatever its bullet and letter case."""
    return line.strip("-* ").casefold()


def _with_facts(saved: str, args: Facts) -> str:
    if args.old:
        if saved.count(args.old) != 1:
            raise ToolError("`old` must occur exactly once in memory. memory_read shows it.")
        return saved.replace(args.old, args.text)
    if not args.text:
        raise ToolError("`text` is empty. Give the fact to save.")
    known = set(map(_bare, saved.splitlines()))
    new = [line for line in args.text.splitlines() if _bare(line) not in known]
    return "\n".join([saved, *new]).strip()


class Query(Struct):
    query: Annotated[str, Meta(min_length=1, max_length=2000), stripped]


class MemorySearch(_MemoryTool[Query]):
    name = "memory_search"
    description = "Search saved memory, this workspace's earlier conversations and synced documents."
    Arguments = Query
    concurrent = True
    indexed = False
    recalls = True

    def __init__(
        self,
        memory: Memory,
        db: Database,
        synced: Callable[[], Mapping[str, Callable[[str], Effects]]],
        without_shown: WithoutShown,
    ) -> None:
        """`synced` gives the sources of documents that may be read, each with what reading one amounts to."""
        super().__init__(memory)
        self._db = db
        self._synced = synced
        self._without_shown = without_shown

    def _search(self, args: Query, ctx: ToolContext) -> tuple[Recalled, bool]:
        """All that matches, and whether some of it is withheld from the caller."""
        found = search(args.query, self._db, self._memory, ctx.workspace, ctx.conversation_log, self._synced())
        return found, found.open_to(ctx.caller, self._memory) != found

    def _may_show(self, document: Document, ctx: ToolContext) -> bool:
        reading = replace(self._synced()[document.source](document.key), arguments={"uri": document.uri})
        return not (document.uri and (ctx.is_restricted(reading) or (document.file and ctx.is_hidden(document.file))))

    def effects(self, args: Query, ctx: ToolContext) -> Effects:
        (found, is_withheld), synced = self._search(args, ctx), self._synced()
        reads = [synced[document.source](document.key) for document in found.documents]
        inner = tuple(effects for index, effects in enumerate(reads) if effects not in reads[:index])
        must_ask = _consent_wanted(ctx.caller) if is_withheld else ""
        return Effects(self.name, args.query, read_only=True, internal=not inner, must_ask=must_ask, inner=inner)

    async def run(self, args: Query, ctx: ToolContext) -> Output:
        found, is_withheld = self._search(args, ctx)
        if ctx.approved and is_withheld:
            self._memory.open_to_remote_models()
        found = replace(found, documents=[each for each in found.documents if self._may_show(each, ctx)])
        excerpts = found.open_to(ctx.caller, self._memory).excerpts(self._without_shown)
        text = "\n".join([HISTORICAL, *excerpts]) if excerpts else "Nothing matches. Try other words."
        return Output(text, count(len(excerpts), "hit"))


def _consent_wanted(caller: Caller) -> str:
    where = "a remote model, by way of this agent" if caller.is_local else f"the remote model {caller.model}"
    return (
        f"It would send text from a local-only conversation to {where}. "
        "Allowing it holds for this workspace from now on."
    )
