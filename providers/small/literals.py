"""JSON as models write it, turned into the real thing."""

import json
import re

from sluice.providers import lazy

_TOKEN = lazy.regex(
    r"""\s*(?:(?P<string>"[^"\\]*(?:\\.[^"\\]*)*"|'[^'\\]*(?:\\.[^'\\]*)*')"""
    r"|(?P<number>-?\d[\w.+-]*)|(?P<word>[^\W\d]\w*)|(?P<mark>[][{}(),:=]))",
    re.DOTALL,
)
_ESCAPE = lazy.regex(r'\\u[0-9a-fA-F]{4}|\\.|["\x00-\x1f]', re.DOTALL)
_WORDS = {"true": "true", "false": "false", "null": "null", "none": "null"}
_MARKS = {"(": "{", ")": "}", "=": ": ", ":": ": ", ",": ", "}


def _escaped(match: re.Match[str]) -> str:
    text = match[0]
    if text == "\\'":
        return "'"
    is_valid = len(text) > 2 or (len(text) == 2 and text[1] in '"\\/bfnrt')
    return text if is_valid else json.dumps(text, ensure_ascii=False)[1:-1]  # The `\d` of a regex keeps its backslash.


def read_json(text: str, at: int = 0) -> tuple[str, int] | None:
    """The value that starts at `at`, as strict JSON, and where it ends. None if there is no whole value.

    It takes single quotes, bare keys, Python's constants, a comma too many, real line breaks and unknown escapes in
    strings, and `(key=value)` for an object. Numbers keep their digits.
    """
    pieces: list[str] = []
    depth = 0
    while token := _TOKEN.match(text, at):
        at = token.end()
        if string := token["string"]:
            piece = f'"{_ESCAPE.sub(_escaped, string[1:-1])}"'
        elif word := token["word"]:
            is_key = depth and (after := _TOKEN.match(text, at)) and after["mark"] in (":", "=")
            piece = f'"{word}"' if is_key else _WORDS.get(word.lower(), "?")
        else:
            piece = token["number"] or _MARKS.get(token["mark"], token["mark"])
        if piece in ("}", "]") and pieces[-1:] == [", "]:
            pieces.pop()
        pieces.append(piece)
        depth += (piece in ("{", "[")) - (piece in ("}", "]"))
        if depth <= 0 or piece == "?":
            break
    try:
        json.loads(strict := "".join(pieces))
    except (ValueError, RecursionError):
        return None
    return strict, at
