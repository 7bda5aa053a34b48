"""Which of a connection's three scopes a tool, or one call of it, needs."""

import re
from collections.abc import Iterator

from sluice.core.patterns.deny import MoreWords, match_name, words
from sluice.core.settings import Scope
from sluice.core.text import one_line
from sluice.core.tools.schemas import as_text
from sluice.providers import lazy

_READS = lazy.regex(r"\b(get|list|read|search|find|show|view|describe|retrieve|fetch|query|inspect|count|check)\b")
_ADMIN = lazy.regex(
    r"\b(delete|del|remove|rm|rmdir|destroy|erase|purge|wipe|truncate|expunge|trash|share|unshare|revoke|grant"
    r"|uninstall|undeploy|deprovision|teardown|tear down|shred|nuke|terminate (\w+ )?(instance|cluster|workspace)s?"
    r"|prune|flush ?(all|db)|make (\w+ )?public"
    r"|clear (all|calendar|collection|data|database|graph|memory|memories|table)"
    r"|drop (\w+ )?(table|database|db|collection|index|schema|view|column|user|role|bucket)s?"
    r"|(add|create|set|update|change|modify|manage|edit|patch|insert|invite|transfer) (\w+ ){0,3}"
    r"(permissions?|access|acl|sharing|shared link|collaborators?|ownership))\b"
)
_CHANGES = lazy.regex(r"\b(update|edit|modify|patch|set|manage|write|move|mark)\b")
_ALSO_NOUNS = "trash", "share", "grant"
_OPERATION_KEYS = frozenset(("action", "method", "operation", "op", "verb"))
_COMMAND_KEYS = frozenset(("command", "cmd", "subcommand", "args", "argv"))
COMMAND_WORDS = 2  # A program and its subcommand. What follows is their data.
_QUOTERS = ["echo"], ["grep"], ["rg"], ["man"], ["cat"], ["ls"], ["which"]  # Their second word is data too.
_TOOL_KEYS = "tool", "tool name", "tool slug"  # Of a gateway to other tools.
_ADMIN_FLAG = lazy.regex(
    r"(is |in |permanently )?(deleted?|trash(ed)?|archived|purge|revoked?)( permanently)?|allow deleting.*|.* can share"
)
_DELETION = lazy.regex(r"delete (?!(\w+ )*(text|content|bullets)\b).+")  # Deleting text is editing it.
_PLACE_KEY = lazy.regex(r"(?!remove|source|from).*\b(label|folder|mailbox|destination)s?\b.*")
_BINS = "trash", "bin", "deleteditems", "gmailtrash"
MAX_DEPTH = 8
KEY_CHARS = 100
OPERATION_CHARS = 60  # A longer value is content, not the name of an operation.


def administers(name: str, declared_read_only: bool = False) -> bool:
    """Whether a clause of the name deletes, trashes, shares or revokes. `list_trash` does not; `list_delete` may."""
    for clause in re.split(r"\b(?:and|or|then)\b", " ".join(words(name))):
        for verb in _ADMIN.finditer(clause):
            is_read = _READS.search(clause, 0, verb.start()) or clause.split()[-1] in ("get", "list", "read")
            if not (is_read and (declared_read_only or verb[0] in _ALSO_NOUNS)):
                return True
    return False


def classify(name: str, declared_read_only: bool, more_words: MoreWords) -> Scope:
    """By the server's own name for the tool. `destructiveHint` is no guide: it defaults to true, and covers edits."""
    if administers(name, declared_read_only):
        return "admin"
    return "read" if declared_read_only and not match_name(name, more_words) else "write"


def _fields(value: object, depth: int = 0) -> Iterator[tuple[str, object]]:
    if depth == MAX_DEPTH:
        return
    if isinstance(value, dict):
        yield from value.items()
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from _fields(inner, depth + 1)


def _is_admin_command(line: str) -> bool:
    """As in `delete`, `kubectl delete pod` and `cd x && rm y`."""
    commands = (re.findall(r"(?<!\S)[A-Za-z][\w-]*(?!\S)", each) for each in re.split(r"[;&|\n]", line))
    return any(administers(" ".join(command[:COMMAND_WORDS])) for command in commands if command[:1] not in _QUOTERS)


def _asks_for_admin(key: str, value: object) -> bool:
    if value is True and _ADMIN_FLAG.fullmatch(key):
        return True
    if _DELETION.fullmatch(key):  # As in `delete_rows=[5]`, or `{"deleteObject": {…}}` in a batch.
        return bool(value)
    values = value if isinstance(value, list) else [value]
    texts = [each for each in values if isinstance(each, str) and len(each) < OPERATION_CHARS]
    if key.rpartition(" ")[2] in _COMMAND_KEYS:
        return _is_admin_command(" ".join(each for each in values if isinstance(each, str)))
    if key.rpartition(" ")[2] in _OPERATION_KEYS or key in _TOOL_KEYS:
        return any(map(administers, texts))
    if key == "type":
        return any(_DELETION.fullmatch(" ".join(words(text))) for text in texts)
    return bool(_PLACE_KEY.fullmatch(key)) and any("".join(words(text)) in _BINS for text in texts)


def admin_operation(name: str, arguments: object) -> str:
    """The argument, if any, by which a tool of many uses is asked to delete, trash, share or revoke."""
    for key, value in _fields(arguments):
        if _asks_for_admin(" ".join(words(key[:KEY_CHARS])), value) and not (value is True and _is_filter(name, key)):
            return one_line(f"{key}={as_text(value)}")
    return ""


def _is_filter(name: str, key: str) -> bool:
    """To a tool that queries, `in_trash=true` says where to look."""
    looks = not {"query", "search", "list"}.isdisjoint(words(name)[:3]) and not _CHANGES.search(" ".join(words(name)))
    return looks and words(key)[-1] in ("deleted", "trash", "trashed", "archived")


def scope_is_off(what: str, server: str, scope: Scope) -> str:
    """The refusal, with the way to lift it."""
    return (
        f"{what} needs the {scope} scope, which is off. The model cannot change that: "
        f"only the user can, in Connections → {server} → {scope} (/connections) or config.toml."
    )
