"""A conversation as labelled lines, each printed once."""

import re
from collections.abc import Callable

from sluice.core.api import Conversation
from sluice.core.entries import Compaction, Entry, Logged, Reply, Result, TurnEnd, User, UserShell
from sluice.core.frontend import describe_compaction, describe_stop
from sluice.core.protocol import Card, Event, FromAgent
from sluice.core.text import one_line
from sluice.providers.messages import Reasoning, Retrying, Text, Waiting
from sluice.tui.console import labelled

LONGEST_WAIT = 400  # Characters, for text that never ends a sentence.
OUTPUT_LINES, OUTPUT_CHARS = 40, 8000
# Up to the last end of a sentence. A dot after a digit or in "e.g." is none.
_SENTENCES = re.compile(r".*(?:\n|(?<=[^\d\s][.!?])(?<!\.\w\.) |[。！？])", re.DOTALL)


def _tool_line(result: Result, label: str = "Tool") -> str:
    outcome = result.summary or (one_line(result.text, 160) if result.is_error else "")
    call = f"{result.tool} {one_line(result.subject)}".strip()
    return labelled(label, f"{call}: {', '.join(filter(None, [result.outcome, outcome]))}")


def introduce(chat: Conversation) -> str:
    state = chat.state
    sentences = [
        f"Conversation: {one_line(state.title) or 'new'}.",
        f"Model {state.model or 'not chosen'}.",
        f"Auto-accept {'on' if state.auto_accept else 'off'}.",
    ]
    return " ".join([*sentences, "Plan mode on."] if state.plan else sentences)


def tell_card(card: Card, waiting: int) -> str:
    label = f"Approval from {card.agent}" if card.agent else "Approval"
    if waiting > 1:
        label += f", 1 of {waiting}"
    body = "" if card.title.endswith(f" {card.body}") else card.body  # A command is said once.
    advice = " /auto lets reads like this run unasked." if card.auto_accept_helps else ""
    options = [f"{number}. {option.label}" for number, option in enumerate(card.options, 1)]
    return "\n".join([labelled(label, f"{card.title}\n{body}"), labelled("Why", card.reason + advice), *options])


def retell(entry: Entry) -> str:
    """A stored entry, for a conversation that is resumed or read."""
    match entry:
        case User():
            return labelled("You", "\n".join([entry.text, *(f"Attached {each.name}" for each in entry.attachments)]))
        case UserShell():
            return labelled("You ran", f"{entry.command}\n{_last_lines(entry.output)}")
        case Reply() if entry.message.text:
            return labelled("Sluice" if entry.stop == "finished" else f"Sluice ({entry.stop})", entry.message.text)
        case Result():
            return _tool_line(entry)
        case Compaction():
            return labelled("Notice", describe_compaction(entry))
        case TurnEnd() if entry.stop_reason != "finished":
            return labelled("Notice", describe_stop(entry))
    return ""


def _last_lines(output: str) -> str:
    lines = output[-OUTPUT_CHARS:].splitlines()
    if len(lines) > OUTPUT_LINES or len(output) > OUTPUT_CHARS:
        lines = ["(Only the end. /details has all of it.)", *lines[-OUTPUT_LINES:]]
    return "\n".join(lines)


class Narrator:
    """What the announcer says (denials, stops, compactions) is left to the announcer."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._unsaid = ""
        self._replying = self._in_code = False
        self._status = ""

    def hear(self, event: Event) -> None:
        match event.entry if isinstance(event, Logged) else event:
            case Text(text=text):
                self._unsaid += text
                self._say_sentences()
            case Reasoning():
                self._set_status("Thinking")
            case Waiting(status=status):
                self._set_status(status)
            case Retrying():
                self._unsaid = ""
                if self._replying:
                    self._write("Notice: That part of the reply is withdrawn.")
                self._end_reply()
            case User(attachments=attachments) if attachments:
                self._write(labelled("Attached", ", ".join(each.name for each in attachments)))
            case Reply():
                self._end_reply()
            case Result(outcome=outcome) as result if outcome != "denied":
                self._write(_tool_line(result))
            case UserShell() as ran:
                ending = "stopped" if ran.status is None else f"exit status {ran.status}"
                self._write(labelled("Output", f"{ending}\n{_last_lines(ran.output)}"))
            case TurnEnd(stop_reason=reason):
                self._end_reply()
                if reason == "finished":
                    self._write("Ready.")
            case FromAgent(agent=agent, event=Logged(entry=Result() as result)) if result.outcome != "denied":
                self._write(_tool_line(result, f"Tool of {one_line(agent)}"))

    def _set_status(self, status: str) -> None:
        if (kind := re.sub(r"\d", "", status)) != self._status and status:  # A counter is not read out at every step.
            self._status = kind
            self._write(labelled("Status", status))

    def _say_sentences(self) -> None:
        if self._in_code or "```" in self._unsaid:
            end = self._unsaid.rfind("\n") + 1  # Code is said by the line.
        else:
            end = found.end() if (found := _SENTENCES.match(self._unsaid)) else 0
        if len(self._unsaid) - end > LONGEST_WAIT:
            end = max(self._unsaid.rfind(" ", end) + 1, len(self._unsaid) - LONGEST_WAIT // 2)
        said, self._unsaid = self._unsaid[:end], self._unsaid[end:]
        self._say(said)

    def _say(self, text: str) -> None:
        if text.count("```") % 2:
            self._in_code = not self._in_code
        if lines := "\n  ".join(line.rstrip() for line in text.split("\n") if line.strip()):
            self._write(f"  {lines}" if self._replying else f"Sluice: {lines}")
            self._replying = True

    def flush(self) -> None:
        """Say the sentence that has not ended."""
        self._say(self._unsaid)
        self._unsaid = ""

    def _end_reply(self) -> None:
        self.flush()
        self._status = ""
        self._replying = self._in_code = False
