import os

import pytest

from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Note, Reply, User, spoken
from sluice.core.errors import StoreError, UsageError
from support.server import Fail, Say
from support.user import ScriptedUser, entries, until


def said(chat):
    return [spoken(entry) for entry in entries(chat, User, Reply)]


async def test_conversations_run_side_by_side_with_their_own_state(user, chat, server):
    server.script(Say("Slow", hang=True), "Quick.")
    await user.enter("/auto on")
    await user.enter("first")
    await until(lambda: server.requests)
    await user.enter("/new")
    await user.say("second")
    assert (chat.busy, chat.state.auto_accept, user.chat.state.auto_accept) == (True, True, False)
    await user.enter("/switch", "first")
    assert user.chat is chat
    assert [row.columns[0] for row in user.shown[-1].rows] == ["", "running"]


async def test_the_switcher_searches_previews_renames_and_deletes(user, chat, runtime, server):
    server.script("Herons wade.")
    await user.say("birds")
    await user.enter("/switch heron", ("birds", "rename"), "Waders", None)
    menu = user.shown[-1]
    assert [row.label for row in menu.rows] == ["Waders"] and menu.search("eagle") == []
    assert "Sluice: Herons wade." in menu.preview(menu.rows[0])
    await user.enter("/delete", False)
    assert runtime.store.headers()
    await user.enter("/switch", ("Waders", "delete"), True, None)
    assert (runtime.store.headers(), user.chat is chat) == ([], False)


async def test_retry_replaces_the_last_reply_or_resends_after_an_error(user, chat, server):
    server.script(Fail(400), "Poor.", "Better.")
    await user.say("hi")
    await user.say("/retry")
    await user.say("/retry")
    assert said(chat) == ["hi", "Better."]
    assert "Poor" not in str(server.requests[-1])


async def test_editing_a_message_forks_and_leaves_the_original(user, chat):
    await user.say("one")
    await user.say("two")
    await user.enter("/edit", "two")
    assert (said(user.chat), user.chat.state.draft) == (["one", "Done."], "two")
    assert said(chat) == ["one", "Done.", "two", "Done."]


async def test_copy_gives_the_source_of_a_code_block(user, server):
    code = "echo " + "x" * 200 + "\n  indented"
    server.script("1. Run:\n\n   ```sh\n   " + code.replace("\n", "\n   ") + "\n   ```\n")
    await user.say("how?")
    await user.enter("/copy", None)
    assert [row.columns for row in user.shown[-1].rows] == [("reply",), ("code, 2 lines",), ("your message",)]
    await user.enter("/copy", "x…")
    assert code.replace("\n", "\n   ") in user.clipboard


@pytest.mark.parametrize("name", ["nowhere/chat.md", "pipe"])
async def test_export_makes_no_folder_and_replaces_only_a_file(user, workspace, name):
    os.mkfifo(workspace / "pipe")
    with pytest.raises(UsageError, match="cannot be written"):
        await user.enter(f"/export {name}", True)
    assert (workspace / "pipe").is_fifo() and not (workspace / "nowhere").exists()


async def test_export_asks_before_it_replaces_a_file_and_import_opens_it(user, chat, workspace):
    await user.say("hi")
    (workspace / "chat.json").write_text("mine")
    await user.enter("/export chat.json", False)
    assert (workspace / "chat.json").read_text() == "mine"
    await user.enter("/export chat.json", True)
    await user.enter("/import chat.json")
    assert user.chat is not chat and said(user.chat) == said(chat)


async def test_queued_messages_come_back_as_the_draft_after_a_quit(workspace, home, configure, server):
    server.script(Say("Slow", hang=True))
    async with Runtime(workspace, home) as runtime:
        user = ScriptedUser(runtime.new())
        await user.enter("first")
        await until(lambda: server.requests)
        await user.enter("queued")
    async with Runtime(workspace, home) as runtime:
        assert runtime.latest().state.draft == "queued"


async def test_resuming_in_another_folder_tells_the_model_once(workspace, home, configure, tmp_path):
    async with Runtime(workspace, home) as runtime:
        await (user := ScriptedUser(runtime.new())).say("first")
    async with Runtime(tmp_path / "user", home) as runtime:
        user = ScriptedUser(runtime.open(user.chat.id))
        await user.say("second")
        await user.say("third")
        assert [note.topic for note in entries(user.chat, Note)].count("workspace") == 1


@pytest.mark.parametrize("text", ["/nonsense", "/auto maybe", "/retry", "/queue", "/copy", "/import missing.json"])
async def test_a_command_that_cannot_work_says_why(user, text):
    with pytest.raises(UsageError):
        await user.enter(text)


async def test_reports(user, server):
    server.script(Say("Hello.", reasoning="Hmm."))
    await user.say("hi")
    for command, words in ("/help", "/compact [FOCUS]"), ("/usage", "mock/model"), ("/announcements", "Nothing"):
        await user.enter(command)
        assert words in user.shown[-1].body
    await user.enter("/details", "Reasoning")
    assert user.shown[-1].body == "Hmm."
    await user.enter("/history", "hi")
    assert user.draft == "hi"


async def test_a_conversation_that_was_left_is_free_once_it_rests(user, chat, runtime, home, workspace, server):
    server.script(Say("Slow", hang=True))
    await user.enter("first")
    await until(lambda: server.requests)
    await user.enter("/clear")
    async with Runtime(workspace, home) as other:
        with pytest.raises(StoreError, match="another Sluice"):
            other.open(chat.id)
        chat.interrupt()
        await until(lambda: chat.id not in runtime.conversations)
        assert said(other.open(chat.id))[0] == "first"


async def test_a_reply_that_ends_off_screen_is_announced(user, chat, runtime):
    await user.enter("first")
    await user.enter("/new")
    await chat.wait()
    assert [each.text for each in runtime.announcer.history] == ["In “first”: The reply is ready."]
