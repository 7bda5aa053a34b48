"""Textual's terminal driver, changed to sleep until there is input and to write without a detour."""

import codecs
import contextlib
import os
import select
import sys
import time

from textual.messages import ExitApp

from sluice.tui.keyboard import REPORT_BASE_LAYOUT, Keyboard
from sluice.tui.textual_adapter import QuietDriver

SAVE_TITLE, RESTORE_TITLE = "\x1b[22;2t", "\x1b]2;\x1b\\\x1b[23;2t"


class Terminal(QuietDriver):
    """The driver of the full screen."""

    _stop: int | None = None  # Closing it wakes the reading thread.

    def write(self, data: str) -> None:
        unwritten = memoryview(data.encode(errors="replace"))
        with contextlib.suppress(OSError):  # After a hang-up there is nobody to write to.
            while unwritten and self.has_terminal and sys.__stdout__:
                unwritten = unwritten[os.write(sys.__stdout__.fileno(), unwritten) :]

    def start_application_mode(self) -> None:
        self.has_terminal = True
        self._stopped, self._stop = os.pipe()
        self.write(SAVE_TITLE)
        super().start_application_mode()  # type: ignore[no-untyped-call]
        self.write(REPORT_BASE_LAYOUT)

    def stop_application_mode(self) -> None:
        if not self.has_terminal:  # It ends while it is suspended.
            return
        super().stop_application_mode()
        self.write(RESTORE_TITLE)
        self.has_terminal = False

    def disable_input(self) -> None:
        if self._stop is not None:
            os.close(self._stop)
            self._stop = None
            super().disable_input()
            os.close(self._stopped)

    def run_input_thread(self) -> None:
        keyboard, decoder = Keyboard(), codecs.getincrementaldecoder("utf-8")("replace")
        while True:
            ready, _, _ = select.select([self.fileno, self._stopped], [], [], keyboard.timeout)
            if self._stopped in ready:
                return
            if not ready:
                events = keyboard.flush()
            elif data := self._read():
                events = keyboard.feed(decoder.decode(data), time.monotonic())
            else:
                self.send_message(ExitApp())
                return
            for event in events:
                self.process_message(event)

    def _read(self) -> bytes:
        """Empty once the terminal has gone."""
        try:
            return os.read(self.fileno, 65536)
        except OSError:
            return b""
