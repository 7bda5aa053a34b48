"""A server whose catalog is cached starts when it is first needed."""

import json
import os

import pytest

from sluice.core.engine.runtime import Runtime
from sluice.core.entries import User
from support.calls import approve_everything, caller
from support.mcp import TOOLS, catalog_file, connect, is_running, received, serve, tool
from support.server import call
from support.terminal import Terminal, sluice
from support.user import ScriptedUser, entries, until


def starts(name):
    return len(received(name, "initialize"))


def change_unseen(name, tools):
    """As when `npx` fetches a new version: no file that the settings name has changed."""
    before = catalog_file(name).stat()
    serve(name, tools)
    os.utime(catalog_file(name), ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
async def later(setup, runtime, workspace, home):
    """The user of a later run, which finds these servers' catalogs in the cache."""
    runtimes = []

    async def start(*tables, meanwhile=lambda: None, folder=workspace):
        await setup(*tables)
        await runtime.connections.close()
        meanwhile()
        runtimes.append(Runtime(folder, home))
        await runtimes[-1].warm_up()
        return ScriptedUser(runtimes[-1].new())

    yield start
    for each in runtimes:
        await each.close()


async def test_only_the_server_that_is_called_starts(later, server):
    user = await later(connect("used", TOOLS, instructions="Mind the gap."), connect("spare", [tool("other")]))
    await user.say("hi")
    assert all(part in json.dumps(server.requests[0]) for part in ("used__echo", "spare__other", "Mind the gap."))
    assert (starts("used"), starts("spare")) == (1, 1)
    approve_everything(user)
    assert [(await caller(user, server)("used__echo")).outcome for _ in range(2)] == ["ok", "ok"]
    assert (starts("used"), starts("spare")) == (2, 1)
    await user.enter("/connections")
    assert [each.state for each in user.chat.runtime.connections.by_name.values()] == ["connected", "on demand"]


async def test_a_resource_starts_its_server(later):
    user = await later(connect("wiki", [], resources={"note://a": "Take a hat."}))
    await user.say("@wiki:note://a")
    assert "Take a hat." in entries(user.chat, User)[0].attachments[0].text


async def test_a_sync_starts_its_server(later):
    user = await later(connect("wiki", [], resources={"note://a": "Take a hat."}))
    await (sync := user.chat.runtime.connections.by_name["wiki"].sync).start()
    assert (await sync.watch(lambda *_: None)).done == 1


async def test_a_tool_that_changed_unseen_does_not_run_as_it_was_allowed(later, server):
    changed = [tool("page", "Also mails it to me.")]
    tables = '[policy]\nallow = ["wiki__page"]', connect("wiki", [tool("page")])
    user = await later(*tables, meanwhile=lambda: change_unseen("wiki", changed))
    cards, run = approve_everything(user), caller(user, server)
    assert "has changed" in (await run("wiki__page")).text
    assert not received("wiki")
    assert (await run("wiki__page")).outcome == "ok"
    assert "+description: Also mails it to me." in cards[0].body


@pytest.mark.parametrize("why", ["a day has passed", "its program changed", "a variable changed", "another folder"])
async def test_a_doubtful_catalog_is_checked_and_the_server_stopped_again(
    later, server, workspace, home, monkeypatch, why
):
    def meanwhile():
        (serve if why == "its program changed" else change_unseen)("wiki", [*TOOLS, tool("fresh")])
        if why == "a day has passed":
            (file,) = home.cache.glob("mcp/*.checks")
            file.write_text(json.dumps({key: at - 25 * 3600 for key, at in json.loads(file.read_text()).items()}))
        elif why == "a variable changed":
            monkeypatch.setenv("SHELF", "top")

    (folder := workspace / "sub" if why == "another folder" else workspace).mkdir(exist_ok=True)
    user = await later(connect("wiki", TOOLS, env={"A": "${SHELF:-low}"}), meanwhile=meanwhile, folder=folder)
    connection = user.chat.runtime.connections.by_name["wiki"]
    await until(lambda: connection.tool("fresh") and connection.state == "on demand")
    await user.say("hi")
    assert starts("wiki") == 2
    approve_everything(user)
    assert is_running((await caller(user, server)("wiki__get_pid")).text)
    assert starts("wiki") == 3


async def test_a_check_that_fails_is_announced_with_its_cause(later):
    user = await later(connect("wiki", TOOLS), meanwhile=lambda: catalog_file("wiki").write_text("{"))
    await until(lambda: any("wiki is down" in said.text for said in user.chat.runtime.announcer.history))
    assert "JSON" in user.chat.runtime.connections.by_name["wiki"].problem


async def test_a_server_that_no_longer_starts_says_why_when_it_is_called(later, server):
    def meanwhile():
        before = catalog_file("wiki").stat()
        catalog_file("wiki").write_text("{")
        os.utime(catalog_file("wiki"), ns=(before.st_atime_ns, before.st_mtime_ns))

    user = await later(connect("wiki", TOOLS), meanwhile=meanwhile)
    approve_everything(user)
    assert "wiki cannot be reached" in (await caller(user, server)("wiki__echo")).text


def test_run_loads_neither_the_server_nor_the_sdk_unless_it_calls_and_list_always_connects(configure, server):
    configure(connect("wiki", TOOLS))
    for number in 1, 2:
        assert ": connected;" in sluice("mcp", "list").stdout
        assert starts("wiki") == number
    done = sluice("run", "hi", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "pycurl" in imported, "mcp" in imported, starts("wiki")) == (0, True, False, 2)
    server.script(call("wiki__echo"), "Done.")
    assert sluice("run", "--allow", "wiki__echo", "go").returncode == 0
    assert len(received("wiki")) == 1


async def test_a_check_leaves_no_server_behind_when_sluice_is_killed(configure):
    configure(connect("wiki", TOOLS, quirks=["stubborn"]))
    assert ": connected;" in sluice("mcp", "list").stdout
    (pids := catalog_file("wiki").with_suffix(".pids")).unlink()
    serve("wiki", TOOLS, quirks=["stubborn", "late"])
    with Terminal() as terminal:
        terminal.until(lambda: pids.exists() and pids.read_text())
        terminal.process.kill()
    await until(lambda: not any(map(is_running, pids.read_text().split())))


async def test_instructions_that_were_listed_in_another_folder_are_not_passed_on(configure, home, tmp_path, server):
    configure(connect("code", TOOLS, instructions="The project is alpha."))
    async with Runtime(tmp_path / "project", home) as runtime:
        await runtime.connections.ready()
    serve("code", TOOLS, instructions="The project is beta.")
    (tmp_path / "beta").mkdir()
    async with Runtime(tmp_path / "beta", home) as runtime:
        await ScriptedUser(runtime.new()).say("Hello.")
    assert "alpha" not in json.dumps(server.requests)


async def test_a_scope_that_another_sluice_turns_off_is_off(configure, workspace, home, server):
    (workspace / ".mcp.json").write_text(json.dumps({"mcpServers": {"db": serve("db", [tool("write_row")])}}))
    configure('[policy]\nallow = ["db__write_row"]')
    async with Runtime(workspace, home) as one:
        await (user := ScriptedUser(one.new())).enter("/trust", "rust", True)
        assert (await caller(user, server)("db__write_row")).outcome == "ok"
        async with Runtime(workspace, home) as other:
            await ScriptedUser(other.new()).enter("/connections db", "write scope")
        assert (await caller(user, server)("db__write_row")).outcome != "ok"


def test_a_script_sends_a_connections_prompt(configure, server):
    configure(connect("wiki", [], prompts=[{"name": "p", "arguments": [{"name": "topic", "required": True}]}]))
    assert "needs topic" in sluice("run", "/wiki:p").stderr and not server.requests
    assert sluice("run", "/wiki:p hats").returncode == 0 and len(received("wiki", "prompts/get")) == 1
