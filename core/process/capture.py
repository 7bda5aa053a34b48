"""A command's output, in bounded memory."""

import asyncio
import codecs
import itertools
import os
import re
import threading
from collections.abc import Callable

from sluice.core.text import printable
from sluice.providers import lazy

WHOLE_BYTES = 8 * 2**20
END_BYTES = 256 * 1024  # What is kept of each end of an output that is longer.
SHOWN_BYTES = 16 * 1024  # In each SHOW_SECONDS.
SHOW_SECONDS = 0.05
MAX_WORD_BYTES = 4096
MIN_FRAMES = 20
_PROGRESS = lazy.regex(r"\W*+([^\d\W]*+)[^%,]{0,200}\d ?%")


class Capture:
    """Reads a pipe, keeps both ends of what comes, and passes it on at a pace that a screen can follow."""

    def __init__(self, pipe: int, on_output: Callable[[str], None]) -> None:
        self.ended = asyncio.Event()
        self._pipe = pipe
        self._on_output: Callable[[str], None] | None = on_output
        self._head, self._tail, self._latest = bytearray(), bytearray(), bytearray()
        self._left_out = self._unshown = 0  # In bytes.
        self._is_closed = False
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
        self._keep(data)
        self._latest += data
        del self._latest[:-SHOWN_BYTES]
        self._unshown += len(data)
        self._timer = self._timer or self._loop.call_later(SHOW_SECONDS, self._flush)

    def _keep(self, data: bytes | bytearray) -> None:
        room = END_BYTES - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if self._left_out or END_BYTES + len(self._tail) > WHOLE_BYTES:
            self._left_out += len(self._tail) - END_BYTES
            del self._tail[:-END_BYTES]

    def _flush(self) -> None:
        gap = "\n…\n" if self._unshown > len(self._latest) else ""
        text = gap + self._decode(bytes(self._latest[-self._unshown :])) if self._unshown else ""
        self._timer, self._unshown = None, 0
        if text and self._on_output:
            self._on_output(text)

    def stop_showing(self) -> None:
        self._on_output = None

    def close(self) -> None:
        self._is_closed = True
        self._read()
        self._loop.remove_reader(self._pipe)
        if self._timer:
            self._timer.cancel()
        if self.ended.is_set():
            os.close(self._pipe)
        else:
            threading.Thread(target=_discard, args=(self._pipe,), daemon=True).start()
        self._flush()

    def take(self) -> str:
        """What has come since the last time. Until it is closed, an unfinished word waits: it may be half a key."""
        gap = f"\n[{self._left_out:,} bytes left out]\n".encode() if self._left_out else b""
        data = self._head + gap + self._tail
        self._head, self._tail, self._left_out = bytearray(), bytearray(), 0
        if not self._is_closed and (word := re.split(rb"\s", data[-MAX_WORD_BYTES:])[-1]):
            self._keep(word)
            del data[-len(word) :]
        return _text(data)

    def latest(self) -> str:
        """The end of all that has come."""
        return _text(self._latest)


def _text(data: bytearray) -> str:
    text = data.decode(errors="replace").replace("\r\n", "\n")
    return printable("\n".join(map(_without_old_frames, text.split("\n"))) if "\r" in text else text)


def _without_old_frames(line: str) -> str:
    """A progress bar draws each frame over the last, and thousands of them would push out all else."""

    def label(frame: str) -> str | None:
        return found[1] if (found := _PROGRESS.match(frame)) else None

    kept = []
    for name, run in itertools.groupby(line.split("\r"), label):
        frames = list(run)
        is_bar = name is not None and len(frames) >= MIN_FRAMES
        kept += [f"[{len(frames) - 1:,} frames of progress left out]", frames[-1]] if is_bar else frames
    return "\n".join(kept)


def _discard(pipe: int) -> None:
    """A job in the background still writes here, and would die if nobody read."""
    os.set_blocking(pipe, True)
    while os.read(pipe, 2**16):
        pass
    os.close(pipe)
