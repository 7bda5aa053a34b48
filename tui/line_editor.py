"""Editing the line that is being typed, as the terminal would, but knowing what was pasted."""

import asyncio
import codecs
import contextlib
import re
import sys
import termios
import tty
import unicodedata
from collections.abc import Callable, Iterator

from sluice.providers import lazy
from sluice.tui.streams import FOREGROUND_POLL_SECONDS, is_in_background

REPORT_PASTES, STOP_REPORTING = "\x1b[?2004h", "\x1b[?2004l"  # Bracketed paste.
PASTE_START, PASTE_END = "\x1b[200~", "\x1b[201~"
END_OF_INPUT = "\x04"
_KEY = lazy.regex(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|O[A-Z])|[^\x00-\x1f\x7f-\x9f]+|.", re.DOTALL)
_UNFINISHED_KEY = lazy.regex(r"\x1b(?:\[[0-?]{0,20}|O)?\Z")


class LineEditor:
    """It has the terminal's own keys: Backspace, Ctrl+W, Ctrl+U and Ctrl+D. Ctrl+C and Ctrl+Z stay signals."""

    def __init__(self, on_first_key: Callable[[], None] = lambda: None) -> None:
        self._on_first_key = on_first_key  # Of each line.
        self.echoes = True
        self.newline_was_pasted = False  # The last one.
        self.paste_ended_mid_line = False  # The last one.
        self._line = self._unfinished_key = ""
        self._in_paste = self._is_on = False
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._usual_mode = termios.tcgetattr(sys.stdin)

    def start(self) -> None:
        self._is_on = True
        self.resume()

    def resume(self) -> None:
        """After Ctrl+Z, when the shell has put its own mode back."""
        if is_in_background():
            asyncio.get_running_loop().call_later(FOREGROUND_POLL_SECONDS, self.resume)
        elif self._is_on:
            mode = termios.tcgetattr(sys.stdin)
            mode[tty.LFLAG] &= ~(termios.ICANON | termios.ECHO)
            mode[tty.CC][termios.VMIN], mode[tty.CC][termios.VTIME] = 1, 0
            termios.tcsetattr(sys.stdin, termios.TCSANOW, mode)
            print(REPORT_PASTES, end="", flush=True)

    def stop(self) -> None:
        self._is_on = False
        if not is_in_background():
            with contextlib.suppress(termios.error, OSError):  # The terminal has been closed.
                termios.tcsetattr(sys.stdin, termios.TCSANOW, self._usual_mode)
                print(STOP_REPORTING, end="", flush=True)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def unechoed(self) -> Iterator[None]:
        self.echoes = False
        try:
            yield
        finally:
            self.echoes = True

    @property
    def is_in_paste(self) -> bool:
        return self._in_paste

    def take_line(self) -> str:
        """What has been typed without an Enter yet."""
        line, self._line, self._in_paste = self._line, "", False
        return line

    def feed(self, data: bytes) -> bytes | None:
        """The lines that these keys finish. None if they end the input."""
        keys = self._unfinished_key + self._decoder.decode(data)
        self._unfinished_key = found[0] if (found := _UNFINISHED_KEY.search(keys)) else ""
        finished, echo, has_ended, was_empty = [], [], False, not self._line
        for key in _KEY.findall(keys.removesuffix(self._unfinished_key)):
            if key in (PASTE_START, PASTE_END):
                self._in_paste = key == PASTE_START
                self.paste_ended_mid_line = not self._in_paste and bool(self._line)
            elif key == "\n":
                finished.append(f"{self._line}\n")
                echo.append(key)
                self._line, self.newline_was_pasted = "", self._in_paste
            elif key == "\t" or not ("\0" <= key[0] < " " or "\x7f" <= key[0] <= "\x9f"):
                self._line += key
                echo.append(_shown(key))
            elif not self._in_paste:
                has_ended |= key == END_OF_INPUT and not self._line
                echo.append(self._erase(key))
        if self.echoes:
            print("".join(echo), end="", flush=True)
        if was_empty and self._line:
            self._on_first_key()
        return None if has_ended and not finished else "".join(finished).encode()

    def _erase(self, key: str) -> str:
        """Returns what rubs it out on the screen. A key that does not erase does nothing."""
        line = self._line
        without_word = line[: line.rstrip().rfind(" ") + 1]
        self._line = {"\x7f": line[:-1], "\b": line[:-1], "\x17": without_word, "\x15": ""}.get(key, line)
        return "\b \b" * sum(map(_width, line[len(self._line) :]))


def _shown(text: str) -> str:
    return text.replace("\t", " ")  # So that its width is known.


def _width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1
