"""Text of any `Syntax` as blocks, and as strips for cards and reports."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import overload

from textual.strip import Strip

from sluice.core.protocol import Syntax
from sluice.core.text import printable
from sluice.tui.drawing.palette import flatten, palette_of
from sluice.tui.drawing.rows import Spans, width_of
from sluice.tui.theme import Theme
from sluice.tui.transcript.blocks import Block, CodeLine, Plain, pieces, plain
from sluice.tui.transcript.highlight import Code
from sluice.tui.transcript.markdown import Markdown

COLOURED_CHARS = 50_000  # Longer code stays plain, since a pager must lay all of it out to count its rows.
_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_ONE_FILE = re.compile(r"--- (.+)\n\+\+\+ \1\n@@")
_CHANGES = {"+": ("success", "added"), "-": ("error", "removed")}  # A look and a fill.
_UNCHANGED, _NOTE = ("", ""), ("muted", "")


def blocks_of(text: str, syntax: Syntax, lead: Spans = ()) -> list[Block]:
    if syntax == "markdown":
        return Markdown(lead).feed(text, final=True).blocks
    text = printable(text).removesuffix("\n")
    if syntax == "text":
        return plain(text, lead=lead)
    if syntax == "diff":
        return _diff(text, lead)
    code = Code(syntax if len(text) <= COLOURED_CHARS else "")
    rest = (*lead, ("↪ ", "muted"))  # In a command, a new line and a wrapped one mean different things.
    lines = [code.add(*piece) for line in text.split("\n") for piece in pieces(line)]
    code.complete = True
    return [CodeLine(code, index, lead, rest) for index in lines]


def _diff_lines(lines: list[str]) -> Iterator[tuple[str, str, tuple[str, str]]]:
    """Each with its number, look and fill. A removed line has its old number, and any other its new one."""
    old = new = old_end = new_end = 0
    for line in lines:
        sign = line[:1]
        if hunk := _HUNK.match(line):
            old, old_count, new, new_count = (int(group or 1) for group in hunk.groups())
            old_end, new_end = old + old_count, new + new_count
            yield line, "", _NOTE
        elif (old < old_end or new < new_end) and sign in ("+", "-", " ", ""):
            yield line, str(old if sign == "-" else new), _CHANGES.get(sign, _UNCHANGED)
            if sign != "+":
                old += 1
            if sign != "-":
                new += 1
        elif line.startswith(("+++ ", "--- ", "\\")):
            yield line, "", _NOTE
        else:
            yield line, "", _CHANGES.get(sign, _UNCHANGED)


def _diff(text: str, lead: Spans) -> list[Block]:
    lines = text.split("\n")
    blocks: list[Block] = []
    if names := _ONE_FILE.match(text):
        blocks, lines = plain(names[1], "muted", lead), lines[2:]
    numbered = list(_diff_lines(lines))
    digits = max(len(number) or 1 for _, number, _ in numbered)
    for line, number, (look, fill) in numbered:
        first = (*lead, (f"{number:>{digits}} ", f"{fill} muted"))
        rest = (*lead, (f"{'↪':>{digits}}  ", f"{fill} muted"))
        for piece, joint in pieces(line):
            blocks.append(Plain(piece, look, first if joint else rest, rest, fill, joint, exact=True))
    return blocks


def _height(block: Block, width: int) -> int:
    """Without laying out a line that plainly fits."""
    simple = block.text.isascii() and "\t" not in block.text
    if simple and isinstance(block, Plain | CodeLine) and len(block.text) + width_of(block.rest) <= width:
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


def lay_out(text: str, syntax: Syntax, width: int, theme: Theme) -> Sequence[Strip]:
    """Wrapped, never cropped. Strips are made when they are asked for, and have no background of their own."""
    return _Strips(blocks_of(text, syntax), max(width, 2), theme)
