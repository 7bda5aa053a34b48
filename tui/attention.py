"""Reaching a user who is looking at another window: the title, and a bell or a desktop notification."""

import os
from collections.abc import Callable

from sluice.core.api import Conversation
from sluice.core.entries import Logged, TurnEnd
from sluice.core.protocol import ApprovalRequested, Event
from sluice.core.text import one_line

WAITING = "Waiting for you"


def _state(chat: Conversation) -> str:
    if any(each.cards.waiting for each in chat.runtime.conversations.values()):
        return WAITING
    return "Working" if chat.busy else ""


class Attention:
    """Keeps the window's title current, and notifies the user while the terminal is unfocused."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self.away = False
        self._write = write
        self._title = ""

    def show_state(self, chat: Conversation, *, again: bool = False) -> None:
        title = " · ".join(filter(None, [_state(chat), one_line(chat.state.title, 40), "Sluice"]))
        if again or title != self._title:
            self._title = title
            self._write(f"\x1b]2;{title}\x1b\\")

    def on_event(self, chat: Conversation, event: Event) -> None:
        match event:
            case ApprovalRequested():
                self._call(chat, WAITING)
            case Logged(entry=TurnEnd(stop_reason=reason)) if reason != "interrupted":
                self._call(chat, "Finished" if reason == "finished" else "Stopped")

    def _call(self, chat: Conversation, news: str) -> None:
        how = chat.runtime.settings.notify
        if not self.away or how == "off":
            return
        text = one_line(f"{news}: {chat.state.title}", 100).replace(";", ",")  # A semicolon would end the field.
        if how == "bell" or os.environ.get("TMUX"):  # tmux keeps notifications to itself, and passes on a bell.
            self._write("\a")
        elif os.environ.get("TERM", "").startswith(("foot", "rxvt")):
            self._write(f"\x1b]777;notify;Sluice;{text}\x1b\\")
        else:
            self._write(f"\x1b]9;Sluice. {text}\x1b\\")
