"""The rows that are in sight. A position is a place in an item, so nothing above it is ever measured."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from typing import Generic, Protocol, TypeVar

from msgspec import Struct

from sluice.core.frontend import END
from sluice.tui.drawing.rows import Row, text_of
from sluice.tui.transcript.items import Item

GAP = -1  # The block of the blank row above an item.
_BLANK = (Row(),)


class Items(Protocol):
    """A chain of items, such as a `Feed`."""

    live: list[Item]  # Those that are still changing.

    def before(self, item: Item | None = None) -> Item | None: ...

    def after(self, item: Item | None = None) -> Item | None: ...

    def holds(self, item: Item) -> bool: ...


F = TypeVar("F", bound=Items)


class Line(Struct, frozen=True):
    """A row and its position in the transcript."""

    item: Item
    block: int = 0
    offset: int = 0  # Which of the block's rows.
    row: Row = Row()

    @property
    def order(self) -> tuple[int, ...]:
        return *self.item.key, self.block, self.offset


def _ink(row: Row) -> int:
    """How much of a block's text a row holds, in a measure that wrapping does not change."""
    return len(text_of(row.body).replace(" ", ""))


class Viewport(Generic[F]):
    """A window on a feed, with its scroll position and focus."""

    def __init__(self, feed: F) -> None:
        self.feed = feed
        self.width = self.height = 1
        self.lines: list[Line] = []
        self.focused: Item | None = None
        self.top: Line | None = None  # None follows the end.
        self._reading: tuple[Line, int] | None = None  # The ink above `top` in its block, kept through resizes.

    @property
    def items(self) -> Iterator[Item]:
        """The items in sight, once for each line."""
        return (line.item for line in self.lines)

    def update(self, *, hold: bool = False) -> None:
        """Lay out the lines in sight. At the end of the feed the view starts to follow it, unless it is held."""
        if self.top and self.feed.holds(self.top.item):
            lines = list(islice(self.down(self.top), self.height + 1))
            if len(lines) > self.height or (hold and lines):
                self.lines = lines[: self.height]
                return
        self.top, last = None, self.feed.before()
        self.lines = list(islice(self.up(Line(last, END)), self.height))[::-1] if last else []

    def resize(self, width: int, height: int) -> None:
        """Change size, keeping the same words at the top."""
        top = self.top
        if top and width != self.width and 0 <= top.block < len(top.item.blocks):
            ink = self._ink_above(top)
            self.width = width
            row_ends = list(accumulate(max(_ink(row), 1) for row in self.rows(top.item, top.block)[:-1]))
            self.top = Line(top.item, top.block, bisect_right(row_ends, ink))
            self._reading = self.top, ink
        self.width, self.height = width, height

    def _ink_above(self, top: Line) -> int:
        if self._reading and self._reading[0] is top:
            return self._reading[1]  # Measured anew at each step of a resize, it would drift.
        return sum(map(_ink, self.rows(top.item, top.block)[: top.offset]))

    def pin(self) -> None:
        if not self.top and self.lines and self.feed.holds(self.lines[0].item):
            self.top = self.lines[0]

    def scroll(self, rows: int) -> None:
        if rows < 0:
            self.pin()
        if self.top and self.feed.holds(self.top.item):
            passed = islice(self.up(self.top), -rows) if rows < 0 else islice(self.down(self.top), rows + 1)
            self.top = [self.top, *passed][-1]

    def reveal(self, line: Line, *, context: int = 0) -> None:
        """Scroll to a line that is out of sight, with some rows of context above it."""
        self.update()
        if not any(shown.order == line.order for shown in self.lines):
            self.top = line
            self.scroll(-context)

    def reveal_item(self, item: Item) -> None:
        """Move as little as shows all of it, or its start if it is taller than the view."""
        self.update()
        own = [line for line in islice(self.down(Line(item)), self.height + 1) if line.item is item]
        if not own or not self.lines:
            return
        if own[0].order < self.lines[0].order or len(own) >= self.height:
            self.top = own[0]
        elif own[-1].order > self.lines[-1].order:
            self.top = own[-1]
            self.scroll(1 - self.height)

    def toggle(self, item: Item) -> None:
        """Fold or expand it where it stands. One that is still streaming goes on being followed."""
        if not self.top and item in self.feed.live:
            item.set_open(not item.open)
        else:
            self.pin()
            item.set_open(not item.open)
            self.reveal_item(item)

    def move_focus(self, *, older: bool) -> None:
        """Focus the previous or next item. Past the last one, follow the end."""
        if not self.focused:
            return
        neighbour = self.feed.before if older else self.feed.after
        item = neighbour(self.focused)
        while item and not item.blocks:
            item = neighbour(item)
        if item or older:
            self.focused = item or self.focused
            self.reveal_item(self.focused)
        else:
            self.top = None

    def keep_focus_in_sight(self) -> None:
        shown = [line.item for line in self.lines if line.block != GAP]
        if not shown:
            self.focused = None
        elif self.focused not in shown:
            above = self.top and self.focused and self.focused.key < shown[0].key
            self.focused = shown[0] if above else shown[-1]

    def rows(self, item: Item, block: int) -> Sequence[Row]:
        if block != GAP:
            return item.blocks[block].rows(self.width)
        above = self.feed.before(item)
        return _BLANK if above and not (item.compact and above.compact and not above.open) else ()

    def down(self, start: Line) -> Iterator[Line]:
        """The lines from this one on."""
        item: Item | None
        item, first, offset = start.item, start.block, start.offset
        while item:
            for block in range(first, len(item.blocks)):
                rows = self.rows(item, block)
                for index in range(offset, len(rows)):
                    yield Line(item, block, index, rows[index])
                offset = 0
            item, first, offset = self.feed.after(item), GAP, 0

    def up(self, start: Line) -> Iterator[Line]:
        """The lines above a line, nearest first."""
        item: Item | None
        item, last, offset = start.item, start.block, start.offset
        while item:
            blocks = item.blocks
            for block in range(min(last, len(blocks) - 1), GAP - 1, -1):
                rows = self.rows(item, GAP) if block == GAP else blocks[block].rows(self.width)
                index = min(offset, len(rows)) if block == last else len(rows)
                while index:
                    index -= 1
                    yield Line(item, block, index, rows[index])
            item, last = self.feed.before(item), END
