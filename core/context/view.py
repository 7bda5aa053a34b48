"""The model's view of a log. It is a pure function of the entries, so a restart gives the same bytes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from sluice.core.context import render
from sluice.core.context.budget import Budget, result_bytes
from sluice.core.context.cutting import entry_handle
from sluice.core.context.tokens import FRAME_TOKENS, Gauge, Scales, estimate, weigh
from sluice.core.entries import (
    Compaction,
    Decision,
    Entry,
    Epoch,
    Logged,
    Note,
    Reply,
    Result,
    Rewind,
    TurnEnd,
    User,
    UserShell,
)
from sluice.core.tools.schemas import total_tokens
from sluice.providers.messages import AssistantMessage, Json, Message, ToolCall, ToolMessage, UserMessage
from sluice.providers.outgoing import tools_in_prompt

NO_RESULT = "This call has no result."
_NO_RESULT_WEIGHT = weigh(ToolMessage("", NO_RESULT))
STEERING = 128  # Room for what the user adds to a request of full size.
Progress = Literal["live", "finished", "unfinished"]


class PromptPart(Struct):
    """One message. The parts of a step share a `seq`, and compaction never comes between them."""

    seq: int
    entry: Entry
    message: Message
    weight: int
    progress: Progress = "live"  # Of a request.
    ended_at: int = 0  # The end of a request's turn.
    entry_seq: int = 0  # The entry's own. A result has its step's `seq`.


def latest_summary(markers: Iterable[Logged[Compaction]]) -> Logged[Compaction] | None:
    """The latest summary or digest among `markers`, which are newest first."""
    return next((marker for marker in markers if marker.entry.kind != "microcompact"), None)


def _weigh_fixed(epoch: Epoch, is_prompted: bool) -> int:
    tools = sum(map(weigh, tools_in_prompt(epoch.tools))) if is_prompted else total_tokens(epoch.tools)
    return FRAME_TOKENS + estimate(epoch.system) + tools


class View:
    """The messages of the next request, and their size. A weight is an estimate; the gauge turns it into tokens."""

    def __init__(
        self,
        epoch: Logged[Epoch],
        scales: Scales | None,
        *,
        is_prompted: bool,
        markers: Sequence[Logged[Compaction]] = (),
        entries: Iterable[Logged[Entry]] = (),
        changed: int = 0,
    ) -> None:
        """`markers` are newest first. `changed` is the last entry that altered the prompt instead of adding to it."""
        self.epoch = epoch
        self.is_prompted = is_prompted
        self.changed = changed
        self.summary = latest_summary(markers)
        self.through = self.summary.entry.through if self.summary else 0  # The last entry that the summary covers.
        self.seq = self.through  # The last entry that was added.
        self.parts: list[PromptPart] = []

        self.fixed = _weigh_fixed(epoch.entry, is_prompted)  # The weight of the system prompt and the tools.
        self.weight = self.fixed
        self.gauge = Gauge(scales)
        self.doubted: list[int] = []  # The server's last two counts, if they were too low to be of the whole prompt.
        self._only_grows = True  # Not with reasoning or images, which servers leave out as they see fit.

        self.open_requests: list[PromptPart] = []  # Since the last turn that finished.
        self.cut_requests: list[int] = []
        self.notes: dict[str, str] = {}  # The latest on each topic.
        self._unsent: PromptPart | None = None  # The user's request, until a reply or the end of the turn follows it.
        self._ended_unanswered = False  # The last turn ended on a message of the user's.
        self._in_turn = False  # There has been a reply since a turn last ended.
        self._overtaken: list[tuple[Entry, Message]] = []
        self._epoch_is_unused = False  # No request has been made in it yet.

        self.calls: tuple[ToolCall, ...] = ()  # Of the last reply.
        self.unread_from = 0  # The model has not read this step or any later one.
        self._caller = ""  # The model that made the last reply.
        self._unanswered: dict[str, list[PromptPart]] = {}  # By call id, which a model may use twice in one reply.
        self._edited: dict[str, Json] = {}  # By call id: the arguments that the user gave instead.
        self._result_bytes = result_bytes(epoch.entry.window)
        self.cleared_through = max((marker.entry.through for marker in markers), default=0)
        entries = list(entries)
        old = (item for item in entries if item.seq <= self.cleared_through)
        topics = {item.entry.topic: item.seq for item in old if isinstance(item.entry, Result) and item.entry.topic}
        self._never_cleared = set(topics.values())  # The latest result on each topic.

        self._markers = markers
        self._entries: list[Logged[Entry]] = []
        if self.summary:
            self._insert(self.through, self.summary.entry, render.summary(self.summary.entry))
        self.gauge.assume(self.weight)
        for item in entries:
            self.add(item)

    def after(self, marker: Compaction) -> View:
        """What the view would be after this compaction."""
        markers = [Logged(self.seq + 1, 0, marker), *self._markers]
        entries = self._entries
        if marker.kind != "microcompact":
            entries = [item for item in entries if item.seq > marker.through or item.seq in marker.kept]
        return View(
            self.epoch,
            self.gauge.scales,
            is_prompted=self.is_prompted,
            markers=markers,
            entries=entries,
            changed=self.seq + 1,
        )

    @property
    def tokens(self) -> int:
        return self.gauge.count(self.weight)

    @property
    def history_weight(self) -> int:
        return self.weight - self.fixed

    @property
    def messages(self) -> tuple[Message, ...]:
        return tuple(map(attrgetter("message"), self.parts))

    @property
    def live_requests(self) -> list[PromptPart]:
        """The latest open request, and those before it that fit: this turn's, and short ones that were stopped."""
        kept: list[PromptPart] = []
        allowance, total = self.epoch.entry.allowance, 0
        for request in reversed(self.open_requests):
            room = allowance + STEERING if request.progress == "live" else allowance // 4
            if not kept or total + request.weight <= room:
                kept.insert(0, request)
                total += request.weight
        return kept

    def budget(self, window: int, max_output: int | None) -> Budget:
        live = sum(request.weight for request in self.live_requests)
        return Budget(window, round(self.fixed * self.gauge.scale), round(live * self.gauge.cautious), max_output)

    def add(self, item: Logged[Entry]) -> None:
        seq, entry = item.seq, item.entry
        self.seq = max(self.seq, seq)
        match entry:  # The commonest kinds come first, as a long log has many thousands of them.
            case Reply():
                self._add_reply(seq, entry)
                self._add_overtaken(seq)
            case Result():
                self._add_result(seq, entry)
            case Decision():
                if entry.arguments is None:
                    return
                self._edited[entry.call_id] = entry.arguments
            case User():
                self._add_request(seq, entry)
            case TurnEnd():
                self._end_turn(seq, finished=entry.stop_reason == "finished")
                self._add_overtaken(seq)
            case UserShell() if self._awaits_reply:
                self._overtaken.append((entry, render.shell(self._handle(seq), entry, self._result_bytes)))
            case UserShell():
                self._insert(seq, entry, render.shell(self._handle(seq), entry, self._result_bytes))
            case Note(topic="files") if self._awaits_reply:
                self._overtaken.append((entry, render.note(entry.text)))
            case Note():
                self._add_note(seq, entry, entry.text, is_retold=entry.topic not in self.notes)
                self.notes[entry.topic] = entry.text
            case Rewind() if entry.summary:
                self._add_note(seq, entry, entry.summary)
            case Epoch():
                self._epoch_is_unused = True
            case _:
                return
        self._entries.append(item)

    def _handle(self, seq: int) -> str:
        """Where the rest of a cut entry can be read. Without tools it cannot."""
        return entry_handle(seq) if self.epoch.entry.tools else ""

    def _insert(self, seq: int, entry: Entry, message: Message, at: int | None = None) -> PromptPart:
        if self._ended_unanswered and isinstance(message, UserMessage):
            # Wires join the user's messages that follow one another, which would alter one that was sent.
            self._insert(seq, Reply(AssistantMessage()), AssistantMessage())
        part = PromptPart(seq, entry, message, weigh(message), entry_seq=seq)
        self.parts.insert(len(self.parts) if at is None else at, part)
        self.weight += part.weight
        self._ended_unanswered = False
        if message.reasoning if isinstance(message, AssistantMessage) else message.images:
            self._only_grows = False
        return part

    @property
    def _awaits_reply(self) -> bool:
        """Whether a request may be under way: the user has spoken, or every call of the last reply has its result."""
        return bool(self._unsent or (self._in_turn and self.calls and not any(self._unanswered.values())))

    def _add_overtaken(self, seq: int) -> None:
        """The user's commands and reverts during a reply follow it, since the model had not seen them."""
        for entry, message in self._overtaken:
            self._insert(seq, entry, message)
        self._overtaken = []

    def _add_request(self, seq: int, request: User) -> None:
        message, was_cut = render.request(self._handle(seq), request, self.epoch.entry.allowance)
        self._unsent = self._insert(seq, request, message)
        self.open_requests.append(self._unsent)
        if was_cut:
            self.cut_requests.append(seq)

    def _add_note(self, seq: int, entry: Entry, text: str, *, is_retold: bool = False) -> None:
        """Small models answer what they read last, so a note goes before what has not been sent, if it can."""
        if self._unsent and self._unsent is self.parts[-1]:
            self._insert(self._unsent.seq, entry, render.note(text), at=-1)
        elif is_retold and self.summary and self._epoch_is_unused:  # The summary swallowed it, so it follows that.
            self._insert(self.through, entry, render.note(text), at=1)
        else:
            self._insert(seq, entry, render.note(text))

    def _add_reply(self, seq: int, reply: Reply) -> None:
        if self.open_requests and not self._in_turn and (last := self.open_requests[-1]).ended_at:  # It is retried.
            last.progress, last.ended_at = "live", 0
        same_prefix, counted = seq > self.changed, reply.usage.input
        if same_prefix and counted:
            is_credible = self.gauge.observe(self.weight, counted, only_grows=self._only_grows)
            self.doubted = [] if is_credible else [*self.doubted[-1:], counted]
        self.gauge.assume(self.weight)
        # Signed thinking is bound to the prompt that it followed.
        message = reply.message if same_prefix else replace(reply.message, replay=None)
        if seq <= self.cleared_through:
            message = render.without_long_arguments(message)
        self._unsent, self._epoch_is_unused, self.calls = None, False, message.calls
        self.unread_from = seq if message.calls else seq + 1
        self._caller, self._in_turn = reply.model, True
        if message.text.strip() or message.calls or self._user_spoke_last():
            self._insert(seq, reply, message)
        # Each call has its place at once, so results are paired and in order whenever they come, if ever.
        self._unanswered = {}
        for call in message.calls:
            unknown = Result(call.id, call.name, "", "unknown")
            place = PromptPart(seq, unknown, ToolMessage(call.id, NO_RESULT, is_error=True), _NO_RESULT_WEIGHT)
            self.parts.append(place)
            self.weight += place.weight
            self._unanswered.setdefault(call.id, []).append(place)

    def _add_result(self, seq: int, result: Result) -> None:
        if not (places := self._unanswered.get(result.call_id)):
            return
        part, epoch = places.pop(0), self.epoch.entry
        if result.recalled and self._caller != epoch.model:  # It may be local-only, and this one remote.
            result = replace(result, text=render.RECALLED_FOR_ANOTHER)
        edited = self._edited.pop(result.call_id, None)
        message = render.result(seq, result, edited, self._result_bytes, epoch.allowance)
        if message.images:
            self._only_grows = False
        if seq <= self.cleared_through and seq not in self._never_cleared:
            message = render.cleared(seq, message, edited)
        weight = weigh(message)
        self.weight += weight - part.weight
        part.entry, part.entry_seq, part.message, part.weight = result, seq, message, weight

    def _user_spoke_last(self) -> bool:
        return bool(self.parts) and isinstance(self.parts[-1].message, UserMessage)

    def _end_turn(self, seq: int, *, finished: bool) -> None:
        self._unsent, self._epoch_is_unused, self._in_turn = None, False, False
        self._ended_unanswered = not finished and self._user_spoke_last()
        for request in self.open_requests:
            request.ended_at = request.ended_at or seq
            request.progress = "finished" if finished and request.progress == "live" else "unfinished"
        if finished:
            self.open_requests = []
