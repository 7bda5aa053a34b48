"""Full-text search over conversations, and over documents synced from connections."""

from collections.abc import Collection
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from sluice.core.store import fulltext
from sluice.core.store.database import Database, encode, storable
from sluice.core.store.log import Header, hidden_by
from sluice.core.store.store import header_of

SPARE = 10  # Matches that are read for each that is wanted, as some may have been undone.
_TEXT_COLUMN = {"entry_words": 0, "document_words": 1}


class Hit(NamedTuple):
    conversation: Header
    seq: int  # 0 if only the title matched.
    snippet: str


class Document(NamedTuple):
    source: str  # The connection's name.
    key: str
    title: str
    text: str

    @property
    def uri(self) -> str:
        """Empty unless it is a resource."""
        return self.key.removeprefix("resource ") if self.key.startswith("resource ") else ""

    @property
    def file(self) -> Path | None:
        return Path(unquote(urlsplit(self.uri).path)) if self.uri.lower().startswith("file:") else None


def _snippets(db: Database, table: str, expression: str, rows: Collection[int], words: int) -> dict[int, str]:
    # The plus sign makes it one pass over the matches. Without it, FTS5 would start afresh for each row.
    found = db.execute(
        f"SELECT rowid, snippet({table}, {_TEXT_COLUMN[table]}, '', '', '…', ?) FROM {table} WHERE {table} MATCH ? "
        "AND rowid BETWEEN ? AND ? AND +rowid IN (SELECT value FROM json_each(?))",
        *(words, expression, min(rows, default=0), max(rows, default=0), encode(list(rows))),
    )
    return {row: fulltext.readable(snippet) for row, snippet in found}


def search_conversations(db: Database, query: str, limit: int = 50) -> list[Hit]:
    """Conversations with every word of the query in one entry, or the query in their title. Newest first."""
    if not (expression := fulltext.match(query)):
        return []
    latest: dict[str, tuple[int, int]] = {}  # By conversation: the row and the number of its last entry that matches.
    for conversation, row, seq in db.rows(
        "SELECT e.conversation, e.id, e.seq FROM entry_words JOIN entries e ON e.id = entry_words.rowid "
        "WHERE entry_words MATCH ? ORDER BY entry_words.rowid DESC",
        expression,
    ):
        latest.setdefault(conversation, (row, seq))
        if len(latest) == limit:
            break
    titles = "SELECT id, json_extract(state, '$.title') FROM conversations WHERE parent IS NULL AND json_valid(state)"
    wanted = fulltext.folded(storable(query).strip())
    named = [conversation for conversation, title in db.rows(titles) if wanted in fulltext.folded(str(title or ""))]
    rows = db.execute(
        "SELECT * FROM conversations WHERE parent IS NULL AND id IN (SELECT value FROM json_each(?)) "
        "ORDER BY updated DESC LIMIT ?",
        *(encode([*latest, *named]), limit),
    )
    snippets = _snippets(db, "entry_words", expression, [row for row, _ in latest.values()], 16)
    places = [latest.get(header[0], (0, 0)) for header in rows]
    return [Hit(header_of(header), seq, snippets.get(row, "")) for header, (row, seq) in zip(rows, places, strict=True)]


def recall(db: Database, query: str, workspace: Path, limit: int, but: str = "") -> list[Hit]:
    """The entries of a workspace's conversations that best match any word of the query. None that was undone."""
    if not (expression := fulltext.match(query, any_word=True)):
        return []
    hidden = cache(partial(_hidden_in, db))
    found = db.execute(
        "SELECT c.*, e.id, e.seq FROM entry_words JOIN entries e ON e.id = entry_words.rowid "
        "JOIN conversations c ON c.id = e.conversation "
        "WHERE entry_words MATCH ? AND c.workspace = ? AND c.id != ? ORDER BY rank LIMIT ?",
        *(expression, storable(str(workspace)), but, limit * SPARE),
    )
    rows = [row for row in found if not any(row[7] in span for span in hidden(row[0]))][:limit]
    snippets = _snippets(db, "entry_words", expression, [row[6] for row in rows], 64)
    return [Hit(header_of(row), row[7], snippets[row[6]]) for row in rows]


def _hidden_in(db: Database, conversation: str) -> list[range]:
    rows = db.execute(
        "SELECT json_extract(body, '$.to'), seq FROM entries "
        "WHERE conversation = ? AND type = 'rewind' AND json_valid(body) ORDER BY seq",
        conversation,
    )
    return hidden_by([range(to, seq) for to, seq in rows if isinstance(to, int)])


def put_document(db: Database, document: Document) -> None:
    """Replaces the document of the same source and key."""
    source, key, title, text = map(storable, document)
    with db.transaction():
        db.execute("DELETE FROM documents WHERE source = ? AND key = ?", source, key)
        db.execute("INSERT INTO documents (source, key) VALUES (?, ?)", source, key)
        db.execute(
            "INSERT INTO document_words (rowid, title, text) VALUES (last_insert_rowid(), ?, ?)",
            *(fulltext.indexable(title), fulltext.indexable(text)),
        )


def document_counts(db: Database) -> dict[str, int]:
    return dict(db.execute("SELECT source, count(*) FROM documents GROUP BY source"))


def document_keys(db: Database, source: str) -> set[str]:
    return {key for (key,) in db.execute("SELECT key FROM documents WHERE source = ?", source)}


def forget_documents(db: Database, source: str, keys: Collection[str] | None = None) -> None:
    with db.transaction():
        for key in document_keys(db, source) if keys is None else keys:
            db.execute("DELETE FROM documents WHERE source = ? AND key = ?", source, key)


def search_documents(db: Database, query: str, sources: Collection[str], limit: int) -> list[Document]:
    """The best matches, each with a snippet for its text."""
    if not (expression := fulltext.match(query, any_word=True)):
        return []
    rows = db.execute(
        "SELECT source, key, title, d.id FROM document_words JOIN documents d ON d.id = document_words.rowid "
        f"WHERE document_words MATCH ? AND source IN ({', '.join('?' * len(sources))}) ORDER BY rank LIMIT ?",
        *(expression, *sources, limit),
    )
    snippets = _snippets(db, "document_words", expression, [row[3] for row in rows], 64)
    return [Document(source, key, fulltext.readable(title), snippets[row]) for source, key, title, row in rows]
