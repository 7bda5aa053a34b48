"""/undo, /retry and /edit beside the user's own commands, jobs, hooks, queued messages and other folders."""

import json
import threading

import pytest

from sluice.core.commands.review import Review
from sluice.core.engine.runtime import Runtime
from sluice.core.engine.undo import plan_undo
from sluice.core.entries import Reply, TurnEnd, UserShell
from sluice.core.errors import UsageError
from sluice.providers.messages import Usage
from support.calls import approve_everything, caller, once_there_is
from support.files import state_of, write
from support.server import Fail, Say, call
from support.user import ScriptedUser, entries, until


@pytest.fixture
def run(user, server):
    approve_everything(user)
    return caller(user, server)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def last_request(server):
    return json.dumps(server.requests[-1]["messages"])


async def test_what_the_user_s_command_did_beside_the_model_s_is_asked_about(run, user, chat, server, workspace):
    server.script(call("shell", command=f"touch early; {once_there_is('../go')}; touch late"), "Done.")
    await user.enter("go")
    await until((workspace / "early").exists)
    await user.enter("!echo precious > mine")
    await until(lambda: entries(chat, UserShell))
    (workspace / "../go").touch()
    await chat.wait()
    await user.say("/undo", "Leave", True)
    assert user.shown[0].intro.startswith("mine changed") and names(workspace) == ["mine"]


async def test_a_turn_beside_the_user_s_command_does_not_claim_to_have_changed_nothing(run, user, chat, server):
    server.script(Say(calls=call("shell", command="touch a").calls, after=(begun := threading.Event())), "Done.")
    await user.enter("go")
    await user.enter("!sleep 60")
    await until(lambda: chat.jobs.has_foreground)
    begun.set()
    assert (await until(lambda: entries(chat, TurnEnd)))[0].changes is None


@pytest.mark.parametrize(("rename", "title"), [("", "Again"), ("Fix the parser", "Fix the parser")])
@pytest.mark.parametrize("way", [["/undo", True], ["/edit", "Fix"]], ids=str)
async def test_a_title_goes_with_its_message_unless_the_user_chose_it(user, way, rename, title):
    await user.say("Fix")
    await user.say(f"/rename {rename}", None)
    user.answers.clear()
    await user.say(*way)
    await user.say("Again")
    assert user.chat.state.title.startswith(title)


async def test_the_user_s_own_job_is_not_watched(run, user, chat, server, workspace):
    await user.enter("!sleep 60")
    await until(lambda: chat.jobs.has_foreground)
    await user.say("/background")
    server.respond = lambda _: write(workspace, {"mine": "rows"}) or "Done."
    server.script(call("shell", command="touch a"))
    await user.say("go")
    await user.say("/undo", True)
    assert names(workspace) == ["mine"] and chat.jobs.running


@pytest.mark.parametrize(("answer", "running"), [("Stop", [1]), ("Leave", [1, 2])])
async def test_undo_offers_to_stop_the_jobs_of_its_turn(run, user, chat, workspace, answer, running):
    await run("shell", command="sleep 60", background=True)
    await run("shell", command="touch a; sleep 60", background=True)
    await user.say("/undo", answer, True)
    assert [job.id for job in chat.jobs.running] == running and not names(workspace)


async def test_diff_names_what_a_job_may_have_changed(run, user, chat, workspace):
    await run("shell", command=f"{once_there_is('../go')}; touch late", background=True)
    (workspace / "../go").touch()
    await chat.jobs.get(1).ended
    with pytest.raises(UsageError, match="late changed between turns"):
        await user.say("/diff")


async def test_a_rewind_to_a_queued_message_ends_the_turn_there(run, user, chat, server, workspace):
    server.script(call("shell", command=f"touch a; {once_there_is('../go')}"), call("shell", command="touch b"), "Ok.")
    await user.enter("big task")
    await until((workspace / "a").exists)
    await user.enter("steer")
    (workspace / "../go").touch()
    await chat.wait()
    await user.say("/rewind", "steer", True)
    assert entries(chat, TurnEnd) == [TurnEnd("interrupted")]
    await run("shell", command="touch c")
    await user.say("/undo", True)
    assert names(workspace) == ["a"]


async def test_what_the_user_saves_during_a_check_at_the_turn_s_end_stays(configure, runtime, run, user, workspace):
    configure('[[hooks]]\nevent = "turn_end"\ncommand = "echo mine >> a"\n')
    runtime.config.reload()
    write(workspace, {"a": "one\ntwo\nthree\n"})
    await run("edit_file", path="a", old="one", new="1")
    await user.say("/undo", True)
    assert (workspace / "a").read_text() == "one\ntwo\nthree\nmine\n"


async def test_a_retry_keeps_what_the_user_has_done_since_the_reply(run, user, chat, server):
    await run("write_file", path="a", content="A")
    await user.say("/undo files", True)
    await user.say("!echo hello")
    for _ in range(2):
        await user.say("/retry")
        assert last_request(server).count("took back the changes to a") == 1
    assert [each.command for each in entries(chat, UserShell)] == ["echo hello"]


async def test_a_retry_at_the_spending_limit_keeps_the_reply(user, chat):
    await user.say("hello")
    chat.update(max_cost=1, spent=Usage(cost=2))
    with pytest.raises(UsageError, match="limit"):
        await user.say("/retry")
    assert entries(chat, Reply)


async def test_the_model_still_hears_of_a_revert_that_an_undo_leaves(run, user, chat, server):
    await run("write_file", path="a", content="A")
    await user.say("question")
    await (review := Review(chat)).load()
    await review.revert(review.files[0])
    await user.say("/undo", True)
    await user.say("next")
    assert "took back earlier changes to a" in last_request(server)


async def test_a_redo_after_a_retry_keeps_the_new_reply(run, user, server, workspace):
    await user.say("first")
    await run("write_file", path="a", content="A")
    await user.say("/undo", True)
    server.script("A better answer.")
    await user.say("/retry")
    await user.say("/redo", True)
    await user.say("next")
    assert "A better answer." in last_request(server) and names(workspace) == ["a"]


async def test_an_edited_message_s_fork_is_told_of_later_changes(run, user, server):
    await run("write_file", path="a", content="A")
    await user.say("/edit", "Use")
    await user.say("again")
    assert "later did to a is still there" in last_request(server)


@pytest.fixture
def resumed(home, configure, server, workspace, tmp_path):
    """Takes a step in one conversation, each time in a new Sluice: in the workspace, or else in the folder `other`."""
    (tmp_path / "other").mkdir()
    ids = []

    async def step(folder, *steps):
        async with Runtime(tmp_path / folder, home) as runtime:
            user = ScriptedUser(runtime.open(ids[0]) if ids else runtime.new())
            ids.append(user.chat.id)
            approve_everything(user)
            for text, *answers in steps:
                await user.say(text, *answers)

    return step


async def test_changes_are_undone_in_the_folder_that_has_them(resumed, server, workspace, tmp_path):
    for name in "good", "bad", "elsewhere":
        server.script(call("write_file", path=name, content="x"), "Done.")
    await resumed("project", ["good turn"], ["bad turn"])
    with pytest.raises(UsageError, match="Resume the conversation there"):
        await resumed("other", ["/undo", True])
    await resumed("other", ["third turn"], ["/rewind", "bad turn", True])
    await resumed("project", ["/rewind", "bad turn", True], ["next"])
    assert names(workspace) == ["good"] and not names(tmp_path / "other") and "bad turn" not in last_request(server)


@pytest.mark.parametrize("steps", [[["/retry"]], [["/fork"], ["on"]], [["/edit", "two"], ["on"]]], ids=str)
async def test_the_model_is_told_of_a_new_folder(resumed, server, steps, tmp_path):
    await resumed("project", ["one"], ["two"])
    await resumed("other", *steps)
    assert f"Workspace: {(tmp_path / 'other').resolve()} " in last_request(server)


async def test_a_conversation_that_moves_leaves_its_permissions_and_its_place_behind(home, configure, server, tmp_path):
    (tmp_path / "other").mkdir()
    async with Runtime(tmp_path / "project", home) as runtime:
        await (user := ScriptedUser(moving := runtime.new())).say("/work on")
        moving.rules.add("conversation", ["edits(**)"])
        await user.say("one")
    async with Runtime(tmp_path / "other", home) as runtime:
        await ScriptedUser(runtime.new()).say("earlier")
        server.script(call("write_file", path="a", content="x"))
        await (user := ScriptedUser(runtime.open(moving.id))).enter("two")
        await user.press("n")
        await user.chat.wait()
    async with Runtime(tmp_path / "other", home) as runtime:
        assert runtime.latest().id == moving.id and not runtime.store.headers((tmp_path / "project").resolve())


async def test_an_attachment_that_was_undone_unanswered_does_not_count_as_read(run, user, server, workspace):
    write(workspace, {"a": "precious"})
    server.script(Fail(400))
    await user.say("see @a")
    await user.say("/undo", True)
    assert (await run("write_file", path="a", content="new")).is_error


async def test_a_file_that_was_read_in_a_larger_window_is_not_overwritten(run, configure, runtime, workspace):
    write(workspace, {"a": "a line of important data\n" * 400})
    await run("read_file", path="a")
    configure(window=16_384)
    runtime.config.reload()
    assert (await run("write_file", path="a", content="new")).is_error


async def test_an_edited_message_s_fork_keeps_only_its_own_long_results(run, user, chat):
    kept, dropped = [(await run("shell", command=f"seq {first} 99999")).whole for first in (1, 2)]
    await user.say("/edit", "Use")
    assert user.chat.log.blob(kept) and chat.log.blob(dropped) and not user.chat.log.blob(dropped)


async def test_work_mode_holds_only_in_the_folder_for_which_it_was_switched_on(home, configure, tmp_path):
    (tmp_path / "other").mkdir()
    async with Runtime(tmp_path / "project", home) as runtime:
        await ScriptedUser(first := runtime.new()).say("/work on")
        await ScriptedUser(first).say("one")
    was_on = []
    for folder, command in (
        ("other", "/rename Seen"),
        ("project", "/work on"),
        ("other", "/work on"),
        ("project", "/usage"),
    ):
        async with Runtime(tmp_path / folder, home) as runtime:
            was_on.append((chat := runtime.open(first.id)).state.work)
            await ScriptedUser(chat).say(command)
    assert was_on == [False, True, False, False]


async def test_a_file_that_is_attached_for_a_new_model_counts_as_read(run, user, server, configure, runtime, workspace):
    write(workspace, {"a": "old"})
    await user.say("Hello.")
    configure(window=50_000)
    runtime.config.reload()
    server.script(call("write_file", path="a", content="new"))
    await user.say("rewrite @a")
    assert (workspace / "a").read_text() == "new"


async def test_a_write_does_not_bring_back_a_workspace_that_has_gone(run, user, workspace):
    await user.say("Hello.")
    workspace.rename(workspace.with_name("moved"))
    assert "no longer exists" in (await run("write_file", path="a", content="x")).text and not workspace.exists()


EDIT_OUTPUT = "edit_file", {"path": "dist/old", "old": "old", "new": "by hand"}


@pytest.mark.parametrize(
    ("first", "build"),
    [
        (("write_file", {"path": "dist/new", "content": "by hand"}), "echo built > dist/new"),
        (("write_file", {"path": "node_modules/new", "content": "by hand"}), "echo built > node_modules/new"),
        (("shell", {"command": "rm dist/old"}), "echo built > dist/old"),
        (EDIT_OUTPUT, "echo built > dist/old"),
        (EDIT_OUTPUT, "rm -r dist"),
    ],
    ids=["written", "installed", "removed", "edited", "cleaned"],
)
async def test_a_file_that_a_build_changed_later_is_no_conflict(run, user, chat, server, workspace, first, build):
    write(workspace, {".gitignore": "dist/\n", "dist/old": "old", "build.sh": build})
    server.script(Say(calls=[first]), call("shell", command="sh build.sh; touch source"), "Done.")
    await user.say("build it")
    built = state_of(workspace)
    del built["source"]
    assert "Cannot restore" in await (await plan_undo(chat, chat.changes.turn_start())).make()
    assert state_of(workspace) == built


async def test_a_review_can_still_revert_a_file_in_a_build_folder(run, user, chat, workspace):
    write(workspace, {".gitignore": "dist/\n", "dist/old": "old"})
    await run(EDIT_OUTPUT[0], **EDIT_OUTPUT[1])
    write(workspace, {"dist/old": "mine"})
    await user.say("/undo", True)
    await (review := Review(chat)).load()
    with pytest.raises(UsageError, match="takes those edits too"):
        await review.revert(review.files[0])
    await review.revert(review.files[0])
    assert (workspace / "dist/old").read_text() == "old"


async def test_an_edit_in_a_build_folder_that_git_does_not_ignore_is_a_conflict(run, chat, workspace):
    write(workspace, {"dist/old": "old"})
    await run(EDIT_OUTPUT[0], **EDIT_OUTPUT[1])
    write(workspace, {"dist/old": "mine"})
    assert list((await chat.changes.plan(chat.changes.turn_start())).conflicts) == ["dist/old"]
