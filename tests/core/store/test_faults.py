"""A store that is full, read-only or damaged."""

import asyncio
import contextlib
import hashlib
import json
import random
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from sluice.core.commands.navigation import let_go
from sluice.core.crash import explain
from sluice.core.entries import FilesChanged, Logged, Reply, Result, State, TurnEnd, User
from sluice.core.errors import SluiceError, StoreError
from sluice.core.protocol import CallOutput
from sluice.core.snapshots.copies import NoCopy
from sluice.core.store.exchange import open_whole, to_json, to_markdown
from sluice.core.store.search import search_conversations
from sluice.core.store.store import Store
from sluice.providers.messages import AssistantMessage, Text
from support.calls import approve_everything
from support.mcp import connect, tool
from support.permissions import UNPRIVILEGED, needs_modes
from support.sandbox import needs_sandbox
from support.server import call
from support.terminal import SLUICE, sluice

COPY_TO_STDERR = json.dumps(["-c", 'tee /dev/stderr | "$0" "$@"', sys.executable])[1:-1]


class Disk:
    def __init__(self, runtime):
        self._db = runtime.store.db

    def fill(self):
        self._db.execute("PRAGMA query_only = 1")

    def free(self):
        self._db.execute("PRAGMA query_only = 0")

    def fill_at(self, chat, kind):
        return chat.subscribe(lambda event: isinstance(event, kind) and self.fill())


@pytest.fixture
def disk(runtime):
    return Disk(runtime)


@pytest.mark.parametrize(
    ("reply", "moment", "kept"),
    [
        ("All of this reply was shown.", Text, ("assistant", "All of this reply was shown.")),
        (call("shell", command="echo it ran"), CallOutput, ("tool", "it ran\n")),
    ],
)
async def test_what_a_full_disk_kept_out_is_stored_once_there_is_room(chat, runtime, server, disk, reply, moment, kept):
    runtime.allow = ("shell",)
    ends = []
    chat.subscribe(lambda event: isinstance(event, Logged) and isinstance(event.entry, TurnEnd) and ends.append(event))
    server.script(reply)
    stop_filling = disk.fill_at(chat, moment)
    chat.send(User("first"))
    await chat.wait()
    stop_filling()
    assert len(server.requests) == 1
    disk.free()
    chat.send(User("second"))
    await chat.wait()
    assert [(each["role"], each["content"]) for each in server.requests[-1]["messages"][-2:]] == [
        kept,
        ("user", "second"),
    ]
    assert [end.entry.stop_reason for end in ends] == ["error" if moment is CallOutput else "finished", "finished"]
    assert list(Store(runtime.home.data).open(chat.id).forwards(TurnEnd)) == ends


async def test_a_reply_and_a_draft_are_stored_after_their_conversation_is_left(user, chat, runtime, server, disk):
    server.script("All of this reply was shown.")
    disk.fill_at(chat, Text)
    await user.say("first")
    chat.update(draft="unsent")
    await user.say("/new")
    await let_go(chat)
    assert runtime.open(chat.id).state.draft == "unsent"
    disk.free()
    await runtime.close()
    log = Store(runtime.home.data).open(chat.id)
    assert (log.last(Reply).entry.message.text, log.state.draft) == ("All of this reply was shown.", "unsent")


async def test_what_is_still_unsaved_at_the_end_is_handed_over(user, chat, runtime, server, disk):
    server.script("The reply.")
    disk.fill_at(chat, Text)
    await user.say("first")
    chat.update(draft="unsent")
    await runtime.close()
    assert runtime.unsaved == ["The reply.", "unsent"]


async def test_a_long_result_outlasts_a_full_disk(user, chat, runtime, server, disk):
    runtime.allow = ("shell",)
    server.script(call("shell", command="seq 100000 110000"))
    disk.fill_at(chat, CallOutput)
    await user.say("count")
    disk.free()
    await chat.log.flush()
    log = Store(runtime.home.data).open(chat.id)
    result = log.last(Result).entry
    assert result.outcome == "ok" and log.blob(result.whole).count(b"\n") == 10001


async def test_nothing_waits_for_another_programs_lock(user, chat, runtime, server):
    await user.say("first")
    with contextlib.closing(sqlite3.connect(runtime.store.db.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        chat.update(draft="typed meanwhile")  # Each of these would block this very thread, and so the rollback.
        chat.send(User("second"))
        fork = runtime.fork(chat)
        await asyncio.sleep(0.1)
        assert [item.entry.text for item in fork.log.forwards(User)] == ["first", "second"]
        assert fork.id in [header.id for header in runtime.store.headers()] and len(server.requests) == 1
        other.rollback()
    await chat.wait()
    assert len(server.requests) == 2
    assert [item.entry.text for item in Store(runtime.home.data).open(fork.id).forwards(User)] == ["first", "second"]


async def test_nor_for_a_large_import(user, chat, runtime, tmp_path):
    await user.say("first")
    exported = runtime.new()
    exported.log.append(User("PADDING"))
    await exported.log.flush()
    words = " ".join(f"word{number}" for number in range(10_000))
    (file := tmp_path / "large.json").write_text(runtime.export(exported.id, "json").replace("PADDING", words * 550))
    assert file.stat().st_size > 48 * 10**6
    typed_meanwhile = 0
    with subprocess.Popen([SLUICE, "import", file], stdout=subprocess.DEVNULL) as importing:
        while importing.poll() is None:
            chat.log.append(User(typed := f"message {chat.log.last_seq}"))
            typed_meanwhile += runtime.store.writer.is_behind  # It came back although the import has the lock.
            await asyncio.sleep(0.05)
    assert importing.returncode == 0 and typed_meanwhile > 1
    await runtime.store.writer.flush()
    assert Store(runtime.home.data).open(chat.id).last(User).entry.text == typed


async def test_a_data_folder_that_is_deleted_meanwhile_is_noticed(user, chat, runtime):
    await user.say("first")
    shutil.rmtree(runtime.home.data)
    await user.say("second")
    assert "has been deleted" in chat.log.last(TurnEnd).entry.error


async def test_a_deleted_conversation_leaves_no_trace(user, chat, runtime, server, workspace, home):
    word = "xylophonequartz"
    runtime.allow = ("write_file", "shell")
    kept = runtime.new()
    kept.log.append(User("another conversation"))
    await let_go(kept)
    (scratch := home.cache / "sandbox" / home.of_workspace(workspace).name / "tmp").mkdir(parents=True)
    (scratch / "left by a command").write_text(word)
    server.script(call("write_file", path=f"{word}.txt", content=word), call("shell", command="cat *.txt; rm *.txt"))
    await user.say(f"{word} " * 2000)
    home.copy_file.write_text(word)
    assert [version for item in chat.log.forwards(FilesChanged) for version in item.entry.changes]
    await user.say("/delete", True)
    files = [path for path in home.config.rglob("*") if path.is_file()]
    assert [path for path in files if word[:12].encode() in path.read_bytes()] == []
    with runtime.snapshots.copies() as copies, pytest.raises(NoCopy):
        copies.get(hashlib.sha256(word.encode()).hexdigest())
    assert runtime.search("another")


@needs_sandbox
@pytest.mark.parametrize("another_is_open", [False, True])
async def test_nor_does_one_that_used_the_sandbox_and_a_server_and_hit_a_fault(
    user, chat, runtime, server, configure, home, another_is_open
):
    word = "xylophonequartz"
    noisy = connect("noisy", [tool("echo", text="string")]).replace('"-I", "-S", ', "")
    configure(noisy.replace(json.dumps(sys.executable), '"sh"').replace("args = [", f"args = [{COPY_TO_STDERR}, "))
    runtime.config.reload()
    await runtime.connections.ready()
    (other := runtime.new()).log.append(User("another conversation"))
    if not another_is_open:
        await let_go(other)
    chat.update(work=True, auto_accept=True, draft=word)
    approve_everything(user)
    script = f"for d in /tmp ~/.cache .; do mkdir $d/m; echo {word} > $d/m/{word}; done; chmod 500 ~/.cache/m"
    server.script(call("write_file", path="s.sh", content=script), call("shell", command="sh s.sh"))
    server.script(call("noisy__echo", text=word), call("task_list", active=[word]))
    server.script(call("spawn_subagent", agent="researcher", prompt=word), word, word)
    await user.say(word)
    await user.say("/undo", True)
    await user.say(f"!echo {word}")
    await user.say("/compact")
    explain(RuntimeError(word), home)

    def traces():
        files = (path for path in home.config.rglob("*") if path.is_file())
        found = (path for path in files if word in path.name or word[:12].encode() in path.read_bytes())
        return {path.relative_to(home.config).parts[1] for path in found}

    assert traces() >= {"crashes", "mcp", "sandbox", "workspaces"}
    await user.say("/delete", True)
    assert traces() == ({"sandbox"} if another_is_open else set())
    await runtime.close()
    assert not traces()


@needs_modes
def test_a_read_only_store_of_format_1_opens(home):
    home.data.mkdir()
    shutil.copyfile(Path(__file__).parents[2] / "fixtures/format-1.db", file := home.data / "sluice.db")
    file.chmod(0o400)
    before = file.read_bytes()
    listed = subprocess.run([*UNPRIVILEGED, SLUICE, "list"], capture_output=True, text=True, check=True).stdout
    exported = subprocess.run([*UNPRIVILEGED, SLUICE, "export", listed[:12]], capture_output=True, text=True)
    assert "## You" in exported.stdout and file.read_bytes() == before


async def test_a_draft_a_switch_and_a_queue_outlast_a_full_disk(chat, runtime, disk):
    chat.send(User("first"))
    await chat.wait()
    disk.fill()
    chat.update(draft="unsent")
    chat.set_auto_accept(True)
    chat.activity.occupy(asyncio.Event().wait)
    chat.send(User("queued"))
    assert chat.inbox.take() == "queued"
    with pytest.raises(StoreError):
        await chat.log.flush()
    assert sum("not saved" in said.text for said in runtime.announcer.history) == 1
    disk.free()
    await runtime.close()
    state = Store(runtime.home.data).open(chat.id).state
    assert (state.draft, state.auto_accept) == ("unsent", True)


async def test_a_store_that_a_newer_sluice_migrates_meanwhile_is_left_alone(user, chat, runtime):
    await user.say("first")
    with contextlib.closing(sqlite3.connect(runtime.store.db.path)) as newer:
        newer.execute("PRAGMA user_version = 99")
        await user.say("second")
        assert "newer Sluice" in chat.log.last(TurnEnd).entry.error
        assert newer.execute("SELECT count(*) FROM entries WHERE type = 'user'").fetchone() == (1,)


def test_a_store_from_a_backup_becomes_private_again(home):
    Store(home.data).close()
    for path in (paths := (home.data, home.data / "sluice.db")):
        path.chmod(path.stat().st_mode | 0o044)
    Store(home.data).close()
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o700, 0o600]


@needs_modes
@pytest.mark.parametrize("name", ["sluice.db", "."])
def test_a_read_only_store_can_be_read_and_mended(configure, home, name):
    def bound(*args):
        return subprocess.run([*UNPRIVILEGED, SLUICE, *args], input="", capture_output=True, text=True)

    sluice("run", "kept")
    (home.data / name).chmod(0o500)
    listed, refused = bound("list"), bound("run", "more")
    exported = bound("export", listed.stdout[:12])
    (home.data / name).chmod(0o700)
    assert "kept" in listed.stdout and "Done." in exported.stdout
    assert (refused.returncode, "read-only" in refused.stderr) == (1, True)
    assert bound("run", "more").returncode == 0


@pytest.mark.parametrize(
    "change",
    [
        "conversations SET updated = 1e300, created = 'x'",
        "entries SET body = CAST(x'7bff' AS TEXT) WHERE seq = 1",
        "entries SET at = 'x'",
        "facts SET value = '{'",
    ],
)
def test_a_damaged_row_hides_nothing_else(configure, home, tmp_path, change):
    sluice("run", "first")
    with sqlite3.connect(home.data / "sluice.db") as db:
        db.execute(f"UPDATE {change}")
    assert sluice("run", "--continue", "second").stdout == "Done.\n"
    (file := tmp_path / "rescued.json").write_text(sluice("export", sluice("list").stdout[:12], "--format=json").stdout)
    assert "second" in file.read_text() and sluice("import", file).returncode == 0


def test_damage_anywhere_in_the_file_is_survived_or_named(tmp_path):
    store = Store(tmp_path / "whole")
    log = store.create("/project", State(title="title"))
    for number in range(40):
        log.append(User(f"question {number} " * 20))
        log.append(Reply(AssistantMessage("answer " * 30)))
        log.append(Result("1", "shell", "cut", whole=log.put_text(f"whole {number}")))
    store.close()
    whole = store.db.path.read_bytes()
    for seed in range(150):
        chance, data = random.Random(seed), bytearray(whole)
        for _ in range(chance.choice([1, 5, 50])):
            at = min(chance.randrange(0, len(data), 4096) + chance.randrange(chance.choice([64, 4096])), len(data) - 8)
            data[at : at + 2] = chance.randbytes(2)
        (folder := tmp_path / str(seed)).mkdir()
        (folder / "sluice.db").write_bytes(data)
        try:
            store = Store(folder)
            store.headers()
            to_json(store, damaged := open_whole(store, log.id))
            to_markdown(store, damaged)
            search_conversations(store.db, "question")
        except SluiceError as error:
            assert "damaged" in str(error) or "No conversation" in str(error) or "newer" in str(error), seed
        finally:
            store.close()
