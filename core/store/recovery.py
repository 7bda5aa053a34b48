"""Closing a turn that was cut short, whether by Esc, an error or the death of the process."""

import contextlib
import json

from sluice.core.entries import Decision, Reply, Result, TurnEnd, User, UserShell
from sluice.core.store.log import REASONING, TEXT, USER_COMMAND, USER_OUTPUT, Log
from sluice.core.text import printable
from sluice.providers.messages import AssistantMessage, ToolCall

UNKNOWN = "Interrupted while it ran: outcome unknown. Check its effects before you run it again."
CUT_OFF = "Not run: your reply was cut off at the output limit. Make the call again, in smaller parts."
NOT_RUN = "Not run: the turn stopped before this call started."
OUTPUT_CHARS = 1000
_SUBJECTS = "command", "pattern", "path", "url"


def child_channel(call_id: str) -> str:
    """Holds the id of a sub-agent's log until its call has a result."""
    return f"child of {call_id}"


def end_turn(log: Log, end: TurnEnd) -> None:
    """Keep what was streaming, give every call a result, and store the end."""
    _answer_open_calls(log)
    partial = AssistantMessage(log.partial(TEXT), log.partial(REASONING))
    if partial.text or partial.reasoning:
        log.append(Reply(partial, log.state.model, "error" if end.stop_reason == "error" else "interrupted"))
    log.append(end)


def recover(log: Log, why: str = "Sluice stopped during this turn.") -> bool:
    """True if a turn was left open."""
    if command := log.partial(USER_COMMAND):
        log.append(UserShell(command, log.partial(USER_OUTPUT), None))
    if is_in_turn(log) or log.partial(TEXT) or log.partial(REASONING):
        end_turn(log, TurnEnd("interrupted", why))
        return True
    return False


def is_in_turn(log: Log) -> bool:
    last_end = log.last(TurnEnd)
    return any(log.forwards(User, Reply, after=last_end.seq if last_end else 0))


def _answer_open_calls(log: Log) -> None:
    if not (reply := log.last(Reply)):
        return
    answered = {item.entry.call_id for item in log.forwards(Result, after=reply.seq)}
    decisions = {item.entry.call_id: item.entry for item in log.forwards(Decision, after=reply.seq)}
    for call in reply.entry.message.calls:
        if call.id in answered:
            continue
        decision = decisions.get(call.id)
        if decision and decision.decision == "run":
            log.append(_cut_short(log, decision))
            log.discard(child_channel(call.id))
        else:
            why = CUT_OFF if reply.entry.stop == "length" else NOT_RUN
            log.append(Result(call.id, call.name, why, "not run", _subject(call)))


def _subject(call: ToolCall) -> str:
    """Its tool, which would know best, may not be loaded."""
    with contextlib.suppress(ValueError, AttributeError, RecursionError):
        arguments = json.loads(call.arguments)
        return next((each for each in map(arguments.get, _SUBJECTS) if isinstance(each, str)), "")
    return ""


def _cut_short(log: Log, call: Decision) -> Result:
    output = log.secrets.hide(printable(log.partial(call.call_id)))
    return Result(
        call.call_id,
        call.tool,
        f"{UNKNOWN} Its last output:\n{output[-OUTPUT_CHARS:]}" if output else UNKNOWN,
        "unknown",
        call.subject,
        whole=log.put_text(output) if output else "",
        protected=True,  # Only the gate knew whether the output came from a protected file.
        child=log.partial(child_channel(call.call_id)),
    )
