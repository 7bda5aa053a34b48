"""What a value looks like: random, a stand-in for a secret, or plain words."""

import re

from sluice.providers import lazy

Span = tuple[int, int]

MIN_GENERATED_CHARS = 12
JUDGED_CHARS = 128  # The start of a longer value speaks for all of it.
_PIECE = lazy.regex(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_DIGITS_WITHIN = lazy.regex(r"(?<=[A-Za-z])\d+(?=[A-Za-z])")
_HEX = lazy.regex(r"(?:0x)?(?=.*\d)(?=.*[a-f])[\da-f-]+", re.IGNORECASE)
_ENCODED = lazy.regex(r"[\w+/=.~%:|-]+", re.ASCII)
_UNSPEAKABLE = lazy.regex(r"[^aeiouy]{5}|\A[^aeiouy]+\Z", re.IGNORECASE)
_JUMBLED = lazy.regex(r"\A(?=[^\s/:]{6,}\Z).*(?:[!#^*]|\d[A-Za-z]+\d)")
_REFERENCE = lazy.regex(r"[$%#]?[{(]+[\w.]+(?:[:?-].*|[})]*s?)|[$%][A-Z_\d]+%?|\$[a-z_]+")  # And nothing else.
_STAND_IN = lazy.regex(
    r"""
    \$[{(] | \{\{ | \#\{ | %[({] | <% | \$[A-Z_][A-Z_\d]*\Z | \$[a-z_]+\Z | %\w+%\Z | %[sdrv]\Z | \{[\w.\[\]!:]*\}
    | \A<.*>\Z | \A\[.*\]\Z | \.\.\. | \*\*\* | \A\W*\Z
    | (?i: xxxx | redacted | example | placeholder | (?<![a-z])your | [_ -]here\Z | \A(?:todo|dummy|fake)(?![a-z]) )
    """,
    re.VERBOSE,
)


def is_stand_in(value: str) -> bool:
    """Whether it only marks the place of a secret, as `${TOKEN}`, `<password>` and `your-key-here` do."""
    found = _STAND_IN.search(value[:JUDGED_CHARS])
    if not found or not found[0].startswith(("$", "%", "{", "#{", "<%")) or _REFERENCE.fullmatch(value):
        return bool(found)
    has_odd_signs = " " not in value and not value.endswith("%>") and len(set(value) & set("!#^*&|<>;~")) > 1
    return not (has_odd_signs or is_generated(value) or _JUMBLED.search(value, 0, found.start()))


def is_generated(value: str) -> bool:
    """Whether it is random but for its punctuation, in which `$(`, `%s` or a leading `*` may come by chance."""
    letters = re.sub(r"[\W_]", "", value[:JUDGED_CHARS])
    return len(letters) >= MIN_GENERATED_CHARS and " " not in value and "/" not in value and is_random(letters)


def is_random(value: str) -> bool:
    """Whether it reads as generated. Names are made of words, while random text changes its kind of character often."""
    value = value[:JUDGED_CHARS]
    if not _ENCODED.fullmatch(value) or len(set(value)) < min(8, len(value) // 2):
        return False
    if _HEX.fullmatch(value):
        return True
    pieces = _PIECE.findall(value)
    size = sum(map(len, pieces))
    in_words = sum(len(piece) for piece in pieces if is_word(piece))
    if in_words * 3 > size * 2 or value.isdecimal():
        return False
    is_choppy = len(pieces) > 3 and len(value) * 0.8 < size < 3 * len(pieces)
    is_one_jumble = in_words * 3 < size and max(map(len, pieces), default=0) > 9
    return is_choppy or is_one_jumble or len(_DIGITS_WITHIN.findall(value)) > 1


def is_word(piece: str) -> bool:
    return len(piece) > 2 and piece.isalpha() and not _UNSPEAKABLE.search(piece)
