"""Whether a rule applies to a part of a call.

An allow rule is read narrowly, and an ask or block rule broadly, so that a doubt about either ends in asking.
"""

import contextlib
import os
import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache
from urllib.parse import unquote, urlsplit

from sluice.core.gate.parts import Part
from sluice.core.gate.path_rules import allowed_paths
from sluice.core.gate.rules import EDITS, FILE_TOOLS, READ_TOOLS, READS, WRITE_TOOLS, Rule
from sluice.core.gate.shell.flags import known_name
from sluice.core.gate.shell.special_arguments import IRREGULAR
from sluice.core.patterns.wildcards import escape, folded, has_wildcard, translate
from sluice.providers import lazy

SELECTS = "select *"  # As the pattern of a connection's tool, it stands for any query that only reads.
_IN_WORD = "[^\0]*"  # A command's words are joined by NUL.
_MAIL_ADDRESS = lazy.regex(r"(?<![\w.+-])[\w.+-]++@\w[\w-]*(?:\.[\w-]+)+")
_LINK = lazy.regex(r"https?://\S*[\w/]")  # Without the punctuation after it.
_SITE = lazy.regex(r"[^/]*[.:]|[^/*]*(?:/|\Z)|\*\Z")  # A wildcard in a bare word is not meant for hosts.
_SHORT_FLAGS = lazy.regex("-[A-Za-z]+")
_PARENT_FOLDER = r"(?<![^/\0])\.\.(?![^/\0])"  # `..` as a whole name in a path.


@lru_cache(4096)
def _regex(pattern: str, star: str = ".*") -> re.Pattern[str]:
    return re.compile(translate(pattern, star), re.DOTALL)


def _names_tool(rule: Rule, *names: str) -> bool:
    return any(name and _regex(rule.tool).fullmatch(name.lower()) for name in names)


def binds(rule: Rule, part: Part) -> bool:
    """For an ask or block rule, apart from the paths that it binds as a `PathRule`."""
    # Other programs put `mcp__` before a server's name, and a dot in that name is none in a tool's.
    spellings = [rule.tool, rule.tool.removeprefix("mcp__").replace(".", "_")]
    if rule.tool.startswith("mcp__") and "__" not in spellings[1]:  # The whole server.
        spellings.append(f"{spellings[1]}__*")
    if not any(_regex(each).fullmatch(name.lower()) for each in spellings for name in (part.tool, part.action) if name):
        return False
    if not rule.pattern:
        return True
    if part.is_shell:
        words = rule.words or tuple(rule.pattern.split())
        whole = _regex(" ".join(words)).fullmatch
        words = (*words[:-1], words[-1].removesuffix(":*"))  # Claude Code's way to say that anything may follow.
        return any(whole(" ".join(reading)) or _may_run(words, reading) for reading in part.readings)
    values = (text for reading in part.readings for text in reading if _names_site(rule, part))
    given = (link[0] for link in map(_LINK.match, values) if link)
    if any(_matches_url(rule.pattern, url, broadly=True) for url in (*part.urls, *given)):
        return True
    if part.kind == "url":
        return False
    texts = [part.subject, *part.subject.split()[:1], *(word for reading in part.readings for word in reading)]
    return any(_regex(folded(rule.pattern)).fullmatch(folded(text)) for text in texts)


def _may_run(pattern: Sequence[str], words: Sequence[str]) -> bool:
    """The words start with the pattern's, whatever folder the program is in and whatever flags come between."""
    if not words or not _regex(folded(os.path.basename(pattern[0]))).fullmatch(folded(os.path.basename(words[0]))):
        return False
    places = {1}  # Where among the words the next one of the pattern may stand.
    letters = {letter for word in words if _SHORT_FLAGS.fullmatch(word) for letter in word}
    for wanted in pattern[1:]:
        if _SHORT_FLAGS.fullmatch(wanted) and letters.issuperset(wanted):  # -rf is also -fr, and -r -f.
            continue
        if wanted == "*":
            places = set(range(min(places), len(words) + 1))
        elif not (places := _places_after(wanted, words, places)):
            return False
    return True


def _places_after(wanted: str, words: Sequence[str], places: set[int]) -> set[int]:
    """A flag may come anywhere after one of the places. Before any other word, only flags and their values may."""
    found, in_reach = set(), False
    for index in range(min(places), len(words)):
        if index in places:
            in_reach = True
        if in_reach and _regex(wanted).fullmatch(words[index]):
            found.add(index + 1)
        may_be_skipped = wanted.startswith("-") or words[index].startswith("-") or words[index - 1].startswith("-")
        if not may_be_skipped:
            in_reach = False
    return found


def covering(rules: Sequence[Rule], part: Part, workspace: str) -> Rule | None:
    """The allow rule that covers the part. If it takes several to cover its paths or addresses, the first of them."""
    named = [rule for rule in rules if _is_for(rule, part)]
    if whole := next((rule for rule in named if _covers_whole(rule, part)), None):
        return whole
    on_paths = [rule for rule in named if _allows_paths_of(rule, part)]
    if not (part.touches or part.urls):
        return next((rule for rule in on_paths if rule.tool == READS or part.kind == "redirect"), None)
    found = [
        next((rule for rule in on_paths if allowed_paths(rule.path, workspace).fullmatch(touch.real)), None)
        for touch in part.paths_to_allow
    ]
    on_sites = [rule for rule in named if _names_site(rule, part)]
    found += (
        next((rule for rule in on_sites if _matches_url(rule.pattern, url, broadly=False)), None) for url in part.urls
    )
    return found[0] if all(found) else None


def _names_site(rule: Rule, part: Part) -> bool:
    """A connection's rule may as well be about a channel or a folder."""
    return rule.tool not in (READS, EDITS) and (part.kind == "url" or bool(_SITE.match(rule.pattern)))


def _allows_paths_of(rule: Rule, part: Part) -> bool:
    if rule.tool in (READS, EDITS):
        return True
    if part.kind == "redirect":
        return rule.redirection == (">" if part.not_read_only_reason else "<")
    # A rule for mail addresses passes for one on paths, which would overlook the address in "Name <address>".
    texts = (text for reading in part.readings for text in reading if "@" in rule.pattern)
    addresses = (address for text in texts for address in _MAIL_ADDRESS.findall(text))
    return part.kind == "tool" and all(map(_regex(rule.pattern).fullmatch, addresses))


def _is_for(rule: Rule, part: Part) -> bool:
    if rule.tool == READS:
        return (part.is_shell or part.tool in READ_TOOLS) and not (
            part.not_read_only_reason or part.denial or part.needs_sandbox
        )
    if rule.tool == EDITS:
        return part.tool in WRITE_TOOLS
    # An action inside a multi-execute tool also goes by its own name, unless that is the name of one of our tools.
    by_action = part.is_inner and rule.tool not in FILE_TOOLS and _names_tool(rule, part.action)
    return by_action or _names_tool(rule, part.tool)


def _covers_whole(rule: Rule, part: Part) -> bool:
    if part.discard and not any(escape(part.discard.word) in (word, *word.split()) for word in rule.words):
        return False
    if not rule.pattern:
        return True
    if part.kind == "command":
        return bool(rule.words) and not rule.redirection and _covers_command(rule.words, part)
    if part.action and rule.pattern.lower() == SELECTS:
        return part.only_selects
    if part.kind != "tool" or part.touches or part.urls or rule.tool in (READS, EDITS):
        return False
    if part.subject.startswith(("http://", "https://")):
        return _matches_url(rule.pattern, part.subject.split()[0], broadly=False)
    return any(_regex(rule.pattern).fullmatch(text) for text in (part.subject, *part.subject.split()[:1]))


def _covers_command(pattern: tuple[str, ...], part: Part) -> bool:
    spelled_out = (*part.unknown_words, *(part.grave_words if pattern != ("*",) else ()))
    if not all(escape(word) in pattern for word in spelled_out) or (part.has_document and pattern[-1] != "*"):
        return False
    # `find *` is made on a card for a find that reads the workspace. It is not for one that deletes or looks elsewhere.
    program = part.program if part.plain_words in ((), part.words) else _known_program(part.plain_words)
    if (part.not_read_only_reason or part.outside) and program and pattern == (*program, "*"):
        return False
    return any(_command_regex(pattern).fullmatch("\0".join(words)) for words in (part.words, part.plain_words) if words)


@lru_cache(4096)
def _command_regex(pattern: tuple[str, ...]) -> re.Pattern[str]:
    expression = ""
    for index, word in enumerate(pattern):
        gap = "\0" if index else ""
        if word == "*":
            expression += f"(?:{gap}.*)?"
        elif "/" in word and has_wildcard(word):  # A path stays one word, and in its folder.
            expression += f"{gap}(?!{_IN_WORD}{_PARENT_FOLDER}){translate(word.replace('**', '*'), _IN_WORD)}"
        else:
            expression += gap + translate(word, ".*" if index == len(pattern) - 1 else _IN_WORD)
    return re.compile(expression, re.DOTALL)


def _known_program(words: tuple[str, ...]) -> tuple[str, ...]:
    """Its name among the programs that have a read-only use. All of git is not one."""
    name = words[:1] if words[0] in IRREGULAR else known_name(words)
    return () if name == ("git",) else name


def _matches_url(pattern: str, url: str, *, broadly: bool) -> bool:
    """A wildcard in the host stays in the host. A pattern with no path takes in the whole site."""
    scheme, _, rest = pattern.partition("://") if "://" in pattern else ("*", "", pattern)
    host, slash, path = rest.removeprefix("domain:").partition("/")
    path = "*".join(unquote(piece).replace("*", "\0") for piece in path.split("*"))  # An escaped star is no wildcard.
    try:
        parts = urlsplit(url)
        named = (parts.hostname or "").rstrip(".")
        hosts = [f"{named}:{parts.port}"] if parts.port else []
    except ValueError:
        return broadly
    if not broadly and (re.search(r"[@\\]", parts.netloc) or not _regex(scheme.lower()).fullmatch(parts.scheme)):
        return False
    if not hosts:
        hosts.append(f"{named}:{443 if parts.scheme == 'https' else 80}")
    if broadly or not parts.port:
        hosts.append(named)
    with contextlib.suppress(UnicodeError):  # The address has it in that form.
        host = host.encode("idna").decode()
    if not any(_regex(host.lower().replace("[", "").replace("]", "")).fullmatch(each) for each in hosts):
        return False
    target = posixpath.normpath("/" + unquote(parts.path).lstrip("/"))[1:]
    targets = (target, f"{target}/", f"{target}?{unquote(parts.query)}")
    return not slash or not path or any(_regex(path).fullmatch(each.replace("*", "\0")) for each in targets)
