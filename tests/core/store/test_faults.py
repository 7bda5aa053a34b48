"""A store that is full, read-only or damaged."""

import asyncio
import contextlib
import random
import sqlite3
import subprocess

import pytest

from sluice.core.entries import Logged, Reply, Result, State, TurnEnd, User
from sluice.core.errors import SluiceError, StoreError
from sluice.core.protocol import CallOutput
from sluice.core.store.exchange import open_whole, to_json, to_markdown
from sluice.core.store.search import search_conversations
from sluice.core.store.store import Store
from sluice.providers.messages import AssistantMessage, Text
from support.permissions import UNPRIVILEGED, needs_modes
from support.server import call
from support.terminal import SLUICE, sluice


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
    with pytest.raises(StoreError):
        chat.send(User("too early"))
    disk.free()
    chat.send(User("second"))
    await chat.wait()
    assert [(each["role"], each["content"]) for each in server.requests[-1]["messages"][-2:]] == [
        kept,
        ("user", "second"),
    ]
    assert [end.entry.stop_reason for end in ends] == ["error", "finished"]
    assert [end.entry.stop_reason for end in chat.log.forwards(TurnEnd)] == ["error", "finished"]


async def test_a_draft_a_switch_and_a_queue_outlast_a_full_disk(chat, runtime, disk):
    chat.send(User("first"))
    await chat.wait()
    disk.fill()
    chat.update(draft="unsent")
    chat.set_auto_accept(True)
    chat.occupy(asyncio.Event().wait)
    chat.send(User("queued"))
    assert chat.take_queued() == "queued"
    assert sum("not saved" in said.text for said in runtime.announcer.history) == 1
    disk.free()
    await chat.close()
    state = runtime.store.open(chat.id).state
    assert (state.draft, state.auto_accept) == ("unsent", True)


async def test_a_store_that_a_newer_sluice_migrates_meanwhile_is_left_alone(user, chat, runtime):
    await user.say("first")
    with contextlib.closing(sqlite3.connect(runtime.store.db.path)) as newer:
        newer.execute("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="newer Sluice"):
        await user.say("second")
    assert chat.log.last(User).entry.text == "first"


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
