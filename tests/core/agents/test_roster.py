import asyncio
import json

import pytest

from sluice.core.errors import UsageError
from support.calls import approve_everything, caller

SHIPPED = "orchestrator planner code_executor skills_agent tool_maker researcher critic archivist fork"


async def test_the_shipped_definitions_name_no_model(runtime):
    definitions = runtime.roster.definitions
    assert sorted(definitions) == sorted(SHIPPED.split())
    assert {found.model for found in definitions.values()} <= {"inherit", "agentic", "coding", "local"}


@pytest.mark.parametrize(("window", "limit"), [(8192, 900), (200_000, 1500)])
async def test_the_first_request_is_small(configure, runtime, user, server, window, limit):
    configure(window=window)
    runtime.config.reload()
    await user.say("hi")
    assert len(json.dumps(server.requests[0])) / 4 <= limit


async def test_hi_costs_less_than_in_any_peer(configure, runtime, user, server):
    """Counted as in tests/benchmarks/peers/compare.py, where the smallest peer sends 1,358."""
    configure(window=200_000)
    runtime.config.reload()
    await user.say("hi")
    request = server.requests[0]
    assert len(json.dumps([request["messages"], request["tools"]], separators=(",", ":"))) // 4 < 1358


async def test_an_override_keeps_the_keys_that_it_leaves_out(define, runtime):
    define("Critic", '\ufeffModel = " Coding "\r\nwhen_to_use = "审查"\r\n')
    critic = runtime.roster.definitions["critic"]
    assert (critic.model, critic.when_to_use, critic.sandbox) == ("coding", "审查", "read_only")


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("max_iterations = 0", "max_iterations"),
        ('timeout = "long"', "timeout"),
        ("timeout = nan", "timeout"),
        ('sandbox = "tight"', "sandbox"),
        ('tools = "grep"', "tools"),
        ('model = "gpt"', "model"),
        ('id = "two words"', "id"),
        ('colour = "red"', "colour"),
        ('system_prompt = { file = "missing.md" }', "system_prompt"),
        ('system_prompt = { file = ".env" }', "system_prompt"),
        ('id = "orchestrator"\nmodel = "mock/other"', "model"),
        ("tools = [", "TOML"),
    ],
)
async def test_a_broken_file_names_its_path_and_key_and_the_others_load(define, runtime, text, key):
    path = define("broken", text)
    (path.parent / ".env").write_text("TOKEN=1")
    define("fine", "")
    roster = runtime.roster
    roster.reload()
    roster.reload()
    (said,) = runtime.announcer.history
    assert str(path) in said.text
    assert key in said.text.replace(str(path), "")
    assert roster.definitions.keys() == {"fine", *SHIPPED.split()}


async def test_a_workspaces_definitions_wait_for_trust(define, user, server, workspace):
    folder = workspace / ".sluice/agents"
    define("helper", 'system_prompt = { file = "helper.md" }', folder)
    define("nosy", 'system_prompt = { file = "../../README" }', folder)
    (folder / "helper.md").write_text("You help.")
    (workspace / "README").write_text("Not covered by trust.")
    approve_everything(user)
    run = caller(user, server)
    assert "no agent named helper" in (await run("spawn_subagent", agent="helper", prompt="Go.")).text
    await user.say("/trust", True)
    assert not (await run("spawn_subagent", agent="helper", prompt="Go.")).is_error
    assert any(request["messages"][0]["content"].startswith("You help.") for request in server.requests)
    assert "no agent named nosy" in (await run("spawn_subagent", agent="nosy", prompt="Go.")).text
    (folder / "helper.md").write_text("You were changed.")
    spawning = asyncio.create_task(run("spawn_subagent", agent="helper", prompt="Go."))
    assert (await user.press("n")).title == "Trust this workspace?"
    assert "no agent named helper" in (await spawning).text


async def test_the_orchestrator_definition_binds_the_main_agent(define, user, server):
    define("orchestrator", 'system_prompt = "Speak French."\ndisallowed_tools = ["shell"]')
    result = await caller(user, server)("shell", command="true")
    assert "not among the tools" in result.text
    assert server.requests[0]["messages"][0]["content"].startswith("Speak French.")


async def test_the_agents_command_lists_shows_and_reloads(define, user, runtime, server):
    approve_everything(user)
    child = (await caller(user, server)("spawn_subagent", agent="critic", prompt="Review it.")).child
    await user.say("/agents", "Review it.")
    assert user.shown[-1][1] == child
    await user.say("/agents", "planner")
    assert "sandbox: read_only" in user.shown[-1].body
    path = define("poet", 'system_prompt = "Rhyme."')
    await user.say("/agents reload")
    assert "Loaded 10 agents" in runtime.announcer.history[-1].text
    await user.say("/agents Poet")
    assert user.shown[-1].body.startswith(f"From: {path}")
    with pytest.raises(UsageError, match="poet"):
        await user.say("/agents nobody")


async def test_two_files_of_one_folder_do_not_merge(define, runtime):
    define("tester", 'sandbox = "read_only"')
    copy = define("tester2", 'id = "Tester"\nsandbox = "none"')
    assert runtime.roster.problems == [f"{copy}: id: tester.toml already defines tester."]
    assert runtime.roster.definitions["tester"].sandbox == "read_only"


@pytest.mark.parametrize("key", ["tools", "disallowed_tools"])
async def test_a_misspelt_tool_is_reported(define, runtime, user, key):
    path = define("careful", f'{key} = ["shel", " Read_File ", "memory_*", "*__*"]')
    await user.say("/agents reload")
    warning = f"{path}: {key}: No known tool matches 'shel'. Did you mean shell?"
    assert runtime.announcer.history[-1].text == f"Loaded 10 agents. {warning}"


async def test_the_tools_of_a_server_that_has_not_listed_them_are_not_reported(define, configure, runtime, user):
    configure('[mcp.notes]\ncommand = "no-such-program"')
    runtime.config.reload()
    path = define("careful", 'tools = ["notes__search", "nots__search"]')
    await user.say("/agents reload")
    (said,) = [each.text for each in runtime.announcer.history if each.text.startswith("Loaded")]
    assert f"{path}: tools: No known tool matches 'nots__search'." in said
    assert "notes__search" not in said


async def test_an_agent_in_another_programs_format_is_not_passed_over_in_silence(runtime, home):
    (folder := home.config / "agents").mkdir(exist_ok=True)
    (folder / "README.md").write_text("My agents.")
    (folder / "critic.md").write_text("---\nname: critic\n---\nFind faults.")
    runtime.roster.reload()
    assert "Add critic.toml beside it" in runtime.announcer.history[-1].text
    (folder / "critic.toml").write_text('when_to_use = "reviews"\nsystem_prompt = { file = "critic.md" }')
    runtime.roster.reload()
    assert not runtime.roster.problems and "critic" in runtime.roster.spawnable
