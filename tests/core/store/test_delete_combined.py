"""Deleting and exporting, beside running turns, jobs and what a killed Sluice has left."""

import threading

from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Reply, TurnEnd
from support.calls import approve_everything, caller
from support.files import write
from support.server import Say
from support.user import ScriptedUser, entries, until


def stored(home):
    return b"".join(path.read_bytes() for path in home.data.rglob("*") if path.is_file())


async def test_an_export_leaves_a_running_turn_alone(user, chat, server, runtime):
    server.script(Say("The whole reply.", after=(exported := threading.Event())))
    await user.enter("go")
    await until(lambda: server.requests)
    assert "go" in runtime.export(chat.id, "md")
    exported.set()
    await chat.wait()
    await chat.log.flush()
    assert [type(each) for each in entries(chat) if isinstance(each, Reply | TurnEnd)] == [Reply, TurnEnd]
    assert runtime.store.open(chat.id).last(TurnEnd).entry.stop_reason == "finished"


async def test_a_line_that_was_removed_from_memory_goes_with_the_conversation(user, chat, server, runtime, home):
    approve_everything(user)
    await caller(user, server)("memory_write", text="Keeps zebras.")
    await user.say("/memory undo")
    await user.say("/delete", True)
    assert b"zebras" not in stored(home)


async def test_a_killed_sluice_s_lock_does_not_keep_the_sandbox_s_files(configure, home, workspace):
    async with Runtime(workspace, home) as runtime:
        killed, deleted = runtime.new(), runtime.new()
        for chat in killed, deleted:
            await ScriptedUser(chat).say("hello")
    write(home.sandbox_of(workspace), {"tmp/a": "left"})
    (home.data / "locks" / killed.id).touch()
    async with Runtime(workspace, home) as runtime:
        await runtime.delete(deleted.id)
    assert not home.sandbox_of(workspace).exists()


async def test_snapshots_that_a_job_held_up_go_when_sluice_closes(configure, home, workspace, server):
    async with Runtime(workspace, home) as runtime:
        with_job, user = ScriptedUser(runtime.new()), ScriptedUser(deleted := runtime.new())
        for each in with_job, user:
            approve_everything(each)
        await caller(with_job, server)("shell", command="touch a; sleep 60", background=True)
        await caller(user, server)("write_file", path="b", content="zebras")
        digest = (await deleted.changes.diffs())[0].after.digest
        await user.say("/undo", True)
        await runtime.delete(deleted.id)
    assert digest.encode() not in stored(home) and bytes.fromhex(digest) not in stored(home)
