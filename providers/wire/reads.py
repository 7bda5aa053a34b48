"""Reading a response at the pace of the screen, which costs far less than reading it a token at a time."""

import asyncio
import contextlib

from sluice.providers.http import HTTPError, Response

FRAME_SECONDS = 0.05
UNPACED_SECONDS = 0.1  # A short reply is never held up.
FLOOD_BYTES = 32 * 1024  # Where so much comes within a frame, it is read as soon as it is due.


class PacedReader:
    """A response's body, one read a frame while it trickles in."""

    def __init__(self, response: Response) -> None:
        self._response = response
        self._now = asyncio.get_running_loop().time
        self._first = self._not_before = 0.0
        self._last = self._now()
        self._size = 0

    async def finish(self, seconds: float) -> None:
        """Give the body a moment to end. Only then can the connection serve the next request, with no handshake."""
        with contextlib.suppress(TimeoutError, HTTPError):
            async with asyncio.timeout(seconds):
                while await self._response.read():
                    pass

    async def next(self, deadline: float) -> bytes:
        """Empty at the end. After the deadline, a time on the event loop's clock, it raises `TimeoutError`."""
        if (pause := self._not_before - self._now()) > 0:
            await self._response.rest(pause)
        if self._now() > deadline:
            raise TimeoutError
        if not (data := self._response.take()):
            async with asyncio.timeout_at(deadline):
                data = await self._response.read()
        now = self._now()
        self._first = self._first or now
        self._size += len(data)
        if data and (now - self._first > UNPACED_SECONDS or self._size > FLOOD_BYTES):
            self._not_before = now + min((now - self._last) * FLOOD_BYTES / len(data), FRAME_SECONDS)
        self._last = now
        return data
