"""Outside text, made safe to put on a terminal and short enough to fit."""

import re
import string
import unicodedata
from collections.abc import Iterable, Sequence

from sluice.providers import lazy
from sluice.providers.secrets import known, redact

HARMLESS_CHARS = 8  # So much of a key's start gives nothing away, and is often plain text.
MAX_COLOURED_LINES, MAX_COLOURED_CHARS = 21, 32_000
MAX_WORD_CHARS = 150
_WORD_CHARS = string.ascii_letters + string.digits + "_-+/=.~"
_SEQUENCE = lazy.regex(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
# Control characters but tab and newline, Unicode's own line breaks, bidirectional overrides, lone surrogates.
_UNSAFE = lazy.regex("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOUR = lazy.regex(r"(\x1b\[[\d;]{0,60}m)")
_NOT_PLAIN = lazy.regex(r"[^\n\x20-\x7e]")
# Letters, symbols and marks that Unicode counts as printable and that draw nothing.
_BLANK = lazy.regex(r"FILLER|VARIATION SELECTOR|GRAPHEME JOINER|PATTERN BLANK|VOWEL INHERENT")


def printable(text: str) -> str:
    """Without escape sequences and control characters. Tabs and newlines stay."""
    return _UNSAFE.sub("", _SEQUENCE.sub("", text))


def coloured_end(raw: str, text: str) -> str:
    """The last lines of a program's raw output with their colours, if it has any. `text` is the output as it is kept.

    Nothing is returned if those lines are not in `text`, so that what was cut from it cannot come back this way.
    """
    if not _COLOUR.search(raw := raw[-MAX_COLOURED_CHARS:].replace("\r\n", "\n").replace("\r", "\n")):
        return ""
    end = "\n".join(raw.rstrip().split("\n")[-MAX_COLOURED_LINES:])
    parts = _COLOUR.split(end)
    parts[::2] = map(printable, parts[::2])
    return "".join(parts) if "".join(parts[::2]).strip() in text else ""


def revealed(text: str) -> str:
    """With every invisible character but the newline spelled out, for text that is to be approved."""

    def spell(match: re.Match[str]) -> str:
        char = match[0]
        if char.isprintable() and not _BLANK.search(unicodedata.name(char, "")):
            return char
        return {"\t": "⇥", "\r": "‹CR›", "\x1b": "‹ESC›"}.get(char, f"‹U+{ord(char):04X}›")

    return _NOT_PLAIN.sub(spell, text)


def unfinished_key(text: str) -> int:
    """The length of what may be the first part of a key, at the end of the text."""
    starts = (key[:length] for key in known() for length in range(HARMLESS_CHARS + 1, len(key)))
    return max((len(start) for start in starts if text.endswith(start)), default=0)


def whole_words(text: str, limit: int) -> str:
    """Its start, without a word that the limit cuts in two, as half a secret could not be recognised."""
    if len(text) <= limit:
        return text
    start = text[: limit - unfinished_key(text[:limit])]
    shorter = start[: start.rfind(" ") + 1], start.rstrip(_WORD_CHARS)
    return next((each for each in shorter if len(start) - len(each) <= MAX_WORD_CHARS), start)


def brief_command(command: str, limit: int = 60) -> str:
    """For a model. A secret that the user typed in it is hidden only on its way out."""
    return one_line(whole_words(command, limit)) + (" …" if len(command) > limit else "")


def one_line(text: str, limit: int = 80) -> str:
    """Keys go first, as one that was cut in two could no longer be recognised."""
    line = " ".join(printable(redact(text.lstrip()[: limit * 8 + 512])).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def left_out_notice(names: Iterable[str]) -> str:
    """What a search says of the protected files that it passed over."""
    return f"[Protected, and so left out: {some(found, 10)}]" if (found := sorted(names)) else ""


def some(names: Sequence[str], limit: int = 3) -> str:
    """The first few, and how many more there are."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(one_line(name) for name in names[:limit]) + more
