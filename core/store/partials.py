"""Text that is on screen but in no entry yet: a reply as it streams, and the output of running calls."""

import asyncio
from collections.abc import Callable, Sequence

from sluice.core.store.database import storable
from sluice.core.store.writer import Statement, Writer
from sluice.core.text import unfinished_key

FLUSH_SECONDS = 0.5
PARTIAL_CHARS = 256 * 1024  # How much of a running call's latest output survives a crash.
TEXT, REASONING = "text", "reasoning"  # The channels of a streaming reply. A call's channel is its id.


class Partials:
    def __init__(self, writer: Writer, log_id: str, write: Callable[[Sequence[Statement]], None]) -> None:
        self._writer = writer
        self._log_id = log_id
        self._write = write
        self._pieces: dict[str, list[str]] = {}  # Only of the channels that this process has used.
        self._saved: dict[str, str] = {}
        self._unsaved: set[str] = set()
        self._timer: asyncio.TimerHandle | None = None

    def add(self, channel: str, text: str) -> None:
        """It reaches the disk within FLUSH_SECONDS."""
        self._pieces.setdefault(channel, []).append(text)
        self._unsaved.add(channel)
        self._timer = self._timer or asyncio.get_running_loop().call_later(FLUSH_SECONDS, self.flush)

    def text(self, channel: str) -> str:
        if channel in self._pieces:
            return "".join(self._pieces[channel])
        sql = "SELECT text FROM partials WHERE conversation = ? AND channel = ? ORDER BY rowid"
        return "".join(text for (text,) in self._writer.db.execute(sql, self._log_id, channel))

    def drop(self, channels: Sequence[str]) -> list[Statement]:
        """Returns the statements that take them off the disk too."""
        for channel in channels:
            self._pieces[channel] = []
            self._saved.pop(channel, None)
            self._unsaved.discard(channel)
        if self._timer and not self._unsaved:
            self._timer.cancel()
            self._timer = None
        return [self._deletion(channel) for channel in channels]

    def flush(self) -> None:
        for channel in self._unsaved:
            text = self.text(channel)
            self._pieces[channel] = [text if channel in (TEXT, REASONING) else text[-PARTIAL_CHARS:]]
        if self._writer.is_behind:  # More writes would only pile up behind those.
            self._timer = asyncio.get_running_loop().call_later(FLUSH_SECONDS, self.flush)
            return
        self._timer, channels, self._unsaved = None, self._unsaved, set()
        self._write([statement for channel in channels for statement in self._update(channel)])

    def _update(self, channel: str) -> list[Statement]:
        text, saved = self.text(channel), self._saved.get(channel, "")
        text = self._saved[channel] = storable(text[: len(text) - unfinished_key(text)])
        insert = "INSERT INTO partials VALUES (?, ?, ?)", self._log_id, channel
        if text.startswith(saved):
            return [(*insert, text[len(saved) :])]
        return [self._deletion(channel), (*insert, text)]

    def _deletion(self, channel: str) -> Statement:
        return "DELETE FROM partials WHERE conversation = ? AND channel = ?", self._log_id, channel
