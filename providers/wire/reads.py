"""Reading a response at the pace of the screen, which costs far less than reading it a token at a time."""

import asyncio
import time

from sluice.providers.http import Response

FRAME_SECONDS = 0.05
UNPACED_SECONDS = 0.1  # A short reply is never held up.
END_SECONDS = 0.1
FLOOD_BYTES = 32 * 1024  # A read this large means that the server is ahead of us.


class PacedReader:
    """A response's body, one read a frame while it trickles in."""

    def __init__(self, response: Response) -> None:
        self._response = response
        self._not_before = 0.0
        self._first = 0.0

    async def finish(self) -> None:
        """Give the body a moment to end. Only then can the connection serve the next request, with no handshake."""
        await asyncio.wait([self._response.ended], timeout=END_SECONDS)

    async def next(self) -> bytes:
        """Empty at the end."""
        if (pause := self._not_before - time.monotonic()) > 0:
            await self._response.rest(pause)
        data, now = await self._response.read(), time.monotonic()
        self._first = self._first or now
        if len(data) < FLOOD_BYTES and now - self._first > UNPACED_SECONDS:
            self._not_before = now + FRAME_SECONDS
        return data
