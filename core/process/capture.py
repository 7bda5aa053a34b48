"""A command's output, in bounded memory."""

import asyncio
import codecs
import os
import threading
from collections.abc import Callable

from sluice.core.text import printable

WHOLE_BYTES = 8 * 2**20
END_BYTES = 256 * 1024  # What is kept of each end of an output that is longer.
SHOWN_BYTES = 16 * 1024  # In each SHOW_SECONDS.
SHOW_SECONDS = 0.05


class Capture:
    """Reads a pipe, keeps both ends of what comes, and passes it on at a pace that a screen can follow."""

    def __init__(self, pipe: int, show: Callable[[str], None]) -> None:
        self.ended = asyncio.Event()
        self._pipe = pipe
        self._show = show
        self._head, self._tail, self._unshown = bytearray(), bytearray(), bytearray()
        self._size = self._shown = 0
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._timer: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()
        os.set_blocking(pipe, False)
        self._loop.add_reader(pipe, self._read)

    def _read(self) -> None:
        try:
            data = os.read(self._pipe, 2**20)
        except BlockingIOError:
            return
        if not data:
            self._loop.remove_reader(self._pipe)
            self.ended.set()
        self._size += len(data)
        room = END_BYTES - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        self._unshown += data
        del self._unshown[:-SHOWN_BYTES]
        if self._size > WHOLE_BYTES:
            del self._tail[:-END_BYTES]
        self._timer = self._timer or self._loop.call_later(SHOW_SECONDS, self._flush)

    def _flush(self) -> None:
        gap = "\n…\n" if self._size - self._shown > len(self._unshown) else ""
        text = gap + self._decode(bytes(self._unshown))
        self._timer, self._shown = None, self._size
        self._unshown.clear()
        if text:
            self._show(text)

    def close(self) -> None:
        self._read()
        self._loop.remove_reader(self._pipe)
        if self._timer:
            self._timer.cancel()
        if self.ended.is_set():
            os.close(self._pipe)
        else:
            threading.Thread(target=_discard, args=(self._pipe,), daemon=True).start()
        self._flush()

    def text(self) -> str:
        missing = self._size - len(self._head) - len(self._tail)
        gap = f"\n[{missing:,} bytes left out]\n".encode() if missing else b""
        text = (self._head + gap + self._tail).decode(errors="replace")
        return printable(text.replace("\r\n", "\n").replace("\r", "\n"))


def _discard(pipe: int) -> None:
    """A job in the background still writes here, and would die if nobody read."""
    os.set_blocking(pipe, True)
    while os.read(pipe, 2**16):
        pass
    os.close(pipe)
