"""The oldest card that waits in the conversation on screen."""

import time

from textual.strip import Strip

from sluice.core.frontend import describe_asker
from sluice.core.protocol import Card
from sluice.tui.drawing.figures import WHEEL_ROWS, clamp
from sluice.tui.drawing.pen import Pen
from sluice.tui.drawing.rows import Span, width_of
from sluice.tui.keys import Keymap
from sluice.tui.widgets.pager import Pager
from sluice.tui.widgets.panel import Panel, Pointed

DEAF_SECONDS = 0.5
SMALLEST = 6  # With fewer rows, one line stands for the card.
ROOMY = 13  # With fewer, only a focused card lists its answers.
AIRY = 12  # With fewer for a long body, no blank rows surround it.
MOST_PROSE = 4  # Rows for the title, and for the reason.


class CardView(Panel):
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

    def draw(self, pen: Pen, most: int, waiting: list[Card], *, focused: bool, covered: bool) -> None:
        """`covered` means that a dialog has the keys, so the card names none."""
        self._focused, self._covered = focused, covered
        card = waiting[0] if waiting else None
        if card is not self.card:
            self.card, self._moved = card, ""
            self.pager = Pager(card.body, card.syntax) if card else Pager("", "text")
            self._shown_at = float("inf")
        self.lines = self._lines(card, pen.on("surface"), most, len(waiting)) if card else []
        self._shown_at = min(self._shown_at, time.monotonic())  # After the layout, which a huge card makes slow.

    @property
    def _bar(self) -> Span:
        return ("▌ ", "accent") if self._focused else ("▎ ", "warning")

    def _lines(self, card: Card, pen: Pen, most: int, waiting: int) -> list[Strip]:
        bar, asker, roomy = self._bar, describe_asker(card), most >= ROOMY
        place = [(f" 1 of {waiting} ", "text bold")] if waiting > 1 else []
        title = card.title.removesuffix(f" {card.body}") if roomy else card.title  # A command is shown once.
        heading = [bar, (f"{asker}: ", "warning bold"), (title, "text bold")]
        head = [pen.line(*heading, right=place)]
        if most < SMALLEST:
            return head
        hints = self._hints(card, pen, roomy=roomy)
        rows = clamp((most - len(hints) - 3) // 3, 1, MOST_PROSE)  # A third each for the title, reason and body.
        reason = f"Why: {card.reason}"
        prose = [reason]
        if "\n" in title or width_of(heading + place) >= pen.width:
            head = [pen.line(bar, (asker, "warning bold"), right=place), *pen.paragraph(title, "text bold", bar, rows)]
            prose = [title, reason]
        foot = pen.paragraph(reason, "text", bar, rows) + hints
        self._move_to_body(card, [text for text in prose if len(pen.paragraph(text, "text", bar, rows + 1)) > rows])
        return head + self._body(pen, most - len(head + foot)) + foot

    def _move_to_body(self, card: Card, cut: list[str]) -> None:
        """So that all of a card can be read."""
        if (moved := "".join(f"{text}\n" for text in cut)) != self._moved:
            self._moved = moved
            self.pager = Pager(moved + card.body, card.syntax)

    def _body(self, pen: Pen, room: int) -> list[Strip]:
        """Between blank rows, if they can be spared."""
        airy = room >= min(len(self.pager.lines(pen)) + 2, AIRY)
        gap = [pen.line(self._bar)] if airy else []
        how = "↑ ↓ scroll" if self._focused else f"{self._keys.hint('focus')}, then ↑ ↓"
        body = self.pager.draw(pen, room - 2 * len(gap), self._bar, "" if self._covered else how)
        return gap + body + gap if body else gap

    def _hints(self, card: Card, pen: Pen, *, roomy: bool) -> list[Strip]:
        if self._covered:
            return []
        answers = [(option.key, option.label) for option in card.options]
        if self._focused:
            if card.auto_accept_helps and roomy:
                answers.append(("/auto", "auto-accepts reads"))  # Here its key would move the focus back.
            return pen.hints(answers, self._bar)
        first = card.options[0].label  # On a card that is not about a call, it may do more, such as "trust".
        allows = "allows once" if first == "allow once" else first
        anywhere = [(self._keys.hint("focus"), "to answer"), (self._keys.hint("allow"), allows)]
        if card.auto_accept_helps:
            anywhere.append((self._keys.hint("auto_accept"), "auto-accepts reads"))
        return pen.hints(answers if roomy else [], self._bar, "muted bold") + pen.hints(anywhere, self._bar)

    def on_click(self) -> None:
        self.post_message(Pointed(self))

    def on_mouse_scroll_down(self) -> None:
        self.pager.scroll(WHEEL_ROWS)
        self.changed()

    def on_mouse_scroll_up(self) -> None:
        self.pager.scroll(-WHEEL_ROWS)
        self.changed()
