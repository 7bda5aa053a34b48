"""A text file as the model sees it, and changes to it that leave every other byte alone."""

import codecs
import re
from collections import Counter

from sluice.core.diff import Stretch, changes, lines_of, shared, window
from sluice.core.errors import ToolError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
    b"": "utf-8",
}
_ENDING = re.compile(r"\r\n?|\n")
_WORD = re.compile(r"[\w\ufffd\ud800-\udfff]+")
_UNDECODED = re.compile("[\ud800-\udfff]")


def encoding_of(data: bytes) -> tuple[bytes, str]:
    """The byte-order mark, if any, and the codec for what follows it."""
    return next(pair for pair in _MARKS.items() if data.startswith(pair[0]))


def _error_handler(codec: str) -> str:
    """Keeps bytes that are not valid in the codec, so that they are written back as they were."""
    return "surrogateescape" if codec == "utf-8" else "surrogatepass"


def shown(text: str) -> str:
    """With one kind of line ending, and U+FFFD for each byte that is not text."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.isascii() else _UNDECODED.sub("\ufffd", text)


def text_of(data: bytes | None) -> str:
    """Any file as text, for a diff."""
    if data is None:
        return ""
    mark, codec = encoding_of(data)
    return shown(data[len(mark) :].decode(codec, "replace"))


def _raw_offset(raw: str, offset: int, at: int = 0) -> int:
    """Where a place in `shown(raw[at:])` is in `raw`, whose CRLFs each take one more character."""
    while offset:  # Go that far, and then one further for each CRLF that was passed.
        at, offset = at + offset, raw.count("\r\n", at, at + offset + 1)
    return at


class Document:
    def __init__(self, data: bytes) -> None:
        self._mark, self._codec = encoding_of(data)
        # A UTF-16 or UTF-32 file may stop in the middle of a character.
        end = len(data) - len(data) % len(" ".encode(self._codec))
        self._rest = data[end:]
        try:
            self._raw = data[len(self._mark) : end].decode(self._codec, _error_handler(self._codec))
        except UnicodeDecodeError as error:
            raise ToolError(f"The file starts as {self._codec} but is not: {error.reason}.") from error
        self.text = shown(self._raw)

    def changed_to(self, text: str) -> bytes:
        """The file's bytes once it is shown as `text`. Only what differs is written anew."""
        head, tail = window(self.text, text)
        return self.edited((head, len(self.text) - tail, text[head : len(text) - tail]))

    def edited(self, *replacements: tuple[int, int, str]) -> bytes:
        """The file's bytes with each (start, end, new) in place of text[start:end]. They are in order."""
        pieces: list[str] = []
        additions, at, raw_at = [], 0, 0
        ending = _ENDING.search(self._raw)
        for start, end, new in replacements:
            raw_start = _raw_offset(self._raw, start - at, raw_at)
            raw_end = _raw_offset(self._raw, end - start, raw_start)
            if ending and ending.start() < raw_start and "\n" in new:
                ending = _ENDING.search(self._raw, raw_start) or ending
            middle, added = _rewritten(self._raw[raw_start:raw_end], new, ending[0] if ending else "\n")
            pieces += self._raw[raw_at:raw_start], middle
            additions.append(added)
            at, raw_at = end, raw_end
        self._require_encodable("".join(additions))
        body = "".join([*pieces, self._raw[raw_at:]])
        return self._mark + body.encode(self._codec, _error_handler(self._codec)) + self._rest

    def encoded(self, text: str) -> bytes:
        """Other text in the file's encoding, with its line endings as they are."""
        self._require_encodable(text)
        return self._mark + text.encode(self._codec, "replace")

    def _require_encodable(self, added: str) -> None:
        """A file is taken to be in another encoding if most of what is not ASCII in it is not UTF-8 either."""
        if added.isascii() or not (undecoded := len(_UNDECODED.findall(self._raw))):
            return
        decoded = len(self._raw) - len(self._raw.encode("ascii", "ignore")) - undecoded
        if "\ufffd" in added or undecoded > decoded:
            raise ToolError(
                "The file is not UTF-8, so adding characters other than ASCII would corrupt it. "
                "Edit around them, or convert the file first (iconv)."
            )


def _rewritten(raw: str, wanted: str, ending: str) -> tuple[str, str]:
    """`raw`, changed to be shown as `wanted`, and the text that this added."""
    lines, new = lines_of(raw), lines_of(wanted)
    spellings = _spellings(raw) if "\ufffd" in wanted else {}
    pieces, added, at = [], [], 0
    for change in changes(lines_of(shown(raw)), new):
        pieces += lines[at : change.start]
        for start, end, text in _replacements(change, new):
            head, middle, tail = _splice("".join(lines[start:end]), text)
            if spellings:
                middle = _WORD.sub(lambda word: spellings.get(word[0], word[0]), middle)
            pieces += head, middle.replace("\n", _ending_near(lines, start) or ending), tail
            added.append(_UNDECODED.sub("", middle))
        at = change.end
    return "".join(pieces + lines[at:]), "".join(added)


def _replacements(change: Stretch, new: list[str]) -> list[tuple[int, int, str]]:
    """Spans of old lines, each with its new text. Lines changed one for one stay apart, to keep their own endings."""
    lines = new[change.new_start : change.new_end]
    if len(lines) == change.end - change.start:
        return [(number, number + 1, line) for number, line in enumerate(lines, change.start)]
    return [(change.start, change.end, "".join(lines))]


def _spellings(raw: str) -> dict[str, str]:
    """The true bytes of each word that is shown with U+FFFD, where it can stand for only one."""
    words = {word: shown(word) for word in set(_WORD.findall(raw)) if not word.isascii()}
    readings = Counter(words.values())
    return {seen: word for word, seen in words.items() if seen != word and readings[seen] == 1}


def _splice(raw: str, wanted: str) -> tuple[str, str, str]:
    """What stays of `raw` at its start, the new text, and what stays at its end."""
    old = shown(raw)
    head, tail = shared(old, wanted)
    return raw[: _raw_offset(raw, head)], wanted[head : len(wanted) - tail], raw[_raw_offset(raw, len(old) - tail) :]


def _ending_near(lines: list[str], index: int) -> str:
    endings = (line[len(line.rstrip("\r\n")) :] for line in reversed(lines[max(0, index - 2) : index + 1]))
    return next(filter(None, endings), "")
