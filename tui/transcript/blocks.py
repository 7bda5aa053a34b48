"""The units of layout. Each is small, and is laid out only when it is on the screen."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Protocol, TypeVar, cast

from msgspec import Struct

from sluice.tui.drawing.rows import CACHED, Row, Span, Spans, clip, width_of, wrap
from sluice.tui.transcript.highlight import Code
from sluice.tui.transcript.inline import inline

PIECE = 4000  # Characters. A longer line is laid out as several blocks.
Rows = TypeVar("Rows", bound=Callable[..., Sequence[Row]])


def laid_out_once(rows: Rows) -> Rows:
    """For the `rows` of a block that never changes. Each frame asks for those of every block in sight."""
    return cast(Rows, lru_cache(CACHED)(rows))


class Block(Protocol):
    """A piece of the transcript that can be laid out alone, such as a paragraph."""

    @property
    def text(self) -> str:
        """Its source, by which search passes over it without laying it out."""

    def rows(self, width: int) -> Sequence[Row]: ...


def piece_end(text: str, start: int, end: int) -> int:
    """Where the first piece of the line from `start` to `end` stops."""
    if end - start <= PIECE:
        return end
    return text.rfind(" ", start + PIECE // 2, start + PIECE) + 1 or start + PIECE


def pieces(line: str) -> Iterator[tuple[str, str]]:
    """A long line in pieces, each with what precedes it in the source: a newline for the first, else nothing."""
    start, joint = 0, "\n"
    while start < len(line) or joint:
        end = piece_end(line, start, len(line))
        yield line[start:end], joint
        start, joint = end, ""


class Plain(Struct, frozen=True, gc=False, cache_hash=True):
    """Text in one look. The other fields are the arguments of `wrap`."""

    text: str
    look: str = ""
    first: Spans = ()
    rest: Spans = ()
    fill: str = ""
    joint: str = "\n"
    exact: bool = False

    @laid_out_once
    def rows(self, width: int) -> Sequence[Row]:
        return wrap(((self.text, self.look),), width, self.first, self.rest, self.fill, self.joint, self.exact)


class Prose(Struct, frozen=True, gc=False, cache_hash=True):
    """A paragraph or a heading, with its inline Markdown."""

    text: str
    look: str
    first: Spans
    rest: Spans
    joint: str = "\n"

    @laid_out_once
    def rows(self, width: int) -> Sequence[Row]:
        return wrap(inline(self.text, self.look), width, self.first, self.rest, joint=self.joint)


class CodeLine(Struct, frozen=True, cache_hash=True):
    """One line of highlighted code."""

    code: Code
    index: int
    first: Spans
    rest: Spans
    fill: str = ""

    @property
    def text(self) -> str:
        return self.code.lines[self.index]

    def rows(self, width: int) -> Sequence[Row]:
        return self._wrapped(self.code.row(self.index), width)

    @laid_out_once
    def _wrapped(self, line: Row, width: int) -> Sequence[Row]:
        first = self.first if line.joint else self.rest
        return wrap(line.body, width, first, self.rest, self.fill, line.joint, exact=True)


class Rule(Struct, frozen=True):
    """A horizontal rule."""

    lead: Spans
    text: str = ""

    def rows(self, width: int) -> Sequence[Row]:
        return (Row(clip((*self.lead, ("─" * (width - width_of(self.lead)), "border")), width)),)


class Headline(Struct, frozen=True, cache_hash=True):
    """A row with a title, a subject and an outcome. The subject is cut first, so that the outcome stays in sight."""

    lead: Spans
    title: Spans
    subject: str = ""
    outcome: Spans = ()
    ruled: bool = False

    @property
    def text(self) -> str:
        return " ".join([*(text for text, _ in self.title), self.subject, *(text for text, _ in self.outcome)])

    @laid_out_once
    def rows(self, width: int) -> Sequence[Row]:
        lead = clip(self.lead, width)
        room = width - width_of(lead)
        spare = room - width_of(self.title)
        subject = clip(((f" {self.subject}", ""),), max(spare - width_of(self.outcome), spare // 3))
        body = clip((*self.title, *(subject if self.subject else ()), *self.outcome), room)
        if self.ruled and (left := room - width_of(body)) > 1:
            body += ((" " + "─" * (left - 1), "border pad"),)
        return (Row(body, lead),)


def plain(text: str, look: str = "", lead: Spans = (), fill: str = "") -> list[Block]:
    blocks: list[Block] = []
    for line in text.split("\n"):
        if len(line) <= PIECE:
            blocks.append(Plain(line, look, lead, lead, fill))
        else:
            blocks += [Plain(piece, look, lead, lead, fill, joint) for piece, joint in pieces(line)]
    return blocks


def signed(sign: Span, text: str, look: str = "", fill: str = "") -> list[Block]:
    """Plain text that hangs from a sign of two cells."""
    indent = (("  ", fill),)
    first, *rest = plain(text, look, indent, fill)
    return [Plain(first.text, look, (sign,), indent, fill), *rest]
