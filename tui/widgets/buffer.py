"""Text that is being edited, with its cursor, selection, undo history and folded pastes."""

import re
from collections import deque
from collections.abc import Iterator

from rich.cells import cell_len, split_graphemes

from sluice.providers import lazy
from sluice.tui.drawing.figures import extent

FOLD_LINES, FOLD_CHARS = 12, 1500  # A larger paste is folded.
MAX_LINE_CHARS, MAX_TEXT_CHARS = 10_000, 200_000  # Anything longer is always folded, so that keys stay quick.
UNDO_STEPS = 200
# A fold is one lone surrogate, which no real text has. So it moves, is deleted and is undone as one character.
_FIRST_FOLD, _MAX_FOLDS = 0xD800, 0x800
_FOLD = lazy.regex("[\ud800-\udfff]")
_SPELLED = lazy.regex("([\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff])")


def _clean(text: str) -> str:
    return _FOLD.sub("\ufffd", text.replace("\r\n", "\n").replace("\r", "\n"))


def _spelled(control: str) -> str:
    if control == "\t":
        return "    "
    return f"^{chr(ord(control) + ord('@'))}" if control < " " else "\ufffd"


class Buffer:
    """The model of a text field."""

    def __init__(self, text: str = "") -> None:
        self.load(text)

    def load(self, text: str) -> None:
        self._folds: list[tuple[str, str]] = []  # Each with its label.
        self._undo: deque[tuple[str, int]] = deque(maxlen=UNDO_STEPS)
        self._redo: deque[tuple[str, int]] = deque()
        self._typed_to = -1  # Where the last edit ended, if it was one typed character.
        self.chars = self._with_long_text_folded(_clean(text))
        self.cursor = self.anchor = len(self.chars)

    @property
    def text(self) -> str:
        return self._unfolded(self.chars)

    @property
    def span(self) -> tuple[int, int]:
        return min(self.cursor, self.anchor), max(self.cursor, self.anchor)

    @property
    def selected(self) -> str:
        return self._unfolded(self.chars[slice(*self.span)])

    @property
    def has_folds(self) -> bool:
        return bool(self._folds and _FOLD.search(self.chars))

    def move(self, to: int, *, selecting: bool = False) -> None:
        self.cursor = to
        self.anchor = self.anchor if selecting else to

    def replace(self, start: int, end: int, chars: str) -> None:
        if start == end and not chars:
            return
        if not (start == end == self._typed_to and chars.isalnum()):  # A word is undone as one.
            self._undo.append((self.chars, self.cursor))
        self._redo.clear()
        self.chars = self.chars[:start] + chars + self.chars[end:]
        self.move(start + len(chars))
        self._typed_to = self.cursor if len(chars) == 1 else -1

    def insert(self, text: str) -> None:
        self.replace(*self.span, self._with_long_text_folded(_clean(text)))

    def paste(self, text: str) -> None:
        text = _clean(text)
        large = len(text) > FOLD_CHARS or text.count("\n") >= FOLD_LINES
        self.replace(*self.span, self._fold(text) if large else text)

    def unfold(self) -> None:
        self.replace(0, len(self.chars), self._with_long_text_folded(self.text))

    def undo(self) -> None:
        self._restore(self._undo, self._redo)

    def redo(self) -> None:
        self._restore(self._redo, self._undo)

    def _restore(self, source: deque[tuple[str, int]], other: deque[tuple[str, int]]) -> None:
        if source:
            other.append((self.chars, self.cursor))
            self.chars, self.cursor = source.pop()
            self.anchor, self._typed_to = self.cursor, -1

    def _with_long_text_folded(self, text: str) -> str:
        """The text, with whatever would slow the keys folded."""
        if len(text) > MAX_TEXT_CHARS:
            return self._fold(text)
        return "\n".join(self._fold(line) if len(line) > MAX_LINE_CHARS else line for line in text.split("\n"))

    def _fold(self, text: str) -> str:
        if len(self._folds) == _MAX_FOLDS:
            return text
        self._folds.append((text, f"[Pasted {extent(text)}]"))
        return chr(_FIRST_FOLD + len(self._folds) - 1)

    def _unfolded(self, chars: str) -> str:
        return _FOLD.sub(lambda fold: self._folds[ord(fold[0]) - _FIRST_FOLD][0], chars) if self._folds else chars

    def pieces(self, chars: str) -> Iterator[tuple[str, bool]]:
        """How part of a line is drawn, and whether each piece stands for a fold or a control character."""
        for index, piece in enumerate(_SPELLED.split(chars)):
            if not index % 2:
                yield piece, False
            elif _FOLD.match(piece):
                yield self._folds[ord(piece) - _FIRST_FOLD][1], True
            else:
                yield _spelled(piece), True

    def cells(self, line: str) -> list[tuple[int, int]]:
        """Where each character, as a reader counts them, starts in the line, and how wide it is."""
        found, at = [], 0
        for piece, stands_in in self.pieces(line):
            spans = [(0, 1, cell_len(piece))] if stands_in else split_graphemes(piece)[0]
            found += [(at + start, width) for start, _, width in spans]
            at += 1 if stands_in else len(piece)
        return found

    # Places that the cursor can go.

    def line_start(self) -> int:
        return self.chars.rfind("\n", 0, self.cursor) + 1

    def line_end(self) -> int:
        return end if (end := self.chars.find("\n", self.cursor)) >= 0 else len(self.chars)

    def left(self) -> int:
        start = self.line_start()
        cells = self.cells(self.chars[start : self.cursor])
        return start + cells[-1][0] if cells else max(start - 1, 0)

    def right(self) -> int:
        end = self.line_end()
        if self.cursor == end:
            return min(end + 1, len(self.chars))
        cells = self.cells(self.chars[self.cursor : end])
        return self.cursor + cells[1][0] if len(cells) > 1 else end

    def word_left(self) -> int:
        return self.cursor - _word_length(self.chars[: self.cursor][::-1])

    def word_right(self) -> int:
        return self.cursor + _word_length(self.chars[self.cursor :])


def _word_length(chars: str) -> int:
    word = re.match(r"\s*(?:\w+|[^\w\s]+)?", chars)
    return word.end() if word else 0
