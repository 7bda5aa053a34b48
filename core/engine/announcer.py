"""What is said aloud, in the same words by every frontend."""

import asyncio
from collections import deque
from collections.abc import Callable

from msgspec.structs import replace

from sluice.core.entries import Compaction, Decision, Entry, Logged, TurnEnd
from sluice.core.protocol import Announcement, ApprovalRequested, Event, innermost
from sluice.core.signals import Signal
from sluice.core.text import one_line, printable
from sluice.core.wording import describe_asker, describe_compaction, describe_stop
from sluice.providers.messages import Retrying
from sluice.providers.secrets import redact

BURST_SECONDS = 0.3
BURST_SHOWN = 3


def _of_entry(entry: Entry, headless: bool) -> Announcement | None:
    match entry:
        case Decision():
            call = f"{entry.tool} {one_line(entry.subject, 60)}".strip()
            if entry.decision == "run":
                return Announcement(f"Auto-accepted {call}") if entry.by == "auto-accept" else None
            verb = "Denied" if entry.decision == "deny" else "Refused"
            return Announcement(f"{verb} {call}: {entry.reason}", assertive=entry.by != "user")
        case Compaction():
            return Announcement(describe_compaction(entry))
        case TurnEnd() if entry.stop_reason != "finished":
            return Announcement(describe_stop(entry, headless=headless), assertive=entry.stop_reason != "interrupted")
    return None


def _of_event(event: Event, headless: bool) -> Announcement | None:
    match event:
        case Announcement():
            return event
        case Logged():
            return _of_entry(event.entry, headless)
        case ApprovalRequested(card=card):
            text = f"{describe_asker(card)}: {one_line(card.title, 60)}. {card.reason}"
            return Announcement(text, assertive=True, of_card=True)
        case Retrying():
            return Announcement(
                f"{event.reason.rstrip('.')}. Retrying in {event.seconds:.0f} s "
                f"(attempt {event.attempt} of {event.attempts})."
            )
    return None


class Announcer(Signal[Announcement]):
    """Turns the events of all conversations into the announcements that the user sees or hears.

    The first of a burst is said at once and the rest together after it. Assertive ones never wait.
    """

    def __init__(self, on_error: Callable[[Exception], None], *, headless: bool = False) -> None:
        """`headless` if there are no slash commands to point to."""
        super().__init__(on_error)
        self.history: deque[Announcement] = deque(maxlen=1000)
        self.unheard: deque[Announcement] = deque(maxlen=1000)  # What was said while nobody listened.
        self._headless = headless
        self._burst: list[str] = []
        self._timer: asyncio.TimerHandle | None = None

    def on_event(self, event: Event, prefix: str = "") -> None:
        """`prefix` names a conversation that is not the one on screen."""
        agent, event = innermost(event)
        end = event.entry if isinstance(event, Logged) and isinstance(event.entry, TurnEnd) else None
        if end and agent:
            return  # Whoever spawned the agent says how it ended.
        if end and prefix and end.stop_reason == "finished":
            self.say(f"{prefix}The reply is ready.")
        elif announcement := _of_event(event, self._headless):
            speaker = f"{agent}: " if agent else ""
            text = prefix + speaker + announcement.text
            self._announce(Announcement(text, announcement.assertive, announcement.of_card and not prefix))

    def emit(self, value: Announcement) -> None:
        if not self._listeners:
            self.unheard.append(value)
        super().emit(value)

    def repeat_unheard(self) -> None:
        """A frontend calls it once it can show announcements."""
        for _ in range(len(self.unheard)):
            self.emit(self.unheard.popleft())

    def say(self, text: str, *, assertive: bool = False) -> None:
        self._announce(Announcement(text, assertive))

    def _announce(self, announcement: Announcement) -> None:
        announcement = replace(announcement, text=printable(redact(announcement.text)))
        self.history.append(announcement)
        if announcement.assertive:
            self.flush()
        elif self._timer:
            self._burst.append(announcement.text)
            return
        else:
            self._timer = asyncio.get_running_loop().call_later(BURST_SECONDS, self.flush)
        self.emit(announcement)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        burst, self._burst, self._timer = self._burst, [], None
        if burst:
            if len(burst) > BURST_SHOWN and not self._headless:
                burst = [*burst[-BURST_SHOWN:], f"and {len(burst) - BURST_SHOWN} more (/announcements)"]
            self.emit(Announcement(" · ".join(burst)))
