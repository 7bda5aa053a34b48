"""Effort, the spending limit and plain chat, as a user sets them."""

import json
import re
from contextlib import closing

import pytest

from sluice.core.entries import Result, TurnEnd
from sluice.core.errors import UsageError
from sluice.core.instructions.main_agent import PLAIN_PROMPT
from sluice.core.protocol import Announcement, SetOptions
from sluice.core.settings import load_settings
from sluice.core.store.store import Store
from support.server import Fail, Say, call
from support.terminal import Terminal, sluice
from support.user import entries, until


def costing(reply, dollars):
    reply = Say(reply) if isinstance(reply, str) else reply
    reply.usage = {"prompt_tokens": 900, "completion_tokens": 5, "cost": dollars}
    return reply


def system_of(request):
    return request["messages"][0]["content"]


async def test_effort_outranks_the_table_until_it_is_reset(configure, runtime, user, server):
    configure('[models."mock/*"]\neffort = "Low"')
    runtime.config.reload()
    for command, shown in ("/effort HIGH", "high"), ("/effort default", "low"):
        await user.say(command)
        await user.say("hi")
        assert user.chat.effort == server.requests[-1]["reasoning_effort"] == shown
    await user.say("/effort", "max")
    assert user.chat.effort == "max"
    with pytest.raises(UsageError, match="off, low, medium, high, max"):
        await user.say("/effort extreme")


@pytest.mark.parametrize(
    ("table", "named"),
    [
        ('[models."mock/m"]\ntemperature = -1', r'models."mock/m".*temperature'),
        ('[models."mock/m"]\neffort = "lots"', r'models."mock/m".effort'),
        ('[models."mock/m"]\nmax_tokens = 5', "max_tokens"),
        ('[models."nobody/m"]', "no provider 'nobody'"),
        ("max_cost = nan", "max_cost"),
    ],
)
def test_a_bad_option_names_its_place(configure, home, table, named):
    configure(table)
    with pytest.raises(UsageError, match=named):
        load_settings(home.settings_file)


async def test_the_spending_limit_stops_between_steps_and_can_be_raised(user, chat, server):
    await user.say("/auto on")
    await user.say("/max-cost $0.50")
    server.script(*(costing(call("list_dir", path=path), 0.3) for path in (".", "./")), costing("Done.", 0.3))
    await user.say("Look around")
    assert entries(chat, TurnEnd)[-1].stop_reason == "cost_limit"
    assert [result.outcome for result in entries(chat, Result)] == ["ok", "ok"]
    await user.say("continue")
    assert len(server.requests) == 2
    await user.say("/max-cost 1")
    await user.say("continue")
    assert entries(chat, TurnEnd)[-1].stop_reason == "finished"
    for wrong in "0", "-1", "nan", "lots":
        with pytest.raises(UsageError, match="US dollars"):
            await user.say(f"/max-cost {wrong}")


async def test_a_cost_is_on_disk_while_the_replys_card_waits(user, chat, server, monkeypatch):
    monkeypatch.setattr("sluice.core.store.writer.LAZY_SECONDS", 3600)
    server.script(costing(call("list_dir", path="."), 0.3))
    await user.enter("Look around")
    await user.card()
    with closing(Store(chat.runtime.store.db.path.parent)) as store:
        assert store.open(chat.id).state.spent.cost == 0.3


@pytest.mark.parametrize("message", ["Go on", "/compact"])
async def test_an_interrupted_reply_counts_at_the_price_of_the_last_one(user, chat, server, message):
    server.script(costing("First.", 0.3), Say(words(400), hang=True))
    await user.say("/max-cost 0.5")
    await user.say("Hello")
    await user.enter(message)
    await until(lambda: len(server.requests) == 2)
    chat.interrupt()
    await chat.wait()
    assert 0.5 < chat.state.spent.cost < 2
    await user.say("Again")
    assert entries(chat, TurnEnd)[-1].stop_reason == "cost_limit" and len(server.requests) == 2


@pytest.mark.parametrize("ending", ["interrupted", "error"])
async def test_an_unfinished_reply_is_estimated_from_the_price_list(
    home, runtime, user, chat, server, monkeypatch, ending
):
    home.settings_file.write_text(f'[providers.deepseek]\nbase_url = "{server.url}"\nlocal = false')
    runtime.config.reload()
    monkeypatch.setenv("DEEPSEEK_API_KEY", "k" * 20)
    chat.set_model("deepseek/deepseek-chat")
    server.script(Say(text := words(400), hang=ending == "interrupted", finish="unheard of"))
    await user.enter("Hello")
    if ending == "interrupted":
        await until(lambda: chat.log.partial("text") == text)
        chat.interrupt()
    await chat.wait()
    [end], spent = entries(chat, TurnEnd), chat.state.spent
    assert (end.stop_reason, spent.output) == (ending, len(text) // 4) and spent.input > 500
    assert 0 < end.cost == spent.cost < 0.01


def test_sub_agents_count_against_the_limit_of_a_run(configure, server):
    configure("max_cost = 0.5")
    spawn = call("spawn_subagent", agent="planner", prompt="Plan it")
    server.script(costing(spawn, 0.3), costing(call("list_dir", path="."), 0.3))
    done = sluice("run", "--auto-accept", "--allow", "spawn_subagent", "Go")
    assert (done.returncode, len(server.requests)) == (1, 2) and "--max-cost" in done.stderr
    assert "planner reached the spending limit" in done.stderr
    assert sluice("run", "-c", "--max-cost", "off", "continue").returncode == 0


@pytest.mark.parametrize(
    ("name", "local", "warns"), [("mock", "false", True), ("mock", "true", True), ("vllm", "true", False)]
)
def test_a_limit_that_cannot_be_applied_says_so(configure, home, monkeypatch, name, local, warns):
    monkeypatch.delenv("VLLM_BASE_URL")
    home.settings_file.write_text(home.settings_file.read_text().replace("mock", name) + f"local = {local}\n")
    done = sluice("run", "--max-cost", "1", "hi")
    assert done.returncode == 0 and (f"No price is known for {name}/model" in done.stderr) == warns


def words(count):
    return " ".join(f"w{n}" for n in range(count))


def is_summary(request):
    return "Write a summary" in request["messages"][-1]["content"]


def test_a_summary_that_reaches_the_limit_is_the_last_request(configure, server):
    configure("max_cost = 0.5", window=4096)
    server.respond = lambda request: costing("Words.", 1) if is_summary(request) else words(300)
    for flags in [], *[["-c"]] * 5:
        if (done := sluice("run", "--no-tools", *flags, words(233))).returncode:
            break
    assert "--max-cost" in done.stderr and is_summary(server.requests[-1])


async def test_an_option_that_is_first_refused_in_a_summary_is_announced(configure, runtime, user, server):
    await user.say(words(900))
    configure('[models."*"]\ntemperature = 0.2')
    runtime.config.reload()
    user.chat.subscribe((events := []).append)
    server.script(Fail(400, "temperature is not supported"))
    await user.say("/compact")
    assert is_summary(server.requests[1])
    assert any("refused temperature" in event.text for event in events if isinstance(event, Announcement))


@pytest.mark.parametrize("summary", ["Words.", Fail(400)])
async def test_a_plain_chat_stays_plain_through_compaction_and_a_fork(configure, runtime, user, server, summary):
    configure(window=4096)
    runtime.config.reload()
    server.respond = lambda request: summary if is_summary(request) else words(166)
    for message in "/tools off", "/system Be French.", *[words(133)] * 5, "/compact":
        await user.say(message)
    fork = runtime.fork(user.chat)
    async for _ in fork.stream("more"):
        pass
    assert any(map(is_summary, server.requests)) and system_of(server.requests[-1]) == "Be French."
    assert not re.search("tool|read_|reads on", json.dumps(server.requests), re.IGNORECASE)


def test_a_plain_chat_has_no_word_about_tools_and_stays_plain(configure, server, workspace):
    (workspace / "AGENTS.md").write_text("Always use the shell tool.")
    assert sluice("run", "--no-tools", "hi").returncode == 0
    assert "tool" not in json.dumps(server.requests).lower()
    sluice("run", "-c", "--system", "Speak French.", "again")
    server.script(call("write_file", path="a", content="b"))
    sluice("run", "-c", "--allow", "write_file", "write")
    assert system_of(server.requests[-1]) == "Speak French." and "tools" not in server.requests[-1]
    assert not (workspace / "a").exists()
    sluice("run", "-c", "--tools", "now")
    assert server.requests[-1]["tools"] and "Always use" in system_of(server.requests[-1])


def test_a_long_message_in_a_plain_chat_is_cut_with_no_advice_to_page(configure, server):
    configure(window=2048)
    done = sluice("run", "--no-tools", "--system", "Sum up.", stdin="word " * 20_000)
    system, message = server.requests[0]["messages"]
    assert system["content"] == "Sum up." and "was cut" in done.stderr and "page" not in done.stderr
    assert set(message["content"].split()) <= {"word", "w", "wo", "wor", "ord", "rd", "d", "[…]"}


async def test_the_system_prompt_changes_at_the_next_request(user, server):
    await user.say("hi")
    await user.say("/system", "Be a pirate.\nAlways.")
    await user.say("hi")
    await user.say("/system default")
    await user.say("hi")
    usual, pirate, again = map(system_of, server.requests)
    assert pirate.startswith("Be a pirate.\nAlways.") and "You are Sluice" not in pirate and again == usual


def test_a_definition_as_the_main_agent(configure, server, home, workspace):
    (home.config / "agents").mkdir()
    definition = home.config / "agents/reader.toml"
    definition.write_text('system_prompt = "You only read."\nmodel = "mock/other"\nsandbox = "read_only"')
    sluice("run", "--agent", "Reader", "hi")
    server.script(call("write_file", path="a", content="b"))
    sluice("run", "-c", "--allow", "write_file", "write")
    last = server.requests[-1]
    assert last["model"] == "other" and system_of(last).startswith("You only read.")
    assert "write_file" not in json.dumps(last["tools"]) and not (workspace / "a").exists()
    definition.unlink()
    for flags in ["-c"], ["--agent", "archivist"]:
        done = sluice("run", *flags, "hi")
        assert done.returncode == 2 and "There is no agent" in done.stderr
    assert sluice("run", "-c", "--agent", "orchestrator", "hi").returncode == 0


def test_on_the_screen(configure, server):
    server.respond = lambda _: costing("Noted.", 0.3)
    with Terminal("--effort", "high", "--max-cost", "0.25", "hi", columns=160) as terminal:
        terminal.expect("effort high")
        terminal.expect("$0.30 of $0.25")
        terminal.submit("more")
        terminal.expect("/max-cost DOLLARS raises it")
        terminal.submit("/effort default")
        terminal.expect("effort high", gone=True)
    assert len(server.requests) == 1


def test_the_effort_of_a_table_shows_before_the_first_message(configure):
    configure('[models."mock/*"]\neffort = "low"')
    with Terminal(columns=160) as terminal:
        terminal.expect("effort low")


async def test_a_small_model_is_not_steered_to_tools_in_a_plain_chat(configure, runtime, user, server, workspace):
    configure('[models."*"]\nprofile = "small"')
    runtime.config.reload()
    (workspace / "app.py").write_text("port = 1\n")
    await user.say("/tools off")
    await user.say("Change the port in app.py to 2")
    [request] = server.requests
    assert [message["content"] for message in request["messages"]] == [PLAIN_PROMPT, "Change the port in app.py to 2"]
    await user.say("/tools on")
    await user.say("/system Be a pirate.")
    await user.say("hi")
    assert system_of(server.requests[-1]).startswith("Be a pirate.") and server.requests[-1]["tools"]


def test_sub_agents_on_the_same_model_get_the_effort(configure, server):
    server.script(call("spawn_subagent", agent="planner", prompt="Plan it"), "A plan.", "Done.")
    sluice("run", "--effort", "low", "--allow", "spawn_subagent", "Go")
    assert [request["reasoning_effort"] for request in server.requests] == ["low"] * 3


async def test_an_operation_with_one_bad_option_changes_nothing(chat):
    for wrong in {"effort": "lots"}, {"max_cost": float("nan")}, {"agent": "nobody"}:
        with pytest.raises(UsageError):
            chat.apply(SetOptions(tools=False, **wrong))
    assert chat.state.tools


async def test_a_reply_that_breaks_off_past_the_limit_is_not_tried_again(user, chat, server):
    server.script(costing("One.", 0.4), Say(words(400), finish="error"))
    for line in "/max-cost 0.5", "Hello", "Again":
        await user.say(line)
    assert entries(chat, TurnEnd)[-1].stop_reason == "cost_limit" and len(server.requests) == 2


async def test_an_empty_reply_is_paid_for(user, chat, server):
    server.script(costing("", 0.4))
    await user.say("Hello")
    assert chat.state.spent.cost == 0.4
