"""File name patterns: `*`, `?`, `[a-z]`, `{a,b}` and `**`. One without a slash matches at any depth."""

import re
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from unicodedata import normalize

from sluice.core.errors import ToolError
from sluice.providers import lazy

MAX_ALTERNATIVES = 256
_WILD = lazy.regex(r"[*?\[{]")
_BRACES = lazy.regex(r"\{([^{}]*,[^{}]*)\}")


def has_wildcard(text: str) -> bool:
    return bool(_WILD.search(text))


class Glob:
    def __init__(self, pattern: str) -> None:
        parts = PurePosixPath(pattern + "**" if pattern.endswith("/") else pattern).parts or ("**",)
        fixed = next((index for index, part in enumerate(parts) if _WILD.search(part)), len(parts) - 1)
        self.root = PurePosixPath(*parts[:fixed])  # The folder that holds every match.
        below = "/".join(parts[fixed:]) if "/" in pattern else f"**/{parts[0]}"
        below = re.sub(r"(?<![^/])\*\*(?=[^/*])", "**/*", below)  # `**.py` is meant as `**/*.py`.
        self._alternatives = [alternative.split("/") for alternative in _expand(normalize("NFC", below))]

    def matches(self, path: str) -> bool:
        """`path` is relative to the root."""
        # A Mac may store accents apart from their letters.
        spellings = [spelling.split("/") for spelling in {path, normalize("NFC", path)}]
        return any(
            _fits(names[-1], parts[-1]) and _walk(names, parts) for parts in self._alternatives for names in spellings
        )


def _expand(pattern: str) -> list[str]:
    done, pending = [], [pattern]
    while pending:
        text = pending.pop()
        if group := _BRACES.search(text):
            pending += (text[: group.start()] + choice + text[group.end() :] for choice in group[1].split(","))
        else:
            done.append(text)
        if len(done) + len(pending) > MAX_ALTERNATIVES:
            raise ToolError(f"The pattern has more than {MAX_ALTERNATIVES} alternatives.")
    return done


def _fits(name: str, part: str) -> bool:
    return name == part or fnmatchcase(name, part)  # Folders such as `[id]` are real.


def _walk(names: list[str], parts: list[str]) -> bool:
    reached = {0}  # How many names the parts so far can have used up.
    for part in parts:
        if part == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and _fits(names[at], part)}
        if not reached:
            return False
    return len(names) in reached
