"""The announcement line. A polite one replaces the last; assertive ones stay until the user has acted after them."""

import re
import time

from textual.strip import Strip

from sluice.core.entries import Logged, TurnEnd
from sluice.core.frontend import describe_stop
from sluice.core.protocol import Announcement, Event
from sluice.providers.messages import Retrying
from sluice.tui.drawing.figures import clamp
from sluice.tui.drawing.pen import Pen
from sluice.tui.widgets.panel import Panel

SEEN_SECONDS = 0.5
MAX_ALERTS = 3
POLITE_ROWS = 3
ALERT = "! ", "error bold"


class Notices(Panel):
    """The panel that shows announcements."""

    def __init__(self) -> None:
        super().__init__()
        self.hint = ""  # Until the next key.
        self._polite = ""
        self._rows = 0  # That the polite announcement had in the last frame.
        self._retry = ""  # The last announcement of a retry, which is stale once the turn has gone on.
        self._shortened: dict[str, str] = {}
        self._alerts: dict[str, float] = {}  # With the time at which each came.

    def on_announcement(self, said: Announcement) -> None:
        if said.of_card:
            return  # The card itself says it.
        if said.assertive:
            self._alerts.pop(said.text, None)
            self._alerts[said.text] = time.monotonic()
        else:
            self._polite = said.text
        self.changed()

    def follow(self, event: Event, last: Announcement) -> None:
        """The transcript and the activity line tell of a stop or a retry in full, so here it gets one sentence."""
        stopped = isinstance(event, Logged) and isinstance(event.entry, TurnEnd) and describe_stop(event.entry)
        if stopped or isinstance(event, Retrying):
            self._shortened = {last.text: re.split(r"(?<=\.) ", last.text)[0]}
            self._retry = "" if stopped else last.text
        elif isinstance(event, Logged) and self._polite == self._retry:
            self._polite = ""

    def acknowledge(self) -> None:
        """Clear what the user has seen. An alert that came only just now cannot have been read, so it stays."""
        self._polite, self._rows = "", 0
        self._alerts = {text: at for text, at in self._alerts.items() if time.monotonic() - at < SEEN_SECONDS}

    def draw(self, pen: Pen, limit: int, *, steady: bool, busy: bool) -> None:
        """So that the transcript does not jump, `steady` keeps a line with nothing to say, and all while `busy`."""
        said, *alerts = (self._shortened.get(text, text) for text in (self._polite, *self._alerts))
        room = clamp(limit - 1 - len(alerts), 1, POLITE_ROWS)
        polite = pen.paragraph(f"{said} {self.hint}".strip(), "muted", limit=room)
        if steady and busy and polite:
            polite[:0] = [pen.line()] * (min(self._rows, room) - len(polite))
        self._rows = len(polite)
        self.lines = _alert_lines(pen, alerts, limit - len(polite)) + polite or [pen.line()] * steady


def _alert_lines(pen: Pen, alerts: list[str], room: int) -> list[Strip]:
    """The latest alerts, which share the room, under a line that counts the others."""
    all_fit = len(alerts) <= min(room, MAX_ALERTS)
    shown = alerts if all_fit else alerts[-clamp(room - 1, 1, MAX_ALERTS) :]
    lines = []
    if earlier := len(alerts) - len(shown):
        lines.append(pen.line(ALERT, (f"{earlier} earlier: /announcements lists them", "error")))
    for index, text in enumerate(shown):
        rows = max(1, (room - len(lines)) // (len(shown) - index))
        lines += pen.paragraph(text, "error", ALERT, rows)[:1] + pen.paragraph(text, "error", limit=rows)[1:]
    return lines
