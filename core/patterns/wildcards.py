"""The wildcards that the tables share with the user's rules."""

import re
import unicodedata
from collections.abc import Iterable

from sluice.providers import lazy


def folded(text: str) -> str:
    """Some file systems tell neither letter case nor Unicode's forms apart."""
    if text.isascii():
        return text.lower()
    visible = "".join(char for char in text if unicodedata.category(char) != "Cf")  # HFS+ ignores these.
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", visible).casefold())


def has_wildcard(pattern: str) -> bool:
    return "*" in pattern.replace("\\*", "")


def escape(text: str) -> str:
    """The pattern that matches this text and no other."""
    return re.sub(r"\*|\\(?=[\\*]|\Z)", r"\\\g<0>", text)


def translate(pattern: str, star: str = "[^/]*") -> str:
    """As a regular expression. `*` is `star`, `**` also crosses folders, and a backslash makes either plain."""

    def piece(found: re.Match[str]) -> str:
        token = found[0]
        if token.startswith("**"):
            return "(?:.*/)?" if token.endswith("/") else ".*"
        return star if token == "*" else re.escape(token[-1])

    return re.sub(r"\\[\\*]|\*\*+/?|.", piece, pattern, flags=re.DOTALL)


class Names:
    """Patterns for one name. Most need no regular expression, which is slow both to compile and to match."""

    def __init__(self, patterns: Iterable[str]) -> None:
        whole, starts, ends, others = set(), [], [], []
        for pattern in patterns:
            start, star, end = pattern.partition("*")
            if "\\" in pattern or "*" in end or (start and end):
                others.append(translate(pattern))
            elif not star:
                whole.add(pattern)
            elif start:
                starts.append(start)
            else:
                ends.append(end)
        self._whole, self._starts, self._ends = whole, tuple(starts), tuple(ends)
        self._others = lazy.regex("|".join(others) or "(?!)", re.DOTALL)

    def match(self, name: str) -> bool:
        is_simple_match = name in self._whole or name.startswith(self._starts) or name.endswith(self._ends)
        return is_simple_match or bool(self._others.fullmatch(name))
