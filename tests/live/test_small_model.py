"""granite-4.0-350m behind llama-server, with its own chat template and no examples in its prompt."""

import asyncio

import pytest

from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Epoch, Reply, TurnEnd
from support.calls import approve_everything
from support.engines import GRANITE
from support.user import ScriptedUser, entries

pytestmark = pytest.mark.live
REQUEST = "In app.ini, change retries from 2 to 5."


async def test_it_reads_ahead_and_then_makes_a_real_edit(llama, workspace, home):
    llama(window=8192, size=GRANITE, max_output=128)
    (settings := workspace / "app.ini").write_text("[network]\nretries = 2\ntimeout = 30\n")
    async with Runtime(workspace, home) as runtime:
        await runtime.warm_up()
        approve_everything(user := ScriptedUser(chat := runtime.new()))
        chat.update(draft=REQUEST[:10])
        await asyncio.wait([chat.idle_tasks.prefill._task])
        await user.enter(REQUEST)
        await chat.wait()

        assert settings.read_text() == "[network]\nretries = 5\ntimeout = 30\n"
        assert [change.path for change in entries(chat, TurnEnd)[0].changes] == ["app.ini"]
        assert (entries(chat, Epoch)[0].profile, chat.agent.context.view.is_prompted) == ("small", False)
        first = entries(chat, Reply)[0].usage
        assert first.input - first.cached <= 100 < first.cached
