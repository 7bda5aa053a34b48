"""From what a wire has read to deltas for the screen and one finished message, in the same way for every wire."""

import json
import secrets
from collections.abc import Iterator

from sluice.providers.messages import AssistantMessage, Delta, Json, Reasoning, Replay, Request, Text, ToolCall, Waiting
from sluice.providers.small.recovery import Recovery
from sluice.providers.small.repetition import RepetitionGuard
from sluice.providers.small.thoughts import Thoughts
from sluice.providers.wire.base import MAX_CALLS, WRITING_CALL, Wire
from sluice.providers.wire.history import ID_CHARS, wire_name


def _storable(text: str) -> str:
    """Halves of surrogate pairs, which JSON allows, are joined or replaced."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _drained(pieces: list[str]) -> str:
    """All but half a surrogate pair at the end, which stays for its other half."""
    text = "".join(pieces)
    pieces.clear()
    if "\ud800" <= text[-1:] <= "\udbff":
        pieces.append(text[-1])
        text = text[:-1]
    return _storable(text)


def _meaning(arguments: str) -> object:
    try:
        return json.loads(arguments)
    except (ValueError, RecursionError):
        return arguments


class Reply:
    """A reply as it arrives, with `<think>` tags turned into reasoning, and calls written as text into calls."""

    def __init__(self, wire: Wire, request: Request) -> None:
        self._wire = wire
        schemas: dict[str, Json] = {name: {} for name in request.other_tools}
        schemas |= {tool.name: tool.schema for tool in request.tools}
        self._real_names = {sent: name for name in schemas if (sent := wire_name(name)) != name}
        self._schemas = schemas | {sent: schemas[name] for sent, name in self._real_names.items()}
        self._thoughts = Thoughts()
        self._recovery = Recovery(self._schemas)
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._written: list[tuple[str, str]] = []  # The calls that came as text: names and arguments.
        self._status = ""
        self._repetition = RepetitionGuard(wire.info.window)
        self._arguments_read = 0, 0  # Of the wire's calls: how many there were, and the pieces of the last.
        self.begun = False
        self.has_text = False

    @property
    def size(self) -> int:
        """The characters so far, with those of unfinished calls."""
        arguments = (piece for call in self._wire.calls for piece in call.pieces)
        return sum(map(len, (*self._text, *self._reasoning, self._recovery.held, *arguments)))

    def take(self, *, last: bool = False) -> Iterator[Delta]:
        """What has been read since the last time, as at most one delta of each kind."""
        wire = self._wire
        reasoning, text = _drained(wire.reasoning), _drained(wire.text)
        self.begun = self.begun or bool(reasoning.strip() or text.strip())
        self._repetition.feed(reasoning + text + self._new_arguments())
        if self._repetition.tripped and not last:
            wire.stop, wire.closed = "repeating", True
        thought, text = self._thoughts.feed(text, last=last)
        if self._thoughts.unopened:
            self._recast_text_as_reasoning()
        text = self._recovery.feed(text)
        if last:
            rest, self._written = self._recovery.finish()
            text += rest.rstrip() if self._written else rest
        if reasoning := reasoning + thought:
            self._reasoning.append(reasoning)
            yield Reasoning(reasoning)
        if last and not (self.has_text or text.strip() or self._written or wire.calls):
            self._written = self._calls_in_reasoning()
        if text:
            self._text.append(text)
            self.has_text = True
            yield Text(text)
        status = WRITING_CALL if self._recovery.holding else wire.status
        if status != self._status and not wire.stop and (wire.calls or self._recovery.holding or not self.begun):
            self._status = status
            yield Waiting(status)

    def _new_arguments(self) -> str:
        if not (calls := self._wire.calls):
            return ""
        start = self._arguments_read[1] if self._arguments_read[0] == len(calls) else 0
        self._arguments_read = len(calls), len(calls[-1].pieces)
        return "".join(calls[-1].pieces[start:])

    def _recast_text_as_reasoning(self) -> None:
        self._reasoning += [*self._text, self._recovery.held]
        self._text = []
        self._recovery = Recovery(self._schemas)
        self._thoughts.unopened = False

    def _calls_in_reasoning(self) -> list[tuple[str, str]]:
        """Some models forget to end their reasoning, so that a call is the last thing in it."""
        recovery = Recovery(self._schemas)
        recovery.feed("".join(self._reasoning))
        rest, calls = recovery.finish()
        return [] if rest.strip() else calls

    def _calls(self, used_ids: set[str]) -> Iterator[ToolCall]:
        made = [
            (call.id, call.name, "".join(call.pieces).strip() or "{}")
            for call in self._wire.calls
            if call.name or call.pieces
        ]
        native = [(name, _meaning(arguments)) for _, name, arguments in made] if self._written else []
        made += [
            ("", name, arguments) for name, arguments in self._written if (name, _meaning(arguments)) not in native
        ]
        for call_id, name, arguments in made[:MAX_CALLS]:
            if not call_id or call_id in used_ids or not call_id.isprintable():
                call_id = secrets.token_hex(ID_CHARS)[:ID_CHARS]
            used_ids.add(call_id)
            yield ToolCall(call_id, _storable(self._real_names.get(name, name)), _storable(arguments))

    def message(self, model: str, used_ids: set[str]) -> AssistantMessage:
        """Its calls get ids that are not in `used_ids`, and are added to it."""
        text = "".join(self._text)
        if self._wire.stop == "repeating":
            shortened = self._repetition.without_repeats
            return AssistantMessage(shortened(text), shortened("".join(self._reasoning)))
        if self._written:
            text = text.rstrip()
        return AssistantMessage(text, "".join(self._reasoning), tuple(self._calls(used_ids)), self._replay(model))

    def _replay(self, model: str) -> Replay | None:
        if not (kept := self._wire.replay()):
            return None
        return Replay(model, tuple(json.loads(_storable(json.dumps(kept, ensure_ascii=False)))))
