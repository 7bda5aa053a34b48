"""The one screen: which panel gets how many rows, and which has the keys."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.geometry import Offset
from textual.screen import Screen
from textual.widget import Widget

from sluice.core.api import Conversation
from sluice.tui.drawing.pen import Pen
from sluice.tui.keys import Keymap
from sluice.tui.screens.dialog import DialogView
from sluice.tui.screens.forms import LogView
from sluice.tui.textual_adapter import rebind
from sluice.tui.theme import theme_of
from sluice.tui.widgets.activity import Activity
from sluice.tui.widgets.card import CardView
from sluice.tui.widgets.composer import Composer
from sluice.tui.widgets.notices import Notices
from sluice.tui.widgets.panel import Panel
from sluice.tui.widgets.queue import Queue
from sluice.tui.widgets.status import Status
from sluice.tui.widgets.suggestions import Suggestions
from sluice.tui.widgets.tasks import Tasks
from sluice.tui.widgets.welcome import Welcome

if TYPE_CHECKING:
    from sluice.tui.transcript.view import Transcript

MIN_WIDTH, ROOMY = 8, 24  # Columns, and rows.
ROWS_PER_TASK = 8  # The task list takes one of so many rows.
MAX_QUEUED, MAX_SUGGESTIONS = 3, 8


class MainScreen(Screen[None], inherit_css=False, inherit_bindings=False):
    """The panels, from the transcript down to the status line."""

    DEFAULT_CSS = ""
    BLANK = True  # Between the panels there is only the background.
    AUTO_FOCUS = ""
    ALLOW_SELECT = False  # The transcript selects by itself.
    COMPONENT_CLASSES = set()

    def __init__(self, chat: Conversation, keys: Keymap, redraw: Callable[[], None]) -> None:
        super().__init__()
        runtime = chat.runtime
        self.chat = chat
        self.welcome = Welcome(keys)
        self._keys = keys
        self._transcript: Transcript | None = None
        self.cards = CardView(keys)
        self.tasks = Tasks()
        self.queue = Queue()
        self.notices = Notices()
        self.activity = Activity(keys, reduced_motion=runtime.settings.reduced_motion)
        self.composer = Composer(chat, keys)
        self.suggestions = Suggestions(runtime, self.composer.field)
        self.dialogs = DialogView()
        self.status = Status(keys)
        for panel in self.cards, self.notices, self.activity, self.composer, self.suggestions, self.dialogs:
            panel.changed = redraw
        self._panel: Widget = self.composer
        self._visited: object = None  # The last card that had the keys.

    def compose(self) -> ComposeResult:
        yield self.welcome
        if self._transcript:
            yield self._transcript
        yield from (self.cards, self.tasks, self.queue, self.notices, self.suggestions)
        yield from (self.activity, self.composer, self.dialogs, self.status)

    @property
    def transcript(self) -> Transcript:
        return self.make_transcript()

    def make_transcript(self) -> Transcript:
        """Only once, and not for the first frame of a new conversation, as its modules are slow to load."""
        if not self._transcript:
            from sluice.tui.transcript.view import Transcript

            self._transcript = Transcript(self.chat)
            self._transcript.display = False
            rebind(self._transcript, {name: ",".join(keys) or "none" for name, keys in self._keys.changed.items()})
            if self.children:
                self.mount(self._transcript, after=self.welcome)
        return self._transcript

    @property
    def shows_transcript(self) -> bool:
        return bool(self._transcript and self._transcript.display)

    def show(self, chat: Conversation) -> None:
        for dialog in self.dialogs.stack if chat is not self.chat else ():  # It is about the conversation that is left.
            dialog.answer.set_result(None)
        self.composer.show(chat)
        self.chat = chat
        self.suggestions.close()
        self.give_keys(self.composer)

    @property
    def keyed(self) -> Widget:
        """The widget that gets keys unless a dialog is open. Textual's own focus is only ever on the transcript."""
        return self.focused or self._panel

    @property
    def is_reading(self) -> bool:
        """Whether the transcript has the keys."""
        return self.keyed is self._transcript

    @property
    def is_working(self) -> bool:
        return self.chat.busy or bool(self.activity.jobs)

    @property
    def is_covered(self) -> bool:
        """Whether a dialog fills the screen."""
        return bool(self.dialogs.shown and self.dialogs.shown.fills_screen)

    def give_keys(self, widget: Widget) -> None:
        if widget is self.cards:
            self._visited = self.cards.card
        self._panel = self.composer if widget is self._transcript else widget
        self.set_focus(widget if widget is self._transcript else None, scroll_visible=False)

    def pass_keys(self, step: int) -> None:
        """Move the focus. Forwards, a card that has not had it yet comes first."""
        card = self.cards.card
        shown = {self.composer: True, self.cards: card, self.status: True, self.transcript: self.shows_transcript}
        ring = [widget for widget, is_shown in shown.items() if is_shown]
        if card and step > 0 and card is not self._visited:
            self.give_keys(self.cards)
        else:
            self.give_keys(ring[(ring.index(self.keyed) + step) % len(ring)] if self.keyed in ring else self.composer)

    def draw(self) -> None:
        """Draw every panel, giving rows to the most important first. Only rows that changed are repainted."""
        pen = Pen(theme_of(self), max(self.app.size.width, MIN_WIDTH))
        self._settle_transcript()
        if not self.chat.cards.waiting and self.keyed is self.cards:
            self.give_keys(self.composer)
        if not self.dialogs.shown:  # First, so that a key's echo waits for no other panel.
            self.composer.draw(pen, self._share(3, least=1), focused=self.keyed is self.composer)
            self._place_cursor()
            self.composer.paint()
        around = self._draw_around_input(pen)
        taken = around + self._draw_input(pen, self._rows_left(around))
        self._draw_card(pen, self._rows_left(taken))
        taken.append(self.cards)
        self.welcome.draw(pen, 0 if self.shows_transcript else max(self._rows_left(taken), 0), self.chat)
        self._place_cursor()
        for panel in *taken, self.welcome:
            panel.paint()

    def _rows_left(self, taken: list[Panel]) -> int:
        return self.app.size.height - sum(len(panel.lines) for panel in taken)

    def _has_keys(self, widget: Widget) -> bool:
        return self.keyed is widget and not self.dialogs.shown

    @property
    def _is_tight(self) -> bool:
        """Whether a card or a dialog needs every row that the other panels can spare."""
        return self.app.size.height < ROOMY and bool(self.chat.cards.waiting or self.dialogs.shown)

    def _share(self, parts: int, *, least: int) -> int:
        """One of so many parts of the height, or only `least` rows while space is tight."""
        return least if self._is_tight else max(self.app.size.height // parts, least)

    def _draw_around_input(self, pen: Pen) -> list[Panel]:
        chat, dialog = self.chat, self.dialogs.shown
        self.status.draw(pen, chat, focused=self._has_keys(self.status))
        self.notices.draw(pen, self._share(4, least=2), steady=not self.is_covered, busy=chat.busy)
        self.queue.draw(pen, 0 if dialog or self.keyed is self.cards else 1 if self._is_tight else MAX_QUEUED, chat)
        shows_tasks = chat.busy and not (dialog or chat.cards.waiting)
        self.tasks.draw(pen, self.app.size.height // ROWS_PER_TASK if shows_tasks else 0, chat.tasks)
        return [self.status, self.notices, self.queue, self.tasks]

    def _draw_input(self, pen: Pen, room: int) -> list[Panel]:
        """Draw the open dialog, or else what goes with the draft."""
        waits = bool(self.chat.cards.waiting)
        self.dialogs.draw(pen, room - waits if self.is_covered else room - waits * self._share(3, least=1) - 1)
        if self.dialogs.shown:
            self.activity.lines = self.composer.lines = self.suggestions.lines = []
        else:
            stoppable = self.is_working and not (self.is_reading and self.transcript.takes_escape)
            self.activity.draw(pen, self.chat, question_waits=bool(self.dialogs.stack), stoppable=stoppable)
            self.suggestions.draw(pen, min(self._share(3, least=2), MAX_SUGGESTIONS))
        return [self.dialogs, self.activity, self.composer, self.suggestions]

    def _draw_card(self, pen: Pen, room: int) -> None:
        focused, covered = self._has_keys(self.cards), bool(self.dialogs.shown)
        for_transcript = 1 if focused or covered else self._share(4, least=1)
        self.cards.draw(
            pen,
            1 if self.is_covered else room - for_transcript,
            self.chat.cards.waiting,
            focused=focused,
            covered=covered,
        )
        if focused:
            self.give_keys(self.cards)  # It may be the next card by now.

    def _place_cursor(self) -> None:
        """Put the terminal's hidden cursor at the caret, where an input method opens its window."""
        panel: Panel = self.dialogs if self.dialogs.shown else self.composer
        caret = self.dialogs.caret if self.dialogs.shown else self.composer.field.caret
        self.app.cursor_position = caret + Offset(0, self._rows_left([panel, self.status]))

    def _settle_transcript(self) -> None:
        logs = [dialog.log for dialog in self.dialogs.stack if isinstance(dialog, LogView)]
        source = logs[-1] if logs else self.chat
        has_content = bool(logs or self.chat.log.last_seq or self.chat.busy)
        if not (has_content or self._transcript):
            return
        self.transcript.display = has_content and not self.is_covered
        if source is not self.transcript.source:
            self.transcript.show(source, self.chat)
            self.give_keys(self.transcript if logs else self.composer)
