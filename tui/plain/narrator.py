"""A conversation as labelled lines, each printed once."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from sluice.core.api import Conversation
from sluice.core.entries import Compaction, Entry, Logged, Reply, Result, TurnEnd, User, UserShell
from sluice.core.frontend import Log, describe_compaction, describe_stop, standing, turn_seconds
from sluice.core.protocol import ApprovalRequested, CallOutput, Card, Event, FromAgent
from sluice.core.text import one_line
from sluice.providers import lazy
from sluice.providers.messages import Reasoning, Retrying, Text, Waiting
from sluice.tui.console import labelled
from sluice.tui.plain.work import last_lines, tell_reads, tell_result, tell_turn
from sluice.tui.results import joins_run
from sluice.tui.transcript.maths import with_unicode

MAX_UNSAID_CHARS = 400  # Characters, for text that never ends a sentence.
MAX_INTRODUCTION_CHARS = 1000
# Up to the last end of a sentence. A dot after a digit or in "e.g." is none.
_SENTENCES = lazy.regex(r".*(?:\n|(?<=[^\d\s][.!?])(?<!\.\w\.) |[。！？])", re.DOTALL)
_ENDS_RUN = Text, Result, UserShell, TurnEnd, ApprovalRequested, CallOutput, FromAgent


def introduce(chat: Conversation) -> str:
    state = chat.state
    sentences = [
        f"Conversation: {one_line(state.title) or 'new'}.",
        f"Model {state.model or 'not chosen'}.",
        f"Auto-accept {'on' if state.auto_accept else 'off'}.",
    ]
    now = standing(chat)
    sentences += [f"{mode.capitalize()} mode on." for mode in now.modes]
    sentences.append(f"Folder {now.folder}{f', branch {now.branch}' if now.branch else ''}.")
    if effort := chat.effort:
        sentences.append(f"Effort {effort}.")
    if state.max_cost:
        sentences.append(f"Spending limit ${state.max_cost:g}.")
    if now.grants:
        sentences.append(f"Allowed: {', '.join(now.grants)}.")
    return one_line(" ".join(sentences), MAX_INTRODUCTION_CHARS)


def tell_card(card: Card, waiting: int) -> str:
    label = f"Approval from {card.agent}" if card.agent else "Approval"
    if waiting > 1:
        label += f", 1 of {waiting}"
    body = "" if card.title.endswith(f" {card.body}") else card.body  # A command is said once.
    advice = " /auto lets reads like this run unasked." if card.auto_accept_helps else ""
    options = [f"{number}. {option.label}" for number, option in enumerate(card.options, 1)]
    body = "\n".join(line for line in body.split("\n") if line not in options).rstrip("\n")  # So are choices.
    return "\n".join([labelled(label, f"{card.title}\n{body}"), labelled("Why", card.reason + advice), *options])


def retell(entry: Entry, log: Log) -> str:
    """A stored entry, for a conversation that is resumed or read."""
    match entry:
        case User():
            return labelled("You", "\n".join([entry.text, *(f"Attached {each.name}" for each in entry.attachments)]))
        case UserShell():
            return labelled("You ran", f"{entry.command}\n{last_lines(entry.output)}")
        case Reply() if entry.message.text:
            return labelled("Sluice" if entry.stop == "finished" else f"Sluice ({entry.stop})", entry.message.text)
        case Result():
            return tell_result(entry, log)
        case Compaction():
            return labelled("Notice", describe_compaction(entry))
        case TurnEnd() if entry.stop_reason != "finished":
            return labelled("Notice", describe_stop(entry))
    return ""


class Narrator:
    """Turns events into lines. What the announcer says (denials, stops, compactions) is left to the announcer."""

    def __init__(self, write: Callable[[str], None], log: Log) -> None:
        self._log = log
        self._reads: list[Result] = []  # They are told together, when something else happens.
        self._write = write
        self._unsaid = ""
        self._replying = self._in_code = False
        self._status = ""

    def on_event(self, event: Event) -> None:
        happened = event.entry if isinstance(event, Logged) else event
        if isinstance(happened, Result) and joins_run(happened):
            self._reads.append(replace(happened, text=""))
            return
        if self._reads and isinstance(happened, _ENDS_RUN):
            self._write(tell_reads(self._reads, self._log))
            self._reads = []
        match happened:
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
                self._write(tell_result(result, self._log))
            case UserShell() as ran:
                ending = "stopped" if ran.status is None else f"exit status {ran.status}"
                ending = f"goes on as job {ran.job}" if ran.job else ending
                self._write(labelled("Output", f"{ending}\n{last_lines(ran.output)}"))
            case TurnEnd() as end:
                self._end_reply()
                if isinstance(event, Logged) and (summary := tell_turn(end, turn_seconds(self._log, event))):
                    self._write(summary)
                if end.stop_reason == "finished":
                    self._write("Ready.")
            case FromAgent(agent=agent, event=Logged(entry=Result() as result)) if result.outcome != "denied":
                self._write(tell_result(result, self._log, f"Tool of {one_line(agent)}"))

    def _set_status(self, status: str) -> None:
        if (kind := re.sub(r"\d", "", status)) != self._status and status:  # A counter is not read out at every step.
            self._status = kind
            self._write(labelled("Status", status))

    def _say_sentences(self) -> None:
        if self._in_code or "```" in self._unsaid:
            end = self._unsaid.rfind("\n") + 1  # Code is said by the line.
        else:
            end = found.end() if (found := _SENTENCES.match(self._unsaid)) else 0
        if len(self._unsaid) - end > MAX_UNSAID_CHARS:
            end = max(self._unsaid.rfind(" ", end) + 1, len(self._unsaid) - MAX_UNSAID_CHARS // 2)
        said, self._unsaid = self._unsaid[:end], self._unsaid[end:]
        self._say(said)

    def _say(self, text: str) -> None:
        text = text if self._in_code or "```" in text else with_unicode(text)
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
