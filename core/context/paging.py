"""`result_read`: the way back to whatever was cut or cleared from the model's view."""

import re
from collections.abc import Callable
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from sluice.core.context.cutting import how_to_read, page
from sluice.core.context.disclosures import LEFT_BEHIND, Audience, provider_of
from sluice.core.context.render import whole_text
from sluice.core.entries import Result, User, UserShell
from sluice.core.errors import ToolError
from sluice.core.store.log import Log
from sluice.core.text import one_line
from sluice.core.tools.builtin.base import Builtin
from sluice.core.tools.builtin.fields import Count, stripped
from sluice.core.tools.disclosure import ROOMY_WINDOW
from sluice.core.tools.tool import Effects, Output, ToolContext

_PAGEABLE: tuple[type[Result | User | UserShell], ...] = Result, User, UserShell


class _Found(NamedTuple):
    data: bytes
    result_id: str = ""  # If it may be a result.


def _of_entry(log: Log, entry: Result | User | UserShell) -> _Found:
    if isinstance(entry, Result):
        if entry.recalled:  # Only the tool itself knows who may see it now.
            raise ToolError(f"Call {entry.tool} again instead.")
        return _Found(log.blob(entry.whole) or entry.text.encode(), entry.call_id)
    return _Found(whole_text(entry).encode())


def _find(log: Log, handle: str) -> _Found | None:
    """By an entry's handle, a blob's id or, as models like to try, a call's id."""
    if (blob := log.blob(handle)) is not None:
        return _Found(blob, handle)
    if (number := re.fullmatch(r"r?([0-9]{1,12})", handle)) and (item := log.at(int(number[1]), *_PAGEABLE)):
        return _of_entry(log, item.entry)
    return next((_of_entry(log, item.entry) for item in log.backwards(Result) if item.entry.call_id == handle), None)


class Place(Struct):
    id: Annotated[str, Meta(max_length=200), stripped]
    offset: Count | None = None


class ResultRead(Builtin[Place]):
    name = "result_read"
    description = "Read on in text that was cut or cleared."
    Arguments = Place
    concurrent = True
    is_plumbing = True
    indexed = False
    advertised_from = ROOMY_WINDOW

    def __init__(self, shown_to: Callable[[Log, str], Audience | None]) -> None:
        """`shown_to` is `Egress.shown_to`, for the agent with that log."""
        self._shown_to = shown_to

    def effects(self, args: Place, ctx: ToolContext) -> Effects:
        return Effects(self.name, args.id, read_only=True, internal=True)

    async def run(self, args: Place, ctx: ToolContext) -> Output:
        if not (found := _find(ctx.log, args.id)):
            raise ToolError(
                f"Nothing is stored under the id {one_line(args.id)!r}. Copy it from the notice of the cut."
            )
        data, shown_to = found.data, self._shown_to(ctx.log, found.result_id)
        if shown_to not in (None, Audience(provider_of(ctx.caller.model), ctx.caller.is_local)):
            raise ToolError(LEFT_BEHIND)
        if (offset := args.offset or 0) and offset >= len(data):
            raise ToolError(f"The offset is past the end: the text has {len(data)} bytes.")

        def footer(end: int) -> str:
            return f"\n[{len(data) - end} more bytes; next: {how_to_read(args.id, end)}]"

        # Neither of its two numbers has more digits than the size of the text.
        longest_footer = len(footer(len(data)).encode()) + len(str(len(data)))
        text, end = page(data, offset, ctx.result_budget - longest_footer)
        summary = f"bytes {offset:,} to {end:,} of {len(data):,}"
        return Output(text + footer(end) if end < len(data) else text, summary, protected=bool(shown_to))
