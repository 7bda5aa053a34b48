"""History, mended so that any service takes it. What a longer history repeats comes out the same."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from sluice.providers import lazy
from sluice.providers.dialect import Dialect
from sluice.providers.messages import AssistantMessage, Json, Message, ToolCall, ToolMessage, UserMessage, images_in

NO_RESULT = "This call was interrupted, and its outcome is unknown."
NO_OUTPUT = "(no output)"
NO_IMAGE = "[An image is left out: this model takes only text.]"
OLD_IMAGE = "[An image is left out: this model takes only the latest few.]"
NO_REPLY = AssistantMessage("(no reply)")
GO_ON = UserMessage("Continue.")
ID_CHARS = 9  # Nine letters and digits are the only kind of id that Mistral's templates take.
MAX_NAME_CHARS = 64

_PORTABLE_NAME = lazy.regex(r"[A-Za-z_][A-Za-z0-9_-]*")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:ID_CHARS]


def wire_name(name: str) -> str:
    """A tool's name in a form that every service takes."""
    if len(name) <= MAX_NAME_CHARS and _PORTABLE_NAME.fullmatch(name):
        return name
    suffix = f"_{_digest(name)}"
    return re.sub(r"[^A-Za-z0-9_-]|^(?![A-Za-z_])", "_", name)[: MAX_NAME_CHARS - len(suffix)] + suffix


def _valid(arguments: str) -> str:
    try:
        return arguments if isinstance(msgspec.json.decode(arguments), dict) else "{}"
    except (ValueError, RecursionError, msgspec.DecodeError):
        return "{}"


class Pairing:
    """Follows each call at once by exactly one result. A result that answers nothing is dropped.

    It goes on from the history that it was last given, and starts afresh if the next one does not begin with that.
    """

    def __init__(self) -> None:
        self._start("")

    def _start(self, call_ids: str) -> None:
        self._acceptable = re.compile(call_ids)
        self._given: tuple[Message, ...] = ()
        self._paired: list[Message] = []
        self._waiting: dict[str, list[tuple[int, str]]] = {}  # By a call's stored id: its result's place, its new id.
        self._taken: set[str] = set()

    @property
    def stored_ids(self) -> Iterable[str]:
        """Of the calls in that history."""
        return self._waiting.keys()

    def of(self, messages: tuple[Message, ...], call_ids: str) -> list[Message]:
        """`call_ids` is a pattern for the ids that the service takes."""
        if call_ids != self._acceptable.pattern or messages[: len(self._given)] != self._given:
            self._start(call_ids)
        for message in messages[len(self._given) :]:
            if isinstance(message, ToolMessage):
                self._add_result(message)
            elif isinstance(message, AssistantMessage) and message.calls:
                self._add_calls(message)
            else:
                self._paired.append(message)
        self._given = messages
        return self._paired.copy()

    def _add_calls(self, message: AssistantMessage) -> None:
        calls = []
        slots = defaultdict[str, list[tuple[int, str]]](list)
        for place, call in enumerate(message.calls, len(self._paired) + 1):
            call_id = call.id
            if call_id in self._taken or not self._acceptable.fullmatch(call_id):
                call_id = _digest(f"{len(self._taken)} {call.id}")
            self._taken.add(call_id)
            slots[call.id].append((place, call_id))
            calls.append(ToolCall(call_id, wire_name(call.name), _valid(call.arguments)))
        self._waiting |= slots
        self._paired.append(replace(message, calls=tuple(calls)))
        self._paired += (ToolMessage(call.id, NO_RESULT, is_error=True) for call in calls)

    def _add_result(self, message: ToolMessage) -> None:
        if places := self._waiting.get(message.call_id):
            place, call_id = places.pop(0)
            text = message.text if message.text.strip() else NO_OUTPUT
            self._paired[place] = replace(message, call_id=call_id, text=text)


def _newest_images(messages: Sequence[Message], count: int, note: str) -> Iterator[Message]:
    """The messages with only their last `count` images, and a note in place of the others."""
    excess = len(images_in(messages)) - count
    for message in messages:
        if excess > 0 and not isinstance(message, AssistantMessage) and message.images:
            yield replace(message, text=f"{message.text}\n{note}".lstrip(), images=message.images[excess:])
            excess -= len(message.images)
        else:
            yield message


def repaired(messages: Sequence[Message], dialect: Dialect, pairing: Pairing) -> list[Message]:
    """The history with no more images than the model takes, and exactly one result for each call."""
    kept: Iterable[Message] = messages
    if (dialect.max_images or not dialect.images) and images_in(messages):
        count, note = (dialect.max_images or 0, OLD_IMAGE) if dialect.images else (0, NO_IMAGE)
        kept = _newest_images(messages, count, note)
    return pairing.of(tuple(kept), dialect.call_ids)


def images_after_results(messages: Iterable[Message]) -> Iterator[Message]:
    """The history with each result's images in a message of their own, for wires whose results are only text."""
    moved: list[Message] = []
    for message in messages:
        if isinstance(message, ToolMessage):
            if message.images:
                moved.append(UserMessage(f"The images from call {message.call_id}:", message.images))
        elif moved:
            yield from moved
            moved = []
        yield message
    yield from moved


class Alternation:
    """The user speaks first and last, and neither side twice in a row, as strict templates demand.

    Like `Pairing`, it goes on from the history that it was last given.
    """

    def __init__(self) -> None:
        self._start(user_after_tool=True)

    def _start(self, user_after_tool: bool) -> None:
        self._user_after_tool = user_after_tool
        self._given: tuple[Message, ...] = ()
        self._turns: list[Message] = []
        self._said: list[UserMessage] = []  # Since the model last spoke.

    def of(self, messages: tuple[Message, ...], dialect: Dialect) -> tuple[Message, ...]:
        if dialect.user_after_tool != self._user_after_tool or messages[: len(self._given)] != self._given:
            self._start(dialect.user_after_tool)
        for message in messages[len(self._given) :]:
            if isinstance(message, ToolMessage):
                self._turns.append(message)
            elif isinstance(message, AssistantMessage):
                self._turns += *self._user_turn(), message if message.calls or message.text.strip() else NO_REPLY
                self._said = []
            elif message.text.strip() or message.images:
                self._said.append(message)
        self._given = messages
        return (*self._turns, *self._user_turn())

    def _user_turn(self) -> list[Message]:
        """What must come before the model speaks again."""
        after_result = bool(self._turns) and isinstance(self._turns[-1], ToolMessage)
        if not self._said:
            return [] if after_result else [GO_ON]
        text = "\n\n".join(part.text for part in self._said if part.text)
        joined = UserMessage(text, tuple(images_in(self._said)))
        return [NO_REPLY, joined] if after_result and not self._user_after_tool else [joined]


def interleaved(message: AssistantMessage) -> Iterator[tuple[Json, str | ToolCall | None]]:
    """The message's parts in the order that they came, each with what its `Replay` kept about it.

    A replay holds signed reasoning whole. For text and calls, which the message holds, it has only a stand-in.
    """
    items: Sequence[Json] = message.replay.items if message.replay else ()
    texts_left = sum(item.get("part") == "text" for item in items)
    calls, at = iter(message.calls), 0
    for item in items:
        if item.get("part") == "text":
            texts_left -= 1
            end = at + item["length"] if texts_left else len(message.text)
            text = message.text[at:end]
            at += len(text)
            if text.strip():
                yield item, text
        elif item.get("part") != "call":
            yield item, None
        elif call := next(calls, None):
            yield item, call
    if message.text[at:].strip():
        yield {}, message.text[at:]
    yield from (({}, call) for call in calls)
