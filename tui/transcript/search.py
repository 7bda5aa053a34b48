"""Search through the whole log, for text as it is shown: in any letter case, and across wrapped rows."""

import asyncio
import html
import re
import time
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, takewhile
from typing import NamedTuple

from sluice.core.frontend import END
from sluice.core.text import printable
from sluice.tui.drawing.palette import Mark
from sluice.tui.drawing.pen import flat
from sluice.tui.drawing.rows import Row, text_of
from sluice.tui.transcript.blocks import Headline
from sluice.tui.transcript.feed import Feed
from sluice.tui.transcript.items import Item
from sluice.tui.transcript.maths import FORMULA
from sluice.tui.transcript.tables import TableRow
from sluice.tui.transcript.viewport import GAP, Line, Viewport

MAX_QUERY_CHARS = 200
SLICE_SECONDS = 0.005  # How long a search may keep the screen waiting.
_NOTHING = "(?!)"
_UNSHOWN = r"[\s*_`~$\\\[\]]"  # What the source may have where the screen has nothing.


class Hit(NamedTuple):
    """A match: the nth in one block of an item."""

    item: Item
    block: int
    nth: int

    @property
    def order(self) -> tuple[int, ...]:
        return *self.item.key, self.block, self.nth


@lru_cache(64)
def _matches(pattern: re.Pattern[str], rows: tuple[Row, ...]) -> list[list[tuple[int, int, int]]]:
    """For each match in a block, the rows that it touches, each with the range of that row's text."""
    text, extents = "", []
    for row in rows:
        start = len(text) + len(row.joint)
        text += row.joint + text_of(row.body)
        extents.append((start, len(text), len(text_of(row.lead)) - start))
    return [
        [
            (offset, max(start, match.start()) + shift, min(end, match.end()) + shift)
            for offset, (start, end, shift) in enumerate(extents)
            if start < match.end() and match.start() < end
        ]
        for match in pattern.finditer(text)
    ]


class Search:
    """A query and its current match."""

    def __init__(self, viewport: Viewport[Feed]) -> None:
        self._viewport = viewport
        self._opened: Item | None = None  # Expanded only to show the hit.
        self.hit: Hit | None = None
        self.set_query("")
        # While a query is typed, it is looked for upwards from the bottom of what was in sight.
        lines = self._viewport.lines
        self._origin = (*lines[-1].item.key, lines[-1].block, END) if lines and self._viewport.top else (END, END)
        self.typing = True

    def set_query(self, query: str) -> None:
        self.query = flat(query)[:MAX_QUERY_CHARS]
        self.hit, self.note = None, ""
        self._pattern = re.compile(r"\s+".join(map(re.escape, self.query.split())) or _NOTHING, re.IGNORECASE)
        # Whatever could show the query passes this sieve, so little else has to be laid out.
        sure = re.sub(_UNSHOWN, "", self.query) or self.query.strip()[:1]
        self._sieve = re.compile(f"{_UNSHOWN}*+".join(map(re.escape, sure)), re.IGNORECASE)

    def marks(self, line: Line) -> tuple[Mark, ...]:
        if line.block == GAP:
            return ()
        return tuple(
            (start, end, "warning reverse bold" if self.hit == (line.item, line.block, nth) else "warning underline")
            for nth, match in enumerate(self._in_block(line.item, line.block))
            for offset, start, end in match
            if offset == line.offset
        )

    async def seek(self, *, older: bool) -> None:
        """Go to the next hit, around the end if need be."""
        if not self.query.strip():
            return
        origin = self.hit.order if self.hit else self._origin
        self.note = "searching…"
        deadline = time.monotonic() + SLICE_SECONDS
        for item, wrapped in self._items(origin[0], older):
            if time.monotonic() > deadline:
                await asyncio.sleep(0.001)
                deadline = time.monotonic() + SLICE_SECONDS
            if not self._may_show(item.searched):
                continue
            item = self._viewport.feed.load(item)
            was_open = item.open
            item.set_open(True)
            for hit in self._hits(item, older, None if wrapped else origin):
                self._show(hit, folded=not was_open or item is self._opened)
                self.note = f"from the {'end' if older else 'start'} again" if wrapped else ""
                return
            item.set_open(was_open)
        self.hit, self.note = None, "no match"

    def _may_show(self, source: str) -> bool:
        source = printable(source) if "\x1b" in source else source  # Such as a compiler's colours.
        if not self.query.isascii() and FORMULA.search(source):  # Its symbols are in no source.
            return True
        return bool(self._sieve.search(source) or ("&" in source and self._sieve.search(html.unescape(source))))

    def _items(self, seq: int, older: bool) -> Iterator[tuple[Item, bool]]:
        """Once around from an entry, each with whether the search has wrapped around to reach it."""
        scan = self._viewport.feed.scan
        around = takewhile(
            lambda item: item.key[0] >= seq if older else item.key[0] <= seq, scan(END if older else 1, older=older)
        )
        return chain(((item, False) for item in scan(seq, older=older)), ((item, True) for item in around))

    def _hits(self, item: Item, older: bool, beyond: tuple[int, ...] | None) -> Iterator[Hit]:
        def is_ahead(order: tuple[int, ...]) -> bool:
            return beyond is None or (order < beyond if older else order > beyond)

        step = -1 if older else 1
        for block in range(len(item.blocks))[::step]:
            if is_ahead((*item.key, block, -1 if older else END)) and self._may_show(item.blocks[block].text):
                hits = [Hit(item, block, nth) for nth in range(len(self._in_block(item, block)))]
                yield from (hit for hit in hits[::step] if is_ahead(hit.order))

    def _in_block(self, item: Item, block: int) -> list[list[tuple[int, int, int]]]:
        source, rows = item.blocks[block], self._viewport.rows(item, block)
        matches = _matches(self._pattern, tuple(rows))
        # Other columns come between the rows of a wrapped cell, so the whole of the table's row is the match.
        if not matches and isinstance(source, TableRow) and _matches(self._pattern, tuple(source.rows(END))):
            return [[(offset, 0, len(row.text)) for offset, row in enumerate(rows)]]
        return matches

    def _show(self, hit: Hit, *, folded: bool) -> None:
        viewport = self._viewport
        offset = self._in_block(hit.item, hit.block)[hit.nth][0][0]
        if self._opened and self._opened is not hit.item:
            self._opened.set_open(False)
        self._opened = hit.item if folded else None
        if folded and hit.block == 0 and isinstance(hit.item.blocks[0], Headline):
            hit.item.set_open(False)  # The hit is in a row that shows anyway.
        self.hit, viewport.focused = hit, hit.item
        viewport.reveal(Line(hit.item, hit.block, offset), context=viewport.height // 3)
