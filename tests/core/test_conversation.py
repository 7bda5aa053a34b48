import asyncio
import threading

from sluice.core.entries import Reply, TurnEnd, User
from support.server import Say
from support.user import entries, until


async def test_a_turn_is_stored_and_the_next_request_extends_it(user, chat, server):
    server.script("Hello.", "Again.")
    await user.say("hi")
    await user.say("more")
    assert [reply.message.text for reply in entries(chat, Reply)] == ["Hello.", "Again."]
    first, second = (request["messages"] for request in server.requests)
    assert second[: len(first)] == first
    assert chat.state.title == "hi"


async def test_an_interrupt_keeps_the_partial_reply(user, chat, server):
    server.script(Say("Half a", hang=True))
    await user.enter("hi")
    await until(lambda: chat.log.partial("text"))
    chat.interrupt()
    await chat.wait()
    assert [(reply.message.text, reply.stop) for reply in entries(chat, Reply)] == [("Half a", "interrupted")]
    assert entries(chat, TurnEnd) == [TurnEnd("interrupted", changes=())]


async def test_an_interrupt_before_the_turn_starts_still_ends_it(chat):
    chat.send(User("hi"))
    chat.interrupt()
    await chat.wait()
    assert entries(chat, TurnEnd) == [TurnEnd("interrupted", changes=())]


async def test_a_message_sent_during_a_turn_follows_it(user, chat, server):
    server.script(Say("First.", after=(queued := threading.Event())), "Second.")
    await user.enter("one")
    await until(lambda: server.requests)
    await user.enter("two")
    queued.set()
    await chat.wait()
    assert [type(entry) for entry in entries(chat, User, Reply)] == [User, Reply, User, Reply]


async def test_no_work_starts_once_the_runtime_is_closed(runtime):
    await runtime.close()
    await asyncio.wait([late := runtime.background(runtime.warm_up())])
    assert late.cancelled() and not runtime.is_warm
