"""Styled text, and its wrapping into rows. `wrap` and `clip` also make it safe to print."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate

from msgspec import Struct
from rich.cells import cell_len, split_graphemes

from sluice.core.text import printable
from sluice.providers import lazy

Span = tuple[str, str]  # Text, and its look: words that `Palette` turns into a style.
Spans = tuple[Span, ...]
TAB_STOP = 4
CACHED = 512  # Layouts that are kept: a few screens' worth.
_SPACES = lazy.regex(" *")


class StandIn(str):
    """The look of text that is shown in place of its `source`, which is what a selection copies."""

    source: str


class Row(Struct, frozen=True, gc=False, cache_hash=True):
    """One row of the screen, before it has colours."""

    body: Spans = ()
    lead: Spans = ()  # What stands before the text: indentation, a bullet, a line number.
    joint: str = "\n"  # What the source has between the row above and this one.
    fill: str = ""  # The look of a band that runs under the body to the right edge.

    @property
    def text(self) -> str:
        return text_of(self.lead) + text_of(self.body)


def text_of(spans: Iterable[Span]) -> str:
    return "".join([text for text, _ in spans])


def width_of(spans: Iterable[Span]) -> int:
    return sum([cell_len(text) for text, _ in spans])


def cut(spans: Spans, start: int, end: int) -> Spans:
    """The characters from `start` to `end`."""
    kept, at = [], 0
    for text, look in spans:
        if at >= end:
            break
        if part := text[max(start - at, 0) : end - at]:
            kept.append((part, look))
        at += len(text)
    return tuple(kept)


class Ruler:
    """Where the characters of a text fall in cells. It never splits a grapheme."""

    def __init__(self, text: str) -> None:
        self._starts: list[int] | range = range(len(text) + 1)
        self._cells: list[int] | range = self._starts
        if not text.isascii():
            graphemes = split_graphemes(text)[0]
            self._starts = [*(start for start, _, _ in graphemes), len(text)]
            self._cells = [0, *accumulate(cells for _, _, cells in graphemes)]

    def reach(self, start: int, cells: int, at_least: int = 0) -> int:
        """The end of the longest run from `start` that fits in `cells`, or of `at_least` graphemes."""
        first = bisect_right(self._starts, start) - 1
        last = max(bisect_right(self._cells, self._cells[first] + cells) - 1, first + at_least)
        return self._starts[min(last, len(self._starts) - 1)]


def _lines(spans: Spans) -> Iterator[Spans]:
    """The spans' lines, made safe to print. Tabs become spaces whose look marks them as tabs."""
    line: list[Span] = []
    at_stop = 0  # How many of the line's spans come before its last tab stop.
    for text, look in spans:
        if text.isprintable():
            line.append((text, look))
            continue
        for part in re.split("([\t\n])", printable(text)):
            if part == "\n":
                yield tuple(line)
                line, at_stop = [], 0
            elif part == "\t":
                column = width_of(line[at_stop:])
                line += (" ", f"{look} tab"), (" " * (-(column + 1) % TAB_STOP), f"{look} pad")
                at_stop = len(line)
            else:
                line.append((part, look))
    yield tuple(line)


def _break(text: str, start: int, end: int, exact: bool) -> tuple[int, int]:
    """Where a row that has room up to `end` stops, and where the next one starts."""
    if end == len(text):
        return end, end
    between_words = text[end] == " " or cell_len(text[end]) == 2 or cell_len(text[end - 1]) == 2
    if not between_words and (space := text.rfind(" ", start, end)) > start and text[start:space].strip():
        end = space + 1
    if exact:
        return end, end
    spaces = _SPACES.match(text, end)
    return start + len(text[start:end].rstrip(" ")), spaces.end() if spaces else end


@lru_cache(CACHED)
def wrap(
    spans: Spans,
    width: int,
    first: Spans = (),
    rest: Spans = (),
    fill: str = "",
    joint: str = "\n",
    exact: bool = False,
) -> tuple[Row, ...]:
    """Spans as rows, led by `first` and then by `rest`. Unless `exact`, spaces at a break go into the joint."""
    rows, lead = [], first
    for line in _lines(spans):
        text, start = text_of(line), 0
        ruler = Ruler(text)
        while True:
            if width - width_of(lead) < 2:
                lead = ()
            end, following = _break(text, start, ruler.reach(start, width - width_of(lead), at_least=1), exact)
            rows.append(Row(line if end - start == len(text) else cut(line, start, end), lead, joint, fill))
            lead, joint, start = rest, text[end:following], following
            if start == len(text):
                break
        joint = "\n"
    return tuple(rows)


def clip(spans: Spans, width: int) -> Spans:
    """The first line, ending in an ellipsis if it is wider than `width`."""
    line = next(_lines(spans))
    if width_of(line) <= width:
        return line
    return (*cut(line, 0, Ruler(text_of(line)).reach(0, width - 1)), ("…", "muted")) if width > 0 else ()
