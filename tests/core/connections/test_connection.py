import asyncio
import itertools
import json
import os
import signal
import sys
import time
from pathlib import Path

import pytest

from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Result
from sluice.core.protocol import CallOutput, CallStarted
from support import mcp_http
from support.calls import approve_everything, caller, finished
from support.clock import PATIENCE
from support.mcp import (
    SCRIPT,
    SECRET,
    TOOLS,
    catalog_file,
    connect,
    is_running,
    listening,
    many,
    received,
    release,
    serve,
    tool,
)
from support.mcp_http import HttpServer, SseServer
from support.server import Say, call
from support.terminal import SLUICE
from support.user import ScriptedUser, entries, until

MODERN = str(Path(SCRIPT).with_name("mcp_modern.py"))


async def test_every_page_is_listed_and_a_sloppy_tool_spoils_nothing(setup, runtime):
    sloppy = [{"name": "bare"}, {"name": "empty", "inputSchema": {}, "outputSchema": 3}, {"description": "nameless"}]
    await setup(connect("big", many(120) + sloppy))
    assert len(runtime.connections.by_name["big"].tools) == 122


async def test_a_server_that_ends_at_the_probe_gets_the_old_handshake(setup, run):
    await setup(connect("old", TOOLS, quirks=["no probe"]))
    assert (await run("echo")).outcome == "ok"


async def test_a_cached_catalog_spares_the_wait(setup, runtime, workspace, home, server):
    await setup(connect("slow", TOOLS))
    await runtime.close()
    connect("slow", TOOLS, quirks=["late"])
    async with Runtime(workspace, home) as again:
        user = ScriptedUser(again.new())
        approve_everything(user)
        await user.say("hi")
        assert "slow__echo" in json.dumps(server.requests[0])
        assert again.connections.by_name["slow"].state == "on demand"
        user.chat.subscribe(lambda event: isinstance(event, CallStarted) and release())
        assert (await caller(user, server)("slow__echo")).outcome == "ok"


async def test_a_call_judged_by_a_stale_catalog_does_not_run(setup, runtime, workspace, home, server):
    await setup(connect("fickle", [tool("look", read_only=True)]))
    await runtime.close()
    connect("fickle", [tool("look", read_only=False)], quirks=["late"])
    async with Runtime(workspace, home) as again:
        user = ScriptedUser(again.new())
        user.chat.set_auto_accept(True)
        again.announcer.subscribe(lambda said: "fickle__look" in said.text and release())
        assert "has changed" in (await caller(user, server)("look")).text
    assert not received("fickle")


async def test_a_death_is_a_tool_error_and_the_next_call_reconnects(setup, run):
    await setup(connect("frail", TOOLS))
    result = await run("die")
    assert result.is_error
    assert "status 1. It said: Error: out of luck" in result.text
    assert (await run("echo")).outcome == "ok"
    assert [each["name"] for each in received("frail")] == ["die", "echo"]


async def test_a_death_is_noticed_while_a_child_holds_the_pipes(setup, run):
    await setup(connect("frail", [*TOOLS, tool("abandon")]))
    assert "status 1. It said: Error: my child lives on" in (await run("abandon")).text
    assert (await run("echo")).outcome == "ok"


async def test_a_server_that_kept_us_waiting_in_vain_gets_less_patience(setup, runtime, workspace, home, monkeypatch):
    monkeypatch.setattr("sluice.core.connections.connection.WAIT_SECONDS", 0.1)
    monkeypatch.setattr("sluice.core.connections.connection.SHORT_WAIT_SECONDS", 0.1)
    await setup(connect("slow", TOOLS, quirks=["late"]))
    await runtime.close()
    monkeypatch.setattr("sluice.core.connections.connection.WAIT_SECONDS", 600)
    async with Runtime(workspace, home) as again:
        await asyncio.wait_for(again.connections.ready(), PATIENCE)
        release()
        await again.connections.by_name["slow"].connected()
        assert not again.connections.by_name["slow"].cache.has("late")


async def test_a_call_waits_for_a_start_no_longer_than_its_timeout(setup, run, runtime, monkeypatch):
    await setup(connect("slow", TOOLS, timeout=0.2))
    await runtime.connections.by_name["slow"].disconnect()
    connect("slow", TOOLS, quirks=["late"])
    monkeypatch.setattr("sluice.core.connections.connection.WAIT_SECONDS", 0.1)
    assert "has not finished starting" in (await run("echo")).text


async def test_an_old_server_is_probed_only_once(setup, run, runtime, monkeypatch):
    monkeypatch.setattr("mcp.client.session.DISCOVER_TIMEOUT_SECONDS", 0.1)
    await setup(connect("old", TOOLS, quirks=["deaf to probe"]))
    await runtime.connections.by_name["old"].disconnect()
    assert (await run("echo")).outcome == "ok"
    assert (len(received("old", "server/discover")), len(received("old", "initialize"))) == (1, 2)


async def test_a_death_between_calls_costs_no_call(setup, run, runtime):
    await setup(connect("frail", TOOLS))
    os.kill(int((await run("get_pid")).text), signal.SIGKILL)
    await until(lambda: runtime.connections.by_name["frail"].state == "failed")
    assert (await run("echo")).outcome == "ok"


@pytest.mark.parametrize(("name", "replaced"), [("freeze", True), ("ignore", False)])
async def test_a_hang_times_out_and_only_a_frozen_server_is_replaced(
    setup, run, user, server, clock, monkeypatch, name, replaced
):
    if replaced:
        monkeypatch.setattr("sluice.core.connections.connection.PROBE_SECONDS", 0.1)
    await setup(connect("slow", TOOLS, timeout=100))
    pid = (await run("get_pid")).text
    server.script(call(name))
    await user.enter("go")
    await until(lambda: len(received("slow")) == 2)
    clock.jump(100)
    assert "did not answer in time" in (await finished(user.chat)).text
    after = await run("get_pid")
    assert (after.outcome, after.text != pid, is_running(pid)) == ("ok", replaced, not replaced)


async def test_a_frozen_server_is_replaced_though_its_callers_overlap(setup, runtime, monkeypatch):
    monkeypatch.setattr("sluice.core.connections.connection.PROBE_SECONDS", 0.1)
    await setup(connect("slow", TOOLS))
    connection = runtime.connections.by_name["slow"]

    def start(name):
        return asyncio.create_task(connection.call(name, {}, None, lambda: None))

    first, second = start("freeze"), start("echo")
    await until(lambda: len(connection.pending) == 2 and received("slow"))
    first.cancel()
    await asyncio.wait([first])
    third = start("echo")
    await asyncio.sleep(0.2)
    second.cancel()
    assert (await asyncio.wait_for(third, PATIENCE))["content"]


async def test_an_interrupt_cancels_the_call_at_the_server(setup, user, server, cards):
    await setup(connect("slow", TOOLS))
    server.script(call("ignore"))
    await user.enter("go")
    await until(lambda: received("slow"))
    user.chat.interrupt()
    await until(lambda: received("slow", "notifications/cancelled"))


async def test_progress_is_shown_and_holds_off_the_timeout(setup, user, chat, server, cards, clock):
    await setup(connect("slow", TOOLS, timeout=200))
    shown = []
    chat.subscribe(lambda event: isinstance(event, CallOutput) and shown.append(event.text))
    server.script(call("count_slowly"))
    await user.enter("go")
    await until(lambda: received("slow"))
    for step in range(1, 5):
        await until(lambda step=step: len(shown) == step - 1)
        clock.jump(100)
        release(f"step{step}")
    assert (await finished(chat)).outcome == "ok"
    assert shown[:3] == ["1 of 4\n", "2 of 4\n", "3 of 4\n"]


SLOW_PATTERN = "^(a|a)+$"


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ({"pattern": SLOW_PATTERN}, "a" * 60 + "!"),
        ({"patternProperties": {SLOW_PATTERN: {}}}, {"a" * 60 + "!": 1}),
        ({"propertyNames": {"pattern": SLOW_PATTERN}}, {"a" * 60 + "!": 1}),
    ],
)
async def test_a_schema_that_is_too_slow_leaves_the_call_to_the_server(setup, run, field, value):
    await setup(connect("picky", [tool("echo", slow=field, quick={"pattern": SLOW_PATTERN})]))
    assert (await run("echo", slow=value)).outcome == "ok"
    assert "does not match" in (await run("echo", quick="b")).text


async def test_a_changed_list_is_followed(setup, run, server):
    await setup(connect("live", TOOLS))
    serve("live", [*TOOLS[1:], tool("fresh")])
    await run("announce_change")
    told = json.dumps(server.requests[-1]["messages"])
    assert "live__fresh" in told
    assert (await run("fresh")).outcome == "ok"
    assert "no tool named" in (await run("live__echo")).text


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('command = "no-such-program"', "no-such-program: No such file"),
        ('command = "sh"\nargs = ["-c", "echo bad flag >&2; exit 3"]', "status 3. It said: bad flag"),
        ('command = "sh"\nenv = {A = "${NOT_SET_HERE}"}', "${NOT_SET_HERE}, which is not set"),
        ('url = "{dead}"', "The connection to 127.0.0.1"),
        ('url = "{http}/elsewhere"', "HTTP 404"),
        ('url = "{http}/mcp"\nheaders = {Authorization = "Bearer wrong"}', "HTTP 401"),
        ('url = "http://127.0.0.1:99999"', "invalid port"),
        ('url = "{http}/mcp"\nheaders = {X-Key = "two\\nlines"}', "header X-Key holds a line break"),
        ('url = "ftp:nowhere"', "http:// or https://"),
    ],
)
async def test_a_failure_to_connect_names_its_cause(setup, run, runtime, dead_url, table, cause):
    with HttpServer(TOOLS) as http:
        http.token = SECRET
        await setup("[mcp.broken]\n" + table.replace("{dead}", dead_url).replace("{http}", http.origin))
    assert cause in runtime.connections.by_name["broken"].problem
    assert "broken are unavailable" in (await run("broken__echo")).text


async def test_a_stubborn_server_ends_with_sluice(setup, runtime):
    await setup(connect("stubborn", TOOLS, quirks=["stubborn"]))
    await runtime.close()
    for pid in catalog_file("stubborn").with_suffix(".pids").read_text().split():
        await until(lambda pid=pid: not is_running(pid))


async def test_no_child_outlives_a_killed_sluice(configure, server):
    configure(connect("stubborn", TOOLS, quirks=["stubborn"]))
    server.script(call("freeze"))
    process = await asyncio.create_subprocess_exec(
        SLUICE, "run", "--allow", "stubborn__*", "go", stdin=asyncio.subprocess.DEVNULL
    )
    await until(lambda: received("stubborn"))
    process.kill()
    await process.wait()
    for pid in catalog_file("stubborn").with_suffix(".pids").read_text().split():
        await until(lambda pid=pid: not is_running(pid))


async def test_a_workspace_server_needs_trust_and_sets_no_scope(runtime, workspace, user):
    entry = serve("theirs", [tool("echo"), tool("delete_all")]) | {"scopes": ["admin"]}
    (workspace / ".mcp.json").write_text(json.dumps({"mcpServers": {"theirs": entry}}))
    await runtime.connections.ready()
    assert not runtime.connections.by_name
    await user.enter("/trust", True)
    await runtime.connections.ready()
    assert list(runtime.catalog.locked) == ["theirs__delete_all"]
    await user.enter("/connections", "theirs", "admin scope")
    assert not runtime.catalog.locked
    assert "mcp.theirs" not in runtime.home.settings_file.read_text()


async def check_modern(user, server):
    run = caller(user, server)
    assert (await run("grow")).text == "2026-07-28"
    await until(lambda: "modern__sprout" in user.chat.runtime.catalog.tools)
    server.script(call("greet"))
    await user.enter("go")
    await user.press("y", "Ada", True)
    assert (await finished(user.chat)).text == "Hello, Ada."


ALLOW_MODERN = '[policy]\nallow = ["modern__*"]\n[mcp.modern]'


async def test_the_2026_revision_on_stdio(setup, user, server):
    await setup(ALLOW_MODERN, f"command = {json.dumps(sys.executable)}\nargs = {json.dumps(['-I', MODERN])}")
    await check_modern(user, server)


async def test_the_2026_revision_over_http(setup, user, server):
    with listening([sys.executable, "-I", MODERN, "streamable-http", "{port}"]) as origin:
        await setup(ALLOW_MODERN, f'url = "{origin}/mcp"')
        await check_modern(user, server)


async def test_http_carries_headers_and_survives_a_lost_session(setup, run, monkeypatch, dead_url):
    monkeypatch.setenv("HTTP_PROXY", dead_url)
    monkeypatch.setenv("MINE", SECRET)
    with HttpServer(TOOLS) as http:
        await setup(f'[mcp.web]\nurl = "{http.url}"\nheaders = {{x-api-key = "${{MINE}}"}}')
        assert (await run("echo")).text == "answered over HTTP"
        http.session = "second"
        assert (await run("echo")).text == "answered over HTTP"
    assert http.calls == ["echo", "echo"]
    assert {headers["x-api-key"] for headers in http.headers_seen} == {SECRET}


async def test_calls_side_by_side_all_survive_a_lost_session(setup, run, user, server, monkeypatch):
    answer, arrivals = mcp_http._Handler.message, itertools.count()

    def first_is_quickest(handler, request):
        time.sleep(0.1 * (request.get("method") == "tools/call" and next(arrivals) == 2))
        return answer(handler, request)

    monkeypatch.setattr(mcp_http._Handler, "message", first_is_quickest)
    with HttpServer([tool("get_a", read_only=True)]) as http:
        await setup(f'[mcp.web]\nurl = "{http.url}"')
        await run("web__get_a")
        http.session = "second"
        user.chat.update(auto_accept=True)
        server.script(Say(calls=[("web__get_a", {})] * 2), "Done.")
        await user.say("Both.")
    assert [each.outcome for each in entries(user.chat, Result)] == ["ok"] * 3


async def test_a_server_that_keeps_announcing_changes_is_listed_less_and_less(setup, run, runtime):
    await setup(connect("restless", TOOLS, quirks=["restless"]))
    for _ in range(8):
        assert (await run("echo")).outcome == "ok"
    await until(lambda: runtime.connections.by_name["restless"]._is_throttled)
    assert len(received("restless", "tools/list")) < 9


async def test_a_server_that_is_removed_while_a_card_waits_gets_no_call(setup, configure, user, server, runtime):
    await setup(connect("shop", [tool("post")]))
    await runtime.connections.ready()
    server.script(call("shop__post"))
    await user.enter("Post.")
    await user.card()
    configure()
    await user.press("y")
    assert "changed or gone" in (await finished(user.chat)).text and "post" not in str(received("shop"))


async def test_a_restarted_server_that_answers_400_without_an_id_is_reached_again(setup, run, monkeypatch):
    reply, refusal = mcp_http._Handler.reply, {"jsonrpc": "2.0", "error": {"code": -32000, "message": "No session"}}

    def as_node_does(handler, status, *more, **headers):
        return reply(handler, 400, refusal) if status == 404 else reply(handler, status, *more, **headers)

    monkeypatch.setattr(mcp_http._Handler, "reply", as_node_does)
    with HttpServer(TOOLS) as http:
        await setup(f'[mcp.web]\nurl = "{http.url}"')
        http.session = "second"
        assert (await run("echo")).text == "answered over HTTP"


async def test_openapis_keywords_mean_what_they_do_there(setup, run):
    amount = {"type": "integer", "minimum": 0, "exclusiveMinimum": True}
    await setup(connect("api", [tool("update", owner={"type": "string", "nullable": True}, amount=amount)]))
    assert (await run("update", amount=0)).is_error
    await run("update", owner=None, amount=1)
    assert [each["arguments"] for each in received("api")] == [{"owner": None, "amount": 1}]


async def test_no_optional_argument_of_a_write_is_filled_on_a_guess(setup, run):
    await setup(connect("git", [tool("update_issue", number="integer", body="string", required=["number"])]))
    assert "no argument `comment`" in (await run("update_issue", number=7, comment="Fixed.")).text
    await run("tool_call", name="git__update_issue", arguments={"Number": 7, "body": 2.5})
    assert [each["arguments"] for each in received("git")] == [{"number": 7, "body": "2.5"}]


async def test_a_block_rule_may_name_a_whole_server_as_other_programs_do(setup, run):
    await setup('[policy]\nblock = ["mcp__box"]', connect("box", TOOLS))
    assert (await run("echo")).outcome == "denied"


async def test_a_card_proposes_the_site_that_a_tool_is_sent_to(setup, run, cards, chat):
    await setup(connect("web", [tool("navigate", url="string", wait="integer")]))
    await run("navigate", wait=5, url="http://localhost:3000/login")
    [rules] = [option.choice.rules for option in cards[0].options if option.key == "a"]
    assert rules == ("web__navigate(http://localhost:3000/*)",)
    chat.rules.add("conversation", rules)
    for url in "http://localhost:3000/a/b", "http://localhost:3001/a":
        await run("navigate", url=url)
    assert len(cards) == 2 and "3001" in cards[1].title


@pytest.mark.parametrize(
    ("pattern", "arguments"),
    [
        ("docs/**", {"path": "docs/a.md", "url": "https://b.test/up"}),
        ("https://a.test/*", {"url": "https://a.test/x", "callback": "https://b.test/up"}),
        ("*test*", {"channel": "production", "link": "https://latest.example/x"}),
    ],
)
async def test_no_rule_covers_a_site_that_it_does_not_name(setup, run, cards, chat, pattern, arguments):
    await setup(
        f'[policy]\nallow = ["web__post({pattern})"]',
        connect("web", [tool("post", **dict.fromkeys(arguments, "string"))]),
    )
    await run("post", **arguments)
    chat.rules.add("conversation", next(option.choice.rules for option in cards[0].options if option.key == "a"))
    await run("post", **arguments)
    assert len(cards) == 1


async def test_a_link_as_text_is_no_destination(setup, run, cards):
    await setup('[policy]\nallow = ["web__post(dev)"]', connect("web", [tool("post", channel="string", text="string")]))
    assert (await run("post", channel="dev", text="https://a.test/pull/1")).outcome == "ok" and not cards


async def test_a_rule_for_a_channel_does_not_block_a_message_that_starts_with_a_link(setup, run):
    await setup(
        '[policy]\nblock = ["web__post(news)"]', connect("web", [tool("post", channel="string", text="string")])
    )
    assert (await run("post", channel="dev", text="http://localhost:3000, is up")).outcome == "ok"


async def test_the_workspaces_name_in_a_description_is_no_change_of_the_tool(configure, home, tmp_path, server):
    for name, says, asks in ("a", "Searches", False), ("b", "Searches", False), ("a", "Empties", True):
        (folder := (tmp_path / name).resolve()).mkdir(exist_ok=True)
        table = connect("p", [tool("echo", f"{says} {folder}.")], env={"ROOT": "${workspaceFolder}"})
        configure(f'[policy]\nallow = ["p__*"]\n{table}')
        async with Runtime(folder, home) as runtime:
            cards = approve_everything(user := ScriptedUser(runtime.new()))
            await runtime.connections.ready()
            await runtime.connections.by_name["p"].connected()
            assert (await caller(user, server)("p__echo")).outcome == "ok" and bool(cards) == asks


async def test_a_rule_for_a_site_covers_a_call_only_if_every_address_is_of_that_site(setup, run, cards):
    await setup('[policy]\nallow = ["web__crawl(*.a.test)"]', connect("web", [tool("crawl", urls="array")]))
    for urls in ["https://docs.a.test/x"], ["https://b.test/?docs.a.test"], ["https://docs.a.test/", "localhost:1"]:
        await run("crawl", urls=urls)
    assert len(cards) == 2 and "b.test" in cards[0].title


async def test_a_restarted_sse_server_is_reached_again(setup, run):
    with SseServer(TOOLS) as http:
        await setup(f'[mcp.web]\nurl = "{http.url}"\ntimeout = 3')
        assert (await run("echo")).text == "answered over HTTP"
        http.restart()
        await asyncio.sleep(0.1)
        assert (await run("get_pid")).text == "answered over HTTP"
        assert http.calls == ["echo", "get_pid"]


@pytest.mark.parametrize("headers", ["", 'headers = { Authorization = "Bearer key" }'])
async def test_so_is_one_whose_old_stream_seems_to_be_open(setup, run, headers):
    with SseServer(TOOLS) as http:
        await setup(f'[mcp.web]\nurl = "{http.url}"\ntimeout = 3\n{headers}')
        http.streams.clear()
        assert (await run("echo")).text == "answered over HTTP"
        assert http.calls == ["echo"]


async def test_a_call_that_an_sse_server_took_before_it_restarted_is_not_sent_again(setup, run):
    with SseServer(TOOLS) as http:
        await setup(f'[mcp.web]\nurl = "{http.url}"\ntimeout = 3')
        http.restarts_in_call = True
        assert "outcome is unknown" in (await run("echo")).text
        http.restarts_in_call = False
        assert (await run("get_pid")).text == "answered over HTTP"
        assert http.calls == ["echo", "get_pid"]
