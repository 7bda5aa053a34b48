"""Textual's terminal driver, changed to sleep until there is input and to write without a detour."""

import codecs
import contextlib
import os
import select
import signal
import sys
import time

from textual.drivers.linux_driver import LinuxDriver
from textual.message import Message
from textual.messages import ExitApp

from sluice.tui.keyboard import Keyboard

SAVE_TITLE, RESTORE_TITLE = "\x1b[22;2t", "\x1b]2;\x1b\\\x1b[23;2t"


class Terminal(LinuxDriver):
    _stop: int | None = None  # Closing it wakes the reading thread.
    _ours = False  # False while an editor or the shell has the terminal.
    _signals: frozenset[int] = frozenset()  # Those that have come, and that the event loop has not got to yet.

    def _sigtstp_application(self, *_: object) -> None:
        if self._auto_restart:
            self._defer(signal.SIGTSTP)
        else:  # An editor has the terminal.
            os.kill(os.getpid(), signal.SIGSTOP)

    def _sigcont_application(self, *_: object) -> None:
        if self._auto_restart:
            self._defer(signal.SIGCONT)

    def _defer(self, number: int) -> None:
        """A handler can interrupt any code, another handler included, so it leaves the work to the event loop."""
        self._signals |= {number}
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._follow_signals)

    def _follow_signals(self) -> None:
        if not self._signals or self._app._exit or not self._auto_restart:
            return
        if self._ours:  # Also for SIGCONT, as SIGSTOP gives no chance to leave.
            self.suspend_application_mode()
        signals, self._signals = self._signals, frozenset()
        self._must_signal_resume = True
        if signal.SIGCONT in signals:  # Their order is lost, and a stop that nobody ends would be a hang.
            self.resume_application_mode()
        else:
            os.kill(os.getpid(), signal.SIGSTOP)

    def write(self, data: str) -> None:
        unwritten = memoryview(data.encode(errors="replace"))
        with contextlib.suppress(OSError):  # After a hang-up there is nobody to write to.
            while unwritten and self._ours and sys.__stdout__:
                unwritten = unwritten[os.write(sys.__stdout__.fileno(), unwritten) :]

    def start_application_mode(self) -> None:
        self._ours = True
        self._stopped, self._stop = os.pipe()
        self.write(SAVE_TITLE)
        super().start_application_mode()  # type: ignore[no-untyped-call]

    def stop_application_mode(self) -> None:
        super().stop_application_mode()
        self.write(RESTORE_TITLE)
        self._ours = False

    def disable_input(self) -> None:
        if self._stop is not None:
            os.close(self._stop)
            self._stop = None
            super().disable_input()
            os.close(self._stopped)

    def _enable_mouse_support(self) -> None:
        self.write("\x1b[?1000h\x1b[?1002h\x1b[?1006h")  # Clicks and drags. Mere movement would wake us for nothing.

    def _disable_mouse_support(self) -> None:
        self.write("\x1b[?1002l\x1b[?1000l\x1b[?1006l")

    def _query_in_band_window_resize(self) -> None:
        """SIGWINCH is enough, and the mouse then reports cells, not pixels."""

    def send_message(self, message: Message) -> None:
        self._loop.call_soon_threadsafe(self._app.post_message, message)

    def run_input_thread(self) -> None:
        keyboard, decoder = Keyboard(), codecs.getincrementaldecoder("utf-8")("replace")
        while True:
            ready, _, _ = select.select([self.fileno, self._stopped], [], [], keyboard.patience)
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
