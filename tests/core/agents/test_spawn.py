import asyncio
import json
import re
import subprocess
import threading

import pytest

from sluice.core.engine.agent import MAX_SIDE_BY_SIDE
from sluice.core.entries import Reply, Result, TurnEnd, User
from sluice.core.protocol import FromAgent, TurnStarted, innermost
from sluice.core.sandbox import bubblewrap as sandbox
from support.calls import approve_everything, caller, finished
from support.server import Fail, Say, ScriptedServer, call
from support.terminal import SLUICE, sluice
from support.user import entries, until


def spawn(agent, prompt="The task.", **more):
    return call("spawn_subagent", agent=agent, prompt=prompt, **more)


def tools_of(request):
    return {tool["function"]["name"] for tool in request.get("tools", ())}


def results_of(chat, log_id):
    return [item.entry for item in chat.runtime.store.open(log_id).forwards(Result)]


@pytest.fixture
def cards(user):
    return approve_everything(user)


@pytest.fixture
def delegate(user, server, cards):
    """Plays the replies in one turn, and returns the main agent's last result."""

    async def play(*replies):
        server.script(*replies)
        await user.enter("Delegate this.")
        return await finished(user.chat)

    return play


async def test_a_typed_child_has_its_own_prompt_and_returns_only_its_result(delegate, chat, server, workspace):
    (workspace / "a").write_text("the child's reading")
    result = await delegate(spawn("critic"), call("read_file", path="a"), "Looks good.", "Done.")
    assert (result.text, result.is_error) == ("Looks good.", False)
    _, child, _, last = server.requests
    assert [message["content"].partition("]\n\n")[2] for message in child["messages"][1:]] == ["The task."]
    assert child["messages"][0]["content"].startswith("You review")
    assert "the child's reading" not in str(last)
    replies = [*chat.log.forwards(Reply), *chat.runtime.store.open(result.child).forwards(Reply)]
    assert chat.state.spent.input == sum(reply.entry.usage.input for reply in replies)
    said = [said.text for said in chat.runtime.announcer.history]
    assert [text.split()[1] for text in said if text.startswith("critic ") and "asks" not in text] == [
        "started",
        "finished",
    ]


async def test_spawning_and_a_childs_write_both_ask_under_auto_accept(user, chat, server, workspace):
    chat.set_auto_accept(True)
    server.script(spawn("code_executor"), call("list_dir", path="."), call("write_file", path="a", content="x"))
    await user.enter("go")
    assert (await user.press("y")).reason == "It hands work to another agent or tool."
    card = await user.press("n")
    assert (card.agent, card.title.split()[0]) == ("code_executor", "write_file")
    await finished(chat)
    assert not (workspace / "a").exists()


async def test_auto_accept_reaches_a_child_that_is_waiting(user, chat, server):
    server.script(spawn("critic"), call("list_dir", path="."))
    await user.enter("go")
    await user.press("y")
    assert (await user.card()).agent == "critic"
    chat.set_auto_accept(True)
    assert not results_of(chat, (await finished(chat)).child)[0].is_error


def test_sluice_run_denies_a_childs_write_at_once(configure, server, workspace):
    server.script(spawn("code_executor"), call("write_file", path="a", content="x"))
    flags = "--json", "--auto-accept", "--allow", "spawn_subagent(code_executor)"
    ran = sluice("run", *flags, "go")
    events = [json.loads(line) for line in ran.stdout.splitlines()]
    decisions = [(event.get("agent"), event["decision"]) for event in events if event["type"] == "approval"]
    assert (ran.returncode, decisions) == (3, [(None, "run"), ("code_executor", "deny")])
    assert not (workspace / "a").exists()


WRITE = {"path": "a", "content": "x"}


@pytest.mark.parametrize("mode", ["typed", "fork"])
@pytest.mark.parametrize(
    "attempt",
    [
        [call("write_file", **WRITE)],
        [call("tool_call", name="write_file", arguments=WRITE)],
        [call("shell", command="echo x > a")],
        [spawn("code_executor"), call("write_file", **WRITE)],
        [spawn("fork"), call("shell", command="touch a")],
    ],
    ids=["direct", "bridge", "shell", "grandchild", "forked grandchild"],
)
async def test_a_read_only_agent_cannot_write(delegate, configure, runtime, server, workspace, attempt, mode):
    configure('[policy]\nallow = ["write_file", "shell"]')
    runtime.config.reload()
    await delegate(spawn("planner", mode=mode), *attempt)
    assert re.search("read-only|may only read", server.requests[len(attempt) + 1]["messages"][-1]["content"])
    assert not (workspace / "a").exists()


async def test_writes_can_be_confined_to_the_workspace(define, delegate, workspace, tmp_path):
    define("inmate", 'sandbox = "workspace"')
    await delegate(
        spawn("inmate"),
        call("write_file", path="inside", content="x"),
        call("write_file", path="../outside", content="x"),
        call("shell", command="touch by-shell; touch ../outside"),
    )
    assert (workspace / "inside").exists()
    assert (workspace / "by-shell").exists() == sandbox.available()
    assert not (tmp_path / "outside").exists()


async def test_filters_compose_and_a_child_has_no_more_than_its_parent(define, delegate, server):
    define("narrow", 'tools = ["*_file", "grep", "spawn_*"]\ndisallowed_tools = ["WRITE_*"]')
    define("reader", 'name_prefix = "read"')
    await delegate(spawn("narrow"), spawn("code_executor"), "Inner.", spawn("reader"))
    assert tools_of(server.requests[1]) == {"read_file", "edit_file", "grep", "spawn_subagent", "result_read"}
    assert tools_of(server.requests[2]) == {"read_file", "edit_file", "grep", "result_read"}
    assert tools_of(server.requests[4]) == {"read_file", "result_read"}


async def test_depth_is_limited(delegate, server):
    await delegate(spawn("fork"), spawn("fork"), spawn("fork"))
    assert "2 deep at most" in server.requests[3]["messages"][-1]["content"]


@pytest.mark.parametrize("name", ["archivist", "orchestrator", "nobody"])
async def test_only_listed_agents_can_be_spawned(delegate, name):
    assert "planner" in (await delegate(spawn(name))).text


async def test_a_forks_request_extends_its_parents(delegate, user, server, workspace):
    (workspace / "AGENTS.md").write_text("House rules.")
    await user.say("Remember the word quince.")
    result = await delegate(spawn("critic", mode="fork"), "Reviewed.")
    parent, fork = server.requests[1:3]
    assert json.dumps(fork | {"messages": fork["messages"][: len(parent["messages"])]}) == json.dumps(parent)
    assert fork["messages"][-1]["content"].endswith("The task.")
    assert result.text == "Reviewed."


async def test_two_tiers_reach_two_servers_and_a_missing_one_inherits(delegate, configure, runtime, server, define):
    define("homebody", 'model = "local"')
    with ScriptedServer() as first, ScriptedServer() as second:
        providers = f'[providers.first]\nbase_url = "{first.url}"\n[providers.second]\nbase_url = "{second.url}"'
        configure(f'[tiers]\nagentic = "first/small"\ncoding = "second/coder"\n{providers}')
        runtime.config.reload()
        await delegate(spawn("researcher"), spawn("code_executor"), spawn("homebody"))
    assert [[request["model"] for request in s.requests] for s in (first, second)] == [["small"], ["coder"]]
    assert [request["model"] for request in server.requests] == ["model"] * 5


async def test_local_history_never_goes_to_a_remote_model_unasked(define, configure, runtime, user, server):
    configure('[policy]\nallow = ["spawn_subagent"]\n[providers.far]\nbase_url = "https://models.invalid/v1"')
    runtime.config.reload()
    define("fork", 'model = "far/large"')
    server.script(spawn("fork"))
    await user.enter("go")
    assert "never left this machine" in (await user.press("n")).reason


async def test_spawns_run_side_by_side_up_to_a_limit(user, chat, server, cards):
    release, events = threading.Event(), []
    chat.subscribe(events.append)
    server.script(Say(calls=[spawn("critic", f"Task {n}").calls[0] for n in range(MAX_SIDE_BY_SIDE + 2)]))
    server.respond = lambda request: Say(f"Did {request['messages'][-1]['content'].splitlines()[-1]}", after=release)
    await user.enter("go")
    await until(lambda: len(server.requests) == 1 + MAX_SIDE_BY_SIDE and len(cards) == MAX_SIDE_BY_SIDE + 2)
    await asyncio.sleep(0)
    assert (
        sum(isinstance(e, FromAgent) and isinstance(innermost(e)[1], TurnStarted) for e in events) == MAX_SIDE_BY_SIDE
    )
    release.set()
    await finished(chat)
    assert sorted(result.text for result in entries(chat, Result)) == [
        f"Did Task {n}" for n in range(MAX_SIDE_BY_SIDE + 2)
    ]


async def test_an_interrupt_stops_every_child(user, chat, server, cards):
    server.script(Say(calls=spawn("critic").calls * 2))
    server.respond = lambda request: Say("Half", hang=True)
    await user.enter("go")
    await until(lambda: len(server.requests) == 3)
    chat.interrupt()
    await finished(chat)
    children = [chat.runtime.store.open(child) for child in chat.runtime.store.children(chat.id)]
    assert [log.last(TurnEnd).entry.stop_reason for log in (chat.log, *children)] == ["interrupted"] * 3
    assert {result.child for result in entries(chat, Result)} == {log.id for log in children}


async def test_after_an_interrupt_the_parent_knows_what_its_childs_child_did(user, chat, server, cards):
    server.script(spawn("fork"), spawn("fork"), call("write_file", path="deep", content="x"), Say("Half", hang=True))
    await user.enter("go")
    await until(lambda: len(server.requests) == 4)
    chat.interrupt()
    assert "write_file deep (ok)" in (await finished(chat)).text


async def test_after_a_kill_the_parent_knows_what_its_child_did(runtime, server):
    server.script(spawn("code_executor"), call("write_file", path="made", content="x"), Say("Half", hang=True))
    rules = "--allow=spawn_subagent", "--allow=write_file"
    with subprocess.Popen([SLUICE, "run", *rules, "go"], stdin=subprocess.DEVNULL) as process:
        try:
            await until(lambda: len(server.requests) == 3)
            log = runtime.store.open(runtime.store.headers()[0].id)
            await until(lambda: log.partial("call1"))
        finally:
            process.kill()
    result = runtime.latest().log.last(Result).entry
    assert (result.outcome, "write_file made (ok)" in result.text) == ("unknown", True)
    assert runtime.store.open(result.child).last(TurnEnd).entry.stop_reason == "interrupted"


async def test_a_fork_pages_through_its_parents_cut_result(delegate, user, chat, server):
    cut = await caller(user, server)("shell", command="seq 200000")
    result = await delegate(spawn("fork"), call("result_read", id=cut.whole, offset=588_888), "Read.")
    assert results_of(chat, result.child)[-1].text.startswith("100000\n100001\n")


@pytest.mark.parametrize(
    ("limit", "ending", "words"),
    [
        ("timeout = 100", [Say("More so far", hang=True)], "timed out"),
        ("max_iterations = 1", [], "step limit"),
        ("", [Fail(400, "out of luck")], "out of luck"),
    ],
)
async def test_a_child_that_is_cut_short_returns_what_it_had(
    define, user, chat, server, cards, workspace, clock, limit, ending, words
):
    define("brief", limit)
    (workspace / "clue").touch()
    server.script(spawn("brief"), Say("Found so far", calls=[("list_dir", {"path": "."})]), *ending)
    await user.enter("Delegate this.")
    if "timeout" in limit:
        await until(lambda: len(server.requests) == 3)
        clock.jump(100)
    result = await finished(chat)
    assert result.is_error
    assert all(part in result.text for part in (words, "Found so far", "clue"))
    assert entries(chat, TurnEnd) == [TurnEnd("finished", changes=())]


async def test_a_message_sent_meanwhile_goes_to_the_main_agent(user, chat, server):
    server.script(spawn("critic"), call("list_dir", path="."))
    await user.enter("go")
    await user.press("y")
    await user.card()
    await user.enter("One more thing.")
    await user.press("y")
    await finished(chat)
    assert "One more thing." not in str(server.requests[2])
    assert entries(chat, User)[-1].text == "One more thing."


async def test_a_parent_must_read_again_what_its_child_changed(delegate, user, server, workspace):
    (workspace / "a").write_text("one")
    await delegate(call("read_file", path="a"), spawn("fork"), call("edit_file", path="a", old="one", new="two"))
    assert "changed since" in (await caller(user, server)("write_file", path="a", content="three")).text


async def test_a_stop_says_which_agents_had_not_started(user, chat, server, cards):
    server.script(Say(calls=[spawn("critic", f"Task {n}").calls[0] for n in range(MAX_SIDE_BY_SIDE + 1)]))
    server.respond = lambda _: Say(hang=True)
    await user.enter("go")
    calls = (await until(lambda: chat.log.last(Reply))).entry.message.calls
    await until(lambda: any("Not started" in chat.log.partial(each.id) for each in calls))
    chat.interrupt()
    await chat.wait()
    assert sum("Not started yet" in result.text for result in entries(chat, Result)) == 1
