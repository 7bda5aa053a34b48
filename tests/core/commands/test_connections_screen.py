import json
import shlex

import pytest

from sluice.core.dialogs import Menu, Report
from support.mcp import connect, received, release, serve, tool
from support.user import until

WIKI = [tool("get_page", read_only=True), tool("list_pages"), tool("delete_page")]


@pytest.fixture
def wiki(configure, runtime):
    async def start(tools, **contents):
        configure(connect("wiki", tools, **contents))
        runtime.config.reload()
        await runtime.connections.ready()

    return start


async def test_it_shows_state_tools_cost_scopes_and_sync(wiki, user):
    await wiki(WIKI)
    await user.enter("/connections")
    state, tools, cost, scopes, sync = user.shown[0].rows[0].columns
    assert (state, tools, scopes, sync) == ("connected", "3 tools", "read, write", "never synced")
    assert int(cost.removesuffix(" tokens")) > 100


async def test_a_server_is_added_changed_and_removed(runtime, user):
    entry, catalog = serve("wiki", WIKI), runtime.catalog
    await user.enter("/connections", "Add a server", shlex.join([entry["command"], *entry["args"]]), "wiki")
    assert list(catalog.locked) == ["wiki__delete_page"]
    await user.enter("/connections", "wiki", "admin scope", "write scope")
    before, after = user.shown[-4], user.shown[-2]
    assert [row.columns[0] for row in before.rows[:3]] == ["on", "on", "off"]
    assert [row.columns[0] for row in after.rows[:3]] == ["on", "off", "on"]
    assert (runtime.settings.mcp["wiki"].scopes, list(catalog.locked)) == (("read", "admin"), ["wiki__list_pages"])
    await user.enter("/connections wiki", "Tools", "list_pages", "read")
    assert (runtime.settings.mcp["wiki"].reclassify, catalog.locked) == ({"list_pages": "read"}, {})
    await user.enter("/connections wiki", "Show its log", "Turn off")
    assert any(isinstance(shown, Report) and "started with" in shown.body for shown in user.shown)
    assert "wiki__get_page" not in catalog.tools
    await user.enter("/connections wiki", "Turn on", "Reconnect")
    assert runtime.connections.by_name["wiki"].state == "connected"
    await user.enter("/connections wiki", "Remove", True)
    assert not runtime.settings.mcp


async def test_a_failure_is_shown_and_the_menu_comes_back(runtime, user):
    text = json.dumps({"mcpServers": {"wiki": serve("wiki", WIKI)}})
    await user.enter("/connections", "Import", "{broken", "Import", text)
    reports = [shown.body for shown in user.shown if isinstance(shown, Report)]
    assert "not valid JSON" in reports[0]
    assert reports[1] == "Added wiki."
    assert isinstance(user.shown[-1], Menu)


async def test_a_reclassified_tool_is_marked_and_can_be_put_back(wiki, runtime, user):
    await wiki(WIKI)
    await user.enter("/connections wiki", "Tools", "get_page", "admin")
    assert runtime.announcer.history[-1].text == "get_page is in the admin scope, which is off."
    assert [row.columns[-1] for row in user.shown[-2].rows] == ["reclassified", "", ""]
    await user.enter("/connections wiki", "Tools", "get_page", "As Sluice classifies it")
    assert runtime.announcer.history[-1].text == "get_page is in the read scope."
    assert not runtime.settings.mcp["wiki"].reclassify


@pytest.mark.parametrize(
    ("tools", "resources", "offered"),
    [
        (WIKI, None, ["Sync the pages of a read-only tool…"]),
        (WIKI[1:], {"note://1": "One"}, ["Sync its resources"]),
        (WIKI[1:], None, []),
    ],
)
async def test_only_a_sync_that_can_work_is_offered(wiki, user, tools, resources, offered):
    await wiki(tools, resources=resources)
    await user.enter("/connections wiki", "Sync…")
    assert [row.label for row in user.shown[1].rows] == offered


async def test_a_tool_is_synced_with_the_arguments_that_are_typed(wiki, runtime, user):
    await wiki([tool("get_page", read_only=True, id="integer")])
    await user.enter("/connections wiki", "Sync…", "pages", "get_page", '{"id": 7}')
    await until(lambda: runtime.connections.by_name["wiki"].sync.status == "synced 1 document")
    assert [each["arguments"] for each in received("wiki")] == [{"id": 7}]


async def test_the_menus_are_live_only_while_a_sync_runs(wiki, runtime, user):
    await wiki([], resources={"note://1": "held"})
    await user.enter("/connections", "wiki", "Sync…", "Sync its resources")
    before, during = user.shown[:3], user.shown[3:]
    assert not any(menu.live for menu in before)
    release()
    await until(lambda: not runtime.connections.by_name["wiki"].is_busy)
    after = [menu.live() for menu in during]
    assert [("synced 1 document" in str(menu), menu.live) for menu in after] == [(True, None)] * 3
