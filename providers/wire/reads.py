"""Reading a response at the pace of the screen, which costs far less than reading it a token at a time."""

import asyncio
import time
from typing import Self

import httpx

FRAME_SECONDS = 0.05
UNPACED_SECONDS = 0.1  # A short reply is never held up.
END_SECONDS = 0.1
FLOOD_BYTES = 32 * 1024  # A read this large means that the server is ahead of us.


class PacedReader:
    """A response's body, a whole read of the socket at a time, and one read a frame while it trickles in.

    httpx hands over each HTTP chunk by itself, and a chunk is often one token. A task gathers them: it is suspended
    only once it has to go back to the socket, which is when `next` gets its turn.
    """

    def __init__(self, response: httpx.Response) -> None:
        self._response = response
        self._chunks: list[bytes] = []
        self._ready = asyncio.Event()
        self._not_before = 0.0
        self._first = 0.0

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._gather())
        self._task.add_done_callback(lambda _: self._ready.set())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)

    async def _gather(self) -> None:
        stream, chunks = self._response.stream, self._chunks
        assert isinstance(stream, httpx.AsyncByteStream)
        async for chunk in self._response.aiter_bytes() if "content-encoding" in self._response.headers else stream:
            if not chunks:
                if (pause := self._not_before - time.monotonic()) > 0:
                    await asyncio.sleep(pause)
                self._ready.set()
            chunks.append(chunk)

    async def finish(self) -> None:
        """Give the body a moment to end. Only then can the connection serve the next request, with no handshake."""
        self._not_before = 0
        await asyncio.wait([self._task], timeout=END_SECONDS)

    async def next(self) -> bytes:
        """Empty at the end."""
        while not (data := b"".join(self._chunks)):
            self._chunks.clear()
            if self._task.done():
                self._task.result()
                break
            self._ready.clear()
            await self._ready.wait()
        self._chunks.clear()
        now = time.monotonic()
        self._first = self._first or now
        if len(data) < FLOOD_BYTES and now - self._first > UNPACED_SECONDS:
            self._not_before = now + FRAME_SECONDS
        return data
