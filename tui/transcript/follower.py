"""Keeps a feed current from a conversation's events."""

from collections.abc import Callable
from itertools import count
from typing import TypeVar

from sluice.core.api import Conversation
from sluice.core.entries import Decision, Entry, Logged, Reply, Result, Rewind, TurnEnd, User, UserShell
from sluice.core.frontend import END, REASONING, TEXT
from sluice.core.protocol import (
    ApprovalRequested,
    ApprovalResolved,
    CallOutput,
    CallStarted,
    Event,
    FromAgent,
    StateChanged,
    TurnStarted,
)
from sluice.providers.messages import Reasoning, Retrying, Text
from sluice.tui.drawing.frames import FRAME_SECONDS, SLOW_FRAME_SECONDS
from sluice.tui.results import USER_SHELL
from sluice.tui.transcript.calls import CallItem, Command
from sluice.tui.transcript.feed import Feed, items_of
from sluice.tui.transcript.items import AnswerItem, Item, Remark, Streamed, Thought

T = TypeVar("T", bound=Item)
STREAMED = Thought, AnswerItem  # They come first among the live items, in this order.


def _may_wait(event: Event) -> float:
    """How long after the last frame it is drawn, in seconds. A question to the user and an answer never wait."""
    if isinstance(event, Text | Reasoning):
        return FRAME_SECONDS
    is_answer = isinstance(event, Logged) and isinstance(event.entry, Reply) and not event.entry.message.calls
    return 0 if is_answer or isinstance(event, ApprovalRequested) else SLOW_FRAME_SECONDS


class Follower:
    """Applies a conversation's events to a feed of its own log, or of a sub-agent's."""

    def __init__(self, feed: Feed, conversation: Conversation, changed: Callable[[float], None]) -> None:
        """`changed` is told for how many seconds the change may wait, as more may follow."""
        self.conversation = conversation
        self._feed = feed
        self._log = feed.log
        self._changed = changed
        self._places = count(len(STREAMED))
        if conversation.busy:
            self._catch_up()
        self.stop = conversation.subscribe(self._on_event)

    @property
    def timing(self) -> bool:
        """Whether an elapsed time is on show. No clock runs while the user is the one who is waited for."""
        return bool(self._find(CallItem)) and not self.conversation.cards.waiting

    def _catch_up(self) -> None:
        """Rebuild the live items of a turn that began before it was watched."""
        last = next(self._log.backwards(User, Reply, TurnEnd), None)
        if last and isinstance(reply := last.entry, Reply):
            answered = {logged.entry.call_id for logged in self._log.forwards(Result, after=last.seq)}
            for call in reply.message.calls:
                if call.id not in answered:
                    arguments = self._feed.details.arguments(call.id, call.name, last.seq + 1)
                    running = self._add(CallItem(self._feed.details, call.id, call.name, "", arguments))
                    running.add(self._log.partial(call.id))
            for decision in self._log.forwards(Decision, after=last.seq):
                self._logged(decision)
        for channel, kind in (REASONING, Reasoning), (TEXT, Text):
            if text := self._log.partial(channel):
                self._apply(kind(text))
        self._note_cards()

    def _on_event(self, event: Event) -> None:
        if isinstance(event, ApprovalRequested | ApprovalResolved):
            self._note_cards()
        elif isinstance(event, StateChanged):
            if not self.conversation.busy:
                self._drop(CallItem, Command)
        else:
            speaker = self.conversation.id
            while speaker != self._log.id and isinstance(event, FromAgent):
                speaker, event = event.log_id, event.event
            if speaker != self._log.id:
                return
            self._apply(event)
        self._changed(_may_wait(event) if self.conversation.busy else 0)

    def _apply(self, event: Event) -> None:
        match event:
            case Text(text=text):
                self._streamed(AnswerItem).add(text)
            case Reasoning(text=text):
                self._streamed(Thought).add(text)
            case CallOutput() if running := self._call(event.call_id) or self._find(Command):
                running.add(event.text)
            case FromAgent() if call := self._call(event.call_id):
                call.on_event(event)
            case Logged():
                self._logged(event)
            case CallStarted(tool=tool) if tool == USER_SHELL:
                self._add(Command(event.subject))
            case CallStarted():
                if expected := self._call(event.call_id):
                    self._feed.live.remove(expected)
                self._add(CallItem(self._feed.details, event.call_id, event.tool, event.subject, event.arguments))
            case TurnStarted():
                self._drop(Streamed, Remark)
            case Retrying():
                self._drop(Streamed)

    def _logged(self, logged: Logged[Entry]) -> None:
        items = items_of(self._feed.details, logged)
        match entry := logged.entry:
            case Reply():
                items = [self._settled(item) for item in items]
                self._drop(Streamed)
            case Decision() if call := self._call(entry.call_id):
                call.decide(entry)
            case Result() if call := self._call(entry.call_id):
                items = [call.settle(logged.seq, entry)]
            case UserShell() if command := self._find(Command):
                items = [command.settle(entry)]
            case Rewind():
                self._log.reload()
                self._feed.rewind(entry.to)
            case TurnEnd():
                self._drop(CallItem)
                self._drop(Streamed)
            case User():
                self._drop(Remark)
        self._feed.append(logged.seq, items)

    def _settled(self, final: Item) -> Item:
        """The streamed item that `final` stands for, if there is one, so that its layout and place are kept."""
        streamed = self._find(type(final))
        if not isinstance(streamed, Streamed):
            return final
        streamed.settle(final.source)
        if isinstance(streamed, AnswerItem) and isinstance(final, AnswerItem):
            streamed.stop = final.stop
        return streamed

    def _streamed(self, kind: type[Thought | AnswerItem]) -> Streamed:
        if not (item := self._find(kind)):
            item = self._add(kind(streaming=True), STREAMED.index(kind))
        if thought := self._find(Thought):
            thought.set_thinking(thought is item)
        return item

    def _note_cards(self) -> None:
        asking = {card.call_id: card.title for card in self.conversation.cards.waiting}
        for call in self._feed.live:
            if isinstance(call, CallItem):
                call.set_asking(asking)

    def _add(self, item: T, place: int | None = None) -> T:
        item.key = END, next(self._places) if place is None else place
        self._feed.add_live(item)
        return item

    def _find(self, kind: type[T]) -> T | None:
        for item in self._feed.live:
            if isinstance(item, kind):
                return item
        return None

    def _call(self, call_id: str) -> CallItem | None:
        return next((item for item in self._feed.live if isinstance(item, CallItem) and item.call_id == call_id), None)

    def _drop(self, *kinds: type[Item]) -> None:
        self._feed.live = [item for item in self._feed.live if not isinstance(item, kinds)]
