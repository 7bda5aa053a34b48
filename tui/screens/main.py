"""The one screen: which panel gets how many rows, and which has the keys."""

from textual.app import ComposeResult
from textual.geometry import Offset
from textual.screen import Screen
from textual.widget import Widget

from sluice.core.api import Conversation
from sluice.tui.drawing.pen import Pen
from sluice.tui.keys import Keymap
from sluice.tui.screens.dialog import DialogView
from sluice.tui.screens.forms import LogView
from sluice.tui.theme import theme_of
from sluice.tui.transcript.view import Transcript
from sluice.tui.widgets.activity import Activity
from sluice.tui.widgets.card import CardView
from sluice.tui.widgets.composer import Composer
from sluice.tui.widgets.notices import Notices
from sluice.tui.widgets.panel import Panel
from sluice.tui.widgets.queue import Queue
from sluice.tui.widgets.status import Status
from sluice.tui.widgets.suggestions import Suggestions
from sluice.tui.widgets.welcome import Welcome

NARROWEST, ROOMY = 8, 24  # Columns, and rows.
MOST_QUEUED, MOST_SUGGESTIONS = 3, 8


class MainScreen(Screen[None], inherit_css=False, inherit_bindings=False):
    DEFAULT_CSS = "MainScreen { layout: vertical; overflow: hidden hidden; }"
    AUTO_FOCUS = ""
    ALLOW_SELECT = False  # The transcript selects by itself.
    COMPONENT_CLASSES = set()

    def __init__(self, chat: Conversation, keys: Keymap) -> None:
        super().__init__()
        runtime = chat.runtime
        self.chat = chat
        self.welcome = Welcome(runtime.workspace, keys)
        self.transcript = Transcript(chat)
        self.cards = CardView(keys)
        self.queue = Queue()
        self.notices = Notices()
        self.activity = Activity(keys, reduced_motion=runtime.settings.reduced_motion)
        self.composer = Composer(chat, keys)
        self.suggestions = Suggestions(runtime, self.composer.field)
        self.dialogs = DialogView()
        self.status = Status(keys)
        self._panel: Widget = self.composer
        self._visited: object = None  # The last card that had the keys.

    def compose(self) -> ComposeResult:
        yield from (self.welcome, self.transcript, self.cards, self.queue, self.notices, self.suggestions)
        yield from (self.activity, self.composer, self.dialogs, self.status)

    def show(self, chat: Conversation) -> None:
        self.composer.show(chat)
        self.chat = chat
        self.suggestions.close()
        self.give_keys(self.composer)

    @property
    def keyed(self) -> Widget:
        """Who has the keys, unless a dialog is open. Textual's own focus is only ever on the transcript."""
        return self.focused or self._panel

    @property
    def is_working(self) -> bool:
        return self.chat.busy or bool(self.activity.jobs)

    def give_keys(self, widget: Widget) -> None:
        if widget is self.cards:
            self._visited = self.cards.card
        self._panel = self.composer if widget is self.transcript else widget
        self.set_focus(widget if widget is self.transcript else None, scroll_visible=False)

    def pass_keys(self, step: int) -> None:
        """Forwards, a card that has not had the keys yet comes first, wherever they were."""
        card = self.cards.card
        shown = {self.composer: True, self.cards: card, self.status: True, self.transcript: self.transcript.display}
        ring = [widget for widget, is_shown in shown.items() if is_shown]
        if card and step > 0 and card is not self._visited:
            self.give_keys(self.cards)
        else:
            self.give_keys(ring[(ring.index(self.keyed) + step) % len(ring)] if self.keyed in ring else self.composer)

    def draw(self) -> None:
        """Panels are cheap to ask, and repaint only rows that changed. The weightier ones take their rows first."""
        pen = Pen(theme_of(self), max(self.app.size.width, NARROWEST))
        self._settle_transcript()
        if not self.chat.cards.waiting and self.keyed is self.cards:
            self.give_keys(self.composer)
        around = self._draw_around_input(pen)
        taken = around + self._draw_input(pen, self._rows_left(around))
        self._draw_card(pen, self._rows_left(taken))
        taken.append(self.cards)
        self.welcome.draw(pen, 0 if self.transcript.display else max(self._rows_left(taken), 0))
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
        card = chat.cards.waiting[0] if chat.cards.waiting and not dialog else None
        self.status.draw(pen, chat, focused=self._has_keys(self.status))
        held = card if card and card.call_id and chat.state.auto_accept else None
        self.notices.draw(pen, self._share(4, least=2), held)
        queued = [] if dialog or self.keyed is self.cards else chat.queue
        self.queue.draw(pen, 1 if self._is_tight else MOST_QUEUED, queued)
        return [self.status, self.notices, self.queue]

    def _draw_input(self, pen: Pen, room: int) -> list[Panel]:
        """A dialog, or else the draft."""
        for_card = self._share(3, least=1) if self.chat.cards.waiting else 0
        self.dialogs.draw(pen, room - for_card - 1)
        if self.dialogs.shown:
            self.activity.lines = self.composer.lines = self.suggestions.lines = []
        else:
            stoppable = self.is_working and not (self.keyed is self.transcript and self.transcript.takes_escape)
            self.activity.draw(pen, self.chat, question_waits=bool(self.dialogs.stack), stoppable=stoppable)
            self.composer.draw(pen, self._share(3, least=1), focused=self.keyed is self.composer)
            self.suggestions.draw(pen, min(self._share(3, least=2), MOST_SUGGESTIONS))
        return [self.dialogs, self.activity, self.composer, self.suggestions]

    def _draw_card(self, pen: Pen, room: int) -> None:
        focused, covered = self._has_keys(self.cards), bool(self.dialogs.shown)
        for_transcript = 1 if focused or covered else self._share(4, least=1)
        self.cards.draw(pen, room - for_transcript, self.chat.cards.waiting, focused=focused, covered=covered)
        if focused:
            self.give_keys(self.cards)  # It may be the next card by now.

    def _place_cursor(self) -> None:
        """The terminal's cursor is hidden, but an input method opens its window there."""
        panel: Panel = self.dialogs if self.dialogs.shown else self.composer
        caret = self.dialogs.caret if self.dialogs.shown else self.composer.field.caret
        self.app.cursor_position = caret + Offset(0, self._rows_left([panel, self.status]))

    def _settle_transcript(self) -> None:
        logs = [dialog.log for dialog in self.dialogs.stack if isinstance(dialog, LogView)]
        source = logs[-1] if logs else self.chat
        self.transcript.display = bool(logs or self.chat.log.last_seq or self.chat.busy)
        if source is not self.transcript.source:
            self.transcript.show(source, self.chat)
            self.give_keys(self.transcript if logs else self.composer)
