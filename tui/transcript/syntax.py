"""Text of any `Syntax` as blocks, and as strips for cards and reports."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import overload

from textual.strip import Strip

from sluice.core.protocol import Syntax
from sluice.core.text import printable
from sluice.tui.drawing.palette import flatten, palette_of
from sluice.tui.drawing.rows import TAB_STOP, Spans, width_of
from sluice.tui.theme import Theme
from sluice.tui.transcript.blocks import Block, CodeLine, Plain, pieces, plain
from sluice.tui.transcript.diff import DiffLine, diff_blocks
from sluice.tui.transcript.highlight import Code
from sluice.tui.transcript.markdown import Markdown

MAX_COLOURED_CHARS = 50_000  # Longer code stays plain, since a pager must lay all of it out to count its rows.


def blocks_of(text: str, syntax: Syntax, lead: Spans = (), path: str = "") -> list[Block]:
    if syntax == "markdown":
        return Markdown(lead).feed(text, final=True).blocks
    if syntax == "diff":
        return diff_blocks(text.removesuffix("\n"), lead, path)
    text = printable(text).removesuffix("\n")
    if syntax == "text":
        return plain(text, lead=lead)
    code = Code(syntax if len(text) <= MAX_COLOURED_CHARS else "")
    rest = (*lead, ("↪ ", "muted"))  # In a command, a new line and a wrapped one mean different things.
    lines = [code.add(*piece) for line in text.split("\n") for piece in pieces(line)]
    code.complete = True
    return [CodeLine(code, index, lead, rest) for index in lines]


def _height(block: Block, width: int) -> int:
    """How many rows a block has. A line that plainly fits is not laid out."""
    if isinstance(block, Plain | CodeLine | DiffLine) and (text := block.text).isascii():
        lead = block.digits + 3 if isinstance(block, DiffLine) else width_of(block.rest)
        if lead + len(text) + text.count("\t") * (TAB_STOP - 1) <= width:
            return 1
    return len(block.rows(width))


class _Strips(Sequence[Strip]):
    def __init__(self, blocks: list[Block], width: int, theme: Theme) -> None:
        self._blocks, self._width, self._palette = blocks, width, palette_of(theme, None)
        self._starts = [0, *accumulate(_height(block, width) for block in blocks)]

    def __len__(self) -> int:
        return self._starts[-1]

    @overload
    def __getitem__(self, index: int) -> Strip: ...
    @overload
    def __getitem__(self, index: slice) -> list[Strip]: ...
    def __getitem__(self, index: int | slice) -> Strip | list[Strip]:
        if isinstance(index, slice):
            return [self[at] for at in range(len(self))[index]]
        index = range(len(self))[index]
        block = bisect_right(self._starts, index) - 1
        row = self._blocks[block].rows(self._width)[index - self._starts[block]]
        return self._palette.strip(flatten(row, self._width))


def lay_out(text: str, syntax: Syntax, width: int, theme: Theme, path: str = "") -> Sequence[Strip]:
    """Text as wrapped strips without a background, each made when it is asked for. A diff does not name `path`."""
    return _Strips(blocks_of(text, syntax, path=path), max(width, 2), theme)
