"""Full-text search over the tools' names, descriptions and parameters.

Beside a common word, the index holds a term for its meaning, which joins `remove` to `delete`. The word itself matches
both, and so counts for more than its kindred.
"""

import difflib
import itertools
import sqlite3
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache

from sluice.core.store.fulltext import MAX_WORDS, indexable
from sluice.core.tools.names import bare
from sluice.core.tools.vocabulary import ABBREVIATIONS, STOP_WORDS, meaning
from sluice.providers import lazy
from sluice.providers.messages import ToolSpec

QUERY_CHARS = 2000
ABOUT_CHARS = 400
FIELD_CHARS = 200
DETAIL_WORDS = 60
RANKED_ROWS = 1000  # Ranking is paid by the row, so common words first rank only the rows that rarer ones have found.
KEYWORDS = 4  # In a longer query, an unknown word is more often a name than a typing error.
SHORTEST_PIECE = 4  # Of a word that is looked for within another.
LONGEST_PIECE = 16
_RANKED = "SELECT rowid FROM tools(?) {} ORDER BY bm25(tools, 3, 1, 0.4)"  # Weights of name, about and details.
_WORD = lazy.regex(r"[^\W_]+")
_HUMP = lazy.regex(r"(?<=[a-z])(?=[A-Z\d])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


@lru_cache(maxsize=20_000)
def _parts(token: str) -> tuple[str, ...]:
    """`getFileInfo` is three words, but `GitHub` is also one."""
    parts = _HUMP.sub(" ", token).lower().split()
    if not token.isascii():
        parts = _WORD.findall(indexable(" ".join(parts)))
    whole = [token.lower()] if len(parts) == 2 else []
    return tuple(word for word in parts + whole if word not in STOP_WORDS)


def words_of(text: str) -> list[str]:
    """In lower case, with identifiers split and without stop words."""
    return [word for token in _WORD.findall(text) for word in _parts(token)]


def query_words(query: str) -> list[str]:
    """The distinct words at the start of a query, with abbreviations spelled out."""
    spelled_out = (ABBREVIATIONS.get(token.lower(), token) for token in _WORD.findall(query[:QUERY_CHARS]))
    return list(dict.fromkeys(words_of(" ".join(spelled_out))))[:MAX_WORDS]


def _with_meanings(words: list[str]) -> list[str]:
    """The term for a meaning starts with a digit, so that it is no real word."""
    return words + [f"0m{group}" for word in words if (group := meaning(word)) is not None]


def _run_together(word: str, known: Collection[str]) -> Iterator[str]:
    """The known words within one such as `sequentialthinking`, longest first from the left."""
    start = 0
    while start + SHORTEST_PIECE <= len(word):
        rest = word[start : start + LONGEST_PIECE]
        pieces = (rest[:size] for size in range(len(rest), SHORTEST_PIECE - 1, -1))
        piece = next((piece for piece in pieces if piece in known and piece != word), "")
        if piece:
            yield piece
        start += len(piece) or 1


def _details(spec: ToolSpec) -> list[str]:
    """The parameters' names and choices, the rest of a long description, then what is said of each parameter."""
    parameters = spec.schema.get("properties", {})
    fields = [each for each in parameters.values() if isinstance(each, dict)]
    choices = [str(each.get("enum", ""))[:FIELD_CHARS] for each in fields]
    abouts = [str(each.get("description", ""))[:FIELD_CHARS] for each in fields]
    text = " ".join([*parameters, *choices, spec.description[ABOUT_CHARS : 3 * ABOUT_CHARS], *abouts])
    return list(dict.fromkeys(words_of(text[: 20 * DETAIL_WORDS])))[:DETAIL_WORDS]


def _any_of(words: Iterable[str]) -> str:
    return " OR ".join(f'"{word}"' for word in words)


class Index:
    def __init__(self, specs: Sequence[ToolSpec]) -> None:
        self._names = [spec.name for spec in specs]
        self._counts: dict[str, int] = {}
        self._name_words: defaultdict[str, set[str]] = defaultdict(set)  # By first letter.
        abouts = [words_of(spec.description[:ABOUT_CHARS]) for spec in specs]
        known = {word for about in abouts for word in about}
        rows = []
        for spec, about in zip(specs, abouts, strict=True):
            own = bare(spec.name)
            name = words_of(own)
            name += [piece for word in name if word not in known for piece in _run_together(word, known)]
            for word in name:
                self._name_words[word[0]].add(word)
            about += words_of(spec.name.removesuffix(own))
            rows.append([" ".join(_with_meanings(column)) for column in (name, about, _details(spec))])
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute(
            "CREATE VIRTUAL TABLE tools USING fts5 "
            "(name, about, details, content = '', tokenize = 'porter unicode61 remove_diacritics 2')"
        )
        weakref.finalize(self, self._db.close)
        with self._db:
            self._db.executemany("INSERT INTO tools VALUES (?, ?, ?)", rows)
            self._db.execute("INSERT INTO tools (tools) VALUES ('optimize')")

    def _count(self, word: str) -> int:
        """How many tools have the word."""
        if word not in self._counts:
            (self._counts[word],) = self._db.execute("SELECT count(*) FROM tools(?)", (_any_of([word]),)).fetchone()
        return self._counts[word]

    def _respelled(self, word: str) -> str:
        """For a word that no tool has, the word of a name that it misspells."""
        if self._count(word) or meaning(word) is not None or not 4 <= len(word) <= 40:
            return word
        alike = [other for other in self._name_words.get(word[0], ()) if abs(len(other) - len(word)) <= 2]
        return next(iter(difflib.get_close_matches(word, sorted(alike)[:300], n=1, cutoff=0.8)), word)

    def _terms(self, query: str) -> list[str]:
        """Those of its words and their meanings that some tool has, the rarest first."""
        words = query_words(query)
        if len(words) <= KEYWORDS:
            words = list(map(self._respelled, words))
        return sorted(filter(self._count, dict.fromkeys(_with_meanings(words))), key=self._count)

    def _rows(self, terms: list[str]) -> Iterator[tuple[int]]:
        running_totals = itertools.accumulate(map(self._count, terms))
        rare = [term for term, rows in zip(terms, running_totals, strict=True) if rows <= RANKED_ROWS] or terms[:1]
        if rare == terms:
            yield from self._db.execute(_RANKED.format(""), (_any_of(terms),))
            return
        for side in "IN", "NOT IN":
            # The plus keeps SQLite from running the search once for each row.
            query = _RANKED.format(f"WHERE +rowid {side} (SELECT rowid FROM tools(?))")
            yield from self._db.execute(query, (_any_of(terms), _any_of(rare)))

    def ranked(self, query: str) -> Iterator[str]:
        """Every tool that matches any word, best first. Take only as many as you need."""
        if terms := self._terms(query):
            for (row,) in self._rows(terms):
                yield self._names[row - 1]
