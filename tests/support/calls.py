"""One tool call through the real turn loop and gate."""

import asyncio
import re
import time
from pathlib import Path

from sluice.core.commands.answers import answer_card
from sluice.core.entries import Result, TurnEnd
from sluice.core.protocol import ApprovalRequested
from support.clock import PATIENCE
from support.server import Say, call


def approve_everything(user):
    """Answers every call's card with `y` from now on, and returns the list that collects them."""
    cards = []

    def answer(event):
        if isinstance(event, ApprovalRequested) and event.card.call_id:
            cards.append(event.card)
            user.chat.runtime.background(answer_card(user.chat, user, event.card, "y"))

    user.chat.subscribe(answer)
    return cards


async def finished(chat):
    """The last result, once the turn is over."""
    await asyncio.wait_for(chat.wait(), PATIENCE)
    result = chat.log.last(Result)
    assert result, chat.log.last(TurnEnd)
    return result.entry


def caller(user, server):
    async def run(tool, /, **arguments):
        server.script(call(tool, **arguments), "Done.")
        await user.enter(f"Use {tool}.")
        return await finished(user.chat)

    return run


def side_by_side(server, *plans):
    """One sub-agent for each list of calls. At a path in a list, its model waits until there is such a file."""

    def respond(request):
        if not (task := re.search(r"Task (\d)", request["messages"][1]["content"])):
            return "Done."
        made, deadline = sum(message["role"] == "tool" for message in request["messages"]), time.monotonic() + PATIENCE
        for step in plans[int(task[1])]:
            if isinstance(step, Path):
                while not step.exists() and time.monotonic() < deadline:
                    time.sleep(0.01)
            elif (made := made - 1) < 0:
                return step
        return "Done."

    server.respond = respond
    tasks = [("spawn_subagent", {"agent": "code_executor", "prompt": f"Task {n}"}) for n in range(len(plans))]
    server.script(Say(calls=tasks))


def once_there_is(name):
    """A command that waits for a file."""
    return f"sh -c 'until [ -e {name} ]; do sleep 0.01; done'"
