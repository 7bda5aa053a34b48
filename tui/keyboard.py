"""From what the terminal sends to events, with pastes told from typing whether they are bracketed or not."""

import contextlib
import re
from collections.abc import Iterator

from textual.events import Key, Paste
from textual.message import Message

from sluice.providers import lazy
from sluice.tui.textual_adapter import XTermParser

# Adds "report alternate keys" to the flags of the kitty keyboard protocol. Other terminals ignore it.
REPORT_BASE_LAYOUT = "\x1b[=4;2u"
PASTE_START, PASTE_END = "\x1b[200~", "\x1b[201~"
KEY_GAP = 0.012  # No finger follows another this soon.
PAUSE = 0.05  # Silence that ends a paste without brackets, or shows that ESC was the key.
LAST_ENTER = 0.2  # Silence that shows that no second line follows the first.
SAME_PASTE = 1.0  # A line that comes this soon after pasted lines is one more of them.
LOST_BRACKET = 3.0  # Silence that ends a paste whose closing bracket never came.
MAX_TYPED_CHARS = 64  # More characters in one read are a paste.
MAX_SEQUENCE_CHARS = 32  # Textual reads a longer one as typed text.
MAX_SENT_CHARS = 1000  # A longer line is a paste, however it ends.
_TOKEN = lazy.regex(
    r"(?P<text>[^\x00-\x08\x0b\x0c\x0e-\x1f\x7f]+)"
    r"|(?P<unfinished>\x1b(?:\[[0-?]*[ -/]*|\[\[|O)?\Z)"
    r"|\x1b\[\[[A-E]|\x1b\[[0-?]*[ -/]*[@-~]|\x1bO[A-Za-z]|\x1b[^\x1b]|.",
    re.DOTALL,
)
_BREAK = lazy.regex(r"[\r\n\t]")
_COMMITTED = lazy.regex(r"\x1b\[[\d:]*;1?;(\d{1,7}(?::\d{1,7})+)u")  # An IME's text, longer than Textual reads.
_OTHER_KEYS = lazy.regex(r"\x1b\[27;(\d+);(\d+)~")  # xterm's way to write Shift+Enter.
_ALTERNATES = lazy.regex(r"\x1b\[(\d{1,7}):\d*(?::(\d{1,7}))?((?:;[\d:]*)*u)")  # Code, shifted code and base layout's.
_MODIFIER = lazy.regex(r"(left|right|iso_level\d)_(shift|control|alt|super|hyper|meta)|(caps|num)_lock")


def _is_character(code: int) -> bool:
    return code < 0xD800 or 0xE000 <= code <= 0x10FFFF


class Keyboard:
    """A decoder from the terminal's input to key, paste, mouse and focus events."""

    def __init__(self) -> None:
        self._parser = XTermParser()
        self._unread = ""
        self._paste: list[str] = []
        self._breaks = 0  # Line breaks and tabs in a paste without brackets.
        self._bracketed = False
        self._text_at = self._lines_at = float("-inf")  # When text last came, and when pasted lines did.

    @property
    def timeout(self) -> float | None:
        """How long a silence must be before `flush` is due. None if nothing is held back."""
        if self._bracketed:
            return LOST_BRACKET
        if self._holds_one_line:
            return LAST_ENTER
        return PAUSE if self._paste or self._unread else None

    @property
    def _holds_one_line(self) -> bool:
        """Whether one line and its Enter are held back. Only what follows tells a script's typing from a paste."""
        alone = not (self._bracketed or self._unread) and self._text_at - self._lines_at > SAME_PASTE
        if not alone or self._breaks != 1 or len(self._paste) > MAX_SENT_CHARS:
            return False
        line = "".join(self._paste)
        return line.endswith("\r") and len(line) <= MAX_SENT_CHARS

    def feed(self, data: str, now: float) -> Iterator[Message]:
        data, self._unread = self._unread + data, ""
        for token in _TOKEN.finditer(data):
            if token["unfinished"]:
                self._unread = token[0]
            elif token[0] in (PASTE_START, PASTE_END):
                yield from self._pasted()
                self._bracketed = token[0] == PASTE_START
            elif self._bracketed:
                self._paste.append(token[0])
            elif token["text"] and (self._paste or self._looks_pasted(token[0], now)):
                self._paste.append(token[0])
                self._breaks += len(_BREAK.findall(token[0]))
                self._text_at = now
            elif not token["text"]:
                yield from self._pasted()
                yield from self._sequence(token[0])
            else:
                yield from self._parser.feed(token[0])
                if token[0].strip("\r\n\t"):
                    self._text_at = now

    def flush(self) -> Iterator[Message]:
        if self._holds_one_line:
            line = "".join(self._paste).removesuffix("\r")
            self._paste, self._breaks = [], 0
            yield from self._parser.feed(line) if len(line) <= MAX_TYPED_CHARS else [Paste(line)]
            yield Key("enter", "\r")
        unread, self._unread = self._unread, ""
        self._bracketed = False
        yield from self._pasted()
        if len(unread) <= 2:  # Esc, or Alt and a key. Anything longer is a sequence that broke off.
            yield from self._sequence(unread)

    def _looks_pasted(self, text: str, now: float) -> bool:
        if not _BREAK.search(text):
            return len(text) > MAX_TYPED_CHARS
        if now - self._text_at < KEY_GAP or "\r\n" in text:
            return True
        tab_and_key = len(text) == 2 and text[0] == "\t"  # As when a card is answered quickly.
        return bool(text.strip("\r\n\t")) and not tab_and_key

    def _pasted(self) -> Iterator[Message]:
        if self._paste:
            yield Paste("".join(self._paste))
        if self._breaks:
            self._lines_at = self._text_at
        self._paste, self._breaks = [], 0

    def _sequence(self, sequence: str) -> Iterator[Message]:
        if sequence == "\x1b":
            yield Key("escape", sequence)
        elif committed := _COMMITTED.fullmatch(sequence):
            yield Paste("".join(chr(code) for code in map(int, committed[1].split(":")) if _is_character(code)))
        elif alternates := _ALTERNATES.fullmatch(sequence):
            yield from self._in_base_layout(int(alternates[1]), int(alternates[2] or 0), alternates[3])
        elif len(sequence) == 2:
            yield from self._parsed(f"\x1b[{ord(sequence[1])};3u")  # Alt and a key.
        elif sequence:
            yield from self._parsed(sequence)

    def _in_base_layout(self, code: int, base: int, rest: str) -> Iterator[Message]:
        """A key outside ASCII is named after its place on a US keyboard, so that shortcuts work. Its text stays."""
        for event in self._parsed(f"\x1b[{code}{rest}"):
            if not (isinstance(event, Key) and code >= 0x80 and 0x20 < base < 0x7F):
                yield event
            elif text := event.character:
                yield Key(chr(base).upper() if text.isupper() else chr(base), text) if chr(base).isalpha() else event
            else:
                yield from self._parsed(f"\x1b[{base}{rest}")

    def _parsed(self, sequence: str) -> list[Message]:
        events: list[Message] = []
        if len(sequence) <= MAX_SEQUENCE_CHARS:
            with contextlib.suppress(ValueError, OverflowError):  # A number that is no character.
                events = list(self._parser.feed(_OTHER_KEYS.sub("\x1b[\\2;\\1u", sequence)))
        if not events:
            self._parser = XTermParser()  # It is waiting for the rest of a sequence that it does not know.
        return [event for event in events if not (isinstance(event, Key) and _MODIFIER.search(event.key))]
