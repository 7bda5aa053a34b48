"""A tool's name as a model may write it."""

import re

from sluice.providers import lazy

MAX_WRITTEN_CHARS = 1000  # No name reaches further into a text.
_NAMESPACE = lazy.regex(r"^\W*(?:to=)?(?:functions?|tools?|mcp|default_api)[\W_]+", re.IGNORECASE)
# What a chat template leaves after the name: `<|channel|>commentary`, `[ARGS]`, `()`, or the call's number, `:0`.
_DEBRIS = lazy.regex(r"[<\[({\n].*|:\d+$", re.DOTALL)
_SPECIAL_TOKENS = lazy.regex(r"^(?:\s*(?:<[^<>]*>|\[[A-Z_]+\]))+")


def folded(name: str) -> str:
    """The same for every case, and with any separators."""
    return re.sub(r"[\W_]+", "", name.casefold())


def readings(written: str) -> list[str]:
    """The folded names that it may stand for, the most literal first."""
    written = written[:MAX_WRITTEN_CHARS]
    clean = _DEBRIS.sub("", _SPECIAL_TOKENS.sub("", written).strip())
    return [name for name in dict.fromkeys(map(folded, (written, clean, _NAMESPACE.sub("", clean)))) if name]
