"""Which conversation, workspace and agent a piece of work belongs to, where more than one could be meant."""

import pytest

from sluice.core.engine.runtime import Runtime
from sluice.core.errors import UsageError
from sluice.core.store.search import search_conversations
from support.files import write
from support.server import Say
from support.user import ScriptedUser
from support.window import prose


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
