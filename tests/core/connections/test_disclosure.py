import json

import pytest

from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Note
from sluice.core.errors import UsageError
from sluice.core.tools import disclosure
from sluice.core.tools.disclosure import BRIDGES
from sluice.core.tools.schemas import compact
from support.calls import finished
from support.mcp import advertised, connect, many, received, release, tool
from support.server import Say
from support.user import ScriptedUser, entries, until

CORE = "read_file", "list_dir", "grep", "edit_file", "write_file", "shell"
ROOMY_CORE = "result_read", "spawn_subagent"
ISSUE = tool("create_issue", "Open an issue.", required=["headline"], headline="string", size="integer", tags="array")
TRACKER = [ISSUE, *many(60)]


def tokens(value):
    return len(compact(value)) / 4


async def test_the_core_names_are_real_tools(runtime):
    assert {*CORE, *ROOMY_CORE, *BRIDGES} <= set(runtime.catalog.names)


@pytest.mark.parametrize(("window", "most"), [(100_000, 1500), (8192, 900)])
async def test_hi_is_cheap_with_no_connection(setup, user, server, window, most):
    await setup(window=window)
    await user.say("hi")
    assert tokens(server.requests[0]) <= most
    assert set(CORE) <= advertised(server.requests[0]).keys()


async def test_a_few_tools_are_all_sent_without_bridges(setup, user, server):
    await setup(connect("tracker", [ISSUE]))
    await user.say("hi")
    names = advertised(server.requests[0])
    assert "tracker__create_issue" in names
    assert not set(BRIDGES) & names.keys()


async def test_many_tools_are_deferred_behind_core_bridges_and_pins(setup, user, server):
    await setup('[tools]\npins = ["Tracker.get_widget_7", "*_widget_3", "missing"]', connect("tracker", TRACKER))
    await user.say("hi")
    sent = advertised(server.requests[0])
    assert list(sent) == [*CORE, *ROOMY_CORE, *BRIDGES, "tracker__get_widget_7", "tracker__get_widget_3"]
    assert all(name in sent["tool_search"]["description"] for name in ("glob", "create_issue", "get_widget_59"))
    assert "search with tool_search or delegate" in server.requests[0]["messages"][0]["content"]


async def test_one_heavy_schema_defers_too(setup, user, server):
    await setup(connect("big", [tool("heavy", "word " * 10_000)]), window=200_000)
    await user.say("hi")
    assert "big__heavy" not in advertised(server.requests[0])


@pytest.mark.parametrize(("mode", "sent", "bridged"), [(" OFF ", 61, False), ("Bridged", 0, True)])
async def test_the_mode_can_be_forced(setup, user, server, monkeypatch, mode, sent, bridged):
    monkeypatch.setenv("SLUICE_TOOL_DISCLOSURE", mode)
    await setup(connect("tracker", [*TRACKER, tool("delete_issue")]))
    await user.say("hi")
    names = advertised(server.requests[0])
    assert sum(name.startswith("tracker__") for name in names) == sent
    assert ("tool_call" in names) == bridged
    assert "delete_issue" in json.dumps(server.requests[0])


def test_any_other_mode_is_an_error(workspace, home, monkeypatch):
    monkeypatch.setenv("SLUICE_TOOL_DISCLOSURE", "on")
    with pytest.raises(UsageError, match="auto, bridged, off"):
        Runtime(workspace, home)


@pytest.mark.parametrize("window", [2048, 4096, 8192, 32_000, 1_000_000])
@pytest.mark.parametrize("servers", [1, 12, 300])
def test_the_listing_keeps_to_its_budget(window, servers):
    names = [f"server{number % servers}__get_something_{number}" for number in range(3000)] + ["tiny__only"]
    search, *_ = disclosure.bridges(names, (), window)
    assert tokens(search.description) <= min(2500, window / 20)
    if servers < 300 and window > 2048:
        assert "tiny__NAME: only" in search.description
        assert search.description.count(f"({3000 // servers} tools)") == servers


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("tracker__create_issue", {"headline": "x"}),
        ("tracker.create_issue", {"headline": "x"}),
        ("create_issue", {"headline": "x"}),
        ("mcp__Tracker__CreateIssue", json.dumps(json.dumps({"headline": "x"}))),
        ("tool_call", {"name": "tracker__create_issue", "arguments": {"headline": "x"}}),
        ("tool_call", {"name": "CREATE_ISSUE", "arguments": '{"headline": "x"}'}),
        ("tool_call", {"name": "create_issue", "headline": "x"}),
        ("functions.tool_call", {"tool": "create_issue", "args": {"headline": "x", "size": None}}),
    ],
)
async def test_a_deferred_tool_runs_by_any_route(setup, user, server, cards, name, arguments):
    await setup(connect("tracker", TRACKER))
    server.script(Say(calls=[(name, arguments)]))
    await user.enter("go")
    result = await finished(user.chat)
    assert (result.tool, result.outcome) == ("tracker__create_issue", "ok")
    assert [(call["name"], call["arguments"]) for call in received("tracker")] == [("create_issue", {"headline": "x"})]
    assert cards[0].title.startswith("tracker__create_issue")
    assert len(server.requests) == 2


async def test_quoted_numbers_and_lists_are_read(setup, run):
    await setup(connect("tracker", TRACKER))
    await run("create_issue", headline="5", size="3", tags='["a"]')
    assert received("tracker")[0]["arguments"] == {"headline": "5", "size": 3, "tags": ["a"]}


async def test_wrong_names_are_recoverable(setup, run):
    await setup(connect("tracker", TRACKER), connect("other", [ISSUE, tool("tool_search"), tool("shell")]))
    assert "tracker__create_issue, other__create_issue" in (await run("create_issue")).text
    assert "nearest: tracker__get_widget_12," in (await run("tracker__get_widgit_12")).text
    for bridge in BRIDGES:
        assert "cannot call a bridge" in (await run("tool_call", name=bridge, arguments={"query": "x"})).text
    assert "`name` is missing" in (await run("tool_call", arguments={})).text
    assert (await run("tool_search", query="  ")).outcome == "failed"
    assert (await run("shell", command="echo built in")).tool == "shell"
    assert not received("tracker") + received("other")


async def test_invalid_arguments_bring_an_unseen_schema_once(setup, run):
    await setup(connect("tracker", TRACKER))
    first, second = await run("create_issue", size=1), await run("tool_call", name="create_issue", arguments={})
    assert "'headline' is a required" in first.text
    assert '"tags":{"type":"array"}' in first.text
    assert second.is_error
    assert "tags" not in second.text
    await run("tool_describe", name="get_widget_1")
    assert "Schema" not in (await run("get_widget_1", id="one")).text
    assert "Schema" in (await run("tool_call", name="get_widget_2", arguments="{id: 2")).text
    assert not received("tracker")


async def test_search_gives_five_hits_as_signatures(setup, run, cards):
    await setup(connect("tracker", TRACKER))
    text = (await run("tool_search", query="file a new bug")).text
    assert text.startswith("All matches are weak")
    assert text.splitlines()[1].startswith("tracker__create_issue(headline")
    assert len(text.splitlines()) > 5
    for query in "tracker__get_widget_41", "get_widget_41", "schema of get_widget_41, please":
        assert (await run("tool_search", query=query)).text.splitlines()[1].startswith("tracker__get_widget_41(")
    assert not cards


async def test_search_keeps_to_a_small_budget(setup, run, chat):
    wordy = {f"field_{n}": {"type": "string", "description": "wordy " * 40} for n in range(20)}
    await setup(connect("tracker", [tool("huge", "long " * 500, **wordy), *TRACKER]), window=4096)
    result = await run("tool_search", query="huge")
    assert len(result.text.encode()) <= chat.agent.context.result_budget
    assert not result.whole
    assert "field_19" in result.text
    assert len(result.text.splitlines()) > 5


async def test_promotion_is_earned_appended_and_kept(setup, run, user, server, runtime, workspace, home):
    await setup(connect("tracker", TRACKER, results={"get_widget_3": {"content": [], "isError": True}}))
    user.chat.set_auto_accept(True)
    await run("get_widget_9", id=1)
    before = server.requests[0]["tools"]
    assert server.requests[1]["tools"] == before
    await run("get_widget_3", id=1)
    await run("get_widget_2", id=1)
    await runtime.close()
    async with Runtime(workspace, home) as again:
        await ScriptedUser(again.open(user.chat.id)).say("more")
        await ScriptedUser(again.new()).say("hi")
    resumed, fresh = (request["tools"] for request in server.requests[-2:])
    assert resumed[: len(before)] == before == fresh
    assert list(advertised(server.requests[-2]))[len(before) :] == ["tracker__get_widget_9", "tracker__get_widget_2"]


async def test_promotion_is_capped(setup, user, chat, server, cards):
    await setup(connect("tracker", TRACKER))
    server.script(Say(calls=[(f"get_widget_{number}", {"id": 1}) for number in range(30)]))
    await user.say("go")
    specs = chat.agent.toolbox.advertised(100_000)
    assert sum(spec.name.startswith("tracker__") for spec in specs) == disclosure.MAX_PROMOTED


async def test_promotion_waits_while_the_history_is_dear(setup, run, user, server):
    await setup(connect("tracker", TRACKER))
    await user.say("long " * 4000)
    await run("get_widget_9", id=1)
    await user.say("more")
    assert server.requests[-1]["tools"] == server.requests[0]["tools"]


async def test_a_late_server_is_told_once_and_callable(setup, run, user, server, runtime, monkeypatch):
    monkeypatch.setattr("sluice.core.connections.connection.WAIT_SECONDS", 0.05)
    await setup(connect("tracker", [ISSUE], quirks=["late"]))
    assert runtime.announcer.history[-1].text == "Going on while still connecting to tracker."
    await user.say("long " * 4000)
    release()
    await until(lambda: "tracker__create_issue" in runtime.catalog.tools)
    assert (await run("create_issue", headline="x")).outcome == "ok"
    (note,) = [note for note in entries(user.chat, Note) if note.topic == "tools"]
    assert "tracker__create_issue" in note.text
    assert "tool_call" in advertised(server.requests[0])
    assert server.requests[-1]["tools"] == server.requests[0]["tools"]


async def test_a_new_tool_with_no_bridge_to_it_is_advertised_whatever_the_cost(setup, user, server):
    await setup()
    await user.say("long " * 4000)
    await setup(connect("tracker", [ISSUE]))
    await user.say("more")
    assert "tracker__create_issue" in advertised(server.requests[-1])


@pytest.mark.parametrize(("prose", "window", "size"), [(1, 100_000, 25), (500, 100_000, 12), (1, 4096, 16)])
async def test_a_bound_child_starts_with_the_best_of_its_toolkit(setup, chat, prose, window, size):
    tools = [each | {"description": each["description"] + " pad" * prose} for each in [*many(60), ISSUE]]
    await setup(connect("other", [ISSUE]), connect("tracker", tools))
    toolbox = chat.agent.toolbox
    await toolbox.bind("tracker", "report a bug")
    kit = [spec.name for spec in toolbox.advertised(window) if "__" in spec.name]
    assert (kit[0], len(kit)) == ("tracker__create_issue", size)
    assert toolbox.find("create_issue").connection == "tracker"
