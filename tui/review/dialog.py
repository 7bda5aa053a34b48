"""The review screen: the files on the left, their hunks on the right, and its keys."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len, set_cell_size
from textual.events import Key
from textual.strip import Strip

from sluice.core.errors import SluiceError
from sluice.core.frontend import Review, Spot
from sluice.core.text import count
from sluice.tui.drawing.figures import clamp, scrolled_to
from sluice.tui.drawing.palette import flatten
from sluice.tui.drawing.pen import MARGIN, Pen, flat, tail
from sluice.tui.drawing.rows import Span, Spans, clip, width_of
from sluice.tui.keys import Keymap
from sluice.tui.review.sheet import NAME, Place, Sheet
from sluice.tui.review.window import Window
from sluice.tui.screens.dialog import Dialog
from sluice.tui.transcript.items import diff_stat
from sluice.tui.widgets.field import Field

if TYPE_CHECKING:
    from sluice.core.frontend import FileDiff

LIST_COLUMNS, SPLIT_COLUMNS = 80, 140  # From these widths on, the files are listed, and the sides stand side by side.
COMMENT_ROWS = 3
KEYS = (
    ("↑ ↓ k j", "move; PgUp, PgDn, Home and End go further"),
    ("n p", "next and previous hunk"),
    ("→ ← Tab", "next and previous file"),
    ("r", "revert what ┃ marks"),
    ("R", "revert the file"),
    ("u", "bring back the last revert"),
    ("c", "comment on the line, into the draft"),
    ("t", "the last turn, or the whole conversation"),
    ("s", "side by side, or in one column"),
    ("f", "hide or show the list of files"),
    ("l", "load newer changes"),
)
_LETTERS = {
    "added": ("A", "success"),
    "removed": ("D", "error"),
    "renamed": ("R", "accent"),
    "changed": ("M", "warning"),
}
_SAME_AS = {"j": "down", "k": "up", "space": "pagedown", "tab": "right", "shift+tab": "left", "shift+r": "R"}


class ReviewDialog(Dialog[None]):
    """`background` runs what takes a moment, such as a revert."""

    fills_screen = True

    def __init__(
        self, review: Review, keys: Keymap, background: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]
    ) -> None:
        super().__init__()
        self._review = review
        self._escape = keys.hint("interrupt")
        self._background = background
        self._window: Window | None = None  # None while there are no files.
        self._split: bool | None = None  # The user's choices. Without one, the width decides.
        self._listed: bool | None = None
        self._list_width = self._list_top = 0
        self._commented = Spot("")
        self._said: Span | None = None
        self._names: list[str] = []  # For the list of files.
        self._shows_keys = False
        self._working: asyncio.Task[None] | None = None
        self._measured: tuple[list[FileDiff], int, Spans] | None = None  # Files, their list's width, and their total.

    def cancel(self) -> None:
        if self.field or self._shows_keys:
            self.field, self._shows_keys = None, False
        else:
            self.finish()

    def press(self, event: Key, action: str) -> None:
        self._said = None
        key = _SAME_AS.get(event.key, event.key)
        if self.field and key == "enter":
            self._review.comment(self._commented, self.field.text)
            self.field = None
        elif self.field:
            self.field.press(event)
        elif self._shows_keys or key == "question_mark":
            self._shows_keys = not self._shows_keys
        elif key == "q" or action == "diff":
            self.finish()
        elif key == "u":
            self._start(self._review.bring_back)
        elif key in ("t", "l"):
            self._start(lambda: self._review.load(only_turn=self._review.only_turn != (key == "t")))
        elif self._window:
            self._press_in(self._window, key)

    def _press_in(self, window: Window, key: str) -> None:
        cursor, sheet = window.cursor, window.sheet
        match key:
            case "up" | "down":
                window.move(1 if key == "down" else -1)
            case "pageup" | "pagedown":
                window.scroll(max(window.height - 1, 1) * (1 if key == "pagedown" else -1))
            case "home" | "end":
                window.cursor = sheet.end if key == "end" else Place()
            case "n" | "p":
                window.go_to_hunk(1 if key == "n" else -1)
            case "left" | "right":
                window.go_to_file(cursor.file + (1 if key == "right" else -1))
            case "r" | "R":
                file = sheet.files[cursor.file]
                hunk = file.hunks[cursor.hunk] if key == "r" and cursor.hunk != NAME else None
                self._start(lambda: self._review.revert(file, hunk))
            case "c":
                self._commented = sheet.spot(cursor)
                self.field = Field(self._review.comments.get(self._commented, ""))
            case "s":
                self._split = not sheet.split
            case "f":
                self._listed = not self._list_width

    def _start(self, work: Callable[[], Awaitable[str | None]]) -> None:
        """One thing at a time: a second `r` would otherwise revert a hunk that has not been seen."""

        async def do() -> None:
            try:
                self._said = (done, "success") if (done := await work()) else None
            except SluiceError as error:
                self._said = str(error), "error"
            finally:
                self.changed()

        if not self._working or self._working.done():
            self._working = self._background(do())

    def scroll(self, rows: int) -> None:
        if self._window and not self.field:
            self._window.scroll(rows)

    def click(self, x: int, y: int) -> None:
        if (window := self._window) and not (self.field or self._shows_keys) and 0 < y <= window.height:
            if x < self._list_width:
                window.go_to_file(self._list_top + y - 1)
            else:
                window.cursor = window.sheet.moved(window.top, y - 1)

    def draw(self, pen: Pen, limit: int) -> list[Strip]:
        self._lay_out(pen.width)
        foot = self._foot(pen)
        height = max(limit - len(foot) - 1, 0)
        if self._shows_keys:
            body = [pen.line(MARGIN, (f"{key:10}", "accent bold"), (what, "text")) for key, what in KEYS]
        elif self._window:
            body = self._body(pen, self._window, height)
        else:
            body = [pen.line(), pen.line(MARGIN, (f"No file has changes from {self._review.scope}.", "muted"))]
        self.field_row = height + 2
        return [self._title(pen), *pen.padded(body[:height], height), *foot]

    def _measure(self) -> tuple[int, Spans]:
        """The width that the list of files needs, and their lines in all."""
        files = self._review.files
        if not self._measured or self._measured[0] is not files:
            self._names = _names(files)
            widths = (
                cell_len(name) + width_of(diff_stat([file])) + 4 for name, file in zip(self._names, files, strict=True)
            )
            self._measured = files, max(widths, default=0), diff_stat(files)
        return self._measured[1:]

    def _lay_out(self, columns: int) -> None:
        files, window = self._review.files, self._window
        listed = columns >= LIST_COLUMNS and len(files) > 1 if self._listed is None else self._listed
        self._list_width = min(self._measure()[0], columns // 4) if listed else 0
        width = max(columns - self._list_width - 3, 4)
        split = columns >= SPLIT_COLUMNS if self._split is None else self._split
        if not files:
            self._window = None
        elif not window:
            self._window = Window(Sheet(self._review, width, split=split))
        elif window.sheet.files is not files or (window.sheet.width, window.sheet.split) != (width, split):
            window.change_sheet(Sheet(self._review, width, split=split))
        else:
            window.change_sheet(window.sheet)  # A comment may have taken its rows with it.

    def _title(self, pen: Pen) -> Strip:
        review = self._review
        title = (f"Changes in {review.scope}", "text bold"), (f" · {count(len(review.files), 'file')}", "muted")
        note = [(count(len(review.comments), "comment"), "accent")] if review.comments else []
        if review.is_outdated and not (self._working and not self._working.done()):
            note = [("l loads newer changes", "warning bold")]
        return pen.rule(*title, *self._measure()[1], right=note, look="accent")

    def _body(self, pen: Pen, window: Window, height: int) -> list[Strip]:
        sheet, cursor, places = window.sheet, window.cursor, window.shown(height)
        self._list_top = scrolled_to(cursor.file, self._list_top, height, len(sheet.files))
        lines = []
        for y in range(height):
            mark: Span = ("│" if self._list_width else " ", "border")
            text: Spans = ((" " * sheet.width, ""),)
            if y < len(places):
                place = places[y]
                text = flatten(sheet.rows(place)[place.row], sheet.width)
                if place == cursor:
                    mark = "▶", "accent bold"
                elif place.file == cursor.file and cursor.hunk in (NAME, place.hunk):
                    mark = "┃", "accent"
            listed = self._listing(sheet.files, self._list_top + y, cursor.file)
            lines.append(pen.palette.strip((*listed, mark, (" ", ""), *text, (" ", ""))))
        return lines

    def _listing(self, files: list[FileDiff], at: int, current: int) -> Spans:
        """One row of the list of files."""
        if at >= len(files) or not self._list_width:
            return ((" " * self._list_width, ""),)
        letter, look = _LETTERS[files[at].status]
        stat = diff_stat([files[at]])
        if cell_len(self._names[at]) + width_of(stat) + 4 > self._list_width:
            stat = ()
        room = clamp(self._list_width - width_of(stat) - 4, 1, self._list_width)
        name = set_cell_size(tail(self._names[at], room), room)
        row = ("▸" if at == current else " ", "accent"), (f"{letter} ", look), (name, ""), *stat, (" ", "")
        return clip(
            tuple((text, f"{look} surface bold" if at == current else look) for text, look in row), self._list_width
        )

    def _foot(self, pen: Pen) -> list[Strip]:
        if self.field:
            path, number, _ = self._commented
            title = pen.rule((f"Comment on {path}{f':{number}' if number else ''}", "text bold"), look="accent")
            hints = [("Enter", "add to the draft"), (self._escape, "cancel")]
            return [title, *self.field.draw(pen, COMMENT_ROWS), pen.hint_row(hints)]
        if self._shows_keys:
            return [pen.hint_row([(self._escape, "back")])]
        hints = [(self._escape, "close"), ("?", "keys")]
        if self._review.can_bring_back:
            hints.append(("u", "bring back"))
        if window := self._window:
            status = window.sheet.files[window.cursor.file].status
            if window.cursor.hunk == NAME or status in ("added", "removed"):
                hints.append(("r", {"added": "remove file", "removed": "restore file"}.get(status, "revert file")))
            else:
                hints += [("r", "revert hunk"), ("R", "file")]
            hints += [("c", "comment"), ("n p", "hunks"), ("← →", "files")]
        hints.append(("t", "whole conversation" if self._review.only_turn else "last turn"))
        said = pen.paragraph(*self._said, limit=2) if self._said else []
        return [*said, pen.hint_row(hints, first=2)]


def _names(files: list[FileDiff]) -> list[str]:
    """Without their folders, unless two would look the same."""
    names = [file.path.rpartition("/")[2] for file in files]
    times = Counter(names)
    return [flat(name if times[name] == 1 else file.path) for name, file in zip(names, files, strict=True)]
