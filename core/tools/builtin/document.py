"""A text file as the model sees it, and changes to it that leave every other byte alone."""

from functools import cached_property

from sluice.core.decoding import UNDECODED, WINDOWS_1252, encoding_of, shown
from sluice.core.diff import Stretch, changes, lines_of, shared, window
from sluice.core.errors import ToolError
from sluice.providers import lazy

_ENDING = lazy.regex(r"\r\n?|\n")
_AS_BYTES = str.maketrans({char: byte for byte, char in WINDOWS_1252.items()})
_NOT_ASCII = lazy.regex("[^\0-\x7f]+")
_NOT_A_BYTE = lazy.regex("[^\0-\x7f\udc80-\udcff]")


def _error_handler(codec: str) -> str:
    """Keeps bytes that are not valid in the codec, so that they are written back as they were."""
    return "surrogateescape" if codec == "utf-8" else "surrogatepass"


def _raw_offset(raw: str, offset: int, at: int = 0) -> int:
    """Where a place in `shown(raw[at:])` is in `raw`, whose CRLFs each take one more character."""
    while offset:  # Go that far, and then one further for each CRLF that was passed.
        at, offset = at + offset, raw.count("\r\n", at, at + offset + 1)
    return at


def _is_mostly_undecoded(raw: str) -> bool:
    """Of what is not ASCII. A stray byte does not make a file Windows-1252."""
    undecoded = len(raw) - len(raw.encode(errors="ignore").decode())
    return 2 * undecoded > len(raw) - len(raw.encode("ascii", "ignore"))


def _as_bytes(text: str) -> str:
    text = text.translate(_AS_BYTES)
    if missing := _NOT_A_BYTE.search(text):
        raise ToolError(
            f"Nothing was written: the file is not UTF-8, and Windows-1252 has no {missing[0]!r}. "
            "Do without it, or convert the file first (iconv)."
        )
    return text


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
        self._is_windows_1252 = not (self._mark or self._raw.isascii()) and _is_mostly_undecoded(self._raw)

    def changed_to(self, text: str) -> bytes:
        """The file's bytes once it is shown as `text`. Only what differs is written anew."""
        head, tail = window(self.text, text)
        return self.edited((head, len(self.text) - tail, text[head : len(text) - tail]))

    def edited(self, *replacements: tuple[int, int, str]) -> bytes:
        """The file's bytes with each (start, end, new) in place of text[start:end]. They are in order."""
        pieces: list[str] = []
        at, raw_at = 0, 0
        ending = _ENDING.search(self._raw)
        for start, end, new in replacements:
            raw_start = _raw_offset(self._raw, start - at, raw_at)
            raw_end = _raw_offset(self._raw, end - start, raw_start)
            if ending and ending.start() < raw_start and "\n" in new:
                ending = _ENDING.search(self._raw, raw_start) or ending
            middle = self._rewritten(self._raw[raw_start:raw_end], new, ending[0] if ending else "\n")
            pieces += self._raw[raw_at:raw_start], middle
            at, raw_at = end, raw_end
        body = "".join([*pieces, self._raw[raw_at:]])
        return self._mark + body.encode(self._codec, _error_handler(self._codec)) + self._rest

    def encoded(self, text: str) -> bytes:
        """Other text in the file's encoding, with its line endings as they are."""
        return self._mark + self._spelled(UNDECODED.sub("?", text)).encode(self._codec, _error_handler(self._codec))

    def _spelled(self, text: str) -> str:
        """New text, as the file's own would have been decoded."""
        if not self._is_windows_1252:
            return text
        known = self._runs
        return _NOT_ASCII.sub(lambda run: known.get(run[0]) or _as_bytes(run[0]), text)

    @cached_property
    def _runs(self) -> dict[str, str]:
        """The file's own stretches beyond ASCII, by how they are shown. In another code page, some pass for UTF-8."""
        return {shown(run): run for run in sorted(set(_NOT_ASCII.findall(self._raw)))}  # Undecoded ones win.

    def _rewritten(self, raw: str, wanted: str, ending: str) -> str:
        """`raw`, changed to be shown as `wanted`."""
        lines, new = lines_of(raw), lines_of(wanted)
        pieces, at = [], 0
        for change in changes(lines_of(shown(raw)), new):
            pieces += lines[at : change.start]
            for start, end, text in _replacements(change, new):
                head, middle, tail = _splice("".join(lines[start:end]), text)
                pieces += head, self._spelled(middle).replace("\n", _ending_near(lines, start) or ending), tail
            at = change.end
        return "".join(pieces + lines[at:])


def _replacements(change: Stretch, new: list[str]) -> list[tuple[int, int, str]]:
    """Spans of old lines, each with its new text. Lines changed one for one stay apart, to keep their own endings."""
    lines = new[change.new_start : change.new_end]
    if len(lines) == change.end - change.start:
        return [(number, number + 1, line) for number, line in enumerate(lines, change.start)]
    return [(change.start, change.end, "".join(lines))]


def _splice(raw: str, wanted: str) -> tuple[str, str, str]:
    """What stays of `raw` at its start, the new text, and what stays at its end."""
    old = shown(raw)
    head, tail = shared(old, wanted)
    return raw[: _raw_offset(raw, head)], wanted[head : len(wanted) - tail], raw[_raw_offset(raw, len(old) - tail) :]


def _ending_near(lines: list[str], index: int) -> str:
    endings = (line[len(line.rstrip("\r\n")) :] for line in reversed(lines[max(0, index - 2) : index + 1]))
    return next(filter(None, endings), "")
