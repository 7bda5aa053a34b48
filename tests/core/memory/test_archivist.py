import itertools
import json
import threading

import pytest

from sluice.core.entries import Result, TurnEnd
from sluice.core.protocol import UNATTENDED
from support.server import Fail, Say, call
from support.terminal import sluice
from support.user import ScriptedUser, entries, until
from support.window import Window, at_rest, prose, said, text_of

SAVE = call("memory_write", text="Prefers tabs.")


async def work(user, server, turns=4, calls=2, tokens=1100):
    (user.chat.runtime.workspace / "notes").write_text("TOOL OUTPUT")
    user.chat.update(auto_accept=True)
    for _ in range(turns):
        server.script(Say(calls=[("read_file", {"path": "notes"})] * calls), Say(prose(tokens), piece=9000))
        await user.say("I prefer tabs.")


@pytest.fixture
def spare(remote, runtime):
    runtime.config.save(["tiers", "local"], "spare/model")
    return remote


async def test_it_says_what_it_removed_and_reads_no_fork_s_past_again(user, chat, server, spare, memory):
    memory.save("Never deploy on Friday.")
    spare.script(call("memory_write", text="", old="Never deploy on Friday."))
    await work(user, server)
    await at_rest(chat)
    assert "It removed: Never deploy on Friday." in said(chat)
    spare.requests.clear()
    await user.say("/fork")
    await user.say("Hello.")
    await at_rest(user.chat)
    assert not spare.requests


async def test_it_saves_what_was_said_without_a_card_and_can_be_undone(user, chat, server, spare, memory):
    memory.save("Likes tea.")
    spare.script(SAVE, call("memory_write", text="Owns a cat."))
    await work(user, server)
    spent = chat.state.spent.input
    await at_rest(chat)
    read = text_of(spare.requests[0])
    assert "User: I prefer tabs." in read and "Likes tea." in read and "TOOL OUTPUT" not in read
    assert memory.read() == "Likes tea.\nPrefers tabs.\nOwns a cat."
    assert "The archivist saved 2 lines" in said(chat) and chat.state.spent.input > spent
    await user.say("/memory undo")
    assert memory.read() == "Likes tea."
    await work(user, server, turns=3)
    await at_rest(chat)
    assert len(spare.requests) == 3


@pytest.mark.parametrize("short", [{"turns": 3, "calls": 3, "tokens": 2000}, {"calls": 1}, {"tokens": 800}])
async def test_it_waits_for_all_three_thresholds(user, chat, server, spare, short):
    await work(user, server, **short)
    await at_rest(chat)
    assert not spare.requests


async def test_it_can_be_turned_off(user, chat, runtime, server, spare):
    runtime.config.save(["memory", "archivist"], False)
    await work(user, server)
    await at_rest(chat)
    assert not spare.requests


async def test_it_can_do_nothing_else(user, chat, runtime, server, spare, workspace):
    write = {"path": "made", "content": "x"}
    bridged = {"name": "shell", "arguments": {"command": "touch made"}}
    spare.script(Say(calls=[("write_file", write), ("tool_call", bridged), ("read_file", {"path": "notes"})]))
    await work(user, server)
    await at_rest(chat)
    (run,) = runtime.store.children(chat.id)
    results = list(runtime.store.open(getattr(run, "id", run)).forwards(Result))
    assert len(results) == 3 and all(item.entry.is_error for item in results)
    assert not (workspace / "made").exists()


async def test_on_the_conversations_own_server_it_waits_for_an_epoch_boundary(user, chat, server, memory):
    await work(user, server)
    await at_rest(chat)
    assert len(server.requests) == 8
    server.script("A summary.", SAVE)
    await user.say("/compact")
    await at_rest(chat)
    await user.say("Next.")
    assert "Prefers tabs." in server.requests[-1]["messages"][0]["content"]


async def test_a_new_conversation_is_such_a_boundary(user, chat, server, memory):
    await work(user, server)
    await at_rest(chat)
    server.script(SAVE)
    await user.say("/new")
    await at_rest(chat)
    assert memory.read() == "Prefers tabs."


async def test_it_yields_to_the_next_message_and_tries_again(user, chat, server, spare, memory):
    spare.script(Say(hang=True), SAVE)
    await work(user, server)
    await until(lambda: spare.requests)
    await user.say("Quick.")
    assert entries(chat, TurnEnd)[-1] == TurnEnd("finished", changes=())
    await at_rest(chat)
    assert memory.read() == "Prefers tabs."


async def test_after_a_failure_it_reads_it_all_again_at_the_next_threshold(user, chat, server, spare):
    spare.script(Fail(400))
    await user.say("The code word is heron.")
    await work(user, server)
    await at_rest(chat)
    assert "The archivist failed" in said(chat)
    await work(user, server, turns=3)
    await at_rest(chat)
    assert len(spare.requests) == 1
    await work(user, server, turns=1)
    await at_rest(chat)
    assert "heron" in text_of(spare.requests[1])


async def test_nothing_of_a_local_only_conversation_reaches_a_remote_model_unasked(user, chat, runtime, server, remote):
    runtime.config.save(["tiers", "local"], "hosted/model")
    await work(user, server)
    server.script("A summary.", SAVE)
    await user.say("/compact")
    await at_rest(chat)
    other = ScriptedUser(runtime.new())
    other.chat.set_model("hosted/model")
    remote.script(call("memory_read"))
    await other.enter("What do you know?")
    await other.card()
    assert "tabs" not in str(remote.requests)
    await other.press("y")
    await other.chat.wait()
    assert "Prefers tabs." in text_of(remote.requests[-1])


async def test_choosing_a_remote_model_does_not_hand_it_the_conversation(user, chat, server, remote):
    await work(user, server)
    await at_rest(chat)
    chat.set_model("hosted/model")
    await user.say("/new")
    await at_rest(chat)
    assert not remote.requests


async def test_an_unattended_run_waits_for_it(user, runtime, server, spare, memory):
    runtime.capabilities = UNATTENDED
    spare.script(SAVE)
    await work(user, server)
    assert memory.read() == "Prefers tabs."


async def test_an_unattended_run_waits_only_so_long_and_not_on_every_turn(
    user, chat, runtime, server, spare, monkeypatch
):
    monkeypatch.setattr("sluice.core.engine.idle_tasks.DRAIN_SECONDS", 0.2)
    runtime.capabilities = UNATTENDED
    spare.respond = lambda _: Say(hang=True)
    await work(user, server, turns=6)
    assert said(chat).count("The archivist failed") == 1
    assert set(entries(chat, TurnEnd)) == {TurnEnd("finished", changes=())}


def test_a_scripted_conversation_whose_compactions_fall_within_turns_is_still_archived(
    configure, server, workspace, memory
):
    configure(window=8192)
    (workspace / "notes").write_text(prose(400))
    window, steps = Window(server, 8192), itertools.cycle([call("read_file", path="notes")] * 4 + ["Done."])

    def answer(request):
        if "Memory so far" not in text_of(request):
            return next(steps)
        return "Saved." if request["messages"][-1]["role"] == "tool" else SAVE

    window.answer = answer
    for turn in range(4):
        done = sluice("run", "--json", "--auto-accept", *(["-c"] if turn else []), "I prefer tabs.")
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert (done.returncode, events[-1]["type"], memory.read()) == (0, "turn_end", "Prefers tabs.")
    assert "".join(event["text"] for event in events if event["type"] == "text") == "Done."


async def test_it_is_told_what_the_user_would_not_have_saved(user, chat, server, spare):
    server.script(call("memory_write", text="Is on sick leave."), "Understood.")
    await user.enter("Note that.")
    await user.press("n")
    await chat.wait()
    await work(user, server)
    await at_rest(chat)
    assert "do not save it: Is on sick leave." in text_of(spare.requests[0])


async def test_a_full_memory_is_reported(user, chat, server, spare, memory):
    memory.save("x" * 8190)
    spare.script(SAVE, "I could not.")
    await work(user, server)
    await at_rest(chat)
    assert "Memory holds 8,192 bytes" in said(chat) and "nothing new" not in said(chat)


@pytest.mark.parametrize("lines", [["Hello."], ["Hello.", "/undo"], ["Hello.", "/compact"]], ids=str)
async def test_a_new_conversation_does_not_stop_it_reading_the_earlier_one(user, chat, server, memory, lines):
    await work(user, server)
    await at_rest(chat)
    server.script(Say(calls=SAVE.calls, after=(may_save := threading.Event())))
    await user.say("/new")
    await until(lambda: "Memory so far" in text_of(server.requests[-1]))
    for line in lines:
        await user.say(line, True)
    may_save.set()
    await at_rest(chat)
    assert memory.read() == "Prefers tabs." and chat.id not in chat.runtime.conversations


async def test_deleting_the_conversation_that_it_reads_stops_it(user, chat, runtime, server, memory):
    await work(user, server)
    await at_rest(chat)
    server.script(Say(hang=True))
    await user.say("/new")
    await until(lambda: "Memory so far" in text_of(server.requests[-1]))
    await runtime.delete(chat.id)
    await at_rest(user.chat)
    assert not memory.read()
