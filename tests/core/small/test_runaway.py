import itertools

import pytest

from sluice.core.entries import Reply, Result, TurnEnd
from sluice.providers.small.repetition import CUT_SHORT
from support.calls import approve_everything
from support.server import Say, call
from support.user import entries

COUNTING = " ".join(map(str, range(5000)))


@pytest.fixture
async def user(small):
    user = await small(files={"a.txt": "one\n"}, parameters=70 * 10**9)
    approve_everything(user)
    return user


def stop(user):
    return entries(user.chat, TurnEnd)[-1].stop_reason


@pytest.mark.parametrize(
    "calls",
    [
        [call("read_file", path="a.txt")],
        [call("shell", command="true")],
        [call("shell", command="date +%N")],
        [call("read_file", path="missing"), call("shell", command="ls")],
        [call("edit_file", path="a.txt", old=old, new=new) for old, new in (("one", "two"), ("two", "one"))],
    ],
)
async def test_calls_without_progress_get_a_nudge_and_then_a_stop(user, server, calls):
    replies = itertools.cycle(calls)
    server.respond = lambda _: next(replies)
    await user.say("go")
    assert (stop(user), len(server.requests) < 20) == ("repeating", True)
    assert "You are repeating yourself" in str(server.requests[-1]["messages"])


async def test_the_same_check_after_each_new_change_is_progress(user, server):
    for number in range(7):
        server.script(call("write_file", path=f"{number}.txt", content="x"), call("shell", command="false"))
    await user.say("go")
    assert stop(user) == "finished"
    assert not any("repeating" in result.text for result in entries(user.chat, Result))


@pytest.mark.parametrize("piece", [7, 10**6])
async def test_a_reply_that_degenerates_is_cut_short_and_leaves_the_prompt(user, server, piece):
    server.script(Say("Here it is: " + "again " * 50_000, piece=piece, hang=True))
    await user.say("go")
    assert (stop(user), entries(user.chat, Reply)[0].message.text) == ("repeating", f"Here it is: again{CUT_SHORT}")
    await user.say("more")
    assert str(server.requests[1]).count("again ") == 0


async def test_a_call_that_degenerates_is_never_run(user, server, workspace):
    server.script(Say(calls=[("write_file", '{"path": "b.txt", "content": "' + "again " * 5000)]))
    await user.say("go")
    assert (stop(user), (workspace / "b.txt").exists()) == ("repeating", False)


async def test_long_text_with_short_runs_is_kept(user, server):
    server.script(text := f"{'=' * 1500}{COUNTING[:9000]}{'| 0 ' * 300}.")
    await user.say("go")
    assert (stop(user), entries(user.chat, Reply)[0].message.text) == ("finished", text)


async def test_reasoning_has_a_budget_on_a_small_window(user, server):
    server.script(Say(reasoning=COUNTING, hang=True), "Four.")
    await user.say("2+2?")
    assert server.requests[1]["chat_template_kwargs"] == {"enable_thinking": False}
    assert [reply.message.text for reply in entries(user.chat, Reply)] == ["Four."]


async def test_a_model_that_cannot_stop_reasoning_ends_the_turn(user, server):
    server.respond = lambda _: Say(reasoning=COUNTING, hang=True)
    await user.say("2+2?")
    assert (stop(user), len(server.requests)) == ("length", 2)


async def test_reasoning_is_free_on_a_large_window(small, server):
    user = await small(window=200_000)
    server.script(Say("Four.", reasoning=COUNTING * 12, piece=5000))
    await user.say("2+2?")
    asked = [request for request in server.requests if request["max_tokens"] > 1]  # The others only read ahead.
    assert (stop(user), len(asked)) == ("finished", 1)
