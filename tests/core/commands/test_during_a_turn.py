"""What the user can do while a turn runs: their own commands, and messages for afterwards."""

import asyncio

import pytest

from sluice.core.entries import TurnEnd, User, UserShell
from sluice.core.errors import UsageError
from support.calls import caller
from support.server import Fail, Say, call
from support.user import entries, until


def roles(request):
    return [message["role"] for message in request["messages"][1:]]


async def test_a_command_runs_while_a_card_waits_and_the_model_sees_it_after_the_result(chat, user, server):
    server.script(call("write_file", path="a", content=""))
    await user.enter("Go")
    await user.card()
    await user.enter("!echo mine")
    await until(lambda: entries(chat, UserShell))
    await user.press("n")
    await chat.wait()
    assert roles(server.requests[-1]) == ["user", "assistant", "tool", "user"]
    assert "mine" in server.requests[-1]["messages"][-1]["content"]


async def test_a_command_that_ends_during_a_reply_follows_it_in_the_prompt(chat, user, server):
    server.script(Say("Half", hang=True))
    await user.enter("Go")
    await until(lambda: chat.log.partial("text"))
    await user.enter("!echo mine")
    await until(lambda: entries(chat, UserShell))
    chat.interrupt()
    await chat.wait()
    await user.say("Again")
    first, reply, *rest = server.requests[-1]["messages"][1:]
    assert first == server.requests[0]["messages"][1] and reply["content"] == "Half" and "mine" in rest[0]["content"]


async def test_an_interruption_stops_the_command_before_the_turn(chat, user, server):
    server.script(Say("Half", hang=True))
    await user.enter("Go")
    await user.enter("!echo started; sleep 60")
    await until(lambda: chat.log.partial("!"))
    with pytest.raises(UsageError, match="still running"):
        await user.enter("!echo second")
    chat.interrupt()
    [stopped] = await until(lambda: entries(chat, UserShell))
    assert (stopped.output, stopped.status, chat.busy, entries(chat, TurnEnd)) == ("started\n", None, True, [])


async def test_closing_stops_both(chat, user, server):
    server.script(Say("Half", hang=True))
    await user.enter("Go")
    await user.enter("!sleep 60")
    await asyncio.sleep(0)
    await chat.close()
    assert len(entries(chat, UserShell, TurnEnd)) == 2


async def test_a_command_that_outlasts_the_turn_keeps_the_conversation_busy(chat, user, workspace):
    await user.enter("Go")
    await user.enter("!until [ -e go ]; do sleep 0.02; done")
    await until(lambda: entries(chat, TurnEnd))
    await user.enter("Next")
    (workspace / "go").touch()
    await chat.wait()
    assert [type(each) for each in entries(chat, User, UserShell)] == [User, UserShell, User]


async def test_the_last_lines_keep_their_colours_but_no_other_sequence(chat, user):
    await user.say(r"!printf '\033]0;title\007\033[31mred\033[0m\n'")
    assert entries(chat, UserShell)[0].colours == "\x1b[31mred\x1b[0m"


async def test_so_do_those_of_the_models_command_unless_colours_split_a_secret(chat, user, server, runtime):
    runtime.allow, run = ("shell",), caller(user, server)
    assert (await run("shell", command=r"printf '\033[31mred\033[0m\n'")).colours == "\x1b[31mred\x1b[0m"
    result = await run("shell", command=r"printf 'gh\033[31mp_%s\033[0m\n' Zq81mXv3Lk09TbWc74HsNd25RfYj60GpAe13")
    assert "[redacted:" in result.text and not result.colours


async def test_follow_ups_wait_for_the_end_of_the_turn_and_each_gets_a_turn(chat, user, server):
    server.script(call("write_file", path="a", content=""))
    await user.enter("Go")
    await user.card()
    for text in "/later One", "/later Two", "Now":
        await user.enter(text)
    await user.press("n")
    await chat.wait()
    assert [getattr(each, "text", "end") for each in entries(chat, User, TurnEnd)] == [
        *("Go", "Now", "end", "One", "end", "Two", "end")
    ]


@pytest.mark.parametrize("reply", [Fail(400), Say("Half", hang=True)])
async def test_follow_ups_come_back_if_the_turn_does_not_finish(chat, user, server, runtime, reply):
    server.script(reply)
    await user.enter("Go")
    await user.enter("/later Deploy it")
    assert runtime.store.fact(chat.id, "queue", list[str]) == ["Deploy it"]  # So it survives a crash too.
    if isinstance(reply, Say):
        chat.interrupt()
    await chat.wait()
    assert (chat.take_undelivered(), entries(chat, User)) == ("Deploy it", [User("Go")])
