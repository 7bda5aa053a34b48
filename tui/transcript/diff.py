"""A unified diff as blocks: numbered, highlighted, and with the changed words marked.

Parsing only counts lines. Colours and marks are worked out for the lines that come into sight.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from itertools import accumulate, dropwhile, zip_longest

from msgspec import Struct

from sluice.core.text import revealed
from sluice.providers import lazy
from sluice.tui.drawing.palette import flatten, marked
from sluice.tui.drawing.rows import Row, Spans, wrap
from sluice.tui.transcript.blocks import PIECE, Block, laid_out_once, pieces, plain
from sluice.tui.transcript.highlight import MAX_LINE_CHARS, Code

MIN_LIKENESS = 0.4  # Of two lines that share less, no word is marked: it is a different line.
MAX_COMPARISONS = 400  # In one change. The lines of a larger one are paired in order.
_HEADER = lazy.regex(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_CHANGE = lazy.regex(r"(-+)\\?(\++)")  # In a hunk's signs: removed lines, and the added ones that replace them.
_UNUSUAL = lazy.regex(r"[^\t\n\r -~]+|\r(?!\n)")
_WORD = lazy.regex(r"\w+|\s+|.")
_ENDS_STRING = lazy.regex(r'(?:(?!""").)*(?<![:(=,])(?:\n *|[\w.)`])"""\n', re.DOTALL)
_LOOKS = {"+": ("success", "added"), "-": ("error", "removed"), "\\": ("muted", "")}  # A sign's, and the line's fill.
_NO_LOOKS = "", ""


def _likeness(one: str, other: str) -> float:
    words, others = (set(re.findall(r"\w+", line[:MAX_LINE_CHARS])) for line in (one, other))
    return len(words & others) / (len(words | others) or 1)


@lru_cache(8)  # Both lines of a pair ask.
def _changed_words(old: str, new: str) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
    """The ranges of characters that differ, in each line."""
    if max(len(old), len(new)) > MAX_LINE_CHARS:
        return [], []
    words = _WORD.findall(old), _WORD.findall(new)
    old_at, new_at = ([0, *accumulate(map(len, each))] for each in words)
    ranges: tuple[list[tuple[int, int]], list[tuple[int, int]]] = [], []
    shared = 0
    for tag, first, last, new_first, new_last in SequenceMatcher(None, *words, autojunk=False).get_opcodes():
        text = old[old_at[first] : old_at[last]]
        if tag == "equal" and (text.strip() or not first or last == len(words[0])):  # A space joins two changes.
            shared += len(text.strip())
        else:
            ranges[0].append((old_at[first], old_at[last]))
            ranges[1].append((new_at[new_first], new_at[new_last]))
    return ranges if shared >= MIN_LIKENESS * min(len(old.strip()), len(new.strip())) else ([], [])


class Hunk:
    """Some lines of a diff, each with its sign."""

    def __init__(self, path: str, old_start: int, new_start: int) -> None:
        self.path = path
        self.lines: list[str] = []
        self.old = [old_start]  # For each line, and past the last: the number that it has, or would have, before
        self.new = [new_start]  # the change and after it.
        self._code: dict[bool, tuple[Code, int]] = {}
        self._partners: dict[int, dict[int, int]] = {}

    def number(self, index: int) -> int:
        """A removed line has its old number, and any other its new one."""
        return (self.old if self.lines[index][0] == "-" else self.new)[index]

    @cached_property
    def changes(self) -> list[tuple[range, range]]:
        """Each run of removed lines that added ones replace: the places of the shorter of the two, and the longer."""
        runs = _CHANGE.finditer("".join([line[0] for line in self.lines]))
        sides = ((range(*run.span(1)), range(*run.span(2))) for run in runs)
        return [(old, new) if len(old) <= len(new) else (new, old) for old, new in sides]

    def partner(self, index: int) -> int | None:
        """The place of the line that this one replaces, or is replaced by."""
        at = bisect_right(self.changes, index, key=lambda change: min(side.start for side in change)) - 1
        if at >= 0 and at not in self._partners:
            self._partners[at] = self._paired(*self.changes[at])
        return self._partners.get(at, {}).get(index)

    def _paired(self, shorter: range, longer: range) -> dict[int, int]:
        """Each line of the shorter side with the one that is most like it, in order."""
        pairs, start = {}, longer.start
        may_compare = len(shorter) * (len(longer) - len(shorter) + 1) <= MAX_COMPARISONS
        for index in shorter:
            choices = range(start, longer.stop - (shorter.stop - index) + 1)
            best = start
            if may_compare and len(choices) > 1:
                best = max(choices, key=lambda other: _likeness(self.lines[index], self.lines[other]))
            pairs[index], pairs[best], start = best, index, best + 1
        return pairs

    def differs_by_return(self, index: int) -> bool:
        """Whether a line ends in a carriage return that its partner lacks."""
        partner = self.partner(index) if self.lines[index].endswith("\r") else None
        return partner is not None and not self.lines[partner].endswith("\r")

    def spans(self, index: int) -> Spans:
        """A line's text without its sign, in its colours."""
        sign, text = self.lines[index][0], self.lines[index][1:]
        if sign == "\\":
            return ((text.lstrip(), "muted"),)
        code, first = self._side(is_old=sign == "-")
        spans = code.row(self.number(index) - first).body
        if sign == " ":
            return spans
        fill = _LOOKS[sign][1]
        spans = tuple((part, f"{look} {fill}_text") for part, look in spans)
        if (partner := self.partner(index)) is None:
            return spans
        other = self.lines[partner][1:]
        if self.differs_by_return(index):
            spans += (("‹CR›", f"{fill}_word"),)
        ranges = _changed_words(text, other)[0] if sign == "-" else _changed_words(other, text)[1]
        return marked(spans, ((start, end, f"{fill}_word") for start, end in ranges))

    def _side(self, *, is_old: bool) -> tuple[Code, int]:
        """The code as it was before or after the change, and the number of its first line."""
        if is_old not in self._code:
            signs, first = ("- ", self.old[0]) if is_old else ("+ ", self.new[0])
            lines = [line[1:] for line in self.lines if line[0] in signs]
            if first > 1 and _ENDS_STRING.match("\n".join(lines[:20]) + "\n"):  # The hunk starts inside a docstring.
                lines, first = ['"""', *lines], first - 1
            self._code[is_old] = Code.of(self.path.rpartition("/")[2].rpartition(".")[2], lines), first
        return self._code[is_old]


def parse(text: str, path: str = "") -> Iterator[Hunk | str]:
    """A text's hunks, and whatever lines stand outside them. Invisible characters are spelled out, to be reviewed."""
    hunk, old_end, new_end = Hunk(path, 0, 0), 0, 0
    old = new = 0
    for line in _UNUSUAL.sub(lambda unusual: revealed(unusual[0]), text).split("\n"):
        sign = line[:1] or " "
        if (sign in "+- " and (old < old_end or new < new_end)) or (sign == "\\" and hunk.lines):
            old += sign in "- "
            new += sign in "+ "
            hunk.lines.append(line or " ")
            hunk.old.append(old)
            hunk.new.append(new)
            continue
        if hunk.lines:
            yield hunk
        old = new = old_end = new_end = 0
        if header := _HEADER.match(line):
            old, old_count, new, new_count = (int(group or 1) for group in header.groups())
            old_end, new_end = old + old_count, new + new_count
        else:
            path = line[4:] if line.startswith(("--- ", "+++ ")) and line[4:] != "/dev/null" else path
            yield line
        hunk = Hunk(path, old, new)
    if hunk.lines:
        yield hunk


class DiffLine(Struct, frozen=True, gc=False):
    """One line of a hunk, or the piece of a very long one that begins at `start`."""

    hunk: Hunk
    index: int
    digits: int
    lead: Spans = ()
    start: int = 0
    end: int | None = None

    @property
    def text(self) -> str:
        return self.hunk.lines[self.index][self.start : self.end]

    @laid_out_once
    def rows(self, width: int, *, old_number: bool = False) -> Sequence[Row]:
        hunk, sign = self.hunk, self.hunk.lines[self.index][0]
        look, fill = _LOOKS.get(sign, _NO_LOOKS)
        number = "" if sign == "\\" else hunk.old[self.index] if old_number else hunk.number(self.index)
        first = (*self.lead, (f"{number:>{self.digits}} ", f"{fill} muted"))
        rest = (*self.lead, (f"{'↪':>{self.digits}}   ", f"{fill} muted"))
        if self.start:
            return wrap(((self.text, look),), width, rest, rest, fill, "", exact=True)
        body = hunk.spans(self.index) if self.end is None else ((self.text[1:], look),)
        return wrap(((sign, f"{look} bold"), (" ", " pad"), *body), width, first, rest, fill, exact=True)


class SplitLine(Struct, frozen=True, gc=False):
    """A line of a hunk beside its partner: the old one on the left, and the new one on the right."""

    line: DiffLine

    @property
    def text(self) -> str:
        return self.line.text

    @property
    def sides(self) -> tuple[DiffLine | None, DiffLine | None]:
        line, partner = self.line, self.line.hunk.partner(self.line.index)
        other = None if partner is None else DiffLine(line.hunk, partner, line.digits)
        return {"-": (line, other), "+": (other, line)}.get(line.text[0], (line, line))

    def rows(self, width: int) -> Sequence[Row]:
        (old, new), half = self.sides, max((width - 1) // 2, 2)
        columns = old.rows(half, old_number=True) if old else (), new.rows(max(width - half - 1, 2)) if new else ()
        return [
            Row((*flatten(left, half), ("│", "border"), *flatten(right, width - half - 1)))
            for left, right in zip_longest(*columns, fillvalue=Row())
        ]


def digits_of(hunks: Sequence[Hunk]) -> int:
    """The width of the widest line number."""
    return len(str(max((max(hunk.old[-1], hunk.new[-1]) - 1 for hunk in hunks), default=0)))


def hunk_blocks(hunk: Hunk, digits: int, lead: Spans = (), *, split: bool = False) -> list[Block]:
    """A hunk's lines. With `split` they stand side by side, unless one is so long that it must be cut into pieces."""
    if max(map(len, hunk.lines)) > PIECE:
        return [block for index in range(len(hunk.lines)) for block in _pieces(hunk, index, digits, lead)]
    if not split:
        return [DiffLine(hunk, index, digits, lead) for index in range(len(hunk.lines))]
    beside = {index for shorter, _ in hunk.changes for index in shorter}
    return [SplitLine(DiffLine(hunk, index, digits)) for index in range(len(hunk.lines)) if index not in beside]


def _pieces(hunk: Hunk, index: int, digits: int, lead: Spans) -> Iterator[Block]:
    start, is_long = 0, len(hunk.lines[index]) > PIECE
    for piece, _ in pieces(hunk.lines[index]):
        yield DiffLine(hunk, index, digits, lead, start, start + len(piece) if is_long else None)
        start += len(piece)


def _without_blank_ends(lines: list[Block]) -> list[Block]:
    """Empty lines at the edge of a hunk's context take rows and say nothing."""
    while lines and lines[-1].text == " ":
        lines.pop()
    return list(dropwhile(lambda line: line.text == " ", lines))


def diff_blocks(text: str, lead: Spans = (), path: str = "") -> list[Block]:
    """A whole diff, in which `⋮` parts the hunks of a file. The file `path` is not named again."""
    parts = list(parse(text, path))
    digits = digits_of([part for part in parts if isinstance(part, Hunk)])
    blocks: list[Block] = []
    for before, part in zip(["", *parts], parts, strict=False):
        if isinstance(part, Hunk):
            if isinstance(before, Hunk):
                blocks += plain(f"{'⋮':>{digits}}", "muted pad", lead)
            blocks += _without_blank_ends(hunk_blocks(part, digits, lead))
        elif part.startswith("+++ ") and before == f"--- {part[4:]}" and len(part) <= PIECE:
            blocks[-1:] = [] if part[4:] == path and len(blocks) == 1 else plain(part[4:], "muted", lead)
        elif part.startswith(("+++ ", "--- ")):
            blocks += plain(part, "muted", lead)
        else:
            look, fill = _LOOKS.get(part[:1], _NO_LOOKS)
            blocks += plain(part, look, lead, fill)
    return blocks
