"""An edit runs in a thread, which an interruption cannot stop."""

import asyncio
import threading

import pytest

from sluice.core import disk
from sluice.core.entries import TurnEnd
from sluice.core.tools.builtin import edit
from support.clock import PATIENCE
from support.server import call
from support.user import entries, until


@pytest.mark.parametrize(("owner", "step", "made"), [(edit, "new_syntax_error", []), (disk, "replace", ["a"])])
async def test_it_is_either_not_made_or_recorded(user, chat, server, workspace, monkeypatch, owner, step, made):
    reached, go_on, function = threading.Event(), threading.Event(), getattr(owner, step)
    monkeypatch.setattr(owner, step, lambda *args: reached.set() or (go_on.wait(PATIENCE) and function(*args)))
    chat.runtime.allow = ("write_file",)
    server.script(call("write_file", path="a", content="a"))
    await user.enter("Go.")
    await until(reached.is_set)
    for _ in range(2):
        chat.interrupt()
        await asyncio.sleep(0.1)  # A turn that did not wait for the thread would end meanwhile.
    go_on.set()
    await chat.wait()
    [end] = entries(chat, TurnEnd)
    assert (end.stop_reason, [change.path for change in end.changes]) == ("interrupted", made)
    assert [path.name for path in workspace.iterdir()] == made
