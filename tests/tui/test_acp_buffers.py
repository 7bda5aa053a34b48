"""An editor's unsaved changes, beside commands, jobs and hooks that change the same files."""

import asyncio

import pytest
from acp.schema import ResourceContentBlock

from support.calls import once_there_is
from support.editor import started
from support.server import call
from support.user import until

LINES = "one\ntwo\nthree\nfour\nfive\n"
READ, EDIT = call("read_file", path="a.txt"), call("edit_file", path="a.txt", old="one", new="1")
RENAME = call("shell", command="sed -i.bak s/three/3/ a.txt")


@pytest.fixture
def file(workspace):
    (workspace / "a.txt").write_text(LINES)
    return workspace / "a.txt"


def editing():
    return started(read_text_file=True, write_text_file=True)


async def test_undo_keeps_unsaved_changes_that_were_saved_while_a_job_ran(configure, server, workspace, file):
    async with editing() as editor:
        await editor.open(workspace)
        server.script(call("shell", command="touch b; sleep 60", background=True), "Started.")
        await editor.prompt("Start", picks="y")
        editor.buffers[str(file)] = LINES + "mine\n"
        server.script(call("write_file", path="new", content="x"), EDIT)
        await editor.prompt("Edit", picks="yy")
        await editor.prompt("/undo", picks="y")
        assert file.read_text() == LINES + "mine\n"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (LINES + "mine\n", "1\ntwo\n3\nfour\nfive\nmine\n"),
        (LINES.replace("three", "threes"), LINES.replace("three", "3")),
    ],
    ids=["apart", "overlapping"],
)
async def test_a_save_loses_nothing_that_a_command_did(configure, server, workspace, file, typed, expected):
    async with editing() as editor:
        await editor.open(workspace)
        editor.buffers[str(file)] = typed
        server.script(READ, RENAME, READ, EDIT)
        await editor.prompt("Edit", picks="yyyy")
        assert file.read_text() == expected and editor.buffers[str(file)] == (expected if "mine" in typed else typed)
        assert ("save or reload it first" in str(server.requests[-1])) == ("mine" not in typed)


async def test_a_buffer_that_was_reloaded_once_takes_no_later_command_back(configure, server, workspace, file):
    async with editing() as editor:
        await editor.open(workspace)
        server.script(READ, EDIT)
        await editor.prompt("Edit", picks="yy")
        editor.buffers[str(file)] = file.read_text()
        server.script(RENAME, READ, call("edit_file", path="a.txt", old="five", new="5"))
        await editor.prompt("Edit", picks="yyy")
        assert file.read_text() == "1\ntwo\n3\nfour\n5\n"


@pytest.mark.parametrize("cancelled", [False, True])
async def test_the_editor_gets_the_edit_with_what_was_typed_during_a_hook(
    configure, server, workspace, file, cancelled
):
    configure(f'[[hooks]]\nevent = "after_tool"\ncommand = "touch ../hooked; {once_there_is("../go")}"\n')
    async with editing() as editor:
        await editor.open(workspace)
        editor.buffers[str(file)] = LINES + "mine\n"
        server.script(EDIT)
        prompt = asyncio.create_task(editor.prompt("Edit", picks="y"))
        await until((workspace / "../hooked").exists)
        editor.buffers[str(file)] += "meanwhile\n"
        await editor.agent.cancel(session_id=editor.session) if cancelled else (workspace / "../go").touch()
        await prompt
        assert editor.buffers[str(file)] == LINES.replace("one", "1") + "mine\nmeanwhile\n"


@pytest.mark.parametrize("typed", [LINES, LINES + "mine\n", LINES.replace("one", "ones")])
async def test_the_user_can_change_an_edit_back_in_the_editor(configure, server, workspace, file, typed):
    async with editing() as editor:
        await editor.open(workspace)
        server.script(READ, EDIT, READ)
        await editor.prompt("Edit", picks="yyy")
        editor.buffers[str(file)] = typed
        server.script(READ, call("edit_file", path="a.txt", old="five", new="5"))
        await editor.prompt("Edit", picks="yy")
        assert file.read_text() == typed.replace("five", "5")


async def test_a_buffer_that_is_one_command_behind_is_not_saved_over_it(configure, server, workspace, file):
    async with editing() as editor:
        await editor.open(workspace)
        editor.buffers[str(file)] = LINES
        server.script(READ, RENAME)
        await editor.prompt("Change it.", picks="yy")
        editor.buffers[str(file)] = file.read_text()
        server.script(call("shell", command="sed -i.bak s/five/5/ a.txt"), READ, EDIT)
        await editor.prompt("Go on.", picks="yyy")
    assert file.read_text() == "1\ntwo\n3\nfour\n5\n"


async def test_a_file_is_attached_as_the_editor_shows_it(configure, server, workspace, file):
    async with editing() as editor:
        await editor.open(workspace)
        editor.buffers[str(file)] = f"unsaved\n{LINES}"
        await editor.prompt("See @a.txt:1-1")
    assert "unsaved" in server.requests[-1]["messages"][-1]["content"]


async def test_a_linked_file_with_unsaved_changes_counts_as_read(configure, server, workspace, file):
    async with editing() as editor:
        await editor.open(workspace)
        editor.buffers[str(file)] = LINES + "mine\n"
        server.script(EDIT)
        await editor.prompt("Edit", ResourceContentBlock(type="resource_link", name="a", uri=file.as_uri()), picks="y")
        assert file.read_text() == LINES.replace("one", "1") + "mine\n"
