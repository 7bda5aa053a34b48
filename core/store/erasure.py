"""Deleting a conversation so that none of its words can be found in the database's files."""

from sluice.core.errors import StoreError
from sluice.core.store.database import Database


class TracesLeft(StoreError):
    """The conversation is gone, but the file could not be cleaned."""


def erase(db: Database, log_id: str) -> None:
    """It takes time in proportion to the whole search index. The connection overwrites what it frees."""
    with db.transaction():
        # A fork shares the logs of earlier sub-agents, and inherits them.
        db.execute(
            "UPDATE conversations AS child SET parent = coalesce(("
            " SELECT fork.id FROM conversations fork JOIN entries e ON e.conversation = fork.id"
            " WHERE fork.parent IS NULL AND fork.id != child.parent AND fork.updated >= child.created"
            " AND e.type = 'result' AND instr(e.body, '\"child\":\"' || child.id)), parent) WHERE parent = ?",
            log_id,
        )
        db.execute("DELETE FROM conversations WHERE id = ?", log_id)
    try:
        with db.transaction():
            # FTS5 only notes that a row has gone. Its words leave when the index is merged.
            db.execute("INSERT INTO entry_words (entry_words) VALUES ('optimize')")
        # Moving rows between pages leaves copies in the pages' unused space, which only a rebuild clears.
        db.execute("VACUUM")
        [(is_held, _, _)] = db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # The journal has earlier versions of pages.
        if is_held:
            raise StoreError("Another program is reading the database.")
    except StoreError as error:
        raise TracesLeft(f"It is deleted, but traces of it stay until the next /delete. {error}") from error
