import json

import pytest

from sluice.core.engine.dispatch import run_calls
from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Reply, Result
from sluice.providers.messages import AssistantMessage, ToolCall
from support.calls import approve_everything
from support.user import ScriptedUser

pytestmark = pytest.mark.live


async def test_llama_server_reuses_its_cache_for_a_fork(llama, workspace, home):
    llama(8192, max_output=16)
    (home.config / "agents").mkdir()
    (home.config / "agents/fork.toml").write_text("max_iterations = 1")
    async with Runtime(workspace, home) as runtime:
        user = ScriptedUser(chat := runtime.new())
        approve_everything(user)
        await user.enter("Say hello.")
        await chat.wait()
        parent = chat.log.last(Reply).entry.usage
        # So small a model cannot be relied on to delegate, so the call is written for it.
        call = ToolCall("call1", "spawn_subagent", json.dumps({"agent": "fork", "prompt": "Say goodbye."}))
        chat.log.append(Reply(AssistantMessage(calls=(call,)), chat.state.model))
        await run_calls(chat.agent, [call])
        fork = runtime.store.open(chat.log.last(Result).entry.child).last(Reply).entry.usage
    assert fork.input > fork.cached >= parent.input - 8 > 300, (parent, fork)
