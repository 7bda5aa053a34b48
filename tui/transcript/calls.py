"""The rows of tool calls, sub-agents and the user's own commands."""

import json
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from sluice.core.entries import Decision, Logged, Result, UserShell
from sluice.core.protocol import CallStarted, Event, FromAgent, Spent, innermost
from sluice.core.text import count, one_line
from sluice.providers.messages import Json, Reasoning, Text
from sluice.tui.drawing.figures import duration, extent
from sluice.tui.drawing.rows import Spans
from sluice.tui.transcript.blocks import Block, Headline, Plain, plain, signed
from sluice.tui.transcript.details import CallDetails
from sluice.tui.transcript.items import DETAIL, Item, facts
from sluice.tui.transcript.syntax import blocks_of

USER_SHELL = "!"  # The tool of a `!command` while it runs.
LIVE_CHARS = 32_000  # How much of a running call's latest output is kept.
WIDEST_SCREEN = 1000
LIVE_LINES, SHELL_LINES = 5, 20
SHELL_CHARS = 200 * SHELL_LINES
_OUTCOMES = {  # Each one's sign, look and word.
    "ok": ("✓", "success", ""),
    "failed": ("✗", "error", "failed"),
    "denied": ("⊘", "warning", "denied"),
    "not run": ("–", "muted", "not run"),
    "unknown": ("?", "warning", "outcome unknown"),
}
_FILE_NAMES = re.compile(r"\A--- .*\n\+\+\+ .*\n")


def _as_left(output: str) -> str:
    """Of a line that was drawn over and over, such as a progress bar, only its last state."""
    if "\r" in output:
        output = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in output.split("\n"))
    return output.rstrip()


def _last_lines(output: str, lines: int, look: str = "") -> list[Block]:
    latest = _as_left(output[-LIVE_CHARS:])
    last = latest.rsplit("\n", lines)[-lines:] if latest else []
    return [Headline(DETAIL, ((line[:WIDEST_SCREEN], look),)) for line in last]


def _worded(arguments: Json) -> Iterator[tuple[str, str]]:
    for name, value in arguments.items():
        yield name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _argument_blocks(arguments: Json) -> list[Block]:
    blocks: list[Block] = []
    for name, text in _worded(arguments):
        if "\n" in text:
            blocks += plain(f"{name}:", "muted", DETAIL) + plain(text.rstrip("\n"), "muted", (*DETAIL, ("  ", "")))
        else:
            blocks += plain(f"{name}: {text}", "muted", DETAIL)
    return blocks


@dataclass
class Child:
    """A sub-agent, as far as its events have told."""

    agent: str
    model: str
    log_id: str
    doing: str = "starting"
    tokens: int = 0
    calls: set[str] = field(default_factory=set)

    def hear(self, event: Event) -> None:
        deeper, event = innermost(event)
        who = f"{deeper}: " if deeper else ""
        match event:
            case CallStarted():
                self.calls.add(event.call_id)
                self.doing = f"{who}{event.tool} {one_line(event.subject, 60)}".strip()
            case Text():
                self.doing = f"{who}writing"
            case Reasoning() | Logged(entry=Result()):
                self.doing = f"{who}thinking"
            case Spent(usage=usage):
                self.tokens += usage.input + usage.output


class Running(Item):
    """Something whose output streams in."""

    def add(self, output: str) -> None:
        self.source = (self.source + output)[-LIVE_CHARS:]
        self.changed()


class Call(Running):
    what = "result"
    compact = foldable = True

    def __init__(
        self, details: CallDetails, call_id: str, tool: str, subject: str, arguments: Json | None = None
    ) -> None:
        self.call_id = call_id
        self.tool = tool
        self._details = details
        self._subject = subject
        self._live_arguments = arguments or {}
        self._result: Result | None = None
        self._child: Child | None = None
        self._started = time.monotonic()
        self._running = False
        self._asking = False  # A card about it waits for the user.

    @property
    def searched(self) -> str:
        summary = f"{self._result.summary}\n{self._result.diff}" if self._result else ""
        arguments = "\n".join(f"{name}: {text}" for name, text in _worded(self._arguments))
        return f"{self.tool} {self._subject}\n{summary}\n{arguments}\n{self._output}"

    @property
    def copied(self) -> str:
        return self._result.diff if self._result and self._result.diff else self._output

    @property
    def _arguments(self) -> Json:
        return self._details.arguments(self.call_id, self.tool, self.key[0]) if self._result else self._live_arguments

    @property
    def _output(self) -> str:
        return self._details.output(self._result) if self._result else self.source

    @property
    def child_log(self) -> str:
        if self._child:
            return self._child.log_id
        return self._result.child if self._result else ""

    @property
    def title(self) -> str:
        return one_line(self._child.agent if self._child else self._subject or self.tool)

    def set_asking(self, titles: dict[str, str]) -> None:
        """`titles` are those of the waiting cards, by call. A call that began off screen takes its subject from one."""
        if self.call_id in titles and not (self._subject or self._running):
            self.tool, _, self._subject = titles[self.call_id].partition(" ")
        self._asking = self.call_id in titles or bool(self._child and self._child.calls & titles.keys())
        self.changed()

    def decide(self, decision: Decision) -> None:
        self.tool, self._subject = decision.tool, decision.subject
        self._live_arguments = decision.arguments or self._live_arguments
        self._started = time.monotonic()
        self._running = True
        self.changed()

    def hear(self, event: FromAgent) -> None:
        self._child = self._child or Child(event.agent, event.model, event.log_id)
        self._child.hear(event.event)
        self._running = True
        self.changed()

    def settle(self, result: Result) -> "Call":
        self._result = result
        self.source, self._live_arguments = "", {}  # From now on they are read from the log.
        self.tool, self._subject = result.tool, result.subject or self._subject
        self.changed()
        return self

    def build(self) -> list[Block]:
        sign, outcome = self._outcome(self._result) if self._result else self._progress()
        lead, title = (self.arrow, *sign), ((one_line(self.tool), "bold"),)
        blocks: list[Block] = [Headline(lead, title, one_line(self._subject, 300), outcome)]
        if (child := self._child) and not self._result:
            spent = facts(one_line(child.model), count(child.tokens, "token"))
            doing = facts(child.doing, look="text")
            blocks.append(Headline((("  └ ", "muted"),), ((one_line(child.agent), "accent"), *spent, *doing)))
        if self.open:
            return blocks + self._expanded()
        return blocks if self._result else blocks + _last_lines(self.source, LIVE_LINES, "muted")

    def _progress(self) -> tuple[Spans, Spans]:
        if self._asking:
            return (("○ ", "warning"),), facts("waiting for you", look="warning")
        if not (self._running or self.source):
            return (("○ ", "muted"),), facts("pending")
        return (("● ", "accent"),), facts(f"running {duration(time.monotonic() - self._started)}")

    def _outcome(self, result: Result) -> tuple[Spans, Spans]:
        sign, look, word = _OUTCOMES[result.outcome]
        summary = one_line(result.summary or (result.text if result.outcome == "failed" else ""), 60)
        if word and word in summary.lower():
            said = facts(summary, look=look)
        else:
            said = facts(word, look=look) + facts(summary)
        return ((f"{sign} ", look),), said

    def _expanded(self) -> list[Block]:
        result = self._result
        if result and result.diff:
            return blocks_of(_FILE_NAMES.sub("", result.diff), "diff", DETAIL)
        blocks = _argument_blocks(self._arguments)
        if output := _as_left(self._output):
            blocks += [Plain("", first=DETAIL)] if blocks else []
            blocks += blocks_of(output, "markdown" if self.child_log else "text", DETAIL)
        if result and result.images:
            blocks.append(Plain(count(len(result.images), "image"), "muted italic", DETAIL))
        return blocks


class Command(Running):
    """A `!command`. The user asked to see its output, so the end of it always shows."""

    what = "output"

    def __init__(self, command: str) -> None:
        self._command = command
        self._shell: UserShell | None = None

    @property
    def searched(self) -> str:
        return f"{self._command}\n{self.source}"

    def settle(self, shell: UserShell) -> "Command":
        self._shell, self.source = shell, shell.output
        self.foldable = shell.output.count("\n") > SHELL_LINES or len(shell.output) > SHELL_CHARS
        self.changed()
        return self

    def build(self) -> list[Block]:
        blocks = signed(("! ", "surface accent bold"), self._command, fill="surface")
        if not self._shell:
            return blocks + _last_lines(self.source, SHELL_LINES) + signed(("● ", "accent"), "running", "muted")
        if self.foldable:
            blocks += signed(self.arrow, f"{extent(self.source)} in all", "muted")
        if self.foldable and not self.open:
            blocks += _last_lines(self.source, SHELL_LINES)
        elif output := _as_left(self.source):
            blocks += plain(output, lead=DETAIL)
        if (status := self._shell.status) != 0:
            blocks += signed(("✗ ", "error"), "stopped" if status is None else f"exit status {status}", "error")
        return blocks
