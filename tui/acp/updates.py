"""A conversation's events and entries as session updates."""

import os
from collections.abc import Sequence
from pathlib import Path

from acp import schema

from sluice.core.entries import Compaction, Decision, Entry, Logged, Outcome, Reply, Result, Task, User, UserShell
from sluice.core.frontend import USER_OUTPUT, Log, describe_compaction
from sluice.core.protocol import CallOutput, CallStarted, Event, innermost
from sluice.core.text import one_line, printable
from sluice.providers.messages import Reasoning, Text
from sluice.tui.acp.content import ToolContent, diffs, fenced, markdown, text_block
from sluice.tui.acp.outbox import Outbox

LIVE_OUTPUT_CHARS = 4000  # Each update replaces a call's content, so only the end of its output is sent.
TITLE_CHARS = 200
_STATUS: dict[str, schema.PlanEntryStatus] = {"pending": "pending", "active": "in_progress", "done": "completed"}


class Narrator:
    def __init__(self, outbox: Outbox, workspace: Path) -> None:
        self._outbox = outbox
        self._workspace = workspace
        self._ids: dict[str, str] = {}  # The protocol's id of each call that is open. Replayed ones may repeat ours.
        self._outputs: dict[str, str] = {}
        self._count = 0

    def id_of(self, call_id: str) -> str | None:
        return self._ids.get(call_id)

    def new_id(self) -> str:
        self._count += 1
        return f"call-{self._count}"

    def on_event(self, wrapped: Event) -> None:
        agent, event = innermost(wrapped)
        match event:
            case Text() if not agent:
                self._outbox.text(event.text)
            case Reasoning() if not agent:
                self._outbox.text(event.text, "agent_thought_chunk")
            case CallStarted():
                self._start(event, agent)
            case CallOutput():
                output = (self._outputs.get(event.call_id, "") + event.text)[-LIVE_OUTPUT_CHARS:]
                self._outputs[event.call_id] = output
                self._update(event.call_id, status="in_progress", content=[markdown(fenced(printable(output)))])
            case Logged(entry=Decision(decision="run", call_id=call_id)):
                self._update(call_id, status="in_progress")
            case Logged(entry=Result() as result):
                self._finish(result)
            case Logged(entry=UserShell() as shell):
                self._finish(_as_result(shell))

    def replay(self, log: Log) -> None:
        item: Logged[Entry]
        for item in log.forwards():
            entry: Entry = item.entry
            match entry:
                case User():
                    self._outbox.put(_user_chunk(entry))
                case Reply():
                    self._outbox.text(entry.message.reasoning, "agent_thought_chunk")
                    self._outbox.text(entry.message.text)
                case Result() | UserShell():
                    result = entry if isinstance(entry, Result) else _as_result(entry)
                    self._start(CallStarted(result.call_id, result.tool, {}, result.subject, result.kind), "")
                    self._finish(result)
                case Compaction():
                    self._outbox.paragraph(f"> {describe_compaction(entry)}")

    def _start(self, call: CallStarted, agent: str) -> None:
        self._ids[call.call_id] = self.new_id()
        title = one_line(f"{f'{agent}: ' if agent else ''}{call.tool} {call.subject}", TITLE_CHARS)
        locations = None
        if call.kind != "other" and isinstance(path := call.arguments.get("path"), str):  # Not a connection's "path".
            locations = [schema.ToolCallLocation(path=str(self._workspace / os.path.expanduser(path)))]
        self._outbox.put(
            schema.ToolCallStart(
                session_update="tool_call",
                tool_call_id=self._ids[call.call_id],
                title=title,
                kind=call.kind,
                status="pending",
                locations=locations,
                raw_input=call.arguments or None,
            )
        )

    def _update(self, call_id: str, *, status: schema.ToolCallStatus, content: list[ToolContent] | None = None) -> None:
        if known := self._ids.get(call_id):
            self._outbox.put(
                schema.ToolCallProgress(
                    session_update="tool_call_update", tool_call_id=known, status=status, content=content
                )
            )

    def _finish(self, result: Result) -> None:
        content = diffs(result.diff, self._workspace) or [markdown(fenced(printable(result.text)))]
        self._update(result.call_id, status="failed" if result.is_error else "completed", content=content)
        self._ids.pop(result.call_id, None)
        self._outputs.pop(result.call_id, None)


def plan_of(tasks: Sequence[Task]) -> schema.AgentPlanUpdate:
    entries = [schema.PlanEntry(content=task.text, priority="medium", status=_STATUS[task.status]) for task in tasks]
    return schema.AgentPlanUpdate(session_update="plan", entries=entries)


def _user_chunk(message: User) -> schema.UserMessageChunk:
    """An update of its own, so that two messages in a row are not joined."""
    return schema.UserMessageChunk(session_update="user_message_chunk", content=text_block(message.text))


def _as_result(shell: UserShell) -> Result:
    outcome: Outcome = "ok" if shell.status == 0 else "failed"
    return Result(USER_OUTPUT, "!", shell.output, outcome, shell.command, kind="execute")
