"""The turn loop: stream a reply, run its calls, repeat."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from sluice.core.engine.agent import Agent
from sluice.core.entries import DiffStat, Reply, TurnEnd
from sluice.core.errors import MessageBlocked
from sluice.core.protocol import Spent, TurnStarted
from sluice.core.store.log import REASONING, STEP_SECONDS, TEXT
from sluice.core.store.recovery import end_turn
from sluice.providers.errors import ContextOverflow
from sluice.providers.messages import AssistantMessage, Finished, Notice, Reasoning, Request, Retrying, Text

Tally = Callable[[int], Awaitable[tuple[DiffStat, ...] | None]]  # The files changed since a place in the log.


class _OverBudget(Exception):
    """A try that broke off has reached the spending limit, so no other is made."""


async def run_turn(agent: Agent, tally: Tally | None = None) -> TurnEnd:
    """Exactly one `TurnEnd` is emitted, whatever happens."""
    start = agent.log.last_seq + 1
    end = TurnEnd("interrupted")
    cost_before = agent.log.state.spent.cost or 0
    agent.emit(TurnStarted())
    time_limit = asyncio.timeout(agent.role.definition.timeout)
    try:
        agent.context.begin_turn(may_change_tools=agent.role.is_main)
        async with time_limit:
            end = await _until_done(agent)
    except MessageBlocked as error:
        end = TurnEnd("blocked", str(error))
    except Exception as error:
        end = TurnEnd("timeout") if time_limit.expired() else TurnEnd("error", agent.explain(error))
        await agent.before_end(end)
    finally:
        try:
            end = replace(end, changes=await tally(start) if tally else None)
        finally:
            end_turn(agent.log, end := replace(end, cost=(agent.log.state.spent.cost or 0) - cost_before))
    return end


async def _until_done(agent: Agent) -> TurnEnd:
    end = await _steps(agent)
    while agent.schema_check.asks_again(end) or await agent.before_end(end):
        end = await _steps(agent)
    return end


async def _steps(agent: Agent) -> TurnEnd:
    for _ in range(agent.max_steps):
        await agent.before_step()
        state = agent.main.log.state
        request = None if state.is_over_budget else await agent.context.request()
        if request is None or state.is_over_budget:  # Making room for the request may have cost a summary.
            return TurnEnd("cost_limit")
        try:
            reply = await _reply(agent, request)
        except _OverBudget:
            return TurnEnd("cost_limit")
        if reply.stop == "finished" and not reply.message.calls and agent.context.owes_a_step:
            continue
        if reply.stop != "finished" or not reply.message.calls:  # A call that was cut short is never run.
            return TurnEnd(reply.stop)
        from sluice.core.engine.dispatch import run_calls

        agent.files.cleared_through = agent.context.history.out_of_view_through
        await run_calls(agent, reply.message.calls)
        if agent.context.repeats.stuck:
            return TurnEnd("repeating")
        await asyncio.sleep(0)  # Lets an interruption in, even if nothing in the step had to wait.
    return TurnEnd("step_limit")


async def _reply(agent: Agent, request: Request) -> Reply:
    """If the window is too full for the request or for its reply, room is made and it is tried once more."""
    context, log = agent.context, agent.log
    try:
        reply = await _stream(agent, request)
        can_restart = agent.capabilities.can_retract or not reply.message.text
        if not (can_restart and context.was_crowded_out(reply)):
            return _keep(agent, reply)
        agent.emit(Spent(reply.model, reply.usage))
    except ContextOverflow as overflow:
        context.sizing.learn_from_overflow(overflow, context.view)
    if log.partial(TEXT) or log.partial(REASONING):
        log.discard(TEXT, REASONING)
        agent.emit(Retrying("The window filled up during the reply", seconds=0, attempt=2, attempts=2))
    return _keep(agent, await _stream(agent, await context.request(overflowed=True)))


def _keep(agent: Agent, reply: Reply) -> Reply:
    reply = agent.log.append(reply, within=STEP_SECONDS if reply.message.calls else 0).entry
    agent.emit(Spent(reply.model, reply.usage))
    agent.context.learn_from_reply()
    return reply


async def _stream(agent: Agent, request: Request) -> Reply:
    """A model that would fill a small window with reasoning is stopped, and asked again to do without."""
    if reply := await _stream_within_budget(agent, request):
        return reply
    agent.log.discard(TEXT, REASONING)
    agent.emit(Retrying("The reasoning outgrew the window, so it is turned off", seconds=0, attempt=2, attempts=2))
    reply = await _stream_within_budget(agent, replace(request, effort="off"))
    return reply or Reply(AssistantMessage(), agent.model().ref, "length")


async def _stream_within_budget(agent: Agent, request: Request) -> Reply | None:
    model, first_token_at, reasoning_left = agent.model(), 0.0, agent.context.budget.reasoning_chars
    deltas = model.stream(agent.schema_check.applied(request), lambda usage: agent.emit(Spent(model.ref, usage)))
    async with contextlib.aclosing(deltas):
        async for delta in deltas:
            match delta:
                case Finished():
                    finished = delta
                    continue
                case Notice():
                    agent.notify(delta.text, assertive=True)
                    continue
                case Reasoning() if (reasoning_left := reasoning_left - len(delta.text)) < 0:
                    return None
                case Text() | Reasoning():
                    first_token_at = first_token_at or time.monotonic()
                    agent.log.stream(TEXT if isinstance(delta, Text) else REASONING, delta.text)
                case Retrying():
                    if agent.main.log.state.is_over_budget:
                        raise _OverBudget
                    agent.log.discard(TEXT, REASONING)
            agent.emit(delta)
    seconds = round(time.monotonic() - first_token_at, 3) if first_token_at else 0
    return Reply(finished.message, model.ref, finished.stop, finished.usage, seconds)
