import asyncio
import json

import pytest

from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Decision, Reply, Result, TurnEnd, User
from sluice.providers.errors import ContextOverflow
from sluice.providers.messages import AssistantMessage, Request, Text, ToolCall, UserMessage, Waiting
from support.terminal import sluice
from support.user import ScriptedUser, entries, until

pytestmark = pytest.mark.live


def show_how(chat, *paths):
    """The model calls a tool reliably only after it has seen that done."""
    for number, path in enumerate(paths):
        call = ToolCall(f"shown{number}", "read_file", json.dumps({"path": path}))
        chat.log.append(User(f"Read the file {path}"))
        chat.log.append(Reply(AssistantMessage(calls=(call,))))
        chat.log.append(Result(call.id, "read_file", f"This is {path}."))
        chat.log.append(Reply(AssistantMessage(f"It says: This is {path}.")))
        chat.log.append(TurnEnd("finished"))


async def test_a_reply_streams_within_the_loaded_window(llama, workspace, home):
    llama(4096, tools=False, max_output=48)
    async with Runtime(workspace, home) as runtime:
        chat, events = runtime.new(), []
        chat.subscribe(events.append)
        user = ScriptedUser(chat)
        await user.enter("What is the capital of France?")
        await asyncio.wait_for(chat.wait(), 600)
        [reply] = entries(chat, Reply)
        pieces = [event.text for event in events if isinstance(event, Text)]
        assert "".join(pieces) == reply.message.text and len(pieces) > 1
        assert any(isinstance(event, Waiting) and "%" in event.status for event in events)
        assert 0 < reply.usage.input < chat.agent.context.window == 4096


async def test_a_tool_call_waits_at_the_gate_and_runs_once_allowed(llama, workspace, home):
    llama(8192, max_output=48)
    with home.settings_file.open("a") as settings:  # The model is to write the call itself, without being led.
        settings.write('profile = "full"')
    (workspace / "notes.txt").write_text("The password is swordfish.\n")
    async with Runtime(workspace, home) as runtime:
        chat = runtime.new()
        await chat.agent.context.request()  # Today's date is noted here, and not beside the request that matters.
        show_how(chat, "todo.txt", "plan.txt", "list.txt")
        user = ScriptedUser(chat)
        await user.enter("Read the file notes.txt")
        await until(lambda: chat.cards.waiting or not chat.busy, 600)
        assert chat.cards.waiting, entries(chat, Reply, Result, TurnEnd)[-3:]
        assert len(entries(chat, Result)) == 3
        card = await user.press("y")
        assert "read_file" in card.title and "notes.txt" in card.title
        await until(lambda: len(entries(chat, Reply)) == 8 or not chat.busy, 600)
        assert [(made.decision, made.by) for made in entries(chat, Decision)][:1] == [("run", "user")]
        assert "swordfish" in entries(chat, Result)[3].text
        call, answer = entries(chat, Reply)[6:8]
        assert answer.stop != "error" and answer.usage.cached >= call.usage.input - 8  # The prompt only grew.


async def test_props_and_overflow_tell_the_real_limits(llama, workspace, home):
    llama(512, tools=False, size="135m")
    async with Runtime(workspace, home) as runtime:
        model = runtime.providers.model("llamacpp/default")
        info = await model.info()
        assert (info.window, info.tools, info.images) == (512, False, False)
        with pytest.raises(ContextOverflow) as overflow:
            [delta async for delta in model.stream(Request("", (UserMessage("word " * 1000),)))]
        assert overflow.value.limit == 512


def test_router_mode(llama):
    def loaded():
        models = map(json.loads, sluice("models", "list", "llamacpp", "--json").stdout.splitlines())
        return {model["model"].removeprefix("llamacpp/"): model["loaded"] for model in models}

    llama(4096, router=True, tools=False, max_output=48)
    assert loaded() == {"smollm2-135m": False, "smollm2-360m": False}
    assert "4,096 tokens" in sluice("models", "load", "llamacpp/smollm2-135m").stdout
    assert loaded() == {"smollm2-135m": True, "smollm2-360m": False}
    assert sluice("models", "unload", "llamacpp/default").returncode == 0
    assert sluice("run", "-m", "llamacpp/smollm2-360m", "What is the capital of France?").stdout.strip()
    assert loaded() == {"smollm2-135m": False, "smollm2-360m": True}
    unknown = sluice("run", "-m", "llamacpp/nope", "hi")
    assert unknown.returncode == 1 and "not found" in unknown.stderr
