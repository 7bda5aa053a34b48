"""Deny patterns: the words in a name that say that a call does more than read."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from sluice.core.patterns.tables import listed, load
from sluice.providers import lazy

MoreWords = Mapping[str, Sequence[str]]
_WORD = lazy.regex(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W\x00-\x7f]+")
_CONJUNCTIONS = frozenset(("and", "or", "then"))


class Denial(NamedTuple):
    category: str
    word: str

    def __str__(self) -> str:
        return f"{self.category} (“{self.word}”)"


def words(name: str) -> list[str]:
    """`deleteFile`, `GMAIL_SEND_EMAIL` and `fs::rm` as their words, in lower case."""
    return [word.casefold() for word in _WORD.findall(unicodedata.normalize("NFKC", name))]


def categories() -> list[str]:
    """The gravest first."""
    return list(load("patterns")["words"])


@cache
def _categories_by_phrase() -> dict[str, str]:
    return {phrase: category for category, text in load("patterns")["words"].items() for phrase in text.split()}


def _reading(kind: str) -> frozenset[str]:
    return listed("reading", kind)


def _phrases(name: Sequence[str]) -> Iterator[tuple[int, str]]:
    for length in 3, 2, 1:
        for start in range(len(name) - length + 1):
            yield start, "-".join(name[start : start + length])


def _is_being_read(name: Sequence[str], at: int) -> bool:
    """Whether the word names the thing that is read, as `run` does in `get_workflow_run`."""
    word = name[at]
    for start in at - 1, at:
        if start >= 0 and "-".join(name[start : start + 2]) in _reading("idioms"):
            return True
    # Only its own clause counts: in `get_and_run`, `run` follows no verb.
    breaks = [index for index, each in enumerate(name) if each in _CONJUNCTIONS]
    before = name[max((index + 1 for index in breaks if index < at), default=0) : at]
    after = name[at + 1 : min((index for index in breaks if index > at), default=len(name))]
    follows_verb = not _reading("verbs").isdisjoint(before)
    precedes_verb = after[-1:] in (["get"], ["list"], ["read"])
    if word in _reading("things"):
        return follows_verb or precedes_verb
    if word not in _reading("nouns"):
        return False
    if not follows_verb:
        return bool(before) and after[:1] == ["get"]
    qualifies = bool(after) and (after[0].endswith("s") or after[0] in _reading("details"))
    return qualifies or not _reading("plain_verbs").isdisjoint(before)


def _unjoined(word: str) -> Sequence[str]:
    """`deletefile` is two words, and `deleted` and `sendgrid` are not."""
    for verb in listed("joined", "verbs"):
        if word.startswith(verb) and (rest := word.removeprefix(verb)).removesuffix("s") in listed("joined", "objects"):
            return verb, rest
    return (word,)


def match_added(name: str, more: MoreWords) -> Denial | None:
    """Only the user's own deny patterns."""
    for category, added in more.items():
        for phrase in added:
            if f" {' '.join(words(phrase))} " in f" {' '.join(words(name))} ":
                return Denial(category, phrase.strip())
    return None


def match_name(name: str, more: MoreWords | None = None, only: Sequence[str] = ()) -> Denial | None:
    """The gravest deny pattern in a tool's own name, without its server's.

    `more` is `settings.policy.deny_words`. With `only`, just those categories count.
    """
    if denial := match_added(name, more or {}):
        return denial
    return next((denial for denial in _built_in_denials(name) if not only or denial.category in only), None)


@lru_cache(256)
def _built_in_denials(name: str) -> tuple[Denial, ...]:
    """The gravest first."""
    parts = [part for word in words(name) for part in _unjoined(word)]
    known = _categories_by_phrase()
    found = (
        Denial(known[phrase], phrase.replace("-", " "))
        for start, phrase in _phrases(parts)
        if phrase in known and ("-" in phrase or not _is_being_read(parts, start))
    )
    return tuple(sorted(found, key=lambda denial: categories().index(denial.category)))
