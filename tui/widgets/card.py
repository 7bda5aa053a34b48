"""The oldest card that waits in the conversation on screen."""

import time

from textual.strip import Strip

from sluice.core.frontend import describe_asker
from sluice.core.protocol import Card
from sluice.core.text import one_line
from sluice.tui.drawing.figures import WHEEL_ROWS, clamp
from sluice.tui.drawing.pen import Pen
from sluice.tui.drawing.rows import Span, width_of
from sluice.tui.keys import Keymap
from sluice.tui.widgets.pager import Pager
from sluice.tui.widgets.panel import Panel, Pointed

DEAF_SECONDS = 0.5
MIN_ROWS = 6  # With fewer, one line stands for the card.
AIRY_ROWS = 20  # With fewer, no blank rows surround the body.
MAX_PROSE_ROWS = 4  # For the title, and for the reason.


class CardView(Panel):
    """A card: its title, as much of its body as fits, its reason, and the keys that work where the focus is."""

    def __init__(self, keys: Keymap) -> None:
        super().__init__()
        self.card: Card | None = None
        self.pager = Pager("", "text")
        self._keys = keys
        self._shown_at = 0.0
        self._moved = ""  # What the heading and the reason had no room for. It starts the body.
        self._focused = self._covered = False

    def answerable(self, pressed_at: float) -> Card | None:
        """The card, if the key came late enough to be meant for it."""
        return self.card if pressed_at - self._shown_at >= DEAF_SECONDS else None

    def draw(self, pen: Pen, limit: int, waiting: list[Card], *, focused: bool, covered: bool) -> None:
        """`covered` means that a dialog has the keys, so the card names none."""
        self._focused, self._covered = focused, covered
        card = waiting[0] if waiting else None
        if card is not self.card:
            self.card, self._moved = card, ""
            self.pager = _pager(card) if card else Pager("", "text")
            self._shown_at = float("inf")
        self.lines = self._lines(card, pen.on("surface"), limit, len(waiting)) if card else []
        # After the layout, which a huge card makes slow. While only its title shows, it takes no answer.
        self._shown_at = min(self._shown_at, time.monotonic()) if limit >= MIN_ROWS else float("inf")

    @property
    def _bar(self) -> Span:
        return ("▌ ", "accent") if self._focused else ("▎ ", "warning")

    def _lines(self, card: Card, pen: Pen, limit: int, waiting: int) -> list[Strip]:
        bar, asker = self._bar, describe_asker(card)
        place = [(f" 1 of {waiting} ", "text bold")] if waiting > 1 else []
        if limit < MIN_ROWS and not self._covered:
            place = [(" Too little room to answer ", "warning")]
        tool, _, subject = card.title.partition(" ")
        is_repeated = subject and one_line(card.body, len(subject)) == subject
        title = tool if is_repeated and limit >= MIN_ROWS else card.title  # A command shows once.
        heading = [bar, (f"{asker}: ", "warning bold"), (title, "text bold")]
        head = [pen.line(*heading, right=place)]
        if limit < MIN_ROWS:
            return head
        hints = self._hints(card, pen)
        rows = clamp((limit - len(hints) - 3) // 3, 1, MAX_PROSE_ROWS)  # A third each for the title, reason and body.
        prose = [card.reason]
        if "\n" in title or width_of(heading + place) >= pen.width:
            head = [pen.line(bar, (asker, "warning bold"), right=place), *pen.paragraph(title, "text bold", bar, rows)]
            prose = [title, card.reason]
        foot = pen.paragraph(card.reason, "warning", bar, rows) + hints
        self._move_to_body(card, [text for text in prose if len(pen.paragraph(text, "text", bar, rows + 1)) > rows])
        return head + self._body(pen, limit - len(head + foot), airy=limit >= AIRY_ROWS) + foot

    def _move_to_body(self, card: Card, cut: list[str]) -> None:
        """Start the body with the texts that were cut, so that all of a card can be read."""
        if (moved := "".join(f"{text}\n" for text in cut)) != self._moved:
            self._moved = moved
            self.pager = _pager(card, moved)

    def _body(self, pen: Pen, room: int, *, airy: bool) -> list[Strip]:
        """The body, between blank rows if the screen is tall and all of it fits."""
        gap = [pen.line(self._bar)] if airy and 0 < len(self.pager.lines(pen)) <= room - 2 else []
        how = "↑ ↓ scroll" if self._focused else f"{self._keys.hint('focus')}, then ↑ ↓"
        return gap + self.pager.draw(pen, room, self._bar, "" if self._covered else how) + gap

    def _hints(self, card: Card, pen: Pen) -> list[Strip]:
        """One row of keys. Only where even the brief labels do not fit do the answers take more."""
        if self._covered:
            return []
        if self._focused:
            whole = [(option.key, option.label) for option in card.options]
            brief = [(option.key, option.brief or option.label) for option in card.options if not option.key.isdigit()]
            if numbers := [option.key for option in card.options if option.key.isdigit()]:  # The body lists them.
                whole = brief = [("–".join(dict.fromkeys([numbers[0], numbers[-1]])), "choose"), *brief]
            forms = (pen.hints(hints, self._bar, spaces) for hints, spaces in ((whole, 3), (brief, 3), (brief, 2)))
            return min(forms, key=len)
        hints = [(self._keys.hint("focus"), "to answer")]
        hints += [(self._keys.hint("allow"), option.label) for option in card.options[:1] if option.key == "y"]
        if card.auto_accept_helps:
            hints.append((self._keys.hint("auto_accept"), "auto-accept reads"))
        return [pen.hint_row(hints, self._bar)]

    def on_click(self) -> None:
        self.post_message(Pointed(self))

    def on_mouse_scroll_down(self) -> None:
        self.pager.scroll(WHEEL_ROWS)
        self.changed()

    def on_mouse_scroll_up(self) -> None:
        self.pager.scroll(-WHEEL_ROWS)
        self.changed()


def _pager(card: Card, moved: str = "") -> Pager:
    return Pager(moved + card.body, card.syntax, path=card.title.partition(" ")[2])
