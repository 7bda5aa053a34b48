import asyncio
import time

import pytest

from sluice.core.engine.runtime import Runtime
from support.mcp import connect, many, tool
from support.server import Say
from support.terminal import Terminal
from support.user import until


def prompt(request):
    return request["tools"], request["messages"]


async def settled(chat):
    await asyncio.wait([chat.idle_tasks.prefill._task])


@pytest.mark.parametrize("parameters", [3 * 10**9, 70 * 10**9])
async def test_the_draft_is_read_ahead_just_as_it_will_be_sent(small, server, parameters):
    user = await small(connect("tracker", [tool("create_issue"), *many(40)]), {"a.txt": ""}, parameters=parameters)
    for text in "Create an issue", "Thanks":
        server.requests.clear()
        seq, spent = user.chat.log.last_seq, user.chat.state.spent
        user.chat.update(draft=text)
        await until(lambda: server.requests)
        assert (user.chat.log.last_seq, user.chat.state.spent) == (seq, spent)
        user.chat.update(draft="")  # As a frontend does. Or it would be read again after the turn.
        await user.say(text)
        ahead, real = server.requests
        assert (ahead["max_tokens"], prompt(ahead)) == (1, prompt(real))


async def test_the_plain_frontend_reads_ahead_from_the_first_key(small, server):
    await small()
    with Terminal("--plain") as terminal:
        terminal.expect("Type a message")
        await until(lambda: server.requests or terminal.type("\x15") or time.sleep(0.1) or terminal.type("h"))
    assert server.requests[0]["max_tokens"] == 1


async def test_it_gives_way_to_the_message(small, server):
    user = await small()
    server.script(Say(hang=True))
    user.chat.update(draft="h")
    await until(lambda: server.requests)
    user.chat.update(draft="")
    await user.say("hi")
    assert len(server.requests) == 2


async def test_a_command_is_not_sent(small, server):
    user = await small()
    user.chat.update(draft="!export TOKEN=1")
    await until(lambda: server.requests)
    assert "TOKEN" not in str(server.requests)


@pytest.mark.parametrize("kind", ["remote", "gateway"])
async def test_never_where_it_could_cost_money(small, server, home, runtime, kind):
    user = await small()
    if kind == "remote":
        home.settings_file.write_text(home.settings_file.read_text() + "local = false\n")
        runtime.config.reload()
    else:
        del server.routes["/props"]
    user.chat.idle_tasks.prefill.start("hi")
    await settled(user.chat)
    assert not server.requests


async def test_after_a_compaction_and_a_resume(small, server, runtime, workspace, home):
    user = await small()
    for _ in range(3):
        await user.say("many words " * 300)
    await user.say("/compact")
    await until(lambda: server.requests[-1]["max_tokens"] == 1)
    compacted = prompt(server.requests[-1])
    assert "shortened to this record" in str(compacted)
    await runtime.close()
    server.requests.clear()
    async with Runtime(workspace, home) as again:
        again.open(user.chat.id)
        await again.warm_up()
        await until(lambda: server.requests)
    assert prompt(server.requests[0]) == compacted
