"""Code, coloured when it is shown, at a cost that does not grow with its length."""

from __future__ import annotations

import contextlib
import re
from bisect import bisect_right
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from sluice.providers import lazy
from sluice.tui.drawing.rows import Row, Span, Spans, text_of

if TYPE_CHECKING:
    from pygments.lexer import Lexer
    from pygments.token import _TokenType

MAX_LINE_CHARS = 500  # Longer lines stay plain: they are data, and some lexers take quadratic time over them.
SHORT_PASSAGE, LONG_PASSAGE, MAX_PASSAGE = 60, 120, 400  # Lines.
KEPT_PASSAGES = 3
_DELIMITER = lazy.regex(r"\"\"\"|'''|/\*|\*/|`")
_ALIASES = {"yml": "yaml", "jsonc": "json", "h": "c", "txt": "text", "kt": "kotlin", "cc": "cpp", "mjs": "js"}
_LOOKS = {
    "Comment": "comment",
    "Comment.Preproc": "keyword",
    "Generic.Deleted": "error",
    "Generic.Heading": "bold",
    "Generic.Inserted": "success",
    "Generic.Prompt": "muted",
    "Generic.Subheading": "muted",
    "Keyword": "keyword",
    "Keyword.Constant": "number",
    "Keyword.Type": "type",
    "Literal.Number": "number",
    "Literal.String": "string",
    "Name.Attribute": "type",
    "Name.Builtin": "type",
    "Name.Class": "type",
    "Name.Decorator": "function",
    "Name.Exception": "type",
    "Name.Function": "function",
    "Name.Tag": "function",
    "Operator.Word": "keyword",
}


@lru_cache(64)
def _lexer(label: str) -> Lexer | None:
    """The lexer for a label that starts with a language, as in `js title="a"`, or ends in a file, as in `3:9:a.js`."""
    if not (words := re.findall(r"[^\s,:{}]+", label.lower())):
        return None
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    for name in words[0], words[-1].rpartition(".")[2]:
        with contextlib.suppress(ClassNotFound):
            return get_lexer_by_name(_ALIASES.get(name, name), startinline=True)
    return None


def load_common_lexers() -> None:
    """For a thread. To load the first one takes as long as ten frames."""
    for label in "bash", "python":
        _lexer(label)


@cache
def _look(kind: _TokenType) -> str:
    return _LOOKS.get(".".join(kind)) or (_look(kind.parent) if kind.parent else "")


def _lex(label: str, lines: list[str]) -> list[tuple[Spans, bool]]:
    """Each line's spans, and whether a string or comment runs on past its end."""
    lexed: list[tuple[Spans, bool]] = []
    if lexer := _lexer(label):
        spans: list[Span] = []
        source = "".join(f"{line}\n" if len(line) <= MAX_LINE_CHARS else "\n" for line in lines)
        for _, kind, text in lexer.get_tokens_unprocessed(source):
            look = _look(kind)
            for index, part in enumerate(text.split("\n")):
                if index:
                    lexed.append((tuple(spans), look == "string" or "Multiline" in kind[:]))
                    spans = []
                if spans and spans[-1][1] == look:
                    spans[-1] = spans[-1][0] + part, look
                elif part:
                    spans.append((part, look))
    lexed += [((), False)] * (len(lines) - len(lexed))
    # Some lexers drop or change text. Colour is never worth that.
    return [
        (coloured, runs_on) if text_of(coloured) == line else (((line, ""),), False)
        for line, (coloured, runs_on) in zip(lines, lexed, strict=False)
    ]


def _all_closed(lines: list[str]) -> bool:
    return len(_DELIMITER.findall("\n".join(lines))) % 2 == 0


class Code:
    """Lines of code and their colours.

    Lexers cannot resume, so code is lexed in passages that start where no string or comment seems open.
    The passage that is still growing gets a draft, line by line, and is lexed whole once it is complete.
    """

    def __init__(self, label: str) -> None:
        self.label = label
        self.lines: list[str] = []
        self.joints: list[str] = []
        self.complete = False
        self._starts = [0]
        self._passages: dict[tuple[int, int], list[Row]] = {}
        self._draft: dict[int, tuple[str, Row]] = {}
        self._resume = 0  # The draft's last line that starts outside any string or comment.

    @classmethod
    def of(cls, label: str, lines: list[str]) -> Code:
        """Code that is complete."""
        code = cls(label)
        for line in lines:
            code.add(line)
        code.complete = True
        return code

    @property
    def source(self) -> str:
        return "".join(map(str.__add__, self.joints, self.lines)).removeprefix("\n")

    def add(self, line: str, joint: str = "\n") -> int:
        if self._passage_ends():
            self._starts.append(len(self.lines))
        self.lines.append(line)
        self.joints.append(joint)
        return len(self.lines) - 1

    def reopen(self, length: int) -> None:
        """Take back all but the first `length` lines."""
        del self.lines[length:], self.joints[length:]
        self.complete = False
        if length and self._starts[-1] == length:
            self._starts.pop()

    def _passage_ends(self) -> bool:
        """Whether a passage ends here: at a blank line, or every twentieth of a long one, if no string seems open."""
        size = len(self.lines) - self._starts[-1]
        if size < SHORT_PASSAGE:
            return False
        may_end = not self.lines[-1] or (size >= LONG_PASSAGE and size % 20 == 0)
        return may_end and (size >= MAX_PASSAGE or _all_closed(self.lines[-size:]))

    def row(self, index: int) -> Row:
        """A line in its colours, not wrapped."""
        following = bisect_right(self._starts, index)
        start = self._starts[following - 1]
        growing = following == len(self._starts)
        if growing and not self.complete:
            return self._drafted(index, start)
        end = len(self.lines) if growing else self._starts[following]
        if (start, end) not in self._passages:
            self._passages = dict(list(self._passages.items())[-KEPT_PASSAGES:])
            lexed = enumerate(_lex(self.label, self.lines[start:end]), start)
            self._passages[start, end] = [Row(spans, joint=self.joints[at]) for at, (spans, _) in lexed]
        return self._passages[start, end][index - start]

    def _drafted(self, index: int, start: int) -> Row:
        if index not in self._draft or self._draft[index][0] != self.lines[index]:
            if not start < self._resume <= index:
                self._draft, self._resume = {}, start
            for at, (spans, runs_on) in enumerate(_lex(self.label, self.lines[self._resume :]), self._resume):
                self._draft[at] = self.lines[at], Row(spans, joint=self.joints[at])
                if not runs_on and at + 1 < len(self.lines):
                    self._resume = at + 1
        return self._draft[index][1]
