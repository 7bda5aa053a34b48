"""The filter: it puts a placeholder for each secret in a text, and can put the values back."""

import hashlib
import json
import re
import threading
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, takewhile
from operator import eq
from urllib.parse import quote

from sluice.core.secrets.assignments import assigned_secrets
from sluice.core.secrets.shapes import passwords_in_context, private_keys, tokens
from sluice.core.secrets.values import Span
from sluice.providers import lazy
from sluice.providers import secrets as own_keys

DIGEST_BYTES = 5
# Models sometimes drop the brackets.
PLACEHOLDER = lazy.regex(
    rf"\[redacted:([0-9a-f]{{{2 * DIGEST_BYTES}}})\]|\bredacted:([0-9a-f]{{{2 * DIGEST_BYTES}}})\b"
)
MAX_REMEMBERED = 50_000
SHORT_CHARS = 2**20
MIN_KNOWN_CHARS = 6
TEST_PASSWORD_CHARS = 15  # A longer one is taken to be real.
MIN_PART_CHARS = 6  # Less of a value gives little away.
FEW_VALUES = 200  # Up to so many, a search for each is quicker than one pass over the words.
_WORD = lazy.regex(r"[^\W_]+")
_LINE_NUMBER = lazy.regex(r"\A\d+\t")
_COLOUR = lazy.regex(r"\x1b\[[\d;:]*[mK]")
_TWO_WORDS = lazy.regex("[a-z]{2,10}[_-][a-z]{2,10}")
WORD_CHARS = 12  # A known value that is shorter than this counts only as a whole word.


def find_secrets(text: str) -> Iterator[Span]:
    """Where the text shows a secret, by its shape or its name. The spans come in no order, and may overlap."""
    if "\x1b[" in text:
        yield from _among_colours(text)
    data = text.encode("ascii", "replace")
    yield from tokens(text, data)
    yield from private_keys(text, data)
    yield from passwords_in_context(text)
    yield from assigned_secrets(text, data)


def _among_colours(text: str) -> Iterator[Span]:
    """In a log, colour codes stand between a name and its value."""
    pieces, codes = _COLOUR.split(text), _COLOUR.findall(text)
    ends, skipped = list(accumulate(map(len, pieces))), [0, *accumulate(map(len, codes))]
    for start, end in find_secrets("".join(pieces).replace("\x1b", "?")):
        yield start + skipped[bisect_right(ends, start)], end + skipped[bisect_left(ends, end)]


def _with_repeats(text: str) -> tuple[Span, ...]:
    """Also where a value that one line shows to be a secret stands again, without its name."""
    found = merged(find_secrets(text))
    values = {value for start, end in found if not _is_ordinary(value := text[start:end])}
    return *found, *(_occurrences if len(values) <= FEW_VALUES else _occurrences_by_word)(text, values)


@lru_cache(8)  # A file is looked through again for each page or match that is shown of it.
def _found_in_short(text: str) -> tuple[Span, ...]:
    return _with_repeats(text)


def secrets_in(text: str) -> set[str]:
    return {text[start:end] for start, end in merged(find_secrets(text))}


def merged(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _occurrences(text: str, values: Iterable[str]) -> Iterator[Span]:
    for value in values:
        end = 0
        while (start := text.find(value, end)) >= 0:
            end = start + len(value)
            if len(value) >= WORD_CHARS or not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
                yield start, end


def _occurrences_by_word(text: str, values: Iterable[str]) -> Iterator[Span]:
    """One pass for all, which looks for each value's longest word. It misses one that is run together with another."""
    by_word = defaultdict(list)
    for value in values:
        if word := max(_WORD.findall(value), key=len, default=""):
            by_word[word].append((value, value.index(word)))
    for found in _WORD.finditer(text):
        for value, offset in by_word.get(found[0], ())[:FEW_VALUES]:
            if text.startswith(value, start := found.start() - offset) and start >= 0:
                yield start, start + len(value)


def parts_of(values: Iterable[str], text: str) -> Iterator[Span]:
    """Where the values are, and where a text that was cut from a longer one starts or stops within one of them."""
    ordered = sorted(value for value in values if not _is_ordinary(value))
    yield from _occurrences(text, ordered)
    longest = max(map(len, ordered), default=0)
    for beginning in {value[:MIN_PART_CHARS] for value in ordered}:  # Thousands of tokens may begin alike.
        start = -1
        while (start := text.find(beginning, start + 1)) >= 0:
            at = bisect_left(ordered, rest := text[start : start + longest])
            nearest = ordered[max(at - 1, 0) : at + 1]
            end = start + max(sum(takewhile(bool, map(eq, value, rest))) for value in nearest)
            if text.startswith("\n[", end) or end == len(text):  # A notice says where to read on.
                yield start, end
    for value in ordered:
        first = _LINE_NUMBER.sub("", text[: len(value) + 16], 1)
        start = min(len(text), len(value) + 16) - len(first)
        if (
            len(first) >= MIN_PART_CHARS
            and (at := value.find(first[:MIN_PART_CHARS])) > 0
            and first.startswith(value[at:])
        ):
            yield start, start + len(value) - at


@lru_cache(maxsize=4096)
def _spellings(value: str) -> set[str]:
    """As it is, and as JSON, Python and addresses quote it."""
    return {value, json.dumps(value)[1:-1], repr(value)[1:-1], quote(value, safe="", errors="replace")}


class SecretFilter:
    """A value always gets the same placeholder. It is made with `key`, so that nobody else can test a guess at it."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._known: frozenset[str] = frozenset()  # Replaced whole, because threads read it.
        self._learning = threading.Lock()
        self._values: dict[str, str] = {}  # By the digest in their placeholder.

    def learn(self, values: Iterable[str]) -> None:
        """Hide these wherever they stand. One that could be an ordinary word is hidden only beside its name."""
        distinctive = [value for value in values if not _is_ordinary(value)]
        with self._learning:
            self._known = self._known.union(*map(_spellings, distinctive))

    def learn_for_excerpt(self, excerpt: str, whole: str) -> None:
        """Some lines of a file may lack the name that shows a value to be a secret."""
        self.learn(line for value in self.values_in(whole) for line in value.split("\n") if line in excerpt)

    @property
    def known(self) -> frozenset[str]:
        """What it has learned, and the keys that Sluice itself holds."""
        return self._known.union(*map(_spellings, own_keys.known()))

    def spans(self, text: str) -> list[Span]:
        """Where the secrets are, in order."""
        found = _found_in_short(text) if len(text) <= SHORT_CHARS else _with_repeats(text)
        return merged([*found, *_occurrences(text, self.known)])

    def values_in(self, text: str) -> set[str]:
        return {text[start:end] for start, end in self.spans(text)}

    def hide(self, text: str) -> str:
        return self.replace(text, self.spans(text))

    def hide_in_prompt(self, text: str) -> str:
        """A prompt may give the model a test password to use, so a telling name is not enough for a short value."""
        data = text.encode("ascii", "replace")
        long = ((start, end) for start, end in find_secrets(text) if end - start > TEST_PASSWORD_CHARS)
        spans = *long, *tokens(text, data), *private_keys(text, data), *_occurrences(text, self.known)
        return self.replace(text, merged(spans))

    def hide_only(self, text: str, values: set[str]) -> str:
        """Hide just these values. One that could be an ordinary word is hidden only beside its name."""
        words = {value for value in values if _is_ordinary(value)}
        spans = list(_occurrences(text, {each for value in values - words for each in _spellings(value)}))
        if any(word in text for word in words):
            spans += [(start, end) for start, end in find_secrets(text) if text[start:end] in words]
        return self.replace(text, merged(spans))

    def replace(self, text: str, spans: Iterable[Span]) -> str:
        pieces: list[str] = []
        at = 0
        for start, end in spans:
            pieces += text[at:start], self._placeholder(text[start:end])
            at = end
        return "".join([*pieces, text[at:]])

    def _placeholder(self, value: str) -> str:
        digest = hashlib.blake2b(value.encode(errors="replace"), key=self._key, digest_size=DIGEST_BYTES).hexdigest()
        if len(self._values) >= MAX_REMEMBERED:
            self._values = {}  # A file that is to be edited is read again, which brings its values back.
        self._values[digest] = value
        return f"[redacted:{digest}]"

    def value_of(self, placeholder: re.Match[str]) -> str | None:
        """What a match of `PLACEHOLDER` stands for. None if this filter has not seen it."""
        return self._values.get(placeholder[1] or placeholder[2])

    def restore(self, text: str, source: str, spelled: Callable[[str], str] = str) -> str:
        """Puts back the values that `source` holds, but for Sluice's own keys."""

        def value(placeholder: re.Match[str]) -> str:
            found = self.value_of(placeholder)
            return spelled(found) if found and found in source and own_keys.redact(found) == found else placeholder[0]

        return PLACEHOLDER.sub(value, text)


def _is_ordinary(value: str) -> bool:
    is_word = len(value) < WORD_CHARS and (value.isalpha() or value.isdecimal())
    return len(value) < MIN_KNOWN_CHARS or is_word or bool(_TWO_WORDS.fullmatch(value))
