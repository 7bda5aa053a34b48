"""A call's changes are recorded while the model reads its result, and still count as that call's alone."""

import threading

import pytest

from sluice.core import disk
from sluice.core.engine.undo import plan_undo
from sluice.core.entries import FilesChanged, Result, TurnEnd, User
from sluice.core.protocol import CallStarted
from sluice.core.snapshots.recorder import Recorder
from sluice.core.tools.builtin import edit
from support.clock import PATIENCE
from support.server import Say, call
from support.user import entries, until


@pytest.fixture(autouse=True)
def allowed(runtime):
    runtime.allow = ("shell", "write_file")


@pytest.fixture
def hold(monkeypatch):
    """Makes a function wait in its thread. Gives the events that say it was reached, and that let it go on."""

    def hold(owner, name):
        reached, go_on, function = threading.Event(), threading.Event(), getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: reached.set() or (go_on.wait(PATIENCE) and function(*args)))
        return reached, go_on

    return hold


def changed(chat):
    return [[change.path for change in entry.changes] for entry in entries(chat, FilesChanged)]


async def test_the_next_request_does_not_wait_for_the_snapshot_but_the_next_change_does(
    user, chat, server, workspace, hold
):
    _, go_on = hold(Recorder, "_changes_since")
    started = []
    chat.subscribe(lambda event: isinstance(event, CallStarted) and started.append(event.tool))
    server.script(call("shell", command="touch first"), call("write_file", path="second", content=""), "Done.")
    await user.enter("Go.")
    await until(lambda: started == ["shell", "write_file"])
    assert not changed(chat) and not (workspace / "second").exists()
    go_on.set()
    await chat.wait()
    assert changed(chat) == [["first"], ["second"]]


async def test_a_message_that_is_logged_first_does_not_take_over_the_changes(user, chat, server, workspace, hold):
    _, go_on = hold(Recorder, "_changes_since")
    server.script(Say(calls=[("shell", {"command": "touch made"})], after=(queued := threading.Event())), "Done.")
    await user.enter("one")
    await until(lambda: server.requests)
    await user.enter("two")
    queued.set()
    await until(lambda: len(server.requests) == 2)
    go_on.set()
    await chat.wait()
    one, two, record = chat.log.forwards(User, FilesChanged)
    assert isinstance(record.entry, FilesChanged)
    await (await plan_undo(chat, two.seq)).make()
    assert (workspace / "made").exists()
    await (await plan_undo(chat, one.seq)).make()
    assert not (workspace / "made").exists()


async def test_with_hooks_the_snapshot_comes_before_the_result(user, chat, server, home):
    with home.settings_file.open("a") as settings:
        settings.write('\n[[hooks]]\nevent = "turn_end"\ncommand = "touch by-hook"\n')
    chat.runtime.config.reload()
    server.script(call("shell", command="touch made"), "Done.")
    await user.say("Go.")
    assert [type(entry) for entry in entries(chat, FilesChanged, Result)] == [FilesChanged, Result]
    assert changed(chat) == [["made"]]


@pytest.mark.parametrize(("owner", "name", "made"), [(edit, "new_syntax_error", []), (disk, "replace", ["a"])])
async def test_an_interrupted_edit_is_either_not_made_or_recorded(
    user, chat, server, workspace, hold, owner, name, made
):
    reached, go_on = hold(owner, name)
    server.script(call("write_file", path="a", content="a"))
    await user.enter("Go.")
    await until(reached.is_set)
    chat.interrupt()
    threading.Timer(0.2, go_on.set).start()  # A turn that did not wait for the write would have ended by then.
    await chat.wait()
    [end] = entries(chat, TurnEnd)
    assert (end.stop_reason, [change.path for change in end.changes]) == ("interrupted", made)
    assert [path.name for path in workspace.iterdir()] == made
