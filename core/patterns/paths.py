"""Which files are protected, and where a path really leads."""

import os
import re
import stat
import sys
from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path

from sluice.core.decoding import text_of
from sluice.core.patterns.tables import load
from sluice.core.patterns.wildcards import Names, folded, translate
from sluice.providers import lazy

MCP_FILE = ".mcp.json"  # It often holds the keys of its servers.
GUESSED_PATH_CHARS = 1024  # Longer text is not taken for a path unless it is given as one.
KEY_FILE_BYTES = 16 * 1024
KEY_HEADER_BYTES = 512
JUDGED_BYTES = 2**20
REMEMBERED_NAMES = 8192
_PRIVATE_KEY = lazy.regex(
    rb'\s*(?:\{.*"private_key"\s*:\s*")?-----BEGIN [A-Z ]*PRIVATE KEY|PuTTY-User-Key-File', re.DOTALL
)
_EXPORT = lazy.regex(rb'# .*\n\n[0-9a-f]{12}, \d{4}-\d\d-\d\d \d\d:\d\d\n|\{\s*"sluice": ?\d+,\s*"conversation"')


class PathPatterns:
    """A list in the form of `[paths]` in patterns.toml."""

    def __init__(self, patterns: Sequence[str]) -> None:
        names = [pattern for pattern in patterns if "/" not in pattern and not pattern.startswith("!")]
        exceptions = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
        tails = [pattern.strip("/") for pattern in patterns if "/" in pattern]
        self.patterns = patterns
        self.first_names = [*names, *(tail.partition("/")[0] for tail in tails)]
        self._names, self._exceptions = Names(map(folded, names)), Names(map(folded, exceptions))
        self._tails = tails

    @cached_property
    def _tail(self) -> re.Pattern[str]:
        any_tail = "|".join(translate(folded(tail)) for tail in self._tails) or "(?!)"
        return re.compile(f"/(?:{any_tail})(?:/|\\Z)", re.DOTALL)

    def leads_into(self, folder: str) -> bool:
        """Whether a pattern, such as `.docker/config.json`, starts with the last names of the folder."""
        starts = (pattern[: slash.start()] for pattern in self.patterns for slash in re.finditer("/", pattern))
        return f"/{folded(os.path.normpath(folder))}".endswith(tuple(f"/{start}" for start in starts))

    def match(self, path: str) -> bool:
        path = folded(path)
        name = path.rpartition("/")[2]
        return (self._names.match(name) and not self._exceptions.match(name)) or bool(self._tail.search(path))


@cache
def built_in(kind: str) -> PathPatterns:
    return PathPatterns(load("patterns")["paths"][kind].split())


@cache
def _added(patterns: tuple[str, ...]) -> PathPatterns:
    """The user's own, where a bare name stands for a folder too."""
    tidied = [os.path.expanduser(pattern.strip()).removeprefix("./").removesuffix("**") for pattern in patterns]
    return PathPatterns([*tidied, *(f"{name}/" for name in tidied if name and "/" not in name and name[0] != "!")])


@cache
def may_be_protected(extra: tuple[str, ...]) -> Callable[[str], bool]:
    """A quick test for one name. A path with no such name is neither a credential nor configuration."""
    kinds = built_in("credentials"), built_in("configuration"), _added(extra)
    names = Names(folded(name) for kind in kinds for name in kind.first_names)
    return lru_cache(REMEMBERED_NAMES)(lambda name: names.match(folded(name)))


def real(path: Path | str) -> str:
    """With links and `..` resolved, whether or not the file exists."""
    return os.path.realpath(path)


def with_tilde(text: str) -> str:
    """With `~` for a leading `$HOME`."""
    return re.sub(r"\A\$\{?HOME\}?", "~", text)


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def named_as_credential(path: str, extra: Sequence[str] = ()) -> bool:
    return built_in("credentials").match(path) or (bool(extra) and _added(tuple(extra)).match(path))


def small_text(path: str) -> str | None:
    """The text of a regular file that is small enough to judge, and can be read."""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > JUDGED_BYTES:
            return None
        return text_of(Path(path).read_bytes())
    except OSError:
        return None


def _is_harmless_namesake(path: str, extra: Sequence[str]) -> bool:
    """Whether it has a name that ordinary files have too, such as auth.json, and holds no secret."""
    is_keynote = path.endswith(".key") and _start_of(path).startswith(b"PK\3\4")  # A talk is a zip file.
    if not (is_keynote or built_in("ambiguous").match(path)) or named_as_credential(
        f"{os.path.dirname(path)}/_", extra
    ):
        return False
    from sluice.core.secrets.sources import may_hold_secrets

    is_added = bool(extra) and _added(tuple(extra)).match(path)
    return not is_added and (is_keynote or ((text := small_text(path)) is not None and not may_hold_secrets(text)))


def is_credential_name(path: str, extra: Sequence[str] = ()) -> bool:
    """By this name, and by what the file holds if the name leaves it open."""
    return named_as_credential(path, extra) and not _is_harmless_namesake(path, extra)


def holds_private_key(path: str) -> bool:
    """A key file may have any name."""
    return bool(_PRIVATE_KEY.match(_start_of(path, KEY_FILE_BYTES)))


def _start_of(path: str, max_bytes: int = sys.maxsize) -> bytes:
    """Empty unless it is a regular file of at most that size."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or not 0 < status.st_size <= max_bytes:
            return b""
        with open(path, "rb", buffering=0) as file:
            return file.read(KEY_HEADER_BYTES)
    except OSError:
        return b""


def is_export(path: str) -> bool:
    """Whether it is a conversation that Sluice exported, which may hold what only a local model has seen."""
    return path.lower().endswith((".md", ".json", ".txt")) and bool(_EXPORT.match(_start_of(path)))


def is_credential(path: Path | str, extra: Sequence[str] = ()) -> bool:
    """By the name that it is given, the name that it resolves to, or its first bytes.

    `extra` is `settings.policy.credentials`.
    """
    target = real(path)
    names = {os.path.abspath(path), target}
    return any(is_credential_name(name, extra) for name in names) or holds_private_key(target)


def is_git_config(path: str) -> bool:
    return "/.git/" in path and built_in("configuration").match(path)


def loadable(path: Path, tree: Path, extra: Sequence[str] = ()) -> bool:
    """Whether a file may be loaded unasked: a regular file that resolves inside `tree` and is no credential."""
    target = real(path)
    is_inside = os.path.isfile(target) and within(target, real(tree))
    return is_inside and not is_git_config(target) and not is_credential(path, extra)
