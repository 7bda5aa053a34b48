"""From a word as it is written to the words that bash would pass on.

The parser says where a word is. Its text is read again here, strictly, so that wherever the parser and bash could
disagree the command is unclear and asks.
"""

import itertools
import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sluice.core.patterns.paths import built_in
from sluice.providers import lazy

GLOB_ENTRIES = 50_000
BRACE_WORDS = 256
MAX_BRACKETS = 64
AIMED_CHARS = 2  # With so many before its first wildcard, a name is aimed at particular files.
# Commands with control characters are turned away, so these are free to stand for what is special and unquoted.
SUBSTITUTION = "\x01"
_SPECIAL = "*?[]{},~"
STAR, ANY, OPEN, CLOSE, LEFT, RIGHT, COMMA, TILDE = _MARKS = "\x10\x11\x12\x13\x14\x15\x16\x17"
_MARK, _UNMARK = str.maketrans(_SPECIAL, _MARKS), str.maketrans(_MARKS, _SPECIAL)

_VARIABLE = r"\$(?:(?P<bare>[A-Za-z_]\w*|[0-9?$!#@*-])|\{(?P<braced>[A-Za-z_]\w*)\})"
_UNQUOTED = lazy.regex(
    rf"""(?P<plain>[^ \t\n;&|<>()'"`\\$\x01]+|\$\Z)|'(?P<literal>[^'\x01]*)'|\\(?P<escaped>[^\n\x01])"""
    rf"""|"(?P<quoted>(?:[^"\\]|\\.)*+)"|\$'(?P<ansi>(?:[^'\\\x01]|\\[tnr])*+)'|(?P<output>\x01)|{_VARIABLE}""",
    re.ASCII,
)
_QUOTED = lazy.regex(
    rf"""(?P<literal>[^`\\$\x01]+|\\(?![$`"\\\n\x01])|\$(?=[ |)/.,:'\]]|\\[^\n]|\Z))|\\(?P<escaped>[$`"\\])"""
    rf"|(?P<output>\x01)|{_VARIABLE}",
    re.ASCII,
)
# Variables that hold no secret and no wildcard, and so may be printed.
_PUBLIC = "?", "PATH", "USER", "SHELL", "LANG", "TERM", "OSTYPE", "VIRTUAL_ENV", "PYTHONPATH", "JAVA_HOME", "GOPATH"
_ASSIGNS_HOME = lazy.regex(r"[A-Za-z_]\w*=~(?:/[^{]*)?\Z", re.ASCII)
_BRACES = lazy.regex(f"{LEFT}([^{LEFT}{RIGHT}]*){RIGHT}")
_WILDCARD = lazy.regex(f"{STAR}|{ANY}|{OPEN}[^/]*{CLOSE}")


class Unclear(Exception):
    """The command uses something that is not analysed. The message says what."""


class Word(NamedTuple):
    text: str
    known: bool = True  # If not, the text is the source.
    globbed: bool = False
    printable: bool = False  # It is unknown but safe to print: a public variable, or a judged command's output.


class Output(NamedTuple):
    """What is known of a command substitution's output."""

    value: str | None = None
    tame: bool = False  # It holds no wildcard of the command's choosing.
    is_written_out: bool = False  # It is a here-document's text, so it stands on the line like any other word.


class _Piece(NamedTuple):
    text: str | None  # None if it is unknown.
    printable: bool = True
    expanded: bool = False


def _pieces(text: str, variables: Mapping[str, str], outputs: Iterator[Output], quoted: bool) -> Iterator[_Piece]:
    position = 0
    while position < len(text):
        if not (found := (_QUOTED if quoted else _UNQUOTED).match(text, position)):
            raise Unclear("quoting or an expansion that is not analysed")
        position, kind = found.end(), found.lastgroup or ""
        if kind == "quoted":
            yield from _pieces(found[kind], variables, outputs, quoted=True)
        elif kind == "ansi":
            yield _Piece(found[kind].replace("\\t", "\t").replace("\\n", "\n").replace("\\r", "\r"))
        elif kind == "output":
            output = next(outputs)
            yield _expansion(output.value, printable=output.tame or quoted, quoted=quoted)
        elif kind in ("bare", "braced"):
            yield _expansion(variables.get(found[kind]), printable=found[kind] in _PUBLIC, quoted=quoted)
        else:
            yield _Piece(found[kind].translate(_MARK) if kind == "plain" else found[kind])


def _expansion(value: str | None, *, printable: bool, quoted: bool) -> _Piece:
    """`printable` is for a value that is unknown, as is one that bash would go on to split or glob."""
    if value and (quoted or not re.search(r"[\s*?\[\\]", value)):
        return _Piece(value, expanded=True)
    return _Piece(None, printable, expanded=True)


def expand(
    source: str, text: str, outputs: list[Output], variables: Mapping[str, str], cwd: str
) -> tuple[Word, list[Word]]:
    """The word as rules see it, without its quotes, and the words that it becomes.

    `text` is `source` with a SUBSTITUTION in place of each of `outputs`.
    """
    if text.startswith("#"):
        raise Unclear("a comment inside a command")
    pieces = list(_pieces(text, variables, iter(outputs), quoted=False))
    marked = "".join(piece.text or "" for piece in pieces)
    braced = LEFT in marked and any(piece.expanded for piece in pieces)  # Braces come first, and can rename a variable.
    if braced or any(piece.text is None for piece in pieces):
        printable = all(piece.printable for piece in pieces) and not braced and not _WILDCARD.search(marked)
        unknown = Word(source, known=False, printable=printable)
        return unknown, [unknown]
    if _ASSIGNS_HOME.match(text):  # Bash expands it even in an argument that only looks like an assignment.
        marked = marked.replace(TILDE, variables["HOME"], 1)
    if re.match(f"\\w+\\+?=(?:.*[=:])?{TILDE}", marked, re.DOTALL):
        raise Unclear("a ~ after an equals sign")
    words = [word for each in _expand_braces(marked) for word in _glob(_expand_tilde(each, variables), cwd)]
    is_spelled = all(output.is_written_out for output in outputs)
    spelled = Word(marked.translate(_UNMARK)) if is_spelled else Word(source, known=False)
    return spelled, words


def _expand_braces(marked: str) -> list[str]:
    enclosed = marked.partition(LEFT)[2].rpartition(RIGHT)[0]
    if COMMA not in enclosed and ".." not in enclosed:
        return [marked]
    choices, count = [], 1
    for index, piece in enumerate(_BRACES.split(marked)):
        is_braced = index % 2 == 1  # The split gives text and the insides of braces in turn.
        if LEFT in piece or RIGHT in piece or (is_braced and COMMA not in piece):
            raise Unclear("a brace expansion that is nested or a range")
        choices.append(piece.split(COMMA) if is_braced else [piece])
        if (count := count * len(choices[-1])) > BRACE_WORDS:
            raise Unclear("a very long brace expansion")
    if "" in (words := ["".join(choice) for choice in itertools.product(*choices)]):
        raise Unclear("a brace expansion with an empty word")
    return words


def _expand_tilde(marked: str, variables: Mapping[str, str]) -> str:
    if not marked.startswith(TILDE):
        return marked
    if marked[1:2] not in ("", "/"):
        raise Unclear("a ~ that stands for another folder than the home folder")
    return variables["HOME"] + marked[1:]


def _matcher(component: str) -> re.Pattern[str]:
    """It matches at least what bash would: `?` and brackets, which depend on the locale, are taken as `*`."""
    first, *middle, last = (re.escape(piece.translate(_UNMARK)) for piece in _WILDCARD.split(component))
    hidden = "" if component.startswith(".") else r"(?!\.)"
    return re.compile(f"{hidden}{first}{''.join(f'(?>.*?{piece})' for piece in middle)}.*{last}", re.DOTALL)


def _glob(marked: str, cwd: str) -> list[Word]:
    literal = marked.translate(_UNMARK)
    if marked.count(OPEN) > MAX_BRACKETS:
        raise Unclear("a very long wildcard")
    if not _WILDCARD.search(marked):
        return [Word(literal)]
    paths = _matching_paths(marked, cwd)
    if not paths or ANY in marked or OPEN in marked:  # Bash may find nothing, and pass the pattern on.
        paths += [literal, *_credentials_meant(marked)]
    return [Word(path, globbed=path != literal or len(paths) > 1) for path in paths]


def _matching_paths(marked: str, cwd: str) -> list[str]:
    found, budget = [""], GLOB_ENTRIES
    for component in marked.split("/"):
        if not _WILDCARD.search(component):
            found = [f"{path}{component.translate(_UNMARK)}/" for path in found]
            continue
        matches = _matcher(component).fullmatch
        folders, found = found, []
        # Before bash 5.2, `.*` matches `..`. The usual ways around that do not.
        parent = [] if component.translate(_UNMARK).startswith((".[!.]", ".[^.]", ".??")) else [".."]
        for folder in folders:
            try:
                names = [*os.listdir(os.path.join(cwd, folder)), *parent]
            except OSError:
                continue
            if (budget := budget - len(names)) < 0:
                raise Unclear("a wildcard over too many files")
            found += [f"{folder}{name}/" for name in sorted(names) if matches(name)]
    return [path[:-1] for path in found if os.path.lexists(os.path.join(cwd, path[:-1]))]


def _credentials_meant(marked: str) -> list[str]:
    """`.en*` is aimed at a credential file, even where there is none yet."""
    folder, slash, name = marked.rpartition("/")
    if not (wildcard := _WILDCARD.search(name)) or wildcard.start() < AIMED_CHARS:
        return []
    names = (pattern.rstrip("*/") for pattern in built_in("credentials").patterns)
    return [f"{folder.translate(_UNMARK)}{slash}{each}" for each in filter(_matcher(name).fullmatch, names)][:1]
