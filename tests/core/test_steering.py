"""The task list, questions and the plan card."""

import threading

import pytest

from sluice.core.entries import Result, Task, User
from support.calls import caller, finished
from support.server import Say, call
from support.user import entries, until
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


async def test_a_message_during_a_turn_keeps_its_schema(chat, server):
    server.script(Say("{}", after=(steered := threading.Event())), "Plain words.", "{}")
    chat.send(User("Go.", output_schema={"type": "object"}))
    await until(lambda: server.requests)
    chat.send(User("And more."))
    steered.set()
    await chat.wait()
    assert "does not fit the schema" in text_of(server.requests[-1])
