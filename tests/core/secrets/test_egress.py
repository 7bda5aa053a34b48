"""What stayed on this machine stays there until a card says otherwise."""

import json
import threading

import pytest

from sluice.core.entries import Attachment, Epoch, Reply, Result, TurnEnd, User, UserShell
from sluice.providers.messages import AssistantMessage
from support.calls import approve_everything, caller, once_there_is
from support.made_up import made_up
from support.server import Fail, Say, ScriptedServer, call
from support.terminal import sluice
from support.user import until

TYPED, PASSWORD = made_up("ghp_{a36}"), made_up("{a14}")


@pytest.fixture
def remote(configure, runtime):
    with ScriptedServer() as server:
        tiers = "".join(f'{tier} = "far/model"\n' for tier in ("reasoning", "agentic", "coding", "local"))
        table = f'base_url = "{server.url}"\ncontext_window = 100000\nlocal = false\n'
        configure(f"[tiers]\n{tiers}[providers.far]\n{table}[providers.other]\n{table}")
        runtime.config.reload()
        yield server


@pytest.fixture
async def private(remote, user, server, workspace):
    """A conversation in which a local model has read .env and repeated it."""
    (workspace / ".env").write_text(f"DB_PASSWORD={PASSWORD}\nHOST=intranet\n")
    approve_everything(user)
    server.script(call("read_file", path=".env"), f"The password is {PASSWORD}.")
    await user.say(f"My diary. My token is {TYPED}.")
    assert PASSWORD in json.dumps(server.requests) and TYPED in json.dumps(server.requests)


@pytest.mark.parametrize("before", [[], ["/fork"]])
@pytest.mark.parametrize("message", ["Go on.", "/compact", "/retry"])
async def test_a_switch_to_a_remote_model_asks_first(private, user, remote, before, message):
    for command in (*before, "/model far/model"):
        await user.say(command)
    await user.enter(message)
    assert "far/model" in (await user.press("n")).title
    await user.chat.wait()
    assert not remote.requests


async def test_secrets_stay_behind_and_come_back(private, user, chat, remote, server):
    await user.say("/model far/model")
    await user.enter("Go on.")
    await user.press("y")
    await chat.wait()
    await user.say("And on, unasked.")
    await user.say("/compact")
    sent = json.dumps(remote.requests)
    assert "My diary" in sent and "unasked" in sent
    assert not any(word in sent for word in (TYPED, PASSWORD, "intranet"))


async def test_a_secret_is_shown_to_one_provider_only(remote, user):
    await user.say("/model far/model")
    await user.say(f"Use {TYPED}.")
    await user.say("/model other/model")
    await user.say("Go on.")
    await user.say("/model far/model")
    await user.say("And back.")
    assert [TYPED in json.dumps(request) for request in remote.requests] == [True, False, True]


async def test_an_unattended_resume_on_a_remote_model_sends_nothing(remote):
    sluice("run", f"My diary. My token is {TYPED}.")
    refused = sluice("run", "--continue", "-m", "far/model", "Go on.")
    assert refused.returncode and "never left this machine" in refused.stderr and not remote.requests
    assert "--send-to far would allow it" in refused.stderr
    assert sluice("run", "--continue", "--send-to", "other", "Go on.").returncode and not remote.requests
    assert sluice("run", "--continue", "--send-to", "far", "Go on.").returncode == 0
    assert "My diary" in json.dumps(remote.requests) and TYPED not in json.dumps(remote.requests)


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [([], "--send-to far with --work or --allow"), (["--auto-accept", "--allow", "*"], "--send-to far would")],
)
async def test_a_script_reaches_a_remote_tier_with_the_flag_that_its_refusal_names(remote, server, flags, remedy):
    spawn = call("spawn_subagent", agent="researcher", prompt=f"Try {TYPED}.")
    server.script(spawn, "Done.", spawn, "Done.")
    refused = sluice("run", *flags, f"Use {TYPED}.")
    assert refused.returncode == 3 and remedy in refused.stderr and not remote.requests
    assert sluice("run", "--allow", "spawn_subagent", "--send-to", "far", f"Use {TYPED}.").returncode == 0
    assert remote.requests and TYPED not in json.dumps(remote.requests)


async def test_a_remote_tier_asks_once_and_is_not_given_the_secrets(private, user, chat, remote, server):
    chat.update(auto_accept=True)
    cards = approve_everything(user)
    for _ in range(2):
        await caller(user, server)("spawn_subagent", agent="researcher", prompt=f"Try {PASSWORD} and {TYPED}.")
    assert sum("never left this machine" in card.reason for card in cards) == 1
    assert len(remote.requests) == 2 and not any(word in json.dumps(remote.requests) for word in (TYPED, PASSWORD))


@pytest.mark.parametrize("agent", ["fork", "critic"])
@pytest.mark.parametrize("moment", ["reply", "card", "hook"])
async def test_a_switch_during_a_turn_sends_no_sub_agent_unasked(
    remote, configure, runtime, user, chat, server, workspace, agent, moment
):
    hook = f"touch hooked; {once_there_is('switched')}" if moment == "hook" else "true"
    far = f'[providers.far]\nbase_url = "{remote.url}"\ncontext_window = 100000\nlocal = false\n'
    configure(f'{far}[[hooks]]\nevent = "before_tool"\ncommand = "{hook}"\n')
    runtime.config.reload()
    runtime.allow, replied = () if moment == "card" else ("spawn_subagent",), threading.Event()
    server.script(Say(calls=[("spawn_subagent", {"agent": agent, "prompt": "My task."})], after=replied))
    await user.enter("My diary.")
    await until(lambda: server.requests)
    if moment != "reply":
        replied.set()
        await until(lambda: chat.cards.waiting or (workspace / "hooked").exists())
    await user.enter("/model far/model")
    replied.set()
    (workspace / "switched").touch()
    if moment == "card":
        await user.press("y")
    if moment != "hook":  # There, the agent starts on the local model, for which it was judged.
        assert "never left this machine" in (await user.press("n")).reason
    assert "Send this conversation" in (await user.press("n")).title
    await chat.wait()
    assert not remote.requests and chat.state.local_only


@pytest.mark.parametrize("reply", ["Noted.", Fail(400)], ids=["answered", "unanswered"])
async def test_a_local_provider_that_is_given_a_remote_address_asks(reply, user, chat, server, remote, home):
    server.script(reply)
    await user.say("My diary.")
    table = f'base_url = "{remote.url}"\ncontext_window = 100000\nlocal = false\n'
    home.settings_file.write_text(f'model = "mock/model"\n[providers.mock]\n{table}')
    chat.runtime.config.reload()
    await user.enter("Go on.")
    await user.press("n")
    await chat.wait()
    assert not remote.requests


async def test_a_yes_does_not_cover_what_a_local_model_is_told_afterwards(private, user, chat, remote, server):
    for each in remote, server:
        each.script(Fail(400, "No."))
    await user.say("/model far/model")
    await user.enter("Go on.")
    await user.press("y")
    await chat.wait()
    for message in "/model mock/model", "My secret plan.", "/model far/model":
        await user.say(message)
    await user.enter("Go on.")
    await user.press("n")
    await chat.wait()
    assert "secret plan" not in json.dumps(remote.requests)


async def test_a_yes_to_a_sub_agent_of_a_remote_model_is_no_consent_for_a_local_one(remote, user, runtime, server):
    cards = approve_everything(user)
    await user.say("/model other/model")
    await caller(user, remote)("spawn_subagent", agent="researcher", prompt="Public.")
    await user.say("/model mock/model")
    runtime.allow = ("spawn_subagent",)
    await caller(user, server)("spawn_subagent", agent="researcher", prompt="My diary.")
    assert ["never left this machine" in card.reason for card in cards] == [False, True]


async def test_a_remote_models_call_asks_for_local_memory_though_a_local_model_is_chosen(remote, user, runtime):
    runtime.memory.save("My diary.", local_only=True)
    remote.script(Say(calls=[("memory_read", {})], after=(replied := threading.Event())))
    await user.say("/model far/model")
    await user.enter("Go.")
    await until(lambda: remote.requests)
    await user.enter("/model mock/model")
    replied.set()
    assert "local-only" in (await user.press("n")).reason


@pytest.mark.parametrize("name", ["notes.md", "notes.json"])
async def test_an_export_lands_outside_the_workspace_or_is_kept_from_searches(private, user, remote, workspace, name):
    await user.say("/export", ...)
    assert [path.name for path in workspace.iterdir()] == [".env"]
    await user.say(f"/export {name}")
    await user.say("/new")
    await user.say("/model far/model")
    user.chat.update(auto_accept=True)
    assert name in (await caller(user, remote)("grep", pattern="diary")).text
    remote.script(call("read_file", path=name), "Done.")
    await user.enter("Read it.")
    await user.press("n")
    await user.chat.wait()
    assert user.chat.log.last(TurnEnd).entry.stop_reason == "finished"
    assert "My diary" not in json.dumps(remote.requests)


def leaked(requests):
    return [word for word in (TYPED, PASSWORD, "intranet") if word in json.dumps(requests)]


async def agree(user, message):
    await user.enter(message)
    await user.press("y")
    await user.chat.wait()


async def test_after_an_undo_across_a_switch_secrets_belong_to_the_model_that_is_back(remote, user, server, workspace):
    (workspace / ".env").write_text(f"DB_PASSWORD={PASSWORD}\nHOST=intranet\n")
    approve_everything(user)
    await user.say("Hello.")
    await user.say("/model far/model")
    await agree(user, "A hard question.")
    await user.say("/undo", True)
    await user.say("/model mock/model")
    server.script(call("read_file", path=".env"), "Read.")
    await user.say(f"My token is {TYPED}.")
    await user.say("/model far/model")
    await agree(user, "Go on.")
    assert len(leaked(server.requests)) == 3 and not leaked(remote.requests)


async def test_a_provider_s_remote_model_is_not_shown_what_its_local_one_was(private, user, chat, remote, home):
    table = f'base_url = "{remote.url}"\ncontext_window = 100000\nlocal = false\n'
    home.settings_file.write_text(f'model = "mock/model"\n[providers.mock]\n{table}')
    chat.runtime.config.reload()
    await agree(user, "Go on.")
    assert "My diary" in json.dumps(remote.requests) and not leaked(remote.requests)


async def test_a_summary_in_pieces_leaves_a_protected_file_behind(private, user, remote):
    await user.say("/model far/model")
    remote.script(call("read_file", path="a"))
    await agree(user, "/compact")
    assert "You summarise" in json.dumps(remote.requests) and not leaked(remote.requests)


@pytest.mark.parametrize("handle", ["call_id", "seq"])
async def test_a_protected_result_is_read_again_only_by_its_provider(private, user, chat, server, remote, handle):
    result = chat.log.last(Result)
    name = result.entry.call_id if handle == "call_id" else f"r{result.seq}"
    assert "intranet" in (await caller(user, server)("result_read", id=name)).text
    await user.say("/model far/model")
    await agree(user, "Go on.")
    assert "Left out" in (await caller(user, remote)("result_read", id=name)).text
    assert not leaked(remote.requests)


@pytest.mark.parametrize("way", [["/undo", True], ["/edit", "My diary"]], ids=str)
async def test_a_local_message_that_was_taken_back_is_not_found_by_a_remote_model(remote, user, way):
    await user.say("My diary: zebrapox.")
    await user.say(*way)
    await user.say("/model far/model")
    await user.say("On kettles.")
    await user.say("/new")
    await user.say("/model far/model")
    asked = approve_everything(user)
    found = await caller(user, remote)("memory_search", query="kettles" if "/edit" in way else "kettles diary")
    assert "On kettles" in found.text and "zebrapox" not in json.dumps(remote.requests), asked


@pytest.mark.parametrize("where", ["command", "card"])
async def test_a_secret_that_was_typed_outside_a_message_stays_behind(remote, user, chat, server, where):
    if where == "command":
        await user.say(f"!GITHUB_TOKEN={TYPED} true")
        await user.say("Why?")
    else:
        server.script(call("shell", command="true"))
        await user.enter("Run it.")
        await user.press("e", f"GITHUB_TOKEN={TYPED} true")
        await user.press("y")
        await chat.wait()
    await user.say("/model far/model")
    await agree(user, "Go on.")
    assert leaked(server.requests) and not leaked(remote.requests)


async def test_a_secret_that_a_model_repeats_is_neither_remembered_nor_found(remote, user):
    approve_everything(user)
    await user.say("/model far/model")
    remote.script(call("memory_write", text=f"Log in to staging with {PASSWORD}."), f"Staging takes {PASSWORD}.")
    await user.say(f"Is {PASSWORD} right? It is in DB_PASSWORD={PASSWORD}")
    await user.say("/new")
    await user.say("/model other/model")
    remote.requests.clear()
    found = await caller(user, remote)("memory_search", query="staging")
    assert "Log in to" in found.text and "Staging takes" in found.text and not leaked(remote.requests)


async def test_a_local_line_of_memory_stays_local_when_its_file_is_edited(remote, user, runtime):
    runtime.memory.save("The diary is in the atic.", local_only=True)
    runtime.memory.path.write_text("The diary is in the attic.\n")
    for _ in range(2):
        await user.say("/new")
        await user.say("/model far/model")
        await user.say("Hello.")
        runtime.memory.save(f"{runtime.memory.read()}\nLikes tea.")
    assert "diary" not in json.dumps(remote.requests) and "Likes tea" in json.dumps(remote.requests)


async def test_an_import_brings_no_consent(remote, user, server, tmp_path):
    approve_everything(user)
    await caller(user, server)("spawn_subagent", agent="researcher", prompt="One.")
    await user.say(f"/export {tmp_path}/a.json")
    await user.say(f"/import {tmp_path}/a.json")
    cards = approve_everything(user)
    await caller(user, server)("spawn_subagent", agent="researcher", prompt="Two.")
    assert "never left this machine" in cards[0].reason


async def test_secrets_that_the_released_version_stored_unfiltered_stay_behind(remote, user, chat):
    for entry in (
        User("See.", (Attachment("a.yml", f"token: {TYPED}"),)),
        Epoch("start", "mock/model", "Be brief.", (), 100_000, 50_000),
        Reply(AssistantMessage("Seen."), "mock/model"),
        TurnEnd("finished"),
        UserShell("cat .env", f"DB_PASSWORD={PASSWORD}", 0),
    ):
        chat.log.append_quietly(entry)
    await user.say("/model far/model")
    await agree(user, "Go on.")
    assert "a.yml" in json.dumps(remote.requests) and not leaked(remote.requests)


async def test_a_command_s_secret_is_not_for_the_model_that_was_left_before_it(remote, user):
    await user.say("/model far/model")
    await user.say("Hello.")
    for line in "/model mock/model", f"!GITHUB_TOKEN={TYPED} true", "Why?", "/model far/model":
        await user.say(line)
    await agree(user, "Go on.")
    assert not leaked(remote.requests)
