import zlib

import pytest

from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Checkpoint, Rewind, User
from sluice.core.errors import UsageError
from sluice.providers.secrets import guard
from support.calls import approve_everything, caller
from support.server import Say, call
from support.user import ScriptedUser, entries


@pytest.fixture
def run(user, server):
    approve_everything(user)
    return caller(user, server)


@pytest.fixture
def a(workspace):
    (workspace / "a").write_bytes(b"one\r\n\xff")
    return workspace / "a"


def preview(user):
    return user.shown[-1][1].body


async def test_undo_previews_then_restores_files_and_conversation(run, user, chat, server, workspace, a):
    await user.say("hello")
    server.script(
        call("edit_file", path="a", old="one", new="two"),
        call("edit_file", path="a", old="two", new="three"),
        call("write_file", path="made", content=""),
    )
    await user.say("tidy up")
    (workspace / "b").write_text("mine")

    await user.say("/undo", False)
    assert all(part in preview(user) for part in ("restore a", "remove made", "-three\n+one", "shell commands"))
    assert a.read_bytes().startswith(b"three")

    await user.say("/undo", True)
    assert {path.name: path.read_bytes() for path in workspace.iterdir()} == {"a": b"one\r\n\xff", "b": b"mine"}
    assert (entries(chat, User), user.draft) == ([User("hello")], "tidy up")
    assert not (await run("edit_file", path="a", old="one", new="four")).is_error
    assert "tidy up" not in str(server.requests[-1])


async def test_the_users_later_change_is_spared_and_reported(run, user, chat, a):
    await run("edit_file", path="a", old="one", new="two")
    a.write_text("two, and mine")
    await user.say("/undo", True)
    assert a.read_text() == "two, and mine"
    assert "Conflict in a" in preview(user)
    assert "Conflict in a" in entries(chat, Rewind)[0].summary


async def test_a_change_made_during_the_preview_is_spared(run, user, chat, a):
    await run("edit_file", path="a", old="one", new="two")

    async def confirm(*_):
        a.write_text("mine")
        return True

    user.confirm = confirm
    await user.say("/undo")
    assert a.read_text() == "mine"
    assert "Conflict in a" in chat.runtime.announcer.history[-1].text


async def test_rewind_stops_at_a_change_of_the_users_between_two_edits(run, user, chat, a):
    await run("write_file", path="a", content="first")
    a.write_text("mine")
    await run("read_file", path="a")
    await run("edit_file", path="a", old="mine", new="second")
    await user.say("/rewind", "write_file", True)
    assert a.read_text() == "mine"
    assert not entries(chat, User)


async def test_a_file_that_became_a_link_is_left(run, user, workspace, a):
    await run("write_file", path="made", content="text")
    (workspace / "made").rename(workspace / "moved")
    (workspace / "made").symlink_to("moved")
    await user.say("/undo", True)
    assert (workspace / "made").read_text() == "text"


async def test_a_sub_agents_edit_is_undone_after_a_restart(workspace, home, configure, server, a):
    server.script(
        call("spawn_subagent", agent="code_executor", prompt="Go."), call("write_file", path="a", content="x")
    )
    async with Runtime(workspace, home) as runtime:
        user = ScriptedUser(runtime.new())
        approve_everything(user)
        await user.say("delegate")
    assert a.read_text() == "x"
    async with Runtime(workspace, home) as runtime:
        await ScriptedUser(runtime.latest()).say("/undo", True)
    assert a.read_bytes() == b"one\r\n\xff"


async def test_a_key_in_a_file_is_restored_without_being_stored(run, user, home, a):
    guard(key := "sk-a-key-that-only-the-undo-test-uses")
    a.write_text(f"KEY={key}\nDEBUG=0\n")
    shown = (await run("read_file", path="a")).text
    assert "not shown" in (await run("write_file", path="a", content=shown.replace("=0", "=1"))).text
    await run("edit_file", path="a", old="DEBUG=0", new="DEBUG=1")
    assert not any(key.encode() in path.read_bytes() for path in home.data.rglob("*") if path.is_file())
    assert key.encode() not in zlib.decompress(user.chat.log.blob(user.chat.log.last(Checkpoint).entry.before))
    await user.say("/undo", True)
    assert a.read_text() == f"KEY={key}\nDEBUG=0\n"


@pytest.mark.parametrize("command", ["/undo", "/rewind"])
async def test_an_empty_conversation_has_nothing_to_undo(user, command):
    with pytest.raises(UsageError, match="yet"):
        await user.say(command)


@pytest.mark.parametrize("edits", [False, True])
async def test_a_read_that_is_taken_back_does_not_license_a_write(run, user, server, workspace, edits):
    (file := workspace / "a").write_text("first")
    await run("read_file", path="a")
    file.write_text("the user's")
    edit = [call("edit_file", path="a", old="user", new="model")] if edits else []
    server.script(call("read_file", path="a"), *edit, "Done.")
    await user.say("Look again.")
    await user.say("/undo", True)
    assert "changed since you read it" in (await run("write_file", path="a", content="first, extended")).text
    assert file.read_text() == "the user's"


async def test_edits_of_one_file_by_agents_side_by_side_all_land_and_are_undone(
    configure, runtime, user, server, workspace
):
    configure('[policy]\nallow = ["spawn_subagent", "edit_file"]')
    runtime.config.reload()
    (file := workspace / "shared").write_text(before := "a b c d\n" + "0\n" * 500_000)

    def respond(request):
        task = request["messages"][-1]
        return call("edit_file", path="shared", old=task["content"], new="!") if task["role"] == "user" else "Done."

    server.respond = respond
    server.script(Say(calls=[("spawn_subagent", {"agent": "code_executor", "prompt": word}) for word in "abcd"]))
    await user.say("go")
    assert file.read_text()[:8] == "! ! ! !\n"
    await user.say("/undo", True)
    assert file.read_text() == before


async def test_the_preview_of_edits_far_apart_shows_only_them(run, user, server, workspace):
    (workspace / "long").write_text("".join(f"line {number}.\n\n" for number in range(20_000)))
    server.script(*(call("edit_file", path="long", old=f"line {n}.", new="x\ny") for n in (3, 9000, 19_990)))
    await user.say("edit")
    await user.say("/undo", False)
    added = [line for line in preview(user).splitlines() if line.startswith("+line")]
    assert added == ["+line 3.", "+line 9000.", "+line 19990."]
