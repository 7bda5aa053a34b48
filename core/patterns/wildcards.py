"""The wildcards that the tables share with the user's rules."""

import re
import unicodedata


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
