"""What carries over between conversations, workspaces, runs and agents, and what must not."""

import pytest

from sluice.core.engine.runtime import Runtime
from sluice.core.errors import UsageError
from sluice.core.store.search import search_conversations
from support.files import write
from support.server import Say, ScriptedServer, call
from support.user import ScriptedUser, until
from support.window import Window, prose, text_of


async def test_a_stray_draft_is_the_latest_conversation_only_for_someone_who_types(runtime, user, chat):
    await user.say("Hello.")
    (stray := runtime.new()).keep_draft("x")
    await stray.log.flush()
    assert runtime.latest() is chat and runtime.latest(or_draft=True) is stray


async def test_what_was_said_in_one_workspace_is_not_archived_in_another(workspace, home, configure, server, tmp_path):
    write(workspace, {"notes": "x"})
    async with Runtime(workspace, home) as first:
        (chat := first.new()).update(auto_accept=True)
        for _ in range(4):
            server.script(Say(calls=[("read_file", {"path": "notes"})] * 2), Say(prose(1100), piece=9000))
            await ScriptedUser(chat).say("We deploy to client-a.")
        assert first.archivist.is_due(chat.log)
    async with Runtime(tmp_path / "user", home) as second:
        moved = second.open(chat.id)
        assert not second.archivist.is_due(moved.log)
        assert not second.archivist.is_due(second.fork(moved).log)
        await ScriptedUser(moved).say("Hello.")
        assert not second.archivist.is_due(moved.log)


async def test_a_fork_keeps_the_rules_of_its_conversation(runtime, user, chat):
    await user.say("Hello.")
    chat.rules.add("conversation", ["shell(make *)"])
    assert runtime.fork(chat).rules.saved("conversation") == ["shell(make *)"]


async def test_a_title_is_found_whatever_its_case_and_accents(runtime, user, chat):
    await user.say("Hello.")
    chat.update(title="Überweisung Café")
    await chat.log.flush()
    assert all(search_conversations(runtime.store.db, query) for query in ("überweisung", "cafe"))


async def test_nothing_is_sent_while_the_main_agents_limits_cannot_be_read(home, user, server):
    write(home.config, {"agents/orchestrator.toml": 'sandbox = "read_only"\nmax_iteration = 5'})
    with pytest.raises(UsageError, match="max_iteration"):
        await user.say("Hello.")
    write(home.config, {"agents/orchestrator.toml": 'sandbox = "read_only"'})
    await user.say("Hello.")
    assert len(server.requests) == 1


async def test_one_yes_covers_the_waiting_tasks_for_the_same_remote_model(configure, runtime, user, chat, server):
    with ScriptedServer() as far:
        provider = f'[providers.far]\nbase_url = "{far.url}"\nlocal = false\ncontext_window = 100000'
        configure(f'[policy]\nallow = ["spawn_subagent"]\n[tiers]\ncoding = "far/m"\n{provider}')
        runtime.config.reload()
        server.script(Say(calls=[("spawn_subagent", {"agent": "code_executor", "prompt": each}) for each in "abc"]))
        await user.enter("Go.")
        await until(lambda: len(chat.cards.waiting) == 3)
        await user.press("y")
        await until(lambda: not chat.busy)
        assert len(far.requests) == 3


async def test_a_job_that_a_summary_speaks_of_is_not_running_after_a_restart(workspace, home, configure, server):
    Window(server, 100_000)
    async with Runtime(workspace, home, allow=["shell(sleep *)"]) as runtime:
        server.script(call("shell", command="sleep 60", background=True), Say(prose(600), piece=4000))
        await (user := ScriptedUser(runtime.new())).say("Start the server.")
        await user.say("/compact")
    async with Runtime(workspace, home) as runtime:
        await ScriptedUser(runtime.latest()).say("Test against it.")
    assert "No job is running" in text_of(server.requests[-1])
