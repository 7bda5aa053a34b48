"""What each released format stored still opens, whole. A released format's fixtures are never changed."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from sluice.core.entries import Checkpoint, Entry, Epoch, State
from sluice.core.store.migrations import MIGRATIONS
from sluice.core.store.store import Store
from sluice.core.tools.seen_files import SeenFiles
from support.files import state_of, write
from support.fixture import AFTER_LAST_TURN, BEFORE_LAST_TURN, FIXTURES, WORKSPACE
from support.terminal import sluice
from support.window import is_paired, text_of

NEWEST = len(MIGRATIONS)
every_format = pytest.mark.parametrize("version", range(1, NEWEST + 1))


def holds(now, then):
    """Later formats may add fields."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def exported(log_id):
    return json.loads(sluice("export", log_id, "--format", "json").stdout)["conversation"]


@every_format
def test_the_database_opens_whole_and_the_conversation_goes_on(version, home, server, configure):
    home.data.mkdir()
    shutil.copyfile(FIXTURES / f"format-{version}.db", home.data / "sluice.db")
    then = json.loads((FIXTURES / f"format-{version}.json").read_bytes())["conversation"]
    assert holds(exported(then["id"]), then)
    assert then["id"] in sluice("list", "herons").stdout
    assert sluice("run", "--resume", then["id"], "go on").stdout == "Done.\n"
    assert is_paired(server.requests[-1]) and "Half a reply" in text_of(server.requests[-1])


@every_format
def test_its_export_imports_whole(version):
    file = FIXTURES / f"format-{version}.json"
    assert holds(exported(sluice("import", file).stdout.strip()), json.loads(file.read_bytes())["conversation"])


@every_format
def test_it_can_be_read_where_it_cannot_be_written(version, tmp_path, monkeypatch):
    old = FIXTURES / f"format-{version}.db"
    shutil.copy(old, tmp_path / "sluice.db")
    monkeypatch.setattr("os.access", lambda *_: False)
    store = Store(tmp_path)
    assert list(store.open(store.headers()[0].id).forwards())
    assert (tmp_path / "sluice.db").read_bytes() == old.read_bytes()


def test_the_versions_of_files_that_the_model_saw_in_format_1_are_kept(tmp_path):
    shutil.copyfile(FIXTURES / "format-1.db", tmp_path / "sluice.db")
    files, notes = SeenFiles(Store(tmp_path), "7c9c8b7df0dc"), Path("/project/notes.txt")
    assert files.digest(notes).startswith("0c539db5")
    files.forget_from(9)
    assert files.digest(notes).startswith("d1dc098d")


def test_a_conversation_that_moved_in_format_1_is_listed_where_it_went(tmp_path):
    shutil.copyfile(FIXTURES / "format-1.db", tmp_path / "sluice.db")
    with closing(sqlite3.connect(tmp_path / "sluice.db")) as db, db:
        db.execute("INSERT OR REPLACE INTO facts VALUES ('7c9c8b7df0dc', 'folder', ?)", [json.dumps("/elsewhere")])
    assert [header.id for header in Store(tmp_path).headers(Path("/elsewhere"))] == ["7c9c8b7df0dc"]


def test_the_epochs_of_a_local_conversation_of_format_1_stay_local(tmp_path):
    shutil.copyfile(FIXTURES / "format-1.db", tmp_path / "sluice.db")
    assert {item.entry.local for item in Store(tmp_path).open("7c9c8b7df0dc").forwards(Epoch)} == {True}


def stored(version):
    """Each entry and state in the database, as its JSON and its type."""
    with closing(sqlite3.connect(f"{(FIXTURES / f'format-{version}.db').as_uri()}?immutable=1", uri=True)) as db:
        for query, kind in ("SELECT body FROM entries", Entry), ("SELECT state FROM conversations", State):
            yield from ((text, kind) for (text,) in db.execute(query))


@every_format
def test_no_stored_field_is_dropped(version):
    for text, kind in stored(version):
        assert holds(json.loads(msgspec.json.encode(msgspec.json.decode(text, type=kind))), json.loads(text))


def fields_set(value):
    if isinstance(value, tuple):
        for item in value:
            yield from fields_set(item)
    elif isinstance(value, msgspec.Struct):
        for field in msgspec.structs.fields(value):
            if (item := getattr(value, field.name)) != field.default:
                yield type(value).__name__, field.name
                yield from fields_set(item)


def test_the_newest_fixture_has_every_kind_of_entry_and_every_field():
    """If this fails, use the new field in support/fixture.py, and run that."""
    _, records = msgspec.json.schema_components([Entry, State])
    del records[Checkpoint.__name__]  # Only format 1 has these.
    wanted = {(name, field) for name, record in records.items() for field in record["properties"] if field != "type"}
    values = tuple(msgspec.json.decode(text, type=kind) for text, kind in stored(NEWEST))
    assert sorted(wanted - set(fields_set(values))) == []


@pytest.mark.parametrize("version", range(2, NEWEST + 1))
def test_its_last_turn_is_undone_from_its_snapshots(version, home, workspace):
    def contents():
        return {name: data.decode() for name, (_, data) in state_of(workspace).items()}

    home.of_workspace(workspace).mkdir(parents=True)
    shutil.copyfile(FIXTURES / f"format-{version}-snapshots.db", home.of_workspace(workspace) / "snapshots.db")
    shutil.copyfile(FIXTURES / f"format-{version}.db", home.data / "sluice.db")
    with closing(sqlite3.connect(home.data / "sluice.db")) as db, db:
        db.execute("UPDATE entries SET body = replace(body, ?, ?)", (str(WORKSPACE), str(workspace)))
    write(workspace, AFTER_LAST_TURN)
    for name in AFTER_LAST_TURN:
        (workspace / name).chmod(0o644)
    log_id = json.loads((FIXTURES / f"format-{version}.json").read_bytes())["conversation"]["id"]
    for command, expected in ("undo", BEFORE_LAST_TURN), ("redo", AFTER_LAST_TURN):
        sluice(command, log_id, "--yes", check=True)
        assert contents() == expected
