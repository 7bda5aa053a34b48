import pytest

from sluice.core.entries import Decision, Result, State, User
from sluice.core.errors import UsageError
from sluice.core.memory.file import HISTORICAL, MAX_BYTES, SAVED
from support.calls import approve_everything, caller
from support.server import call
from support.user import ScriptedUser, entries


async def test_a_write_asks_and_is_loaded_by_the_next_epoch_only(user, chat, runtime, server, memory, workspace):
    chat.set_auto_accept(True)
    server.script(call("memory_write", text="Deploys are on Fridays."))
    await user.enter("Remember.")
    assert "+Deploys are on Fridays." in (await user.press("y")).body
    await chat.wait()
    assert memory.path.stat().st_mode & 0o077 == 0 and not memory.path.is_relative_to(workspace)
    await user.say("More.")
    assert "Fridays" not in server.requests[-1]["messages"][0]["content"]
    await ScriptedUser(runtime.new()).say("When?")
    assert server.requests[-1]["messages"][0]["content"].endswith(f"{SAVED}\nDeploys are on Fridays.")


async def test_writes_add_replace_and_stop_at_the_cap(user, chat, server, memory):
    approve_everything(user)
    run = caller(user, server)
    await run("memory_write", text="- Uses tabs.\n- Likes tea.")
    await run("memory_write", text="likes tea.\nOwns a cat.")
    await run("memory_write", text="Uses spaces.", old="Uses tabs.")
    assert (await run("memory_write", text="x", old="dogs")).is_error
    assert "Memory holds 8,192 bytes" in (await run("memory_write", text="é" * (MAX_BYTES // 2))).text
    assert (await run("memory_read")).text == f"{SAVED}\n- Uses spaces.\n- Likes tea.\nOwns a cat."


async def test_the_user_edits_and_undoes(user, memory):
    with pytest.raises(UsageError, match="no change"):
        await user.say("/memory undo")
    await user.say("/memory", "One.")
    await user.say("/memory", "x" * 9000, "Two.")
    assert user.shown[-1] == ("Not saved. Memory holds 8,192 bytes, and this would make it 9,000.", "x" * 9000)
    await user.say("/memory", None)
    assert memory.read() == "Two."
    await user.say("/memory UNDO")
    assert memory.read() == "One."
    memory.path.write_text("By hand.")
    with pytest.raises(UsageError, match="edited after"):
        await user.say("/memory undo")


async def test_search_covers_memory_and_this_workspace_but_nothing_protected(user, runtime, server, memory, tmp_path):
    memory.save("The heron deploys on Fridays.\nUnrelated.")
    runtime.store.create(tmp_path, State()).append(User("heron elsewhere"))
    earlier = runtime.new()
    earlier.log.append(Result("c", "read_file", "heron password", protected=True))
    await caller(ScriptedUser(earlier), server)("result_read", id="c")
    earlier.log.append(User("The heron nests by the weir."))
    found = (await caller(user, server)("memory_search", query='deploying "herons')).text
    assert found.count(HISTORICAL) == 1 and "Fridays" in found and "weir" in found
    assert not any(word in found for word in ("password", "elsewhere", "Unrelated"))


async def test_search_finds_what_a_summary_replaced_in_this_conversation(user, server):
    await user.say("The code word is heron.")
    assert "heron" not in (await caller(user, server)("memory_search", query="code word")).text
    await user.say("/compact")
    assert "heron" in (await caller(user, server)("memory_search", query="code word")).text


async def test_recalling_a_local_only_conversation_to_a_remote_model_asks_once(user, chat, runtime, server, remote):
    await ScriptedUser(runtime.new()).say("The heron nests by the weir.")
    chat.set_model("hosted/model")
    for key in "n", "y":
        remote.script(call("memory_search", query="heron"))
        await user.enter("Where?")
        assert "local-only" in (await user.press(key)).reason
        await chat.wait()
        assert ("weir" in str(remote.requests)) == (key == "y")
    other = ScriptedUser(runtime.new())
    other.chat.set_model("hosted/model")
    assert "weir" in (await caller(other, remote)("memory_search", query="heron")).text
    assert entries(other.chat, Decision)[0].by != "user"


async def test_what_a_local_conversation_saves_stays_from_remote_models_even_when_reworded(
    user, runtime, server, remote
):
    approve_everything(user)
    await caller(user, server)("memory_write", text="The nest is by the weir.")
    other = ScriptedUser(runtime.new())
    other.chat.set_model("hosted/model")
    approve_everything(other)
    await caller(other, remote)("memory_write", text="A nest", old="The nest")
    await caller(other, remote)("memory_write", text="Likes tea.")
    await other.say("/compact")
    await other.say("Next.")
    system = remote.requests[-1]["messages"][0]["content"]
    assert "weir" not in str(remote.requests) and "Likes tea." in system and "memory_read asks" in system


async def test_what_was_recalled_for_a_local_model_does_not_move_to_a_remote_one(user, chat, runtime, server, remote):
    await ScriptedUser(runtime.new()).say("The heron nests by the weir.")
    recalled = await caller(user, server)("memory_search", query="heron")
    assert "weir" in recalled.text
    chat.set_model("hosted/model")
    remote.script(call("result_read", id=recalled.call_id))
    await user.enter("Go on.")
    await user.press("y")
    await chat.wait()
    await user.say("/compact")
    assert "weir" not in str(remote.requests) and not chat.state.local_only


async def test_a_local_sub_agent_asks_before_it_recalls_for_a_remote_parent(user, chat, runtime, server, remote):
    await ScriptedUser(runtime.new()).say("The heron nests by the weir.")
    (runtime.home.settings_file.parent / "agents").mkdir(exist_ok=True)
    (runtime.home.settings_file.parent / "agents/scout.toml").write_text(
        'when_to_use = "Looks"\nsystem_prompt = "Look."\nmodel = "mock/model"\ntools = ["memory_search"]\n'
    )
    chat.update(model="hosted/model", auto_accept=True)
    remote.script(call("spawn_subagent", agent="scout", prompt="Where?"))
    server.script(call("memory_search", query="heron"))
    await user.enter("Ask.")
    await user.press("y")
    assert "local-only" in (await user.press("n")).reason
    await chat.wait()
    assert "weir" not in str(server.requests[1:])


async def test_a_conversation_that_came_back_to_a_local_model_is_asked_about(user, chat, runtime, remote):
    earlier = ScriptedUser(runtime.new())
    for model, text in ("hosted/model", "Hello."), ("mock/model", "The heron nests by the weir."):
        earlier.chat.set_model(model)
        await earlier.say(text)
    chat.set_model("hosted/model")
    remote.script(call("memory_search", query="heron"))
    await user.enter("Where?")
    await user.press("n")
    await chat.wait()
    assert "weir" not in str(remote.requests)


async def test_a_summary_by_a_remote_model_ends_local_only(user, chat, remote):
    await user.say("Hello.")
    chat.set_model("hosted/model")
    assert chat.state.local_only
    await user.enter("/compact")
    await user.press("y")
    await chat.wait()
    assert remote.requests and not chat.state.local_only
