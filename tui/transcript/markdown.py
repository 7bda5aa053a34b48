"""Markdown's block structure, read a line at a time.

markdown-it can only parse a text from its start. This reader keeps its place, so a stream costs only its new
lines, and finished text takes the same path, so both look the same.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from sluice.core.text import printable
from sluice.providers import lazy
from sluice.tui.drawing.rows import Spans
from sluice.tui.transcript.blocks import PIECE, Block, CodeLine, Plain, Prose, Rule, piece_end
from sluice.tui.transcript.highlight import Code
from sluice.tui.transcript.references import resolved
from sluice.tui.transcript.tables import Table, TableRow

MAX_DEPTH = 12
_QUOTE = lazy.regex(r" {0,3}>[ \t]?")
_ITEM = lazy.regex(
    r"(?P<marker> {0,3}(?:[-+*]|(?P<number>\d{1,9})(?P<dot>[.)])))"
    r"(?:[ \t]*$|(?P<gap> {1,4}(?! )|[ \t]))"
    r"(?:\[(?P<tick>[ xX])\] +(?=\S))?"
)
_FENCE = lazy.regex(r"(?P<indent> {0,3})(?P<marker>`{3,}+(?!.*`)|~{3,})\s*(?P<label>.*)")
_HEADING = lazy.regex(r" {0,3}(#{1,6})(?:[ \t]+|$)")
_RULE = lazy.regex(r" {0,3}([-*_])(?:[ \t]*\1){2,}[ \t]*$")
_UNDERLINE = lazy.regex(r" {0,3}(=+|-+)[ \t]*$")
# An unfinished line of nothing but these could become anything, so showing it would flicker.
_UNDECIDED = lazy.regex(r"[\s>|:=*+_#`~-]{0,200}")
_BULLETS = "• ", "◦ "
_BOXES = {" ": "[ ] ", "x": "[✓] ", "X": "[✓] "}
_HEADINGS = "bold underline accent", "bold accent", "bold", "bold italic", "bold italic", "bold italic"


class Container(NamedTuple):
    """A quotation or a list item."""

    indent: int  # Of an item's content in the source. 0 for a quotation.
    marker: str  # Shown on its first row.
    written: int = -1  # An ordered item's number in the source,
    number: int = -1  # and on the screen.


class Fence(NamedTuple):
    """A code block that is still open."""

    code: Code
    marker: str  # Empty for indented code.
    indent: int


def _indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip(" \t"))].expandtabs(4))


def _dedent(line: str, columns: int) -> str:
    at = column = 0
    while column < columns and line[at : at + 1] in (" ", "\t"):
        column += 1 if line[at] == " " else 4 - column % 4
        at += 1
    return " " * (column - columns) + line[at:]


def _in_formula(paragraph: str) -> bool:
    """Whether a displayed formula, opened at the start of a line or after a colon, is not closed yet."""
    last = max(paragraph.rfind("$$") if paragraph.count("$$") % 2 else -1, paragraph.rfind("\\["))
    if last < 0 or "\\]" in paragraph[last:]:
        return False
    return paragraph[:last].rstrip(" ")[-1:] in ("", "\n", ":")


def _without_closing_hashes(title: str) -> str:
    bare = title.rstrip("#")
    return bare.rstrip() if not bare or bare[-1] in " \t" else title


class Markdown:
    """An incremental parser from Markdown to blocks."""

    def __init__(self, lead: Spans = (), look: str = "") -> None:
        self.blocks: list[Block] = []
        self._lead, self._look = lead, look
        self._unfinished = ""
        self._open: tuple[Container, ...] = ()
        self._shown = 0  # How many of the open containers have had their first row.
        self._leaf: Prose | Fence | Table | None = None  # What the next line may continue.
        self._blanks = 0
        self._mid_line = False  # The next line that is read is one more piece of a very long one.
        self._take_back: Callable[[], None] = lambda: None

    def feed(self, text: str, *, final: bool = False) -> "Markdown":
        self._take_back()
        self._take_back = lambda: None
        *lines, last = (self._unfinished + text).split("\n")
        for line in lines:
            self._read(self._read_pieces(line))
        self._unfinished = last = self._read_pieces(last)
        if final:
            if last:
                self._read(last)
            self._unfinished = ""
            self._end_leaf()
            self.blocks = resolved(self.blocks)
        elif not _UNDECIDED.fullmatch(last):
            self._try(last)
        return self

    def _read_pieces(self, line: str) -> str:
        """Reads all but the last piece of a very long line, and returns that."""
        start = 0
        while (end := piece_end(line, start, len(line))) < len(line):
            self._read(line[start:end])
            start, self._mid_line = end, True
        return line[start:]

    def _try(self, line: str) -> None:
        """Read an unfinished line in a way that can be taken back. No line changes any block but the last."""
        state = self._open, self._shown, self._leaf, self._blanks, self._mid_line
        leaf, kept, last = self._leaf, max(len(self.blocks) - 1, 0), self.blocks[-1:]
        length = len(leaf.code.lines) if isinstance(leaf, Fence) else 0
        measures = leaf.measures if isinstance(leaf, Table) else None

        def take_back() -> None:
            self._open, self._shown, self._leaf, self._blanks, self._mid_line = state
            self.blocks[kept:] = last
            if isinstance(leaf, Fence):
                leaf.code.reopen(length)
            elif isinstance(leaf, Table) and measures:
                leaf.measures = measures

        self._take_back = take_back
        self._read(line)

    def _read(self, line: str) -> None:
        line = line if line.isprintable() else printable(line)
        if self._mid_line:
            self._mid_line = False
            return self._read_rest(line)
        line, depth = self._match_open(line)
        if isinstance(self._leaf, Fence) and self._leaf.marker and all(each.indent for each in self._open[depth:]):
            depth = len(self._open)  # Models often open a fence in a list item, and do not indent the rest.
        leaf = self._leaf if depth == len(self._open) else None
        if isinstance(leaf, Fence) and self._continue_code(leaf, line):
            return None
        if isinstance(leaf, Prose) and line.strip() and _in_formula(leaf.text):
            self._continue_paragraph(leaf, line.strip())  # Here "- b" is no list, and "=" no heading.
        elif not line.strip():
            self._close(depth)
            self._blanks += 1
        elif not (isinstance(leaf, Prose) and self._convert_paragraph(leaf, line)):
            line, opened = self._match_new(line, depth, in_paragraph=isinstance(leaf, Prose))
            self._read_content(line, depth, opened)
        return None

    def _read_rest(self, line: str) -> None:
        if isinstance(self._leaf, Fence):
            self._add_code(self._leaf.code, line, "")
        else:
            self.blocks.append(block := Prose(line, self._look, *self._leads(), ""))
            self._leaf = block if isinstance(self._leaf, Prose) else self._leaf

    def _match_open(self, line: str) -> tuple[str, int]:
        """The line without the markers of the containers that it continues, and how many those are."""
        for depth, container in enumerate(self._open):
            if not container.indent and (quote := _QUOTE.match(line)):
                line = line[quote.end() :]
            elif container.indent and (not line.strip() or _indent(line) >= container.indent):
                line = _dedent(line, container.indent)
            else:
                return line, depth
        return line, len(self._open)

    def _match_new(self, line: str, depth: int, in_paragraph: bool) -> tuple[str, tuple[Container, ...]]:
        opened: tuple[Container, ...] = ()
        while depth + len(opened) < MAX_DEPTH:
            if match := _QUOTE.match(line):
                opened += (Container(0, "▎ "),)
            elif (match := _ITEM.match(line)) and not _RULE.match(line):
                may_interrupt = match["gap"] and int(match["number"] or 1) == 1
                if in_paragraph and not opened and not may_interrupt:
                    break
                opened += (self._item(match, self._open[:depth] + opened, () if opened else self._open[depth:]),)
            else:
                break
            line = line[match.end() :]
        return line, opened

    def _item(self, match: re.Match[str], parents: tuple[Container, ...], closed: tuple[Container, ...]) -> Container:
        indent = len(match["marker"]) + len(match["gap"] or " ")
        box = _BOXES.get(match["tick"], "")
        if not match["number"]:
            level = sum(1 for parent in parents if parent.indent)
            return Container(indent, box or _BULLETS[level % len(_BULLETS)])
        written = int(match["number"])
        # A list that numbers every item alike counts up.
        number = closed[0].number + 1 if closed and closed[0].written == written else written
        return Container(indent, f"{number}{match['dot']} {box}", written, number)

    def _read_content(self, line: str, depth: int, opened: tuple[Container, ...]) -> None:
        fence, heading, rule = _FENCE.match(line), _HEADING.match(line), _RULE.match(line)
        leaf, text = self._leaf, line.strip()
        if not (opened or fence or heading or rule):
            if isinstance(leaf, Prose):
                return self._continue_paragraph(leaf, text)
            if isinstance(leaf, Table) and depth == len(self._open) and _indent(line) < 4:
                return self.blocks.append(TableRow(leaf, leaf.add(text), *self._leads(), self._look))
        self._close(depth)
        if self.blocks and (self._blanks or (heading and not opened)):
            self.blocks.append(Plain("", first=self._leads()[1]))
        self._open, self._blanks = self._open + opened, 0
        if fence:
            self._open_fence(fence)
        elif heading:
            title = _without_closing_hashes(line[heading.end() :].strip())
            self.blocks.append(Prose(title, self._heading_look(len(heading[1])), *self._leads()))
        elif rule:
            self.blocks.append(Rule(self._leads()[0]))
        elif text and _indent(line) >= 4:
            self._leaf = Fence(Code(""), "", 4)
            self._add_code(self._leaf.code, _dedent(line, 4))
        else:
            self.blocks.append(paragraph := Prose(text, self._look, *self._leads()))
            self._leaf = paragraph if text else None
        return None

    def _open_fence(self, fence: re.Match[str]) -> None:
        self._leaf = Fence(Code(fence["label"]), fence["marker"], len(fence["indent"]))
        if label := fence["label"].strip():
            self.blocks.append(Plain(label, "muted italic pad", *self._code_leads(" "), "surface"))

    def _heading_look(self, level: int) -> str:
        return self._look or _HEADINGS[level - 1]

    def _continue_paragraph(self, paragraph: Prose, text: str) -> None:
        if len(paragraph.text) > PIECE // 2:
            self._leaf = Prose(text, self._look, *self._leads())
            self.blocks.append(self._leaf)
        else:
            self.blocks[-1] = self._leaf = replace(paragraph, text=f"{paragraph.text}\n{text}")

    def _convert_paragraph(self, paragraph: Prose, line: str) -> bool:
        """Turn the paragraph into a table's header or a heading, if the line underlines it."""
        if "-" not in line and "=" not in line:
            return False
        above, _, header = paragraph.text.rpartition("\n")
        if _indent(line) < 4 and (table := Table.opened_by(header, line)):
            first = paragraph.rest if above else paragraph.first
            row = TableRow(table, table.add(header), first, paragraph.rest, self._look, is_header=True)
            self.blocks[-1:] = [replace(paragraph, text=above), row] if above else [row]
            self._leaf = table
        elif underline := _UNDERLINE.match(line):
            self.blocks[-1] = replace(paragraph, look=self._heading_look(1 if "=" in underline[1] else 2))
            self._leaf = None
        return self._leaf is not paragraph

    def _continue_code(self, fence: Fence, line: str) -> bool:
        text = line.strip()
        if fence.marker:
            if text.startswith(fence.marker) and not text.strip(fence.marker[0]) and _indent(line) < 4:
                self._end_leaf()
                return True
        elif not text:
            self._blanks += 1
            return True
        elif _indent(line) < 4:
            return False
        for code_line in [""] * self._blanks + [_dedent(line, fence.indent)]:
            self._add_code(fence.code, code_line)
        self._blanks = 0
        return True

    def _add_code(self, code: Code, line: str, joint: str = "\n") -> None:
        self.blocks.append(CodeLine(code, code.add(line, joint), *self._code_leads("↪"), "surface"))

    def _close(self, depth: int) -> None:
        self._end_leaf()
        self._open, self._shown = self._open[:depth], min(self._shown, depth)

    def _end_leaf(self) -> None:
        if isinstance(self._leaf, Fence):
            self._leaf.code.complete = True
        self._leaf = None

    def _leads(self, look: str = "marker") -> tuple[Spans, Spans]:
        """What stands before the next block's first row, and before its other rows."""
        if not self._open:
            return self._lead, self._lead
        rest = [" " * len(container.marker) if container.indent else container.marker for container in self._open]
        first = rest[: self._shown] + [container.marker for container in self._open[self._shown :]]
        self._shown = len(self._open)
        return (*self._lead, ("".join(first), look)), (*self._lead, ("".join(rest), look))

    def _code_leads(self, continuation: str) -> tuple[Spans, Spans]:
        first, rest = self._leads("muted")
        return (*first, ("  ", "surface")), (*rest, (f"{continuation} ", "surface muted"))
