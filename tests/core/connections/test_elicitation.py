import json

import pytest

from sluice.core.protocol import UNATTENDED
from support.calls import finished
from support.mcp import connect, tool
from support.server import call
from support.user import ScriptedUser, until

QUESTION = {
    "message": "Who \x1b[31mare you?",
    "requestedSchema": {
        "type": "object",
        "properties": {
            "age": {"type": "integer", "minimum": 0},
            "colour": {"type": "string", "enum": ["red", "blue"]},
            "pets": {"type": "array", "items": {"type": "string", "enum": ["cat", "dog"]}},
            "note": {"type": "string"},
        },
        "required": ["age", "colour"],
    },
}


@pytest.fixture
async def asking(setup, user, server):
    await setup('[policy]\nallow = ["curious__*"]', connect("curious", [tool("ask")], timeout=100))
    server.script(call("ask", **QUESTION))


async def test_a_question_is_a_card_and_stops_the_clock(asking, user, clock):
    await user.enter("go")
    assert "‹ESC›" in (await user.card()).body
    await clock.run(101)  # Longer than its timeout.
    await user.press("y", "-4", "41", "blue", "dog", "Done", None, True)
    content = {"age": 41, "colour": "blue", "pets": ["dog"]}
    assert json.loads((await finished(user.chat)).text) == {"action": "accept", "content": content}


async def test_a_question_goes_with_its_call(asking, user):
    await user.enter("go")
    await user.card()
    user.chat.interrupt()
    await until(lambda: not user.chat.cards.waiting)


async def test_with_nobody_there_a_question_is_declined(asking, user, runtime):
    runtime.capabilities = UNATTENDED
    await user.enter("go")
    assert json.loads((await finished(user.chat)).text) == {"action": "decline"}


async def test_a_question_outlasts_a_later_call_that_it_was_shown_with(setup, user, server, runtime):
    tools = [tool("ignore"), tool("ask")]
    await setup('[policy]\nallow = ["curious__*"]', connect("curious", tools, timeout=100))
    server.script(call("ignore"), call("ask", **QUESTION))
    await user.enter("go")
    await until(lambda: runtime.connections.by_name["curious"].pending)
    other = ScriptedUser(runtime.new())
    await other.enter("go")
    await other.card()
    other.chat.interrupt()
    assert "curious has a question" in (await user.card()).title
