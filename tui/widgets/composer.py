"""The draft: its field, its way to the store, and the recall of earlier messages."""

import asyncio

from textual.events import Click

from sluice.core.api import Conversation
from sluice.core.entries import Rewind, User
from sluice.core.frontend import before_draft
from sluice.tui.drawing.pen import Pen
from sluice.tui.keys import Keymap
from sluice.tui.widgets.field import Field
from sluice.tui.widgets.panel import Panel, Pointed

SAVE_SECONDS = 0.4


class Composer(Panel):
    """The panel in which the draft is written."""

    def __init__(self, chat: Conversation, keys: Keymap) -> None:
        super().__init__()
        self.field = Field(chat.state.draft)
        self._chat = chat
        self._keys = keys
        self._saving: asyncio.TimerHandle | None = None
        self._sent: list[tuple[Conversation, str]] = []  # Newest first, with commands, which the store does not keep.
        self._offered = ""
        self._history: list[str] = []
        self._recalled = -1  # The place in the history of the draft, if it came from there.

    def show(self, chat: Conversation) -> None:
        self.save()
        self._chat = chat
        self.field.load(chat.state.draft)

    def draw(self, pen: Pen, limit: int, *, focused: bool) -> None:
        hints = ["Message", "/ commands", "@ files", "! shell"]
        if self._chat.busy:
            later = self._keys.hint("later") or "/later"
            hints = [f"Queue a message: {self._keys.hint('send')} next step, {later} after the turn"]
        if not focused:  # The keys go elsewhere.
            hints = ["Message"]
        elif newline := self._keys.hint("newline"):
            hints.append(f"{newline} new line")
        self.lines = self.field.draw(pen, limit, focused=focused, placeholder=" · ".join(hints))

    def edited(self) -> None:
        self._saving = self._saving or asyncio.get_running_loop().call_later(SAVE_SECONDS, self.save)
        self.changed()

    def save(self) -> None:
        if self._saving:
            self._saving.cancel()
            self._saving = None
            self._chat.keep_draft(self.field.text)

    def set(self, text: str) -> None:
        self.field.load(text)
        self.edited()

    def take(self) -> str:
        text = self.field.text
        self._sent.insert(0, (self._chat, text))
        self._recalled = -1
        self.set("")
        return text

    def give_back(self, text: str, chat: Conversation) -> None:
        """Put text before whatever has been typed since."""
        if not text:
            return
        if chat is self._chat:
            self.set(before_draft(text, self.field.text))
            self.save()
        else:
            chat.update(draft=before_draft(text, chat.state.draft))

    def offer(self, text: str) -> None:
        """Like `give_back`, for text that a command puts there."""
        self.give_back(text, self._chat)
        last = next(self._chat.log.backwards(User, Rewind), None)
        was_undone = last and isinstance(last.entry, Rewind) and (self._chat, text) in self._sent
        self._offered = text if was_undone else ""

    def before_key(self, character: str) -> None:
        """A slash straight after /undo starts the next command. The message that it offered can still be recalled."""
        if character == "/" and self._offered and self._offered == self.field.text:
            self.take()
        self._offered = ""

    def recall(self, step: int) -> None:
        """Load an older (1) or newer (-1) message. It never replaces anything that the user wrote."""
        if not self.field.chars:
            runtime = self._chat.runtime
            # Nothing from a conversation that has been deleted.
            sent = [text for chat, text in self._sent if not chat.log.stored or runtime.store.has(chat.id)]
            self._history = list(dict.fromkeys([*sent, *runtime.store.sent_messages(runtime.workspace)]))
            self._recalled = -1
        elif self._recalled < 0 or self.field.text != self._history[self._recalled]:
            return
        if -1 <= self._recalled + step < len(self._history):
            self._recalled += step
            self.set(self._history[self._recalled] if self._recalled >= 0 else "")

    def on_click(self, event: Click) -> None:
        self.field.point(event.x, event.y)
        self.post_message(Pointed(self))
