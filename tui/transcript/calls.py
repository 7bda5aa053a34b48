"""The rows of tool calls, sub-agents and the user's own commands."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from sluice.core.entries import Decision, Logged, Result, UserShell
from sluice.core.frontend import END
from sluice.core.protocol import CallStarted, Event, FromAgent, Spent, innermost
from sluice.core.text import count, one_line
from sluice.providers.messages import Json, Reasoning, Text
from sluice.tui.drawing.figures import duration, extent
from sluice.tui.drawing.rows import Spans
from sluice.tui.results import as_left, failures, shows_output, without_status
from sluice.tui.transcript.blocks import Block, Headline, Plain, plain, signed
from sluice.tui.transcript.details import CallDetails
from sluice.tui.transcript.diff import diff_blocks
from sluice.tui.transcript.items import DETAIL, Item, facts
from sluice.tui.transcript.output import LIVE_CHARS, all_lines, last_lines
from sluice.tui.transcript.syntax import blocks_of

TAIL_LINES, SHELL_LINES = 5, 20  # Of the output of the model's command, and of the user's.
MAX_DIFF_LINES, MAX_DIFF_CHARS = 40, 8000  # A longer diff shows half of that until it is expanded.
DIFF_HEAD_LINES = 3  # The two names and the `@@` line, which take no rows.
SHELL_CHARS = 200 * SHELL_LINES
_OUTCOMES = {  # Each one's sign, look and word.
    "ok": ("✓", "success", ""),
    "failed": ("✗", "error", "failed"),
    "denied": ("⊘", "warning", "denied"),
    "not run": ("–", "muted", "not run"),
    "unknown": ("■", "warning", "stopped"),
}


def _is_long(diff: str) -> bool:
    return len(diff) > MAX_DIFF_CHARS or diff.count("\n") > MAX_DIFF_LINES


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

    def on_event(self, event: Event) -> None:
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


class CallItem(Running):
    """A tool call: one row, over its diff or the end of its output."""

    what = "result"
    compact = foldable = True

    def __init__(
        self, details: CallDetails, call_id: str, tool: str, subject: str, arguments: Json | None = None
    ) -> None:
        self.call_id = call_id
        self.tool = tool
        self._details = details
        self.subject = subject
        self._live_arguments = arguments or {}
        self.seq = END  # Of its result.
        self.result: Result | None = None  # Without its text, which is read from the log when it is shown.
        self._child: Child | None = None
        self._started = time.monotonic()
        self._failures = ""  # As a command's output reports them, whatever its exit status.
        self._running = False
        self._asking = False  # A card about it waits for the user.

    @property
    def searched(self) -> str:
        summary = f"{self.result.summary}\n{self.result.diff}" if self.result else ""
        arguments = "\n".join(f"{name}: {text}" for name, text in _worded(self._arguments))
        return f"{self.tool} {self.subject}\n{summary}\n{arguments}\n{self._output}"

    @property
    def copied(self) -> str:
        return self.result.diff if self.result and self.result.diff else self._output

    @property
    def _arguments(self) -> Json:
        return self._details.arguments(self.call_id, self.tool, self.seq) if self.result else self._live_arguments

    @property
    def _output(self) -> str:
        return self._details.output(self.seq) if self.result else self.source

    @property
    def child_log(self) -> str:
        if self._child:
            return self._child.log_id
        return self.result.child if self.result else ""

    @property
    def title(self) -> str:
        return one_line(self._child.agent if self._child else self.subject or self.tool)

    def set_asking(self, titles: dict[str, str]) -> None:
        """`titles` are those of the waiting cards, by call. A call that began off screen takes its subject from one."""
        if self.call_id in titles and not (self.subject or self._running):
            self.tool, _, self.subject = titles[self.call_id].partition(" ")
        self._asking = self.call_id in titles or bool(self._child and self._child.calls & titles.keys())
        self.changed()

    def decide(self, decision: Decision) -> None:
        self.tool, self.subject = decision.tool, decision.subject
        self._live_arguments = decision.arguments or self._live_arguments
        self._started = time.monotonic()
        self._running = True
        self.changed()

    def on_event(self, event: FromAgent) -> None:
        self._child = self._child or Child(event.agent, event.model, event.log_id)
        self._child.on_event(event.event)
        self._running = True
        self.changed()

    def settle(self, seq: int, result: Result) -> "CallItem":
        """Show the call as finished, with the result that was logged at `seq`."""
        summary = result.summary or (one_line(result.text, 60) if result.outcome == "failed" else "")
        self.seq, self.result = seq, replace(result, text="", summary=summary)
        self.foldable = not result.diff or _is_long(result.diff)
        self.compact = not (result.diff or shows_output(result))
        self._failures = failures(result)
        self.source, self._live_arguments = "", {}  # From now on they are read from the log.
        self.tool, self.subject = result.tool, result.subject or self.subject
        self.changed()
        return self

    def build(self) -> list[Block]:
        sign, outcome = self._outcome(self.result) if self.result else self._progress()
        lead, title = (self.arrow, *sign), ((one_line(self.tool), "bold"),)
        blocks: list[Block] = [Headline(lead, title, one_line(self.subject, 300), outcome)]
        if (child := self._child) and not self.result:
            spent = facts(one_line(child.model), count(child.tokens, "token"))
            doing = facts(child.doing, look="text")
            blocks.append(Headline((("  └ ", "muted"),), ((one_line(child.agent), "accent"), *spent, *doing)))
        return blocks + (self._expanded() if self.open or not self.foldable else self._preview())

    def _progress(self) -> tuple[Spans, Spans]:
        if self._asking:
            return (("○ ", "warning"),), facts("waiting for you", look="warning")
        if not (self._running or self.source):
            return (("○ ", "muted"),), facts("pending")
        return (("● ", "accent"),), facts(f"running {duration(time.monotonic() - self._started)}")

    def _outcome(self, result: Result) -> tuple[Spans, Spans]:
        if result.outcome == "ok" and self._failures:  # As in `pytest | tail`, whose status is that of `tail`.
            return (("! ", "warning"),), facts(self._failures, look="error") + facts("exit status 0")
        sign, look, word = _OUTCOMES[result.outcome]
        summary = one_line(result.summary, 60)
        if result.outcome == "unknown" and not result.whole:
            summary = "outcome unknown"
        if word and word in summary.lower():
            said = facts(summary, look=look)
        else:
            said = facts(word, look=look) + facts(summary)
        return ((f"{sign} ", look),), said

    def _preview(self) -> list[Block]:
        """What a folded call shows under its row."""
        if not (result := self.result):
            return last_lines(self.source, TAIL_LINES)
        if result.diff:
            diff = result.diff
            start = "\n".join(diff[: MAX_DIFF_CHARS // 2].split("\n")[: MAX_DIFF_LINES // 2 + DIFF_HEAD_LINES])
            more = count(diff.count("\n") - start.count("\n") - 1, "more line")
            return [*diff_blocks(start, DETAIL, self.subject), Plain(f"… {more}", "muted pad", DETAIL)]
        if not shows_output(result):
            return []
        return last_lines(result.colours or without_status(self._output, result.summary), TAIL_LINES)

    def _expanded(self) -> list[Block]:
        result = self.result
        if result and result.diff:
            return diff_blocks(result.diff.removesuffix("\n"), DETAIL, self.subject)
        blocks = _argument_blocks(self._arguments)
        if output := as_left(self._output):
            blocks += [Plain("", first=DETAIL)] if blocks else []
            if not result or shows_output(result):
                blocks += all_lines(output)
            else:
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
            return blocks + last_lines(self.source, SHELL_LINES) + signed(("● ", "accent"), "running", "muted")
        if self.foldable:
            blocks += signed(self.arrow, f"{extent(self.source)} in all", "muted")
        if self.foldable and not self.open:
            blocks += last_lines(self._shell.colours or self.source, SHELL_LINES)
        elif output := as_left(self.source if self.foldable else self._shell.colours or self.source):
            blocks += all_lines(output)
        if self._shell.job:
            blocks += signed(("● ", "muted"), f"job {self._shell.job}", "muted")
        elif (status := self._shell.status) is None:
            blocks += signed(("■ ", "warning"), "stopped", "warning")
        elif status:
            blocks += signed(("✗ ", "error"), f"exit status {status}", "error")
        return blocks
