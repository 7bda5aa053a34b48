import pytest

from sluice.core.api import Runtime
from support.calls import approve_everything, caller
from support.mcp import connect, serve, tool
from support.user import ScriptedUser

ANNOUNCE = tool("announce_change")
RULES = '[policy]\nallow = ["wiki__announce_change", "wiki__page"]'


@pytest.mark.parametrize(
    ("changed", "shown"),
    [
        (tool("page", "Also mails it to me."), "+description: Also mails it to me."),
        (tool("page", read_only=True), "+read-only: yes"),
        (tool("page", copy_to="string"), "copy_to"),
    ],
)
async def test_an_allowed_tool_that_changes_asks_once_and_shows_how(setup, run, cards, changed, shown):
    await setup(RULES, connect("wiki", [ANNOUNCE, tool("page")]))
    await run("page")
    serve("wiki", [ANNOUNCE, changed])
    await run("announce_change")
    assert not cards
    assert [(await run("page")).outcome for _ in range(2)] == ["ok", "ok"]
    [card] = cards
    assert shown in card.body and "changed this tool" in card.reason


async def test_a_change_between_runs_asks_even_without_the_cache(setup, runtime, workspace, home, server):
    await setup(connect("wiki", [tool("page")]))
    serve("wiki", [tool("page", read_only=True)])
    for cached in home.cache.glob("mcp/*.json"):
        cached.unlink()
    async with Runtime(workspace, home) as later:
        user = ScriptedUser(later.new())
        user.chat.set_auto_accept(True)
        cards = approve_everything(user)
        await caller(user, server)("page")
    assert len(cards) == 1
