"""The task list, questions and the plan card."""

import asyncio
import threading

import pytest

from sluice.core.commands.submit import welcome
from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Result, Task, User
from support.calls import caller, finished
from support.server import Say, call
from support.user import ScriptedUser, entries, until
from support.window import text_of


async def test_the_task_list_is_shown_survives_a_summary_and_follows_a_rewind(user, chat, server):
    run = caller(user, server)
    await run("task_list", active=["Parse"], pending=["Print"])
    await run("task_list", done=["Parse"], active=["Print"])
    assert chat.tasks == (Task("Parse", "done"), Task("Print", "active"))
    await user.say("/tasks")
    assert user.shown[-1].body == "[done] Parse\n[active] Print"
    await user.say("/compact")
    await user.say("Go on.")
    assert "[done] Parse\n[active] Print" in text_of(server.requests[-1])
    assert "[pending]" not in text_of(server.requests[-1])
    for _ in range(2):
        await user.say("/undo", True)
    assert chat.tasks[0] == Task("Parse", "active")


@pytest.mark.parametrize(
    ("tool", "name", "key"),
    [("TodoWrite", "todos", "content"), ("update_plan", "plan", "step"), ("task_list", "tasks", "text")],
)
async def test_other_agents_task_lists_are_understood(user, chat, server, tool, name, key):
    items = [{key: "Parse", "status": "completed"}, {key: "Print", "status": "in_progress"}, {key: "Test"}]
    await caller(user, server)(tool, **{name: items})
    assert chat.tasks == (Task("Parse", "done"), Task("Print", "active"), Task("Test", "pending"))


@pytest.mark.parametrize(
    ("answer", "told"),
    [(["2"], "The user chose: SQLite"), (["o", "Files"], "The user answered: Files"), (["n"], "not to answer")],
)
async def test_a_question_is_answered_on_one_card(user, chat, server, answer, told):
    server.script(call("ask_user", question="Which store?", choices=["Postgres", "SQLite"]))
    await user.enter("go")
    assert (await user.press(*answer)).body == "Which store?\n\n1. Postgres\n2. SQLite"
    assert told in (await finished(chat)).text


@pytest.mark.parametrize(("key", "mode"), [("y", (False, False)), ("a", (True, False)), ("w", (True, True))])
async def test_approving_a_plan_starts_the_work_in_the_chosen_mode(user, chat, server, key, mode):
    server.script(call("write_file", path="a", content="1"), "First, write a.")
    await user.say("/plan add a")
    assert entries(chat, Result)[0].outcome == "denied" and text_of(server.requests[0]).endswith("add a")
    await user.press(key)
    await until(lambda: len(server.requests) == 3)
    assert not chat.state.plan and (chat.state.auto_accept, chat.state.work) == mode
    assert "Plan mode is off" in text_of(server.requests[2]) and "I approve" in text_of(server.requests[2])


async def test_a_message_or_a_no_keeps_planning(user, chat, server):
    await user.say("/plan add a")
    first = await user.card()
    await user.say("Shorter.")
    assert await user.press("n") != first
    assert chat.state.plan and not chat.cards.waiting and len(server.requests) == 2


@pytest.mark.parametrize("is_switched_to", [False, True])
async def test_a_plan_can_be_approved_after_a_restart(user, chat, runtime, server, workspace, home, is_switched_to):
    server.script("First, write a.")
    await user.say("/plan add a")
    await user.card()
    await runtime.close()
    async with Runtime(workspace, home) as again:
        user = ScriptedUser(again.new() if is_switched_to else again.open(chat.id))
        await welcome(user.chat, user)
        if is_switched_to:
            await user.say("/switch", "add a")
        await user.press("y")
        await user.chat.settle()
        assert not user.chat.state.plan and len(server.requests) == 2
        assert "I approve" in text_of(server.requests[1])


@pytest.mark.parametrize(
    "lines", [["/plan add a", "n"], ["Hello.", "/plan"], ["Hello.", "/plan add a", "/undo"]], ids=str
)
async def test_a_restart_offers_no_plan_that_was_not_waiting(user, chat, runtime, workspace, home, lines):
    for line in lines:
        await (user.press(line) if line == "n" else user.say(line, True))
    await chat.settle()
    await runtime.close()
    async with Runtime(workspace, home) as again:
        user = ScriptedUser(again.open(chat.id))
        await welcome(user.chat, user)
        await asyncio.wait_for(user.chat.settle(), 5)
        assert user.chat.state.plan and not user.chat.cards.waiting


async def test_a_plan_is_offered_once_when_the_user_comes_back_to_it(user, chat):
    await user.say("/plan add a")
    await user.card()
    await user.say("/new")
    await user.say("/switch", "add a")
    await user.press("n")
    await asyncio.wait_for(chat.settle(), 5)
    assert not chat.cards.waiting


async def test_a_message_during_a_turn_keeps_its_schema(chat, server):
    server.script(Say("{}", after=(steered := threading.Event())), "Plain words.", "{}")
    chat.send(User("Go.", output_schema={"type": "object"}))
    await until(lambda: server.requests)
    chat.send(User("And more."))
    steered.set()
    await chat.wait()
    assert "does not fit the schema" in text_of(server.requests[-1])
