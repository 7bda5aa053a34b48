"""What a local server prints besides its messages."""

import asyncio
import contextlib
import os
import re
from pathlib import Path

from sluice.core.connections.secrets import conceal
from sluice.core.files import make_private_folder
from sluice.core.text import one_line
from sluice.providers import lazy

LOG_BYTES = 2**20  # The file starts afresh when it is larger.
LINE_BYTES = 2**16
TAIL_CHARS = 2000
_ERROR = lazy.regex(r"error|exception|fatal", re.IGNORECASE)


class ServerLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._tail = ""

    def write(self, data: bytes) -> None:
        text = conceal(data.decode(errors="replace"))[-LOG_BYTES:]
        self._tail = (self._tail + text)[-TAIL_CHARS:]
        with contextlib.suppress(OSError):
            make_private_folder(self._path.parent)
            with open(self._path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                if file.tell() > LOG_BYTES:
                    file.truncate(0)
                file.write(text.encode())

    async def follow(self, stream: asyncio.StreamReader) -> None:
        """Writes whole lines, so that no key is cut in two before it is concealed."""
        unfinished = b""
        while chunk := await stream.read(LINE_BYTES):
            lines, newline, unfinished = (unfinished + chunk).rpartition(b"\n")
            self.write(lines + newline)
            if len(unfinished) > LINE_BYTES:
                self.write(unfinished)
                unfinished = b""
        self.write(unfinished)

    def last_words(self) -> str:
        """The line that most likely says why the server ended, as a sentence. Empty if it printed nothing."""
        lines = [line for line in self._tail.splitlines() if line.strip()]
        if not lines:
            return ""
        errors = [line for line in lines if _ERROR.search(line)]
        return f"It said: {one_line((errors or lines)[-1], 200)} (more in {self._path})"
