"""The entries of programs.toml, and reading a program's arguments against one."""

import re
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from sluice.core.gate.shell.words import Word
from sluice.core.patterns.tables import listed, load
from sluice.providers import lazy

_FLAG = lazy.regex(r"(--?[\w@.-]+)(.*)")
# The marks after a flag, which programs.toml explains.
VALUE, JOINED_VALUE, FILE, SCRIPT, FILE_PATTERN, NEEDED, RECURSIVE, FOLLOWS_LINKS, LISTS_NAMES = "=?<%*+!^~"
_TAKES_VALUE = frozenset((VALUE, FILE, SCRIPT, FILE_PATTERN))


class NotReadOnly(Exception):
    """The message says which argument is not known to be."""


class Entry(NamedTuple):
    traits: frozenset[str]  # What its operands are, and the like.
    flags: dict[str, str]  # The marks of each.


class Given(NamedTuple):
    flag: str
    marks: str
    value: str = ""


class Arguments(NamedTuple):
    flags: list[Given]
    operands: list[Word]
    after_dashes: int | None  # How many operands follow a `--`, if there is one.

    def has(self, *flags: str) -> bool:
        return any(given.flag in flags for given in self.flags)

    def marked(self, mark: str) -> list[str]:
        """The value of each flag that has the mark."""
        return [given.value for given in self.flags if mark in given.marks]


@cache
def _sources() -> dict[tuple[str, ...], str]:
    programs = load("programs")["programs"]
    return {tuple(name.split()): text for names, text in programs.items() for name in names.split(",")}


def names(kind: str) -> frozenset[str]:
    return listed("names", kind, "programs")


def known_name(words: Sequence[str]) -> tuple[str, ...]:
    """The longest start of the words that has an entry: ("git", "stash", "list")."""
    return next((tuple(words[:length]) for length in (3, 2, 1) if tuple(words[:length]) in _sources()), ())


@cache
def entry(name: tuple[str, ...]) -> Entry:
    shared = load("programs")["shared"]
    tokens = re.sub(r"(?<!\S)@(\w+)", lambda found: shared[found[1]], _sources()[name]).split()
    flags: dict[str, str] = {}
    for found in filter(None, map(_FLAG.fullmatch, tokens)):
        flag, marks = found.groups()
        flags |= {flag: marks} if flag.startswith("--") else {f"-{letter}": marks for letter in flag[1:]}
    return Entry(frozenset(token for token in tokens if not token.startswith("-")), flags)


def parse(known: Entry, arguments: Sequence[Word]) -> Arguments:
    """Raises `NotReadOnly`."""
    given: list[Given] = []
    operands: list[Word] = []
    rest = iter(arguments)
    for word in rest:
        if word.text == "--":
            last = list(rest)
            return Arguments(given, [*operands, *last], len(last))
        if word.text == "-" or not word.text.startswith("-"):
            operands.append(word)
            continue
        for flag, marks, joined in _flags(known, word.text):
            if joined is not None or _TAKES_VALUE.isdisjoint(marks):
                given.append(Given(flag, marks, joined or ""))
                continue
            value = next(rest, Word(""))
            # Some version of the program may take no value here, and see a flag.
            if value.globbed or (SCRIPT not in marks and re.match(r"--?[A-Za-z]", value.text)):
                raise NotReadOnly(f"{flag} {value.text}")
            given.append(Given(flag, marks, value.text))
            if operands and sys.platform != "linux":  # BSD programs take all after an operand as operands.
                given.append(Given(flag, FILE, value.text))
    return Arguments(given, operands, None)


def _flags(known: Entry, text: str) -> Iterator[tuple[str, str, str | None]]:
    """Each flag in one word, with its marks and any value joined to it."""
    if text.startswith("--"):
        flag, equals, value = text.partition("=")
        if flag not in known.flags:
            raise NotReadOnly(flag)
        yield flag, known.flags[flag], value if equals else None
        return
    for index, letter in enumerate(text[1:], 2):
        flag = "-0" if letter.isdecimal() and f"-{letter}" not in known.flags else f"-{letter}"
        if (marks := known.flags.get(flag)) is None:
            raise NotReadOnly(f"-{letter}")
        if JOINED_VALUE in marks or not _TAKES_VALUE.isdisjoint(marks):
            yield flag, marks, text[index:] or None
            return
        yield flag, marks, None
