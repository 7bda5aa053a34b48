"""Taking the calls of one reply through the gate, in the right order."""

import asyncio
import contextlib
import itertools
from collections.abc import Coroutine, Iterable, Sequence

from msgspec.structs import replace

from sluice.core import disk
from sluice.core.engine.agent import Agent
from sluice.core.entries import Result
from sluice.core.errors import StoreError
from sluice.core.gate.calls import Call
from sluice.core.protocol import CallStarted
from sluice.core.store.log import STEP_SECONDS
from sluice.providers.messages import ToolCall

NOTICE_BYTES = 128  # A result that only says what was done, or a page's footer.
SEND_SECONDS = 0.001  # The result of a read is stored this much later, by when the next request has left.


async def run_calls(agent: Agent, requests: Sequence[ToolCall]) -> None:
    """Each call gets one `Result` in the log. Reads run side by side, and the rest in order."""
    agent.refresh_tools()
    calls = [_resolved(agent, request) for request in requests]
    sizes, used = list(map(_likely_bytes, calls)), 0
    may_wait = SEND_SECONDS if len(calls) == 1 else STEP_SECONDS  # Many results share a transaction.

    async def record(index: int, room: int) -> None:
        nonlocal used
        if isinstance(call := calls[index], Call):
            call.ctx.result_budget = room
        put_off = [each for each in calls[:index] if isinstance(each, Call) and not each.started]
        result = await _result(agent, requests[index], call, [*put_off, *calls[index + 1 :]])
        result = await agent.gate.redact(result, call if isinstance(call, Call) else None)
        if isinstance(call, Call):  # Placeholders and hooks may have lengthened it.
            call.ctx.on_shown(len(result.text.encode(errors="replace")) <= room)
        result = agent.context.admit(result, room)
        agent.log.append(result, within=may_wait if isinstance(call, Call) and call.only_looks else 0)
        used += len(result.text.encode())

    for concurrent, group in itertools.groupby(range(len(calls)), lambda index: _is_concurrent(calls[index])):
        together = list(group)
        if concurrent and together[0]:  # The calls before them may have changed the files.
            for index in together:
                sizes[index] = _likely_bytes(calls[index])
        if concurrent and len(together) > 1:
            room = agent.context.room_for_each(sizes[together[0] :], used)
            # A file that would be cut is read last, with the room that the others have left.
            large = [index for index in together if (sizes[index] or 0) > room]
            await _side_by_side(record(index, room) for index in together if index not in large)
            room = agent.context.room_for_each([*(sizes[index] for index in large), *sizes[together[-1] + 1 :]], used)
            await _side_by_side(record(index, room) for index in large)
        else:
            for index in together:
                await record(index, agent.context.room_for_each(sizes[index:], used))


def _likely_bytes(call: Call | Exception) -> int | None:
    """The size of its result, if that can be told beforehand."""
    if not isinstance(call, Call):
        return None
    if call.tool.kind == "edit":
        return NOTICE_BYTES
    if call.tool.kind == "read" and isinstance(name := call.arguments.get("path"), str):
        with contextlib.suppress(OSError, ValueError):
            if (path := disk.locate(call.ctx.workspace, name)).is_file():
                return int(path.stat().st_size * (1.25 if call.ctx.line_numbers else 1)) + NOTICE_BYTES
    return None


async def _side_by_side(runs: Iterable[Coroutine[None, None, None]]) -> None:
    tasks = []
    try:
        for run in runs:
            tasks.append(asyncio.create_task(run))
            await asyncio.sleep(0)  # Hundreds of starts at once would hold up the screen.
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            if not task.cancelling():  # A second cancellation would cut its clean-up short.
                task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _resolved(agent: Agent, request: ToolCall) -> Call | Exception:
    try:
        return agent.gate.resolve(request, agent.tool_context(request.id))
    except Exception as error:
        return error


def _is_concurrent(call: Call | Exception) -> bool:
    return isinstance(call, Call) and call.tool.concurrent


async def _result(agent: Agent, request: ToolCall, call: Call | Exception, later: Sequence[Call | Exception]) -> Result:
    """Whatever goes wrong becomes a result that the model can act on."""
    name, kind = (call.tool.spec.name, call.tool.kind) if isinstance(call, Call) else (request.name, "other")
    subject = ""
    try:
        if not isinstance(call, Call):
            agent.emit(CallStarted(request.id, name, {}, ""))
            raise call
        try:
            call.started = True
            await call.prepare()
            subject = call.effects.subject
        finally:
            agent.emit(CallStarted(call.id, name, call.arguments, subject, kind))
        result = await agent.gate.process(call, [each for each in later if isinstance(each, Call)])
        if call.note and result.outcome != "denied" and not call.edited:
            result = replace(result, text=call.note + result.text)
        if result.outcome != "denied":
            agent.guidance.touch(touch.real for part in call.judgement.parts for touch in part.touches)
    except StoreError:
        raise
    except Exception as error:
        protected = isinstance(call, Call) and call.touches_protected
        result = Result(request.id, name, agent.explain(error), "failed", subject, protected=protected, kind=kind)
    return result
