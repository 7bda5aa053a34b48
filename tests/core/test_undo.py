import asyncio
import hashlib
import itertools
import os
import re
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice.core.commands.review import Review
from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Checkpoint, FilesChanged, Rewind, TurnEnd, User
from sluice.core.errors import UsageError
from sluice.core.snapshots import tree
from sluice.core.snapshots.recorder import Recorder
from sluice.core.snapshots.store import SnapshotError, Snapshots
from sluice.core.store.store import Store
from sluice.core.tools.seen_files import SeenFiles
from sluice.providers.secrets import guard
from support.calls import approve_everything, caller
from support.files import state_of, write
from support.policy import git
from support.server import Say, call
from support.terminal import SLUICE, sluice
from support.user import ScriptedUser, entries, until


@pytest.fixture
def run(user, server):
    approve_everything(user)
    return caller(user, server)


@pytest.fixture
def a(workspace):
    (workspace / "a").write_bytes(b"one\r\n\xff")
    return workspace / "a"


def preview(user):
    return user.shown[-1][1].body


async def test_undo_previews_then_restores_files_and_conversation(run, user, chat, server, workspace, a):
    await user.say("hello")
    server.script(
        call("edit_file", path="a", old="one", new="two"),
        call("edit_file", path="a", old="two", new="three"),
        call("write_file", path="made", content=""),
    )
    await user.say("tidy up")
    (workspace / "b").write_text("mine")

    await user.say("/undo", False)
    assert all(part in preview(user) for part in ("restore a", "remove made", "-three\r\n+one", "shell commands"))
    assert a.read_bytes().startswith(b"three")

    await user.say("/undo", True)
    assert {path.name: path.read_bytes() for path in workspace.iterdir()} == {"a": b"one\r\n\xff", "b": b"mine"}
    assert (entries(chat, User), user.draft) == ([User("hello")], "tidy up")
    assert not (await run("edit_file", path="a", old="one", new="four")).is_error
    assert "tidy up" not in str(server.requests[-1])


async def test_what_commands_did_comes_back_and_goes_again(user, run, server, chat, workspace):
    write(
        workspace,
        {"old.py": "old", "draft": "a draft", "sub/a": "a", "tool.sh": "", "sub/.git/HEAD": "", ".env": "A=1"},
    )
    before = state_of(workspace)
    server.script(
        call("write_file", path="new/new.py", content="new"),
        call("shell", command="rm old.py .env; sed -i s/a/b/ sub/a; mv draft new; chmod 700 tool.sh; ln -s sub link"),
        "Done.",
    )
    await user.say("tidy up")
    after = state_of(workspace)
    assert chat.changes.paths() == [".env", "draft", "link", "new/draft", "new/new.py", "old.py", "sub/a", "tool.sh"]
    await user.say("/undo", True)
    assert state_of(workspace) == before
    await user.say("/redo", True)
    assert state_of(workspace) == after
    await user.say("next")
    assert "tidy up" in str(server.requests[-1])
    with pytest.raises(UsageError, match="nothing to redo"):
        await user.say("/redo")


_NAMES = st.sampled_from(["a", "b", "d", "d/a", "d/e", "d/e/f", "-ü %41", "\\xff"])
_COMMANDS = (
    *("rm -rf {0}", "mv -T {0} {1}", "cp -aT {0} {1}", "mkdir -p {0}", "ln -s {0} {1}", "echo $RANDOM >> {0}"),
    *("chmod 700 {0}", "chmod 751 {0}", "chmod u=rwX,go= {0}", "printf '\\0\\377\\r' > {0}", ": > {0}", "edit"),
)


@settings(max_examples=25)
@given(st.lists(st.lists(st.tuples(st.sampled_from(_COMMANDS), _NAMES, _NAMES), min_size=1, max_size=5), max_size=3))
async def test_any_operations_are_undone_and_redone_exactly(runtime, server, workspace, turns):
    subprocess.run(["find", workspace, "-mindepth", "1", "-delete"], check=True)
    write(workspace, {"a": "one\n", "d/a": "two\r\n", "d/e/f": ""})
    approve_everything(user := ScriptedUser(runtime.new()))
    states = [state_of(workspace)]
    for operations in turns:
        for command, first, second in operations:
            if command == "edit":
                server.script(call("read_file", path=first), call("write_file", path=first, content=second))
            else:
                server.script(call("shell", command=command.format(f"$'./{first}'", f"$'./{second}'")))
        server.script("Done.")
        await user.say("Go.")
        states.append(state_of(workspace))
    for expected in reversed(states[:-1]):
        await user.say("/undo", True)
        assert state_of(workspace) == expected
    for expected in states[1:]:
        await user.say("/redo", True)
        assert state_of(workspace) == expected
    assert len(entries(user.chat, User)) == len(turns)


async def test_a_later_edit_of_another_line_is_kept(run, user, server, workspace):
    write(workspace, {"a.py": "x=1\n\ndef moved():\n    pass\n"})
    server.script(call("shell", command="tail -2 a.py > b.py; sed -i 3,4d a.py"), "Done.")
    await user.say("Move it.")
    (workspace / "a.py").write_text("x = 1\n\n")
    await user.say("/undo", True)
    assert {path.name: path.read_text() for path in workspace.iterdir()} == {
        "a.py": "x = 1\n\ndef moved():\n    pass\n"
    }


@pytest.mark.parametrize(
    ("answer", "expected"),
    [(None, ["mine", "made", "mine"]), ("Keep", ["mine", None, "mine"]), ("Overwrite", ["one", None, None])],
)
async def test_a_conflict_changes_nothing_until_the_user_chooses(run, user, chat, workspace, answer, expected):
    def texts():
        return [path.read_text() if (path := workspace / name).exists() else None for name in ("a", "new/b", "new/c")]

    write(workspace, {"a": "one"})
    await run("shell", command="printf two > a; mkdir new; printf made | tee new/b new/c")
    write(workspace, {"a": "mine", "new/c": "mine"})
    await user.say("/undo", True, answer)
    assert "Conflict in a" in user.shown[-2][1].body
    assert texts() == expected
    assert bool(entries(chat, User)) == (answer is None)
    if answer:
        assert ("Conflict in a" in entries(chat, Rewind)[0].summary) == (answer == "Keep")
        await user.say("/redo", True)
        assert texts() == ["mine", "made", "mine"]


@pytest.mark.parametrize("name", ["a", "new/mine"])
async def test_a_change_made_during_the_preview_stops_it(run, user, chat, workspace, a, name):
    await run("shell", command="echo two > a; mkdir new; touch new/b")

    async def confirm(*_):
        (workspace / name).write_text("mine")
        return True

    user.confirm = confirm
    with pytest.raises(UsageError, match=r"[Nn]othing was restored"):
        await user.say("/undo")
    assert (workspace / name).read_text() == "mine" and (workspace / "new/b").exists() and entries(chat, User)


async def test_rewind_stops_at_a_change_of_the_users_between_two_edits(run, user, chat, a):
    await run("shell", command="echo first > a")
    a.write_text("mine")
    await run("read_file", path="a")
    await run("edit_file", path="a", old="mine", new="second")
    await user.say("/rewind", "Use shell", True, "Keep")
    assert a.read_text() == "mine"
    assert not entries(chat, User)


async def test_only_the_files_or_only_the_conversation(run, user, chat, server, workspace):
    await run("write_file", path="first", content="")
    await run("write_file", path="second", content="")
    await user.say("/undo files", True)
    assert state_of(workspace).keys() == {"first"} and len(entries(chat, User)) == 2
    await user.say("next")
    assert "took back the changes to second" in str(server.requests[-1])
    await user.say("/redo", True)
    await user.say("/undo conversation", True)
    await user.say("/undo conversation", True)
    assert state_of(workspace).keys() == {"first", "second"} and len(entries(chat, User)) == 1
    assert "second are still there" in entries(chat, Rewind)[0].summary
    await user.say("/undo", True)
    assert state_of(workspace) == {}


async def test_a_diff_leaves_out_the_users_edits_and_a_hunk_can_be_reverted(run, user, chat, workspace):
    (file := workspace / "a").write_text("".join(f"{number}\n" for number in range(30)))
    await run("shell", command="sed -i 's/^1$/one/; s/^28$/many/' a; printf '\\0' > b")
    file.write_text(file.read_text().replace("15", "mine"))
    text, binary = await chat.changes.diffs()
    assert (text.added, text.removed, len(text.hunks), binary.text) == (2, 2, 2, "b: added, binary\n")
    await chat.changes.revert(text, text.hunks[0])
    with pytest.raises(UsageError, match="changed just now"):
        await chat.changes.revert(text, text.hunks[1])
    await user.say("/diff")
    assert "+many" in (shown := user.shown[-1].body) and "one" not in shown and "mine" not in shown
    await user.say("/redo", True)
    assert "one" in file.read_text() and "mine" in file.read_text()


async def test_discarding_by_a_rule_is_saved_or_asks(user, server, configure, runtime, workspace, monkeypatch):
    configure('[policy]\nallow = ["shell(git restore *)", "shell(git clean *)"]')
    runtime.config.reload()
    monkeypatch.setattr(tree, "MAX_IGNORED_FILE_BYTES", 10)
    cards, run = approve_everything(user), caller(user, server)
    write(workspace, {"a": "one", ".gitignore": "*.db\n.env"})
    for command in "init -q", "add .", "commit -qm First", "init -q sub":
        git(workspace, *command.split())
    write(workspace, {"a": "mine", "sub/b": "mine", "local.db": "mine", ".env": "mine"})
    before = {name: found for name, found in state_of(workspace).items() if ".git/" not in name}
    for command in "git restore a", "git clean -fdx":
        await run("shell", command=command)
        assert not before.items() <= state_of(workspace).items()
        await user.say("/undo", True)
        assert before.items() <= state_of(workspace).items()
    assert not cards and git(workspace, "for-each-ref", "--format=%(refname)").count("\n") == 0

    write(workspace, {"large.db": "x" * 11})
    await run("shell", command="git clean -fdx")
    assert "No snapshot holds large.db" in cards[0].reason
    monkeypatch.setattr(tree, "MAX_FILES", 1)
    await run("shell", command="git restore a")
    assert "too large" in cards[1].reason


async def test_a_new_repository_stays_with_all_its_commits(run, user, server, workspace):
    commit = "git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m"
    server.script(*(call("shell", command=line) for line in (f"git init -q; {commit} One", f"{commit} Two")), "Done.")
    await user.say("Start a repository.")
    await user.say("/undo", True)
    assert "Cannot restore .git" in preview(user) and "Will" not in preview(user)
    assert git(workspace, "log", "--format=%s") == "Two\nOne"


async def test_a_checkpoint_of_the_released_version_is_undone(user, chat, a):
    await user.say("edit")
    blob = chat.log.put_blob(zlib.compress(a.read_bytes()))
    a.write_bytes(b"two")
    a.with_name("made").write_bytes(b"two")
    for path, before in (a, blob), (a.with_name("made"), ""):
        chat.log.append(Checkpoint("id", str(path), before, hashlib.sha256(b"two").hexdigest()))
    await user.say("/undo", True)
    assert {path.name: path.read_bytes() for path in a.parent.iterdir()} == {"a": b"one\r\n\xff"}


async def test_turns_of_the_released_version_are_undone_one_after_another(user, chat, workspace):
    async def edit(name, text):
        await user.say(f"edit {name}")
        blob = chat.log.put_blob(zlib.compress((workspace / name).read_bytes()))
        write(workspace, {name: text})
        chat.log.append(Checkpoint("id", str(workspace / name), blob, hashlib.sha256(text.encode()).hexdigest()))

    write(workspace, dict.fromkeys("abc", "old"))
    await edit("a", "new")
    await edit("c", "new")
    chat.log.append(Rewind(chat.log.last(User).seq))
    write(workspace, {"c": "new"})  # That undo restored it, and then the user made the same change.
    await edit("b", "new")
    for command, expected in ("/undo", "new old"), ("/undo", "old old"), ("/redo", "new old"), ("/redo", "new new"):
        await user.say(command, True)
        assert " ".join((workspace / name).read_text() for name in "abc") == f"{expected} new"


KILLED_AT_A_RENAME = """
import os, pathlib, sys
from sluice.tui.cli import main

def dying(rename):
    def then_die(old, new):
        rename(old, new)
        if new.name == "b":
            os.kill(os.getpid(), 9)
    return then_die

pathlib.Path.rename, pathlib.Path.replace = dying(pathlib.Path.rename), dying(pathlib.Path.replace)
main()
"""


def killed_once_b_is_written(*arguments):
    command = [sys.executable, "-c", KILLED_AT_A_RENAME, *arguments]
    assert subprocess.run(command, stdin=subprocess.DEVNULL).returncode == -9


def test_an_edit_that_was_killed_before_its_record_is_undone(server, configure, workspace):
    write(workspace, dict.fromkeys("ab", "old"))
    first = state_of(workspace)
    server.script(*(call("edit_file", path=name, old="old", new="new") for name in "ab"))
    killed_once_b_is_written("run", "--allow", "edit_file", "go")
    write(workspace, {"mine": "made since"})
    assert sluice("undo", "--yes", "--unsure", "undo").returncode == 0
    (workspace / "mine").unlink()
    assert state_of(workspace) == first


def test_an_edit_that_was_killed_before_its_rename_leaves_no_draft_or_folder(server, configure, workspace):
    server.script(call("write_file", path="folder/b", content="new"))
    program = KILLED_AT_A_RENAME.replace("        rename(old, new)\n", "")
    command = [sys.executable, "-c", program, "run", "--allow", "write_file", "go"]
    assert subprocess.run(command, stdin=subprocess.DEVNULL).returncode == -9 and os.listdir(workspace / "folder")
    assert sluice("undo", "--yes", "--unsure", "undo").returncode == 0
    assert not os.listdir(workspace)


def test_a_kill_while_a_job_runs_does_not_record_an_edit_twice(server, configure, workspace):
    write(workspace, {"a": "one"})
    edits = (call("edit_file", path="a", old=old, new=new) for old, new in (("one", "two"), ("two", "three")))
    server.script(call("shell", command="touch c; sleep 60", background=True), *edits, Say("Wait.", hang=True))
    command = [SLUICE, "run", "--allow", "shell", "--allow", "edit_file", "go"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as running:
        asyncio.run(until(lambda: len(server.requests) == 4))
        running.kill()
    assert sluice("undo", "--yes").returncode == 0
    assert (workspace / "a").read_text() == "one"


async def test_what_a_job_writes_just_before_a_command_is_undone(run, user, chat, server, workspace, monkeypatch):
    catch_up, numbers = Recorder.catch_up, itertools.count()

    async def and_then_it_writes(recorder):
        await catch_up(recorder)
        if chat.jobs.running and not chat.log.last(TurnEnd):
            write(workspace, {"job.log": str(next(numbers))})

    monkeypatch.setattr(Recorder, "catch_up", and_then_it_writes)
    commands = [call("shell", command=f"touch {name}") for name in "ab"]
    server.script(
        call("shell", command="touch c; sleep 60", background=True), *commands, call("job", id=1, action="stop")
    )
    await user.say("go")
    await user.say("/undo", True)
    assert not os.listdir(workspace)


def test_a_killed_undo_is_finished_without_spare_files_and_redone_whole(server, configure, workspace):
    write(workspace, dict.fromkeys("abc", "old"))
    first = state_of(workspace)
    server.script(*(call("edit_file", path=name, old="old", new="new") for name in "abc"))
    sluice("run", "--allow", "edit_file", "go")
    last = state_of(workspace)
    for command, expected in ("undo", first), ("redo", last):
        killed_once_b_is_written(command, "--yes")
        assert sluice(command, "--yes").returncode == 0
        assert state_of(workspace) == expected


def copies(runtime):
    with closing(sqlite3.connect(runtime.snapshots.folder / "snapshots.db")) as db:
        return b"".join(zlib.decompress(data) for (data,) in db.execute("SELECT data FROM copies"))


async def test_snapshots_go_with_their_conversation(run, user, chat, runtime, workspace):
    write(workspace, {"a": "first words", ".env": "never copied"})
    await run("shell", command="echo second > a")
    fork = runtime.fork(chat)
    await run("shell", command="echo private words > a")
    await run("shell", command="echo second > a")
    assert b"private words" in copies(runtime) and b"never copied" not in copies(runtime)
    await runtime.delete(chat.id)
    assert b"private words" not in copies(runtime)
    await ScriptedUser(fork).say("/undo", True)
    assert (workspace / "a").read_text() == "first words"
    await runtime.delete(fork.id)
    assert copies(runtime) == b""


async def test_deleting_a_conversation_spares_the_copies_of_a_running_command(
    run, user, chat, runtime, server, workspace
):
    await ScriptedUser(other := runtime.new()).say("hello")
    write(workspace, {"a": "mine"})
    server.script(call("shell", command="rm a; until test -e go; do sleep 0.01; done"), "Done.")
    await user.enter("Go.")
    await until(lambda: not (workspace / "a").exists())
    await runtime.delete(other.id)
    (workspace / "go").touch()
    await chat.wait()
    await user.say("/undo", True)
    assert (workspace / "a").read_text() == "mine"


@pytest.mark.parametrize("command", ["chmod 0 d/a", "chmod 0 d", "touch d/b; chmod 500 d", "chmod 500 d/e; rm d/a"])
async def test_files_that_a_command_locked_come_back(run, user, workspace, command):
    write(workspace, {"d/a": "one", "d/e/f": "two"})
    before = state_of(workspace)
    await run("shell", command=command)
    await user.say("/undo", True)
    assert state_of(workspace) == before


async def test_an_edit_outside_the_workspace_or_in_the_home_folder_is_undone(home, configure, server, tmp_path):
    async with Runtime(tmp_path / "user", home) as runtime:
        approve_everything(user := ScriptedUser(runtime.new()))
        server.script(*(call("write_file", path=path, content="") for path in ("a", "../project/b/c")), "Done.")
        await user.say("Go.")
        assert "home folder" in runtime.snapshots.problem and (tmp_path / "project/b/c").exists()
        await user.say("/undo", True)
    assert state_of(tmp_path / "user") == state_of(tmp_path / "project") == {}


async def test_a_file_that_became_a_link_is_left(run, user, workspace, a):
    await run("write_file", path="made", content="text")
    (workspace / "made").rename(workspace / "moved")
    (workspace / "made").symlink_to("moved")
    await user.say("/undo", True, "Keep")
    assert (workspace / "made").read_text() == "text"


async def test_a_sub_agents_edit_is_undone_after_a_restart(workspace, home, configure, server, a):
    server.script(
        call("spawn_subagent", agent="code_executor", prompt="Go."), call("edit_file", path="a", old="one", new="x")
    )
    async with Runtime(workspace, home) as runtime:
        user = ScriptedUser(runtime.new())
        approve_everything(user)
        await user.say("delegate")
    assert a.read_bytes() == b"x\r\n\xff"
    async with Runtime(workspace, home) as runtime:
        await ScriptedUser(runtime.latest()).say("/undo", True)
    assert a.read_bytes() == b"one\r\n\xff"


async def test_a_key_in_a_file_is_restored_without_being_stored(run, user, home, a):
    guard(key := "sk-a-key-that-only-the-undo-test-uses")
    a.write_text(f"KEY={key}\nDEBUG=0\n")
    shown = (await run("read_file", path="a")).text
    await run("write_file", path="a", content=re.sub(r"(?m)^\d\t", "", shown).replace("DEBUG=0", "DEBUG=1"))
    assert key not in shown and a.read_text() == f"KEY={key}\nDEBUG=1\n"
    assert not any(key.encode() in path.read_bytes() for path in home.data.rglob("*") if path.is_file())
    assert key.encode() not in copies(user.chat.runtime)
    await user.say("/undo", True)
    assert a.read_text() == f"KEY={key}\nDEBUG=0\n"


@pytest.mark.parametrize("command", ["/undo", "/rewind"])
async def test_an_empty_conversation_has_nothing_to_undo(user, command):
    with pytest.raises(UsageError, match="yet"):
        await user.say(command)


@pytest.mark.parametrize("edits", [False, True])
async def test_a_read_that_is_taken_back_does_not_license_a_write(run, user, server, workspace, edits):
    (file := workspace / "a").write_text("first")
    await run("read_file", path="a")
    file.write_text("the user's")
    edit = [call("edit_file", path="a", old="user", new="model")] if edits else []
    server.script(call("read_file", path="a"), *edit, "Done.")
    await user.say("Look again.")
    await user.say("/undo", True)
    assert "changed since you read it" in (await run("write_file", path="a", content="first, extended")).text
    assert file.read_text() == "the user's"


async def test_a_read_that_is_taken_back_is_forgotten_on_disk_at_once(run, user, chat, a, monkeypatch):
    def stored_digest():
        with closing(Store(chat.runtime.store.db.path.parent)) as store:
            return SeenFiles(store, chat.id).digest(a)

    monkeypatch.setattr("sluice.core.store.writer.LAZY_SECONDS", 3600)
    await run("read_file", path="a")
    assert stored_digest()
    await user.say("/undo", True)
    assert not stored_digest()


async def test_edits_of_one_file_by_agents_side_by_side_all_land_and_are_undone(
    configure, runtime, user, server, workspace
):
    configure('[policy]\nallow = ["spawn_subagent", "edit_file"]')
    runtime.config.reload()
    (file := workspace / "shared").write_text(before := "a b c d\n" + "0\n" * 500_000)

    def respond(request):
        task = request["messages"][-1]
        return call("edit_file", path="shared", old=task["content"][-1], new="!") if task["role"] == "user" else "Done."

    server.respond = respond
    server.script(Say(calls=[("spawn_subagent", {"agent": "code_executor", "prompt": word}) for word in "abcd"]))
    await user.say("go")
    assert file.read_text()[:8] == "! ! ! !\n"
    steps = [change for entry in entries(user.chat, FilesChanged) for change in entry.changes]
    assert len(steps) == 4 and all(first.after == second.before for first, second in itertools.pairwise(steps))
    await user.say("/undo", True)
    assert file.read_text() == before


async def test_the_draft_of_an_edit_that_is_under_way_is_not_brought_back(run, user, workspace):
    write(workspace, {".sluice-1-0123456789ab": "half"})
    await run("shell", command="sh -c 'mv .sl* whole; touch whole'")
    await user.say("/undo", True)
    assert not os.listdir(workspace)


async def test_the_preview_of_edits_far_apart_shows_only_them(run, user, server, workspace):
    (workspace / "long").write_text("".join(f"line {number}.\n\n" for number in range(20_000)))
    server.script(*(call("edit_file", path="long", old=f"line {n}.", new="x\ny") for n in (3, 9000, 19_990)))
    await user.say("edit")
    await user.say("/undo", False)
    added = [line for line in preview(user).splitlines() if line.startswith("+line")]
    assert added == ["+line 3.", "+line 9000.", "+line 19990."]


async def test_what_the_user_saves_once_a_result_is_out_stays(user, chat, server, workspace):
    approve_everything(user)
    replies = iter([call("shell", command="touch made"), "Done."])

    def respond(request):
        if request["messages"][-1]["role"] == "tool":
            (workspace / "mine").touch()
        return next(replies)

    server.respond = respond
    await user.say("Go.")
    await user.say("/undo", True)
    assert [path.name for path in workspace.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    "command",
    [
        "rm data/1",
        "mv data moved; chmod -R u+w moved",
        "rm .gitignore; touch data",
        "mkdir moved; cat data/mine > moved/mine; rm -r data; git add .gitignore",
        "mv build moved",
    ],
)
async def test_undo_asks_before_it_removes_what_may_be_an_only_copy(run, user, workspace, monkeypatch, command):
    monkeypatch.setattr(tree, "MAX_IGNORED_FOLDER_FILES", 2)
    git(workspace, "init", "-q")
    write(workspace, {".gitignore": "data/\nbuild/\n", "data/1": "one", "data/2": "two", "data/mine": "mine"})
    if "build" in command:
        (workspace / "data").rename(workspace / "build")
    await asyncio.sleep(0.1)  # Older than the lag of a file's clock.
    await run("shell", command=command)
    await (review := Review(user.chat)).load()
    with pytest.raises(UsageError, match="only copy"):
        await review.revert(next(file for file in review.files if file.status == "added" and "mine" in file.path))
    await user.say("/undo", "Leave those", True)
    assert [file.read_text() for file in workspace.glob("*/mine")] == ["mine"]


async def test_a_folder_that_was_moved_and_copied_back_is_undone_without_a_question(run, user, workspace):
    write(workspace, {"src/a": "one"})
    await asyncio.sleep(0.1)
    await run("shell", command="mv src old; cp -r old src")
    await user.say("/undo", True)
    assert os.listdir(workspace) == ["src"]


async def test_a_file_that_was_moved_in_goes_back(run, user, workspace, tmp_path):
    (report := tmp_path / "user/report.txt").write_text("mine")
    await run("shell", command=f"mv {report} .")
    await user.say("/undo", True)
    assert report.read_text() == "mine" and not (workspace / "report.txt").exists()


async def test_a_call_whose_last_snapshot_fails_is_recorded_later(run, user, chat, workspace, a, monkeypatch):
    take = Snapshots.take

    def take_unless_full(self, *args, **options):
        if (workspace / "full").exists():
            raise SnapshotError("The disk is full.")
        return take(self, *args, **options)

    monkeypatch.setattr(Snapshots, "take", take_unless_full)
    assert "not recorded" in (await run("shell", command="rm a; touch full")).text
    (workspace / "full").unlink()
    await user.say("/undo", "Take those back", True)
    assert a.exists()


def test_a_workspace_whose_name_is_not_utf_8_can_be_undone(configure, server, workspace):
    (folder := workspace / os.fsdecode(b"caf\xe9")).mkdir()
    server.script(call("write_file", path="a", content="x"))
    sluice("run", "--allow", "write_file", "Write.", cwd=folder, check=True)
    sluice("undo", "--yes", cwd=folder, check=True)
    assert not os.listdir(folder)


async def test_a_retried_turn_still_counts_the_files_that_it_changed(user, chat, server):
    approve_everything(user)
    server.script(call("write_file", path="new.txt", content="a\n"), "Done.", "Done again.", "Hello.")
    await user.say("Write it.")
    await user.say("/retry")
    assert [each.path for each in chat.log.last(TurnEnd).entry.changes] == ["new.txt"]
    await user.say("Hello.")
    assert chat.log.last(TurnEnd).entry.changes == ()
