"""/undo of calls and jobs that ran at the same time."""

import random

import pytest

from sluice.core.entries import FilesChanged
from support.calls import approve_everything, caller, once_there_is, side_by_side
from support.files import state_of, write
from support.server import call
from support.user import ScriptedUser, entries, until

LINES = "one\n2\n3\n4\n5\nsix\n"


@pytest.fixture(autouse=True)
def cards(user):
    return approve_everything(user)


@pytest.mark.parametrize("name", ["old", "new", "folder/new", ".env", "../outside"])
@pytest.mark.parametrize("second", [("shell", "command", "echo B >> {}"), ("edit_file", "path", "{}")])
async def test_a_file_that_changes_during_another_agents_command_is_undone(user, server, workspace, name, second):
    write(workspace, dict.fromkeys(["old", ".env", "../outside"], "first\n"))
    before, (tool, key, value) = state_of(workspace), second
    arguments = {key: value.format(name)} | ({"old": "A", "new": "B"} if tool == "edit_file" else {})
    slow = call("shell", command=f"mkdir -p folder; echo A >> {name}; touch ../begun; {once_there_is('../done')}")
    wait, release = (call("shell", command=command) for command in (once_there_is("../begun"), "touch ../done"))
    side_by_side(server, [slow], [wait, call(tool, **arguments), release])
    await user.say("go")
    assert (workspace / name).read_text().endswith("B\n")
    await user.say("/undo", True)
    assert state_of(workspace) == before and (workspace / "../outside").read_text() == "first\n"


@pytest.mark.parametrize("seed", range(4))
async def test_whatever_agents_do_side_by_side_is_undone_and_redone(user, server, workspace, seed):
    chance = random.Random(seed)
    write(workspace, {"shared": "".join(f"old {agent}{step}\n" for agent in range(3) for step in range(6))})

    def any_call(mark):
        pause = f"sleep 0.0{chance.randrange(4)}"
        commands = f"echo {mark} >> log; {pause}; echo end >> log", f"touch {mark}; {pause}; rm {mark}", "touch -c none"
        edits = (
            call("edit_file", path="shared", old=f"old {mark}", new="new"),
            call("write_file", path=f"d/{mark}", content=""),
        )
        return chance.choice([*edits, *(call("shell", command=command) for command in commands)])

    side_by_side(server, *([any_call(f"{agent}{step}") for step in range(6)] for agent in range(3)))
    before = state_of(workspace)
    await user.say("go")
    after = state_of(workspace)
    await user.say("/undo", True)
    assert state_of(workspace) == before != after
    await user.say("/redo", True)
    assert state_of(workspace) == after


async def test_a_job_and_commands_that_write_one_file_are_undone(user, server, workspace):
    write(workspace, {"count.sh": "while :; do echo line; sleep 0.001; done"})
    before, marks = state_of(workspace), [call("shell", command=f"echo {n} >> log") for n in range(8)]
    server.script(
        call("shell", command="sh count.sh >> log", background=True), *marks, call("job", id=1, action="stop")
    )
    await user.say("go")
    await user.say("/undo", True)
    assert state_of(workspace) == before


async def test_another_conversations_edit_of_the_same_file_stays(user, runtime, server, workspace):
    write(workspace, {"f": LINES})
    slow = call("shell", command=f"touch ../begun; {once_there_is('../done')}")
    edit = call("edit_file", path="f", old="six", new="mine")
    side_by_side(server, [slow], [workspace / "../go", edit, call("shell", command="touch ../done")])
    await user.enter("go")
    await until(lambda: (workspace / "../begun").exists() and len(server.requests) == 3)
    approve_everything(other := ScriptedUser(runtime.new()))
    await caller(other, server)("edit_file", path="f", old="one", new="theirs")
    (workspace / "../go").touch()
    await user.chat.wait()
    assert "mine" in (workspace / "f").read_text()
    await user.say("/undo", True)
    assert (workspace / "f").read_text() == LINES.replace("one", "theirs")


async def test_what_the_user_saves_while_only_an_edit_runs_stays(configure, runtime, user, chat, server, workspace):
    hook = f"touch ../hooked; {once_there_is('../done')}"
    configure(f'[[hooks]]\nevent = "after_tool"\nmatch = "edit_file"\ncommand = "{hook}"\n')
    runtime.config.reload()
    write(workspace, {"edited": "old", "notes": LINES})
    first, last = (call("shell", command=command) for command in ("echo more >> notes", "touch ../done"))
    edit = call("edit_file", path="edited", old="old", new="new")
    side_by_side(server, [edit], [workspace / "../hooked", first, workspace / "../saved", last])
    await user.enter("go")
    await until(lambda: any(each.path == "notes" for entry in entries(chat, FilesChanged) for each in entry.changes))
    write(workspace, {"notes": LINES.replace("one", "mine") + "more\n", "../saved": ""})
    await chat.wait()
    await user.say("/undo", True)
    assert (workspace / "notes").read_text() == LINES.replace("one", "mine")
