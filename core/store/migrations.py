"""The schema, as the steps that built it. A database's `user_version` counts the steps that it has had."""

import json
import sqlite3
from collections.abc import Callable


def first_schema(db: sqlite3.Connection) -> None:
    for statement in (
        """TABLE conversations (
            id TEXT PRIMARY KEY, parent TEXT REFERENCES conversations ON DELETE CASCADE,
            workspace TEXT NOT NULL, created REAL NOT NULL, updated REAL NOT NULL, state TEXT NOT NULL)""",
        "INDEX conversations_by_age ON conversations (parent, updated)",
        """TABLE entries (
            id INTEGER PRIMARY KEY, conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
            seq INTEGER NOT NULL, type TEXT NOT NULL, at REAL NOT NULL, body TEXT NOT NULL,
            UNIQUE (conversation, seq))""",
        "INDEX entries_by_type ON entries (conversation, type, seq)",
        # What is still streaming, until the entry that holds the whole of it replaces it.
        """TABLE partials (
            conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
            channel TEXT NOT NULL, text TEXT NOT NULL)""",
        "INDEX partials_by_channel ON partials (conversation, channel)",
        """TABLE blobs (
            conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
            id TEXT NOT NULL, data BLOB NOT NULL, UNIQUE (conversation, id))""",
        "VIRTUAL TABLE entry_words USING fts5 (text, tokenize = 'porter unicode61 remove_diacritics 2')",
        "TRIGGER forget_entry AFTER DELETE ON entries BEGIN DELETE FROM entry_words WHERE rowid = old.id; END",
        "TABLE documents (id INTEGER PRIMARY KEY, source TEXT NOT NULL, key TEXT NOT NULL, UNIQUE (source, key))",
        "VIRTUAL TABLE document_words USING fts5 (title, text, tokenize = 'porter unicode61 remove_diacritics 2')",
        "TRIGGER forget_document AFTER DELETE ON documents BEGIN DELETE FROM document_words WHERE rowid = old.id; END",
        "TABLE facts (owner TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (owner, name))",
        "TRIGGER forget_facts AFTER DELETE ON conversations BEGIN DELETE FROM facts WHERE owner = old.id; END",
    ):
        db.execute(f"CREATE {statement}")


# Format 1 told these results apart by the name of their tool.
RESULT_TRAITS_OF_FORMAT_1 = {
    "result_read": {"indexed": False},
    "memory_read": {"indexed": False, "recalled": True},
    "memory_search": {"indexed": False, "recalled": True},
}


def to_format_2(db: sqlite3.Connection) -> None:
    for tool, traits in RESULT_TRAITS_OF_FORMAT_1.items():
        db.execute(
            "UPDATE entries SET body = json_patch(body, ?) "
            "WHERE CASE WHEN type = 'result' AND json_valid(body) THEN json_extract(body, '$.tool') END = ?",
            (json.dumps(traits), tool),
        )
    db.execute(
        "INSERT INTO facts SELECT owner, printf('seen %s %09d', file.key, version.key), version.value FROM facts, "
        "json_each(CASE WHEN name = 'files seen' AND json_valid(facts.value) THEN facts.value END) AS file, "
        "json_each(CASE WHEN file.type = 'array' THEN file.value END) AS version WHERE version.type = 'array'"
    )
    db.execute("DELETE FROM facts WHERE name = 'files seen'")
    db.execute(  # Its provider may have a remote address by the time that it goes on.
        "UPDATE entries SET body = json_set(body, '$.local', json('true')) WHERE type = 'epoch' AND json_valid(body) "
        "AND conversation IN (SELECT id FROM conversations WHERE instr(state, '\"local_only\":false') = 0)"
    )
    db.execute(  # A conversation that was resumed in another folder is now listed under that one.
        "UPDATE conversations SET workspace = coalesce((SELECT json_extract(value, '$') FROM facts "
        "WHERE owner = conversations.id AND name = 'folder' AND json_valid(value)), workspace)"
    )
    db.execute("DELETE FROM facts WHERE name = 'folder'")
    # Disclosure is in the log now. What an epoch advertises stays, and a tool is promoted again when it is next used.
    db.execute("DELETE FROM facts WHERE name IN ('tools shown', 'tools promoted', 'tools told')")


MIGRATIONS: list[Callable[[sqlite3.Connection], None]] = [first_schema, to_format_2]
