"""Starting a sub-agent, running it through the one turn loop, and reporting what it did."""

import time
from typing import NamedTuple

from sluice.core.engine.agent import Agent
from sluice.core.engine.turn import run_turn
from sluice.core.entries import Logged, Reply, Result, State, StopReason, TurnEnd, User
from sluice.core.errors import ToolError
from sluice.core.instructions.definition import FORK, Definition
from sluice.core.instructions.role import Role
from sluice.core.protocol import Event, FromAgent, innermost
from sluice.core.store.log import Log
from sluice.core.store.recovery import child_channel
from sluice.core.store.store import Store
from sluice.core.text import one_line
from sluice.core.tools.catalog import Catalog
from sluice.core.tools.tool import Output

RESULTS_REPORTED = 10
RESULT_CHARS = 400
_ENDINGS: dict[StopReason, str] = {
    "finished": "finished",
    "length": "reached the model's length limit",
    "refusal": "was refused by its model",
    "interrupted": "was stopped",
    "error": "failed",
    "step_limit": "reached its step limit (max_iterations)",
    "cost_limit": "reached the spending limit",
    "repeating": "kept repeating a call that fails",
    "timeout": "timed out",
}


class Assignment(NamedTuple):
    """A task, and who is to do it."""

    definition: Definition
    task: str
    model: str
    is_fork: bool
    toolkit: str


def model_for(definition: Definition, parent: Agent, *, is_fork: bool = False) -> str:
    """A fork is there to reuse its parent's cache, so only the fork definition itself can move one."""
    if definition.model == "inherit" or (is_fork and definition.id != FORK):
        return parent.log.state.model
    if "/" in definition.model:
        return definition.model
    return getattr(parent.config.settings.tiers, definition.model) or parent.main.log.state.model


async def delegate(assignment: Assignment, parent: Agent, call_id: str, store: Store, catalog: Catalog) -> Output:
    name, say = assignment.definition.id, parent.notify
    places, show = parent.main.semaphores[parent.role.depth + 1], parent.tool_context(call_id).progress
    if must_wait := places.locked():  # A stop would report this too.
        show("Not started yet: it waits for another agent to finish.\n")
    async with places:
        if must_wait:
            show("Started.\n")
        child = await _start(assignment, parent, call_id, store, catalog)
        parent.log.stream(child_channel(call_id), child.log.id)
        started, first = time.monotonic(), child.log.last_seq
        end = TurnEnd("interrupted")  # Stands if the turn is cancelled.
        say(f"{name} started on {assignment.model}: {one_line(assignment.task, 60)}")
        try:
            end = await run_turn(child)
        finally:
            ending = f"{_ENDINGS[end.stop_reason]} after {time.monotonic() - started:.0f} s"
            say(f"{name} {ending}. {end.error}".strip(), assertive=end.stop_reason not in ("finished", "interrupted"))
    parent.log.discard(child_channel(call_id))
    last = child.log.last(Reply)
    if end.stop_reason == "finished" and last and (answer := last.entry.message.text.strip()):
        return Output(answer, ending, child=child.log.id)
    problem = "gave no answer" if end.stop_reason == "finished" else _ENDINGS[end.stop_reason]
    report = f"The {name} agent {problem}. {end.error}".strip() + _progress(child.log, first)
    return Output(report, ending, is_error=True, child=child.log.id)


async def _start(assignment: Assignment, parent: Agent, call_id: str, store: Store, catalog: Catalog) -> Agent:
    definition, task, model, is_fork, toolkit = assignment
    effort = parent.log.state.effort if model == parent.log.state.model else ""
    state = State(f"{definition.id}: {one_line(task, 60)}", model, effort=effort)
    log = store.create(parent.workspace, state, parent=parent.log.id)

    def emit(event: Event) -> None:
        parent.emit(FromAgent(definition.id, model, log.id, call_id, event))
        if isinstance(own := innermost(event)[1], Logged) and isinstance(own.entry, Result):
            # This is what the parent learns if both are stopped.
            parent.log.stream(call_id, f"{_call_line(own.entry)}\n")

    if is_fork:
        _inherit_history(parent, log, store)
        task = f"{definition.system_prompt}\n\n{task}"
    child = parent.build_child(parent, Role(definition, parent.role, is_fork, toolkit), log, emit)
    if toolkit:
        own = [tool for tool in catalog.tools.values() if tool.connection == toolkit]
        if own and all(map(child.role.excludes, own)):
            raise ToolError(f"The {definition.id} agent may use no tool of {toolkit}. Choose another agent.")
        await child.toolbox.bind(toolkit, assignment.task)
    log.on_append = emit
    log.append(User(task))
    return child


def _inherit_history(parent: Agent, log: Log, store: Store) -> None:
    store.copy(parent.log, log, after=parent.context.view_start())
    if reply := log.last(Reply):
        parent.files.copy_to(log.id, reply.seq)  # It may not be given the results of the calls beside its own.
        answered = {item.entry.call_id for item in log.forwards(Result, after=reply.seq)}
        for call in reply.entry.message.calls:
            if call.id not in answered:
                log.append(Result(call.id, call.name, "Its result goes to the original agent."))


def _call_line(result: Result) -> str:
    return f"- {result.tool} {one_line(result.subject)} ({result.outcome})"


def _gist(result: Result) -> str:
    """The report may go on to another model than the one that was shown these."""
    if result.protected or result.recalled:
        return "from a protected file" if result.protected else "from memory"
    return one_line(result.text, RESULT_CHARS)


def _progress(log: Log, first: int) -> str:
    said = [text for item in log.forwards(Reply, after=first) if (text := item.entry.message.text.strip())]
    results = [item.entry for item in log.forwards(Result, after=first)][-RESULTS_REPORTED:]
    done = [f"{_call_line(result)}: {_gist(result)}" for result in results]
    parts = {"Its last calls": done, "What it had said": said}
    return "".join(f"\n\n{title}:\n" + "\n".join(lines) for title, lines in parts.items() if lines)
