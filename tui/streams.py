"""Standard streams that never raise, since printing happens inside a turn's listeners."""

import io
import os
import select
import sys
from collections.abc import Callable
from typing import Any

FOREGROUND_POLL_SECONDS = 0.1  # No signal comes when `fg` follows `bg`.


def is_in_background() -> bool:
    """As after `bg`, or the `kill` of a suspended job. Setting the terminal's mode would stop the process again."""
    try:
        return os.tcgetpgrp(0) != os.getpgrp()
    except OSError:  # There is no terminal, or it has gone.
        return False


class _Outlet(io.FileIO):
    def __init__(self, descriptor: int, failed: Callable[[OSError], None]) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._failed = failed

    def write(self, data: Any, /) -> int:
        try:
            while (written := super().write(data)) is None:  # Node makes a pipe that it shares non-blocking.
                select.select([], [self], [])
            return written
        except OSError as error:
            self._failed(error)
            return len(data)


class Streams:
    """A closed stream becomes the null device, and a character that the locale lacks becomes `?`."""

    def __init__(self) -> None:
        self.failure: OSError | None = None  # Why stdout could not be written.
        self.on_failure: Callable[[], None] = lambda: None
        for stream in sys.stdin, sys.stdout, sys.stderr:
            if stream is None:  # The lowest free descriptor is this stream's, which the database must not get.
                os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)
        sys.stdin = sys.stdin or open(0)  # noqa: SIM115 - open until the end.
        sys.stdout = _text(_Outlet(1, self._failed), sys.stdout, by_line=os.isatty(1))
        sys.stderr = _text(_Outlet(2, lambda _: None), sys.stderr, by_line=True)

    def _failed(self, error: OSError) -> None:
        self.failure = self.failure or error
        self.on_failure()


def _text(outlet: _Outlet, original: Any, *, by_line: bool) -> io.TextIOWrapper:
    encoding = original.encoding if original else "utf-8"
    return io.TextIOWrapper(io.BufferedWriter(outlet), encoding, "replace", line_buffering=by_line)
