"""A session's updates on their way to the editor, in order."""

import asyncio
import contextlib
from collections import deque
from typing import Any

import acp
from acp import schema

from sluice.tui.acp.content import text_block

_CHUNKS: dict[str, Any] = {
    "agent_message_chunk": schema.AgentMessageChunk,
    "agent_thought_chunk": schema.AgentThoughtChunk,
}


class Outbox:
    """Events come from code that cannot wait, so they are queued. Text that has piled up goes as one chunk."""

    def __init__(self, client: acp.Client, session_id: str) -> None:
        self._client = client
        self._session_id = session_id
        self._queue: deque[Any] = deque()  # Updates, and for text (kind, pieces).
        self._sender: asyncio.Task[None] | None = None

    def put(self, update: object) -> None:
        self._queue.append(update)
        if not self._sender or self._sender.done():
            self._sender = asyncio.create_task(self._send())

    def text(self, text: str, kind: str = "agent_message_chunk") -> None:
        if self._queue and isinstance(last := self._queue[-1], tuple) and last[0] == kind:
            last[1].append(text)
        elif text:
            self.put((kind, [text]))

    def paragraph(self, text: str, kind: str = "agent_message_chunk") -> None:
        self.text(f"\n\n{text}\n\n", kind)

    async def _send(self) -> None:
        while self._queue:
            if isinstance(update := self._queue.popleft(), tuple):
                kind, pieces = update
                update = _CHUNKS[kind](session_update=kind, content=text_block("".join(pieces)))
            with contextlib.suppress(ConnectionError):  # The editor has gone. All that matters is in the log.
                await self._client.session_update(self._session_id, update)

    async def flush(self) -> None:
        if self._sender:
            await asyncio.shield(self._sender)
