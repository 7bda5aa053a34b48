import json

import pytest

from sluice.core.entries import Decision, Result, TurnEnd, User
from support.calls import approve_everything, caller
from support.server import Fail, call
from support.user import entries
from support.window import said, text_of


def hook(event, command, **more):
    fields = {"event": event, "command": command} | more
    return "[[hooks]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in fields.items())


@pytest.fixture
def hooked(configure, runtime):
    def set_up(*hooks):
        configure("".join(hooks))
        runtime.config.reload()

    return set_up


async def test_a_hook_reads_the_call_and_can_block_it_before_any_card(hooked, user, chat, server, workspace):
    hooked(hook("before_tool", "cat >event; echo Use pnpm. >&2; exit 2", match="grep | sh*"))
    result = await caller(user, server)("shell", command="touch made")
    assert (result.outcome, result.text) == ("denied", "A hook blocked this call: Use pnpm.")
    event = json.loads((workspace / "event").read_text())
    assert (event["event"], event["tool"], event["arguments"]) == ("before_tool", "shell", {"command": "touch made"})
    assert entries(chat, Decision)[0].by == "hook" and not (workspace / "made").exists()


@pytest.mark.parametrize("match", ["Bash", "Edit|RunShellCommand", ".*"])
async def test_a_guard_that_names_the_tool_as_other_agents_do_still_guards(hooked, user, server, match):
    hooked(hook("before_tool", "exit 2", match=match))
    assert (await caller(user, server)("shell", command="touch made")).outcome == "denied"


async def test_a_hook_never_approves_and_sees_what_the_user_edited(hooked, user, chat, server, workspace):
    hooked(hook("before_tool", """echo '{"decision": "approve"}'; ! grep -q edited || exit 2"""))
    server.script(call("shell", command="touch made"))
    await user.enter("go")
    await user.press("e", "touch edited")
    await chat.wait()
    assert entries(chat, Result)[0].outcome == "denied" and not list(workspace.iterdir())


async def test_a_formatter_s_change_does_not_hold_up_the_next_edit(hooked, user, server, workspace):
    hooked(hook("after_tool", "tr -s ' ' <a >b; mv b a; echo Tidied.", match="*_file"))
    approve_everything(user)
    run = caller(user, server)
    told = (await run("write_file", path="a", content="x  =  1\n")).text
    assert "[A hook says: Tidied.]" in told and "[A hook then changed a.]" in told
    assert (await run("edit_file", path="a", old="1", new="  2")).outcome == "ok"
    assert (workspace / "a").read_text() == "x = 2\n"


async def test_a_formatter_s_change_does_not_count_as_a_read(hooked, user, server, workspace):
    hooked(hook("after_tool", "echo >>a", match="edit_file"))
    approve_everything(user)
    (workspace / "a").write_text("precious\nx = 1\n")
    run = caller(user, server)
    assert "A hook then changed a." in (await run("edit_file", path="a", old="1", new="2")).text
    assert (await run("write_file", path="a", content="x = 3\n")).is_error


@pytest.mark.parametrize(
    ("command", "problem"), [("sleep 60", "timed out after 0.5 s"), ("no-such-program", "Exit status 127")]
)
async def test_a_broken_hook_is_named_and_the_call_goes_on(hooked, user, chat, server, command, problem):
    hooked(hook("before_tool", command, **({"timeout": 0.5} if "timed" in problem else {})))
    chat.set_auto_accept(True)
    assert (await caller(user, server)("list_dir", path=".")).outcome == "ok"
    assert f"before_tool hook `{command}` failed" in said(chat) and problem in said(chat)


async def test_a_blocked_message_is_never_stored_or_sent_and_comes_back(hooked, user, chat, server):
    start = hook("conversation_start", "echo On main.")
    hooked(start, hook("before_prompt", "grep -q payroll && { echo Private. >&2; exit 2; }; echo Checked."))
    await user.say("the payroll")
    assert "Private." in entries(chat, TurnEnd)[0].error and not server.requests
    assert (chat.take_undelivered(), entries(chat, User), chat.state.title) == ("the payroll", [], "")
    await user.say("hello")
    await user.say("again")
    text = text_of(server.requests[-1])
    assert (text.count("On main."), text.count("Checked."), chat.state.title) == (1, 2, "hello")
    assert text.endswith("again")


async def test_a_check_at_the_end_sends_the_model_back_to_work_but_not_for_ever(hooked, user, chat, server):
    hooked(hook("turn_end", "echo Tests fail. >&2; exit 2"))
    await user.say("go")
    assert [text_of(request).count("Tests fail.") for request in server.requests] == [0, 1, 2, 3]
    assert len(entries(chat, TurnEnd)) == 1 and "still objects" in said(chat)


async def test_a_notification_hears_of_a_failed_turn(hooked, user, server, workspace):
    hooked(hook("turn_end", "cat >event"))
    server.script(Fail(400))
    await user.say("go")
    assert json.loads((workspace / "event").read_text())["stop_reason"] == "error"


async def test_a_workspace_s_hooks_run_only_as_they_were_trusted(user, workspace):
    (workspace / ".sluice").mkdir()
    (workspace / ".sluice/hooks.toml").write_text(hook("turn_end", "echo one >>ran"))
    await user.say("untrusted")
    await user.say("/trust", True)
    assert "echo one" in user.shown[-1][1].body
    await user.say("trusted")
    (workspace / ".sluice/hooks.toml").write_text(hook("turn_end", "echo two >>ran"))
    await user.enter("changed")
    await user.press("n")
    await user.chat.wait()
    assert (workspace / "ran").read_text() == "one\n"


async def test_the_user_hears_once_of_hooks_that_wait_for_trust(user, chat, server, workspace):
    (workspace / ".sluice").mkdir()
    (workspace / ".sluice/hooks.toml").write_text(hook("before_prompt", "exit 2"))
    await user.say("hi")
    await user.say("again")
    assert len(server.requests) == 2
    assert sum("hooks.toml is ignored" in each.text for each in chat.runtime.announcer.history) == 1


async def test_a_check_s_tries_start_anew_with_each_turn_and_a_plan_gets_none(hooked, user, chat, server):
    hooked(hook("turn_end", "echo Tests fail. >&2; exit 2"))
    server.script("One.", "Two.", call("shell", command="touch a"))
    await user.enter("go")
    await user.card()
    chat.interrupt()
    await chat.wait()
    await user.say("again")
    assert len(server.requests) == 3 + 4
    await user.say("/plan on")
    await user.say("plan")
    assert len(server.requests) == 3 + 4 + 1
