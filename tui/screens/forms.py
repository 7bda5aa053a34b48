"""The dialogs that ask for text or a yes, or only show something."""

from collections.abc import Callable, Sequence

from textual.events import Key
from textual.strip import Strip

from sluice.core.frontend import Log, Report
from sluice.tui.drawing.pen import CHARS_PER_CELL, MARGIN, Pen, wrap_text
from sluice.tui.drawing.rows import width_of
from sluice.tui.keys import Keymap
from sluice.tui.screens.dialog import Dialog
from sluice.tui.widgets.field import Field
from sluice.tui.widgets.pager import Pager

# Each share has a texture as well as a colour.
SHARES = [("█", "accent"), ("▓", "keyword"), ("▒", "success"), ("▚", "warning"), ("▄", "function"), ("▀", "number")]
SHARES += [("▞", "type"), ("▌", "error")]
FREE = "░", "border"
LEGEND_ROWS = 4
FIELD_ROWS, BODY_ROWS = 3, 5  # What a long heading leaves to a field, and to a report.
PAGE_ROWS = 10


def _heading(pen: Pen, text: str, limit: int) -> list[Strip]:
    """A dialog's title: in the rule if it fits there, and otherwise under it."""
    if len(wrap_text(text[: pen.width * CHARS_PER_CELL], pen.width - 6)) == 1:
        return [pen.rule((text, "text bold"), look="accent")]
    return [pen.rule(look="accent"), *pen.paragraph(text, "text bold", limit=max(limit, 1))]


def _bar(pen: Pen, shares: Sequence[tuple[str, int]]) -> list[Strip]:
    if not (whole := sum(max(size, 0) for _, size in shares)):
        return []
    looks = [SHARES[index % len(SHARES)] for index in range(len(shares) - 1)] + [FREE]
    width = pen.width - 4
    cells = [max(round(size / whole * width), 1) if size > 0 else 0 for _, size in shares]
    cells[cells.index(max(cells))] += width - sum(cells)  # The largest share absorbs the rounding.
    legend = [[MARGIN]]
    for (name, size), (glyph, look) in zip(shares, looks, strict=True):
        if size <= 0:
            continue
        entry = [(glyph, look), (f" {name} {size:,}   ", "muted")]
        if width_of(legend[-1] + entry) > pen.width:
            legend.append([MARGIN])
        legend[-1] += entry
    bar = pen.line(MARGIN, *((glyph * number, look) for (glyph, look), number in zip(looks, cells, strict=True)))
    return [bar, *(pen.line(*row) for row in legend[:LEGEND_ROWS])]


class Question(Dialog[str]):
    """A dialog that asks for one line of text."""

    field: Field

    def __init__(self, question: str, default: str, keys: Keymap, *, secret: bool) -> None:
        super().__init__()
        self.field = Field(default, masked=secret)
        self._question = question
        self._hints = [("Enter", "accept"), (keys.hint("interrupt"), "cancel")]

    def press(self, event: Key, action: str) -> None:
        if event.key == "enter":
            self.finish(self.field.text)
        else:
            self.field.press(event)

    def draw(self, pen: Pen, limit: int) -> list[Strip]:
        foot = pen.hints(self._hints)
        head = _heading(pen, self._question, limit - len(foot) - FIELD_ROWS)
        self.field_row = len(head)
        return head + self.field.draw(pen, max(1, limit - len(head + foot))) + foot


class Editor(Question):
    """A dialog that edits text of many lines."""

    def __init__(self, title: str, text: str, keys: Keymap, edit_outside: Callable[[Field], None]) -> None:
        super().__init__(title, text, keys, secret=False)
        self._edit_outside = edit_outside
        actions = {"send": "accept", "newline": "new line", "editor": "$EDITOR", "interrupt": "cancel"}
        self._hints = [(keys.hint(action), what) for action, what in actions.items()]
        self._may_drop = self.field.text

    def cancel(self) -> None:
        """Close the editor. Changed text is dropped only by a second press."""
        if self.field.text == self._may_drop:
            self.finish()
        self._may_drop = self.field.text
        self._hints[-1] = self._hints[-1][0], "twice drops your changes"

    def press(self, event: Key, action: str) -> None:
        if action == "send" or event.key == "ctrl+s":
            self.finish(self.field.text)
        elif action == "newline":
            self.field.insert("\n")
        elif action == "editor":
            self._edit_outside(self.field)
        elif action == "unfold":
            self.field.unfold()
        elif event.key in ("pageup", "pagedown"):
            self.scroll(PAGE_ROWS if event.key == "pagedown" else -PAGE_ROWS)
        else:
            self.field.press(event)

    def paste(self, text: str) -> None:
        self.field.insert(text)

    def scroll(self, rows: int) -> None:
        self.field.step(rows)


class Reader(Dialog[bool]):
    """A dialog that shows a report."""

    def __init__(self, report: Report, keys: Keymap) -> None:
        super().__init__()
        self._report = report
        self._pager = Pager(report.body, report.syntax, hanging=True)
        self._hints = [(keys.hint("interrupt"), "close")]

    def press(self, event: Key, action: str) -> None:
        if not self._pager.press(event.key) and event.key in ("enter", "q"):
            self.finish()

    def scroll(self, rows: int) -> None:
        self._pager.scroll(rows)

    def _head(self, pen: Pen, limit: int) -> list[Strip]:
        return _heading(pen, self._report.title, limit) + _bar(pen, self._report.bar)

    def draw(self, pen: Pen, limit: int) -> list[Strip]:
        foot = pen.hints(self._hints)
        head = self._head(pen, limit - len(foot) - (BODY_ROWS if self._report.body else 1))
        return head + self._pager.draw(pen, limit - len(head + foot)) + foot


class Confirmation(Reader):
    """A dialog that asks for yes or no, over optional details."""

    def __init__(self, question: str, details: Report | None, keys: Keymap) -> None:
        super().__init__(details or Report("", ""), keys)
        self._question = question
        self._hints = [("y", "yes"), ("n", "no")]

    def press(self, event: Key, action: str) -> None:
        if not self._pager.press(event.key) and event.key.lower() in ("y", "n"):
            self.finish(event.key.lower() == "y")

    def _head(self, pen: Pen, limit: int) -> list[Strip]:
        title = pen.paragraph(self._report.title, "muted", limit=1)
        return _heading(pen, self._question, limit - len(title)) + title + _bar(pen, self._report.bar)


class LogView(Dialog[None]):
    """A read-only transcript. While it is open, the transcript widget shows its log and has the keys."""

    def __init__(self, title: str, log: Log, keys: Keymap) -> None:
        super().__init__()
        self.log = log
        self._title = title
        self._hints = [("↑ ↓", "move"), ("Enter", "expand"), (keys.hint("interrupt"), "back")]

    def draw(self, pen: Pen, limit: int) -> list[Strip]:
        title = pen.rule((self._title, "text bold"), right=[("read-only", "muted")], look="accent")
        return [title, *pen.hints(self._hints)]
