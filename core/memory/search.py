"""Searching memory, earlier conversations and synced documents at once."""

import re
import time
from collections.abc import Callable, Collection
from pathlib import Path

from msgspec import Struct

from sluice.core.memory.file import Memory
from sluice.core.store.database import Database
from sluice.core.store.log import Log
from sluice.core.store.search import Document, Hit, recall, search_documents
from sluice.core.text import one_line
from sluice.core.tools.tool import Caller

HITS = 6  # From each of memory, conversations and documents.
EXCERPT_CHARS = 600
STEM_CHARS = 5  # So that "deploying" finds "deploys".
_CUT_WORD = re.compile("^…[!-~]+|[!-~]+…$")  # Half a secret would not be recognised.
# Given a log's id and some text: that text without the secrets that were shown there, which a model may have repeated.
WithoutShown = Callable[[str, str], str]


class Recalled(Struct, frozen=True):
    """What a search found."""

    lines: list[str]
    hits: list[Hit]
    documents: list[Document]

    def open_to(self, caller: Caller, memory: Memory) -> "Recalled":
        """Without what came from local-only conversations, unless the caller may be told that."""
        if memory.is_open_to(caller):
            return self
        open_lines = memory.read_for(caller).splitlines()
        hits = [hit for hit in self.hits if not memory.is_local_only(hit.conversation.state)]
        return Recalled([line for line in self.lines if line in open_lines], hits, self.documents)

    def excerpts(self, without_shown: WithoutShown) -> list[str]:
        return [
            *(f"Memory: {line}" for line in self.lines),
            *(_excerpt(hit, without_shown) for hit in self.hits),
            *(
                f"{document.source}, “{one_line(document.title)}” ({document.key}): "
                + one_line(document.text, EXCERPT_CHARS)
                for document in self.documents
            ),
        ]


def search(query: str, db: Database, memory: Memory, workspace: Path, log: Log, sources: Collection[str]) -> Recalled:
    """`log` is the conversation's, and `sources` are the connections whose documents may be read."""
    hits = _summarised_hits(query, db, workspace, log) + recall(db, query, workspace, HITS, but=log.id)
    return Recalled(_best_lines(memory.read(), query), hits, search_documents(db, query, sources, HITS))


def _summarised_hits(query: str, db: Database, workspace: Path, log: Log) -> list[Hit]:
    """From the part of this conversation that a summary has replaced. The rest is in plain view."""
    summaries = (marker.entry for marker in log.standing_compactions() if marker.entry.kind != "microcompact")
    if not (summary := next(summaries, None)):
        return []
    anywhere = recall(db, query, workspace, 5 * HITS)  # Most may be from other conversations.
    return [hit for hit in anywhere if hit.conversation.id == log.id and hit.seq <= summary.through][:HITS]


def _best_lines(text: str, query: str) -> list[str]:
    stems = {word[:STEM_CHARS] for word in re.findall(r"\w+", query.casefold())}
    scores = {line: sum(len(stem) for stem in stems if stem in line.casefold()) for line in text.splitlines()}
    matching = [line for line, score in scores.items() if score]
    return sorted(matching, key=lambda line: -scores[line])[:HITS]


def _excerpt(hit: Hit, without_shown: WithoutShown) -> str:
    def shortened(text: str, chars: int) -> str:
        return _CUT_WORD.sub("…", one_line(without_shown(hit.conversation.id, text), chars))

    day = time.strftime("%Y-%m-%d", time.localtime(hit.conversation.updated))
    return (
        f"Conversation “{shortened(hit.conversation.state.title, 40)}”, {day}: {shortened(hit.snippet, EXCERPT_CHARS)}"
    )
