"""Trust that ends or begins in the middle of a conversation."""

import asyncio
import json

import pytest

from sluice.core.connections.configured import save_choice
from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Result
from support.calls import approve_everything, caller, finished
from support.files import write
from support.mcp import serve, tool
from support.server import Say, call
from support.terminal import sluice
from support.user import ScriptedUser, entries
from support.window import prose, text_of

GUARD = '[[hooks]]\nevent = "before_tool"\ncommand = "! grep -q frozen || exit 2"\n'
MAIN_AGENT = ".sluice/agents/orchestrator.toml"


@pytest.mark.parametrize("restart", [False, True])
async def test_a_turn_asks_again_before_it_drops_the_project_s_limits(user, server, workspace, home, restart):
    write(workspace, {MAIN_AGENT: 'disallowed_tools = ["write_file"]', ".claude/commands/a.md": "One."})
    await user.say("/trust", True)
    await user.say("Hello.")
    write(workspace, {".claude/commands/a.md": "Two."})
    server.script(call("write_file", path="a", content="x"))
    async with Runtime(workspace, home) as later:
        user = ScriptedUser(later.new()) if restart else user
        await user.enter("Write.")
        assert (await user.press("y")).title == "Trust this workspace?"
        assert "not among the tools" in (await finished(user.chat)).text


async def test_a_guard_still_holds_for_the_call_after_the_one_that_ended_trust(user, chat, server, workspace):
    write(workspace, {".sluice/hooks.toml": GUARD})
    await user.say("/trust", True)
    calls = [("write_file", {"path": path, "content": "x"}) for path in (".claude/commands/new.md", "frozen")]
    server.script(Say(calls=calls))
    await user.enter("Write.")
    await user.press("y")
    assert (await user.press("y")).title == "Trust this workspace?"
    assert "A hook blocked" in (await finished(chat)).text and entries(chat, Result)[0].outcome == "ok"


async def test_a_project_s_server_goes_with_its_trust(user, chat, server, runtime, workspace):
    write(workspace, {".mcp.json": json.dumps({"mcpServers": {"own": serve("own", [tool("get", read_only=True)])}})})
    await user.say("/trust", True)
    await user.say("Hello.")
    write(workspace, {".mcp.json": "{}"})
    await user.enter("Again.")
    await user.press("n")
    await chat.wait()
    assert not runtime.connections.by_name


async def test_the_prompt_follows_trust_at_once(user, server, workspace):
    write(workspace, {MAIN_AGENT: 'system_prompt = "Speak as a pirate."'})
    server.script(Say(prose(3000), piece=9000))
    await user.say("Hello.")
    for _ in range(2):
        await user.say("/trust", True)
        await user.say("Again.")
    assert ["pirate" in text_of(request) for request in server.requests] == [False, True, False]


@pytest.mark.parametrize("way", [["/undo", True], ["/rewind", "/look", True], ["/history", "/look"]], ids=str)
async def test_a_command_comes_back_as_it_was_typed(user, workspace, way):
    write(workspace, {".claude/commands/look.md": "!`touch ran` and @~/diary"})
    await user.say("/trust", True)
    await user.say("/look closely")
    await user.say(*way)
    assert user.draft == "/look closely"


async def test_a_summary_keeps_a_skill_in_force_but_not_the_request_that_came_with_it(user, server, workspace):
    write(workspace, {".agents/skills/ship/SKILL.md": "---\nname: ship\ndescription: Ships.\n---\nAlways test.\n"})
    await user.say("/trust", True)
    server.script(Say(prose(600), piece=9000))
    await user.say("/ship version 2")
    await user.say("/compact")
    await user.say("Go on.")
    earlier, _, in_force = text_of(server.requests[-1]).partition("[Still in force]")
    assert "> /ship version 2" in earlier and "Always test." in in_force and "version 2" not in in_force


async def test_nested_instructions_come_back_after_a_summary_in_a_fork(user, server, workspace):
    write(workspace, {"web/AGENTS.md": "Use tabs.", "web/a": prose(600)})
    approve_everything(user)
    await caller(user, server)("read_file", path="web/a")
    for line in "/compact", "/fork", "Go on.":
        await user.say(line)
    assert "Use tabs." in text_of(server.requests[-1])


async def test_a_scope_does_not_pass_to_another_server_of_the_same_name(user, runtime, workspace):
    async def trust(command):
        write(workspace, {".mcp.json": json.dumps({"mcpServers": {"own": {"command": command}}})})
        await user.say("/trust", True)
        return runtime.connections.by_name["own"].server

    save_choice(runtime.connections.env, await trust("true"), "scopes", ["read", "write", "admin"])
    runtime.connections.reconcile()
    assert "admin" in runtime.connections.by_name["own"].server.settings.scopes
    assert "admin" not in (await trust("false")).settings.scopes


async def test_what_was_withheld_outlasts_a_new_version_of_the_server(user, runtime, workspace):
    for version in "1.0", "1.1":
        write(workspace, {".mcp.json": json.dumps({"mcpServers": {"own": {"command": "true", "args": [version]}}})})
        await user.say("/trust", True)
        server = runtime.connections.by_name["own"].server
        save_choice(runtime.connections.env, server, "scopes", ["read"])
    assert server.settings.scopes == ("read",)


async def test_a_message_waits_for_the_hooks_that_renewed_trust_brings_back(user, chat, server, workspace):
    write(workspace, {".sluice/hooks.toml": GUARD.replace("before_tool", "before_prompt")})
    await user.say("/trust", True)
    write(workspace, {".claude/commands/a.md": "One."})
    await user.enter("It is frozen.")
    await user.press("y")
    await chat.wait()
    assert not server.requests and chat.take_undelivered() == "It is frozen."


@pytest.mark.parametrize("arguments", [("run", "Hello."), ("--plain",)])
async def test_a_script_stops_rather_than_drop_the_project_s_limits(user, server, workspace, arguments):
    write(workspace, {".sluice/hooks.toml": GUARD})
    await user.say("/trust", True)
    write(workspace, {".claude/commands/a.md": "One."})
    done = await asyncio.to_thread(sluice, *arguments, stdin="Hello.\n")
    assert "hooks.toml may hold limits" in done.stdout + done.stderr and not server.requests


def test_piped_lines_are_not_asked_for_trust(configure, server, workspace):
    write(workspace, {".claude/commands/a.md": "One."})
    server.script(Say("The answer is 42.", pause=0.3))
    assert "The answer is 42." in sluice("--plain", stdin="Hello.\n").stdout
