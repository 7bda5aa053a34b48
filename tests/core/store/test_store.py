import asyncio
import contextlib
import itertools
import sqlite3
import stat
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.core.entries import Decision, Note, Reply, Result, Rewind, State, TurnEnd, User
from sluice.core.errors import StoreError, UsageError
from sluice.core.store import database, migrations
from sluice.core.store.recovery import recover
from sluice.core.store.search import Document, put_document, recall, search_conversations, search_documents
from sluice.core.store.store import Store
from sluice.providers.messages import AssistantMessage, ToolCall
from sluice.providers.secrets import guard
from support.terminal import SLUICE, sluice
from support.user import until


@pytest.fixture
def store(home):
    store = Store(home.data)
    yield store
    store.close()


def log_of(store, *entries, workspace="/project", **state):
    log = store.create(workspace, State(**state))
    for entry in entries:
        log.append(entry)
    return log


def texts(items):
    return [getattr(item.entry, "text", None) for item in items]


def test_an_unused_conversation_leaves_no_trace(store):
    log_of(store, auto_accept=True).save_state()
    assert store.headers() == []


@given(st.lists(st.integers(0, 30) | st.sampled_from([User("u"), Note("n")]), max_size=20))
def test_what_a_log_remembers_is_what_is_stored(tmp_path_factory, steps):
    with contextlib.closing(Store(tmp_path_factory.getbasetemp() / "remembered")) as store:
        log = log_of(store, User("first"))
        for step in steps:
            log.append(Rewind(1 + step % log.last_seq) if isinstance(step, int) else step)
        stored = store.open(log.id)
        assert [log.last(kind) for kind in (User, Note, Rewind)] == [stored.last(kind) for kind in (User, Note, Rewind)]
        for after, kinds, rewound in itertools.product(range(log.last_seq + 1), [(), (Note,)], (False, True)):
            ours, theirs = (list(each.forwards(*kinds, after=after, rewound=rewound)) for each in (log, stored))
            assert ours == theirs


@pytest.mark.parametrize("occasion", ["an entry", "a flush", "leaving", "a wait"])
async def test_a_lazy_write_is_read_at_once_and_stored_soon(store, home, occasion):
    log = log_of(store, User("first"))
    store.claim(log.id)
    store.set_fact(log.id, "name", "value", lazily=True)
    with contextlib.closing(Store(home.data)) as other:
        assert (store.fact(log.id, "name", str), other.fact(log.id, "name", str)) == ("value", None)
        if occasion == "an entry":
            log.append(User("second"))
        elif occasion == "a flush":
            await log.flush()
        elif occasion == "leaving":
            store.release(log.id)
        else:
            await until(lambda: other.fact(log.id, "name", str))
        assert other.fact(log.id, "name", str) == "value"


async def test_entries_that_wait_are_stored_in_order_by_the_soonest_of_their_limits(store, home):
    log = log_of(store, User("first"))
    with contextlib.closing(Store(home.data)) as other:
        for text, seconds in ("patient", 3600), ("hurried", 0.001), ("last", 3600):
            log.append(Note(text), within=seconds)
        expected = ["first", "patient", "hurried", "last"]
        assert (texts(log.forwards()), texts(other.open(log.id).forwards())) == (expected, ["first"])
        await until(lambda: texts(other.open(log.id).forwards()) == expected)


def test_rewound_entries_leave_the_views_but_not_the_log(store):
    log = log_of(store, User("a"), User("b"), Rewind(2), User("c"))
    for reader in log, store.open(log.id):
        assert texts(reader.forwards(User)) == ["a", "c"]
        assert texts(reader.backwards(User)) == ["c", "a"]
        assert texts(reader.forwards(User, rewound=True)) == ["a", "b", "c"]


def test_a_damaged_entry_is_reported_and_the_rest_loads(store):
    log = log_of(store, User("a"), User("b"), User("c"))
    store.db.execute("UPDATE entries SET body = substr(body, 1, 12) WHERE seq = 2")
    first, gap, last = (item.entry for item in store.open(log.id).forwards())
    assert (first, last) == (User("a"), User("c"))
    assert isinstance(gap, Note) and "damaged" in gap.text


def test_recovery_answers_every_call_once(store):
    calls = tuple(ToolCall(name, "shell", "{}") for name in ("done", "running", "waiting"))
    running = Decision("running", "shell", "make", "run", "user", "")
    log = log_of(store, User("go"), Reply(AssistantMessage(calls=calls)), Result("done", "shell", "ok"), running)
    recover(log)
    recover(log)
    assert [item.entry.outcome for item in log.forwards(Result)] == ["ok", "unknown", "not run"]
    assert len(list(log.forwards(TurnEnd))) == 1


def test_keys_never_reach_the_disk(store, home):
    guard("sk-test-0123456789abcdef")
    log = log_of(store, User("my key is sk-test-0123456789abcdef"), draft="sk-test-0123456789abcdef")
    log.put_text("KEY=sk-test-0123456789abcdef")
    assert not any(b"0123456789abcdef" in path.read_bytes() for path in home.data.glob("sluice.db*"))


def test_data_files_are_private(server, configure, home):
    assert sluice("run", "hi", umask=0).returncode == 0
    assert [path for path in (home.data, *home.data.rglob("*")) if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_only_one_process_writes_a_conversation(store, configure):
    log = log_of(store, User("mine"), model="mock/model")
    store.claim(log.id)
    refused = sluice("run", "--resume", log.id, "hi")
    assert (refused.returncode, "open in another Sluice" in refused.stderr) == (1, True)
    store.release(log.id)
    assert sluice("run", "--resume", log.id, "hi").returncode == 0


def test_eight_processes_share_a_new_store(configure, home):
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    runs = [subprocess.Popen([SLUICE, "run", f"message {n}"], **quiet) for n in range(8)]
    assert [run.wait() for run in runs] == [0] * 8
    assert len(sluice("list").stdout.splitlines()) == 8


def newer(path):
    sqlite3.connect(path).execute("PRAGMA user_version = 99").connection.close()


def overwritten(path):
    path.write_bytes(b"not a database" * 500)


def torn(path):
    data = path.read_bytes()
    path.write_bytes(data[:4096] + b"\xff" * (len(data) - 4096))


@pytest.mark.parametrize(("harm", "words"), [(newer, "newer Sluice"), (overwritten, "damaged"), (torn, "damaged")])
def test_an_unusable_database_is_named_and_left_alone(configure, home, harm, words):
    sluice("run", "hi")
    harm(path := home.data / "sluice.db")
    before = path.read_bytes()
    run = sluice("run", "again")
    assert (run.returncode, words in run.stderr, str(path) in run.stderr) == (1, True, True)
    assert path.read_bytes() == before


@pytest.mark.parametrize(("pragma", "words"), [("max_page_count = 1", "disk is full"), ("query_only = 1", "read-only")])
async def test_a_store_that_cannot_grow_keeps_the_message_and_recovers(user, chat, runtime, pragma, words):
    await user.say("first")
    runtime.store.db.execute(f"PRAGMA {pragma}")
    await user.say(second := "second " * 5000)
    assert words in chat.log.last(TurnEnd).entry.error
    runtime.store.db.execute("PRAGMA max_page_count = 1000000")
    runtime.store.db.execute("PRAGMA query_only = 0")
    await user.say("third")
    assert texts(Store(runtime.home.data).open(chat.id).forwards(User)) == ["first", second, "third"]


def test_a_migration_applies_whole_or_not_at_all(home, monkeypatch):
    def failing(db):
        db.execute("DELETE FROM entries")
        db.execute("NOT SQL")

    log = log_of(Store(home.data), User("kept"))
    monkeypatch.setattr(database, "MIGRATIONS", [*migrations.MIGRATIONS, failing])
    with pytest.raises(StoreError):
        Store(home.data)
    monkeypatch.setattr(database, "MIGRATIONS", [*migrations.MIGRATIONS, lambda db: db.execute("CREATE TABLE new (a)")])
    store = Store(home.data)
    assert texts(store.open(log.id).forwards()) == ["kept"]
    assert store.db.execute("SELECT * FROM new") == []


def test_a_fork_outlives_its_source_with_blobs_sub_agents_and_search(store):
    source = log_of(store, User("findable"))
    child = store.create("/project", State(), parent=source.id)
    child.append(User("task"))
    source.append(Result("1", "spawn_subagent", "cut", whole=(blob := source.put_blob(b"whole")), child=child.id))
    fork = store.create("/project", State())
    store.copy(source, fork)
    asyncio.run(store.delete(source.id))
    assert (fork.blob(blob), store.children(fork.id)) == (b"whole", [child.id])
    assert [hit.conversation.id for hit in search_conversations(store.db, "findable")] == [fork.id]
    asyncio.run(store.delete(fork.id))
    for table in "conversations", "entries", "blobs", "entry_words":
        assert store.db.execute(f"SELECT * FROM {table}") == []
    with pytest.raises(UsageError):
        store.open(child.id)


@pytest.mark.parametrize("query", ["running", "RUN", "caf", "cafe parser", "東京", "quarterly", 'parser" (*'])
def test_search_finds_stems_prefixes_accents_unspaced_scripts_and_titles(store, query):
    log = log_of(store, User("The café parser runs. 私は東京に住む"), title="Quarterly report")
    log_of(store, User("something else"))
    assert [hit.conversation.id for hit in search_conversations(store.db, query)] == [log.id]


def test_recall_skips_protected_results_and_other_workspaces(store, workspace):
    results = Result("1", "read_file", "needle secret", protected=True), Result("2", "read_file", "needle open")
    log_of(store, *results, workspace=workspace)
    log_of(store, User("needle elsewhere"))
    assert [hit.snippet for hit in recall(store.db, "needle", workspace, 10)] == ["needle open"]


def test_a_document_is_replaced_and_never_doubled(store):
    for text in "old words", "new words":
        put_document(store.db, Document("notes", "page", "Title", text))
    assert [found.text for found in search_documents(store.db, "words", ["notes"], 10)] == ["new words"]
    assert search_documents(store.db, "words", [], 10) == []


@given(st.text(st.characters() | st.sampled_from("\"*:^-()\0'")))
def test_any_text_is_a_query_and_an_entry(store, text):
    log = log_of(store, User(f"marker {text}"))
    assert texts(log.forwards()) == [f"marker {text}".encode(errors="replace").decode()]
    assert search_conversations(store.db, f"marker {text}", -1)
