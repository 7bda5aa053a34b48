import contextlib
import threading

from sluice.core.entries import Decision, Reply, Result, TurnEnd, User
from sluice.core.store.store import Store
from sluice.core.tools.builtin.edit import WriteFile
from support.server import Fail, Say, call
from support.user import entries, until
from support.window import is_paired


async def test_a_call_in_a_reply_that_was_cut_short_is_never_run(user, chat, server):
    server.script(Say(calls=[("result_read", {"id": "r1"}), ("list_dir", '{"pa')], finish="length"))
    await user.say("Go.")
    assert {result.outcome for result in entries(chat, Result)} == {"not run"}
    assert entries(chat, TurnEnd) == [TurnEnd("length", changes=())]
    await user.say("continue")
    assert is_paired(server.requests[-1])


async def test_the_step_limit_ends_a_turn(configure, runtime, user, chat, server):
    configure("max_steps = 3")
    runtime.config.reload()
    server.respond = lambda _: call("result_read", id="r1")
    await user.say("Go.")
    assert (len(server.requests), entries(chat, TurnEnd)) == (3, [TurnEnd("step_limit", changes=())])


async def test_a_queued_message_steers_the_next_step(user, chat, server):
    server.script(Say("Looking.", calls=[("result_read", {"id": "r1"})], after=(queued := threading.Event())))
    await user.enter("one")
    await until(lambda: server.requests)
    await user.enter("two")
    queued.set()
    await chat.wait()
    assert server.requests[1]["messages"][-1] == {"role": "user", "content": "two"}
    assert entries(chat, TurnEnd) == [TurnEnd("finished", changes=())]


async def test_a_message_queued_behind_a_failing_turn_is_tried_once_and_kept(user, chat, server):
    server.respond = lambda _: Fail(400)
    chat.subscribe(lambda event: server.requests and not chat.inbox.queue and len(entries(chat, User)) == 1 and queue())

    def queue():
        chat.send(User("two"))

    await user.say("one")
    assert [message.text for message in entries(chat, User)] == ["one", "two"]
    assert (len(server.requests), chat.inbox.queue) == (2, [])


async def test_a_change_is_stored_before_it_runs_and_before_the_model_hears_of_it(
    user, chat, runtime, server, home, monkeypatch
):
    for name in "engine.turn.STEP_SECONDS", "gate.gate.STEP_SECONDS", "engine.dispatch.SEND_SECONDS":
        monkeypatch.setattr(f"sluice.core.{name}", 3600)
    stored, write = [], WriteFile.run

    def look():
        with contextlib.closing(Store(home.data)) as other:
            stored.append([type(item.entry) for item in other.open(chat.id).forwards(User, Reply, Decision, Result)])

    replies = iter([call("write_file", path="a", content="a"), "Done."])
    server.respond = lambda _: look() or next(replies)
    monkeypatch.setattr(WriteFile, "run", lambda *args: look() or write(*args))
    runtime.allow = ("write_file",)
    await user.say("Go.")
    assert stored == [[User], [User, Reply, Decision], [User, Reply, Decision, Result]]
