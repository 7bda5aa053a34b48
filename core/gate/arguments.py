"""The paths, addresses and operations in the arguments of a connection's tool."""

import contextlib
import glob
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from sluice.core.gate.parts import Access, History, Reach
from sluice.core.patterns.deny import Denial, MoreWords, match_name, words
from sluice.core.patterns.paths import GUESSED_PATH_CHARS, with_tilde
from sluice.core.patterns.tables import listed
from sluice.core.tools.tool import Effects
from sluice.providers import lazy

MAX_FOLDERS = 8  # In which the other values are tried as file names.
MAX_PATHS = 1000  # From one value.
MAX_WILDCARDS = 6
NAME_CHARS = 1000  # Of a value that is taken as a name.
_DECORATIONS = {"icon", "avatar", "image", "logo", "thumbnail"}
_CONTENTS = {"text", "content", "body", "message", "comment", "title", "description", "value", "old", "new"}
_URL = lazy.regex(
    r"[a-z0-9]://|\A\s*+(?:www\.|//[\w-]+\.|\\\\|mailto:|javascript:|git@|(?:\d{1,3}\.){3}\d{1,3}[:/]|localhost[:/]"
    r"|[\w.-]{1,253}\.(?:com|org|net|io|dev|ai|app|co|info|xyz)[:/?])",
    re.IGNORECASE,
)
_FILE_URL = lazy.regex(r"\s*file:(?://(?:localhost)?)?(/(?!/)[^?#]*)", re.IGNORECASE)
STATEMENT = lazy.regex(
    r"\b(?:(insert|merge|replace)\s+into|(delete)\s+from|(update)\s++\S{1,256}+\s++set|into\s+(outfile|dumpfile)"
    r"|(drop|alter|create|truncate)\s+(?:\w++\s++){0,2}(?:table|database|schema|index|view|user|role|function|trigger)"
    r"|detach\s+(delete)|(grant|revoke)\s+\w+\s+on|(mutation)\s*+\w*+\s*+[({])"
    r"|\)\s++(?-i:(DELETE|SET|CREATE|MERGE|REMOVE))\s"  # Cypher.
    r"|(?:\A|;)\s*+(?-i:(DROP|DELETE|TRUNCATE|UPDATE|INSERT|ALTER|CREATE|COPY|CALL|EXECUTE|ATTACH|VACUUM))\b",
    re.IGNORECASE,
)
_SQL_READS = lazy.regex(
    r"(?:[\s(]|-- [^\r\n;]*+[\r\n])*+(select|with|show|describe|explain|values)\b(?:(?!\binto\b)[^;])*+;?\s*+",
    re.IGNORECASE,
)
# A search takes a `query` too, which may start with "show me".
_IS_SQL = lazy.regex(
    r"(?is)[\s(]*+(?:--\s|/\*|select\s|pragma\s|(?:with|explain)\s.{0,2000}?\bselect\s"
    r"|show\s++(?:tables|databases|schemas|columns|create|index)|describe\s++\S++\s*+\Z)"
)
# Wherever they stand, as after WITH or EXPLAIN ANALYZE, unless they end a string.
_SQL_WRITES = lazy.regex(r"\b(?:insert|update|delete|merge|exec|execute)\b(?!['%])", re.IGNORECASE)


class Findings(NamedTuple):
    accesses: list[Access]
    denial: Denial | None
    values: tuple[str, ...]  # For the patterns of ask and block rules.
    urls: tuple[str, ...]  # Where it may be sent. One under a key such as `icon_url` is left out.
    has_sql: bool
    only_selects: bool  # It is given SQL that reads, and no statement or other argument that changes anything.


def _words_for(kind: str) -> frozenset[str]:
    return listed("arguments", kind)


def _fields(arguments: object) -> Iterator[tuple[list[str], object]]:
    """Each value at any depth, with the words of its key."""
    pending: list[tuple[list[str], object]] = [([], arguments)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict):
            pending += [(words(name), each) for name, each in value.items()]
            pending += [([], name) for name in value]  # A map may be keyed by path.
        elif isinstance(value, list):
            pending += [(key, each) for each in value]
        else:
            yield key, value
            if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
                with contextlib.suppress(ValueError, RecursionError):  # Some tools take their arguments as JSON text.
                    pending.append((key, json.loads(value)))


def inspect(action: str, arguments: object, read_only: bool, workspace: str, more: MoreWords) -> Findings:
    name = set(words(action))
    reach = _reach(name, read_only)
    accesses, denials, values, urls, selects = [], [], [], [], []
    has_sql = False
    for key, value in _fields(arguments):
        if (value is True or value in ("true", "True")) and _words_for("filter").isdisjoint(key):
            denials.append(match_name("_".join(key), more))  # A switch such as `delete` or `mark_as_read`.
        if not isinstance(value, str) or not value.strip():
            continue
        values.append(value)
        is_query = bool(key) and key[-1] in _words_for("query")
        has_sql |= is_query and (key[-1] == "sql" or bool(_IS_SQL.match(value)))
        if STATEMENT.search(value):
            selects.append(False)
        elif is_query:
            selects.append(bool(_SQL_READS.fullmatch(value)) and not _SQL_WRITES.search(value))
        if url := _FILE_URL.match(value):
            accesses.append(Access(unquote(url[1].strip()), reach))
            continue
        denials.append(_denial(key, value, more, is_search=not name.isdisjoint(("search", "docs"))))
        if _is_target(key, value):
            urls.append(value.strip())
        if not _names_path(key, value, workspace):
            continue
        if not _is_path_key(key):
            guesses = _accesses(value, "read" if read_only else "mention", workspace)
            is_word = not (_names_recipient(key, value) or any(_is_in_reach(each.path, workspace) for each in guesses))
            accesses += [each._replace(is_word=is_word) for each in guesses]
        elif _is_output(key, name):
            denials.append(Denial("state-changing", "_".join(key)))
            accesses += _accesses(value, "write", workspace)
        else:
            accesses += _accesses(value, reach, workspace)
    # A file may be given as a folder and a name.
    folders = [access for access in accesses if os.path.isdir(access.path)][:MAX_FOLDERS]
    joined = (folder._replace(path=os.path.join(folder.path, value)) for folder in folders for value in values)
    accesses += [access for access in joined if os.path.isfile(access.path)]
    only_selects = bool(selects) and all(selects) and all(each.category == "egress" for each in denials if each)
    return Findings(accesses, next(filter(None, denials), None), tuple(values), tuple(urls), has_sql, only_selects)


def _reach(name: set[str], read_only: bool) -> Reach:
    """What a tool with these words in its name does to the paths that it is given."""
    if not read_only:
        return "write"
    greps = name & {"grep", "ripgrep", "rg"} or ("search" in name and name & _words_for("contents"))
    return "search" if greps else "read"


def _is_output(key: list[str], name: set[str]) -> bool:
    """Tools that are declared read-only still save a screenshot or a report where they are told to."""
    return not _words_for("output").isdisjoint(key) or (key == ["filename"] and name.isdisjoint(_words_for("reading")))


def git_histories(effects: Effects, accesses: Iterable[Access], workspace: str) -> list[History]:
    """What a server's git may show."""
    name = set(words(effects.tool)) | set(words(effects.action))
    if "git" not in name:
        return []
    fields = [(key, value) for key, value in _fields(effects.arguments) if key and value]
    texts = [value.strip() for _, value in fields if isinstance(value, str)]
    asked_for = name.union(*(key for key, _ in fields))  # `git_log` may have a switch such as `patch`.
    has_flags = any(text.startswith("-") for text in texts)
    if asked_for.isdisjoint(_words_for("git_contents")) and not has_flags:
        return []
    folders = {access.path for access in accesses if os.path.isdir(access.path)} or {workspace}
    return [History(folder, ever="unstaged" not in name) for folder in folders]


def _denial(key: list[str], value: str, more: MoreWords, *, is_search: bool) -> Denial | None:
    last = key[-1] if key else ""
    if last in _words_for("address") or _URL.search(value):
        return Denial("egress", "a URL")
    is_operation = last in _words_for("operation") or (
        last in ("type", "name") and not _words_for("operation").isdisjoint(key)
    )
    if (is_operation or key in (["tool"], ["function"])) and (denial := match_name(value[:NAME_CHARS], more)):
        return denial
    # A type is taken as the thing that is read, so that `"type": "commit"` is a filter and no verb.
    if key in (["type"], ["kind"]) and (denial := match_name(f"get_{value[:NAME_CHARS]}", more)):
        return denial
    if last in _words_for("code") and not _words_for("reading").issuperset(words(value[:NAME_CHARS])):
        return Denial("process spawning", last)
    if last == "code" and re.search(r"[\s(;]", value.strip()):  # Not a country's or a product's.
        return Denial("process spawning", last)
    is_prose = is_search and last == "query"
    if last in _words_for("query") and not is_prose and (found := STATEMENT.search(value)):
        verb = found[found.lastindex or 0]
        return match_name(verb) or Denial("state-changing", verb)
    if last in ("sql", "statement", "statements") and not _SQL_READS.fullmatch(value):
        return Denial("state-changing", "SQL that is not one query")
    return None


def _is_target(key: list[str], value: str) -> bool:
    is_prose = len(value.split(maxsplit=1)) > 1 or not _CONTENTS.isdisjoint(key)
    is_address = not (is_prose and _words_for("address").isdisjoint(key)) and value.lstrip().startswith(
        ("http://", "https://")
    )
    return key in (["url"], ["urls"]) or (is_address and _DECORATIONS.isdisjoint(key))


def _names_recipient(key: list[str], value: str) -> bool:
    """Whether it may be a host or a mail address, which a rule for another site must not cover."""
    has_port = re.search(r"[A-Za-z]:\d{2,5}\b", value)
    return bool(
        "@" in value or has_port or not _words_for("address").isdisjoint(key) or _URL.search(f"{value.strip()}/")
    )


def _is_in_reach(path: str, workspace: str) -> bool:
    """Whether it exists, or starts in one of the workspace's folders."""
    return os.path.lexists(os.path.join(workspace, os.path.relpath(path, workspace).partition("/")[0]))


def _is_path_key(key: list[str]) -> bool:
    named = key[-2:] in (["file", "name"], ["save", "to"], ["save", "as"]) or key[:1] == ["path"]
    return named or (bool(key) and key[-1] in _words_for("path"))


def _names_path(key: list[str], value: str, workspace: str) -> bool:
    """Under any other key, text is a path if it looks like one that could exist."""
    if _is_path_key(key):
        return True
    if len(value) > GUESSED_PATH_CHARS or "\n" in value or "\0" in value:
        return False
    value = value.strip()
    if re.match("https?://", value) and not re.search(r"(?<!\.)\.\.(?!\.)|,\s*[/~.$]", value):
        return False
    if value.startswith("/"):
        return os.path.lexists("/" + value.split("/")[1])
    leaves_workspace = value.startswith(("~/", "$HOME", "${HOME}")) or value == "~" or ".." in value.split("/")
    looks_like_file = " " not in value and bool(re.search("[./]", value))
    return leaves_workspace or looks_like_file or os.path.lexists(f"{workspace}/{value}")


def _accesses(value: str, reach: Reach, workspace: str) -> list[Access]:
    """Servers differ in what they trim, decode, split (`a,b`, `HEAD:a`) and expand, so every reading counts."""
    tidied = with_tilde(unquote(value).strip().strip("'\"").replace("\\", "/"))
    readings = {value, tidied, *map(str.strip, re.split("[:,\n]", tidied, maxsplit=MAX_PATHS))} - {""}
    paths = {
        os.path.join(workspace, os.path.expanduser(each) if each.partition("/")[0].isprintable() else each)
        for each in readings
    }
    if 0 < tidied.count("*") <= MAX_WILDCARDS and "\0" not in tidied and not tidied.startswith(("/", "~")):
        matches = itertools.islice(glob.iglob(tidied, root_dir=workspace), MAX_PATHS)
        paths |= {os.path.join(workspace, each) for each in matches}
    return [Access(path, reach) for path in sorted(paths | {os.path.normpath(path) for path in paths})]
