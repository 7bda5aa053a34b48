import asyncio
import functools
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel

from sluice.core import api
from sluice.core.api import (
    AddRule,
    Allow,
    Answer,
    ApprovalRequested,
    Deny,
    Edit,
    Logged,
    Result,
    SetMode,
    SluiceError,
    TurnEnd,
    UsageError,
    User,
    decode,
    encode,
)
from support.server import Fail, Say, call
from support.user import until

MANUAL = (Path(__file__).parents[2] / "docs/api.md").read_text()
EXAMPLES = re.findall(r"```python\n(.*?)```", MANUAL, re.S)
EXPORTS = """
    AddRule Allow Announcement Answer ApprovalRequested ApprovalResolved Attachment Batch CallOutput CallStarted
    Capabilities Card Choice Compaction Conversation Decision Deny Edit Entry Event FromAgent Home Image Interrupt
    InvalidArguments Logged Operation Option ProviderError Reasoning Reply Result Retrying Runtime Send ServerSettings
    SetMode SetModel SetOptions SluiceError Spent StartWork State StateChanged StoreError Text TurnEnd TurnStarted
    UNATTENDED Usage UsageError User Waiting decode encode innermost
"""


def run_example(number):
    return subprocess.run([sys.executable, "-c", EXAMPLES[number]], capture_output=True, text=True, timeout=100)


async def results(chat, *choices):
    """Of one turn. Each card gets the next choice."""
    found, choices = [], list(choices)
    async for event in chat.stream("Go"):
        if isinstance(event, ApprovalRequested):
            chat.apply(Answer(event.card.id, choices.pop(0)))
        elif isinstance(event, Logged) and isinstance(event.entry, Result):
            found.append(event.entry)
    assert not choices
    return found


def test_the_exports_are_pinned():
    assert sorted(api.__all__) == sorted(EXPORTS.split())


def test_every_event_operation_and_choice_is_exported_and_in_the_manual():
    for kind in (*get_args(api.Event), *get_args(api.Operation), *get_args(api.Choice)):
        assert kind.__name__ in api.__all__ and f"`{kind.__name__}" in MANUAL


def test_the_manuals_first_example_allows_only_its_own_tool(configure, server, workspace):
    server.script(Say(calls=[("stock", {"item": "bolt"}), ("write_file", {"path": "x", "content": ""})]), "120 bolts.")
    done = run_example(0)
    assert (done.stdout, done.stderr) == ("120 bolts.", "")
    assert server.requests[-1]["messages"][-2]["content"] == "120"
    assert not (workspace / "x").exists()


def test_the_manuals_second_example_needs_nobody(configure, server, workspace):
    server.script(call("write_file", path="x", content=""), "None fail.", Fail(400, "No such thing"))
    assert run_example(1).stdout.strip() == "None fail." and not (workspace / "x").exists()
    assert "No such thing" in run_example(1).stderr
    assert len(EXAMPLES) == 2


async def test_a_whole_conversation_can_be_held_through_json(chat, server, workspace):
    write = call("write_file", path="a.txt", content="é\n")
    server.script(
        call("spawn_subagent", agent="code_executor", prompt="Write"), write, "Wrote.", Say("Hi", reasoning="Hm")
    )
    sent, received = [], asyncio.Queue()
    chat.subscribe(lambda event: (sent.append(event), received.put_nowait(encode(event))))
    chat.apply(decode(encode(api.Send(User("Go")))))
    events = []
    while chat.busy or not received.empty():
        events.append(event := decode(await received.get()))
        if isinstance(event, ApprovalRequested):
            chat.apply(decode(encode(Answer(event.card.id, event.card.options[0].choice))))
    assert events == sent and (workspace / "a.txt").read_text() == "é\n"
    assert {api.FromAgent, api.Announcement, api.ApprovalResolved, api.Reasoning} <= set(map(type, events))


@pytest.mark.parametrize("text", ["{", "[]", "{}", '{"type": "Nope"}', '{"type": "Answer"}', '{"type": "FromAgent"}'])
def test_a_malformed_message_is_a_value_error(text):
    with pytest.raises(ValueError):
        decode(text)


async def test_a_listener_that_raises_ends_nothing_and_is_reported_once(chat, server, runtime):
    server.script("A reply of several pieces, each of which reaches the listener.")
    chat.subscribe(lambda _: 1 / 0)
    runtime.announcer.subscribe(lambda _: [][0])
    events = [event async for event in chat.stream("Go")]
    [end] = [event.entry for event in events if isinstance(event, Logged) and isinstance(event.entry, TurnEnd)]
    assert end.stop_reason == "finished"
    said = " ".join(each.text for each in runtime.announcer.history)
    assert (said.count("ZeroDivisionError"), said.count("IndexError")) == (1, 1)


async def test_an_answer_that_does_not_fit_leaves_the_card_waiting(chat, server, workspace):
    server.script(call("write_file", path=".env", content="A=1"))
    chat.send(User("Go"))
    [card] = await until(lambda: chat.cards.waiting)
    for choice in AddRule(("write_file",)), Edit({"nothing": 1}):
        with pytest.raises(SluiceError):
            chat.apply(Answer(card.id, choice))
    chat.apply(Answer("another card", Allow()))
    assert chat.cards.waiting == [card]
    chat.apply(Answer(card.id, Deny("No.")))
    chat.apply(Answer(card.id, Allow()))
    await chat.wait()
    assert not (workspace / ".env").exists()


async def test_a_function_is_validated_run_and_may_fail(runtime, chat, server):
    async def divide(a: float, json: float = 1) -> dict:
        """Divide."""
        return {"quotient": a / json}

    runtime.add_tool(divide, read_only=True)
    chat.apply(SetMode(auto_accept=True))
    server.script(
        Say(calls=[("divide", arguments) for arguments in ({"a": 6, "json": 4}, {"a": 1, "json": 0}, {"a": "x"})])
    )
    found = {result.call_id: result for result in await results(chat)}
    good, zero, invalid = (found[name] for name in sorted(found))
    assert good.text == '{"quotient":1.5}'
    assert zero.is_error and "ZeroDivisionError" in zero.text
    assert invalid.is_error and "a: " in invalid.text
    [spec] = [tool["function"] for tool in server.requests[0]["tools"] if tool["function"]["name"] == "divide"]
    assert (spec["description"], list(spec["parameters"]["properties"])) == ("Divide.", ["a", "json"])


async def test_a_function_passes_the_gate(runtime, chat, server, workspace):
    seen = []

    def peek(file: Path):
        seen.append(file)

    def tidy():
        seen.append("tidied")

    runtime.add_tool(peek, read_only=True)
    runtime.add_tool(tidy)
    (workspace / ".env").write_text("TOKEN=1")
    chat.apply(SetMode(auto_accept=True))
    server.script(call("peek", file="a.txt"), call("peek", file=".env"), call("peek", file="../b"), call("tidy"))
    assert [each.outcome for each in await results(chat, Deny(), Deny(), Allow())] == ["ok", "denied", "denied", "ok"]
    chat.apply(SetMode(plan=True))
    server.script(call("tidy"))
    assert "Plan mode" in (await results(chat, Deny()))[0].text  # The card offers to start the plan.
    assert seen == [workspace / "a.txt", "tidied"]


async def test_a_function_that_cannot_be_a_tool_is_refused_by_name(runtime):
    def shell(command: str): ...
    def many(*items: str): ...
    def odd(lock: asyncio.Lock): ...

    for function, problem in (shell, "already"), (many, "many cannot"), (odd, "odd cannot"), (lambda: 1, "its name"):
        with pytest.raises(UsageError, match=problem):
            runtime.add_tool(function)


async def test_paths_at_any_depth_are_taken_from_the_workspace_and_judged(
    runtime, chat, server, workspace, monkeypatch
):
    @dataclass(frozen=True)
    class Source:
        file: Path

    class Job(BaseModel):
        sources: dict[str, Source]

    def peek(files: list[Path], job: Job):
        return "".join(file.read_text() for file in (*files, job.sources["main"].file))

    def peeking(first, second):
        return call("peek", files=[first], job={"sources": {"main": {"file": second}}})

    monkeypatch.chdir(workspace.parent)
    (workspace / "a").write_text("inside ")
    (workspace.parent / "a").write_text("outside ")
    (workspace / "link").symlink_to(workspace.parent / "a")
    runtime.add_tool(peek, read_only=True)
    chat.apply(SetMode(auto_accept=True))
    server.script(peeking("a", "a"), peeking("link", "a"), peeking("a", "link"))
    good, *others = await results(chat, Deny(), Deny())
    assert good.text == "inside inside " and [each.outcome for each in others] == ["denied", "denied"]


async def test_a_function_may_be_decorated_exit_or_return_what_is_not_json(runtime, chat, server):
    async def decorated():
        return "Awaited."

    def leave():
        sys.exit("No such flag")

    def raw():
        return b"\xff"

    for function in functools.wraps(decorated)(lambda: decorated()), leave, raw:
        runtime.add_tool(function)
    server.script(call("decorated"), call("leave"), call("raw"))
    awaited, left, unreadable = await results(chat, Allow(), Allow(), Allow())
    assert (awaited.text, left.text) == ("Awaited.", "SystemExit: No such flag")
    assert unreadable.is_error and "fault of its own" not in unreadable.text


async def test_a_mistaken_operation_thread_or_conversation_is_named(runtime, chat, server):
    for mistake in Allow(), api.Interrupt:
        with pytest.raises(UsageError, match="not an operation"):
            chat.apply(mistake)
    with pytest.raises(UsageError, match="another thread"):
        await asyncio.to_thread(chat.apply, api.Send(User("Go")))
    await asyncio.to_thread(asyncio.get_running_loop().call_soon_threadsafe, chat.apply, api.Send(User("Go")))
    await chat.wait()
    await runtime.delete(chat.id)
    with pytest.raises(UsageError, match="closed or deleted"):
        await results(chat)
    assert len(server.requests) == 1


async def test_a_plan_is_started_from_the_stream(chat, server):
    chat.apply(SetMode(plan=True))
    server.script("The plan.", "The work.")
    await results(chat, Allow())
    await chat.settle()
    assert not chat.state.plan and chat.log.last(api.Reply).entry.message.text == "The work."


async def test_a_runtime_takes_paths_as_text_and_refuses_what_is_missing_or_closed(configure, workspace):
    with pytest.raises(UsageError, match="not a folder"):
        api.Runtime(workspace / "missing")
    async with api.Runtime("~", allow="shell(ls)") as runtime:
        assert (runtime.workspace, runtime.allow) == (Path.home().resolve(), ("shell(ls)",))
        await results(chat := runtime.new())
        Path("chat.json").write_text(runtime.export(chat.id, "json"))
        assert runtime.open(runtime.import_file("chat.json")).state.title == "Go"
    with pytest.raises(UsageError, match="closed"):
        await results(chat)


@pytest.mark.parametrize("given", [str, Path, lambda path: api.Home.under(str(path))])
async def test_a_home_can_be_given_as_text_and_stays_where_it_was(configure, home, workspace, monkeypatch, given):
    monkeypatch.delenv("SLUICE_HOME")
    async with api.Runtime(home=given("../sluice")) as runtime:
        monkeypatch.chdir("/")
        await results(runtime.new())
        assert runtime.home.data.resolve() == home.data and len(runtime.search()) == 1


MISTAKES = {
    "workspace must be a path": lambda runtime, chat: api.Runtime(None),
    "home must be a path": lambda runtime, chat: api.Runtime(home=3),
    "capabilities must be a Capabilities": lambda runtime, chat: api.Runtime(capabilities="unattended"),
    "can_ask": lambda runtime, chat: api.Runtime(capabilities=api.Capabilities(can_ask="no")),
    "allow is wrong": lambda runtime, chat: api.Runtime(allow=None),
    "send_to is wrong": lambda runtime, chat: api.Runtime(send_to=[1]),
    "servers is wrong": lambda runtime, chat: api.Runtime(servers={"wiki": "npx wiki"}),
    "args": lambda runtime, chat: api.Runtime(servers={"wiki": api.ServerSettings("npx", "wiki")}),
    "id must be a str, not Conversation": lambda runtime, chat: runtime.open(chat),
    "id must be a str, not NoneType": lambda runtime, chat: runtime.delete(None),
    "id must be a str, not int": lambda runtime, chat: runtime.export(1, "md"),
    "must be a Conversation": lambda runtime, chat: runtime.fork(chat.id),
    "format": lambda runtime, chat: runtime.export(chat.id, "html"),
    "query must be a str": lambda runtime, chat: runtime.search(["herons"]),
    "file must be a path": lambda runtime, chat: runtime.import_file(None),
    "read_only must be a bool": lambda runtime, chat: runtime.add_tool(run_example, read_only="no"),
    "message must be a User": lambda runtime, chat: anext(chat.stream(None)),
    "text": lambda runtime, chat: anext(chat.stream(User(["Go"]))),
    "attachments": lambda runtime, chat: anext(chat.stream(User("Go", ("a.txt",)))),
    "message": lambda runtime, chat: chat.apply(api.Send("Go")),
    "choice": lambda runtime, chat: chat.apply(Answer("1", "yes")),
    "rules": lambda runtime, chat: chat.apply(Answer("1", AddRule("shell(ls)"))),
    "auto_accept": lambda runtime, chat: chat.apply(SetMode(auto_accept="false")),
    "model": lambda runtime, chat: chat.apply(api.SetModel(None)),
    "max_cost": lambda runtime, chat: chat.apply(api.SetOptions(max_cost="2")),
}


@pytest.mark.parametrize("words", MISTAKES)
async def test_an_argument_of_the_wrong_type_is_named_and_changes_nothing(runtime, chat, words):
    before = repr(chat.state)
    with pytest.raises(UsageError, match=words):
        await MISTAKES[words](runtime, chat)
    assert (repr(chat.state), chat.log.last_seq, chat.busy) == (before, 0, False)


async def test_a_message_with_half_a_surrogate_pair_and_a_list_of_files_is_sent(chat, server):
    chat.apply(api.Send(User("caf\udce9", [api.Attachment("a.txt", "Its text.")])))
    await chat.wait()
    assert "Its text." in str(server.requests[0])


async def test_a_released_conversation_opens_again_and_is_deleted_by_a_prefix(runtime, chat):
    [event async for event in chat.stream("Hello.")]
    await runtime.release(chat)
    assert not runtime.conversations and runtime.open(chat.id).log.last(User)
    await runtime.delete(chat.id[:6])
    assert not runtime.search()


async def test_a_message_right_after_an_interruption_gets_its_own_turn(chat, server):
    server.script(Say("Half", hang=True))
    async for event in chat.stream("One."):
        if isinstance(event, api.Text):
            chat.apply(api.Interrupt())
            break
    [event async for event in chat.stream("Two.")]
    assert chat.log.last(TurnEnd).entry.stop_reason == "finished"


async def test_a_tool_that_raises_stop_iteration_fails(runtime, chat, server):
    def find_user(name: str):
        return next(iter(()))

    runtime.add_tool(find_user)
    runtime.allow = ("find_user",)
    server.script(call("find_user", name="x"))
    [event async for event in chat.stream("Find.")]
    assert "StopIteration" in chat.log.last(Result).entry.text
