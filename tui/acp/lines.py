"""The protocol's messages on standard input and output, one on each line."""

import asyncio
import contextlib
import json
import os
from collections.abc import AsyncIterator
from typing import Any

import acp
from acp import RequestError

CLOSE_SECONDS = 2  # For an editor that has stopped reading.


class Lines:
    """A transport for the SDK. Its own ends the connection at JSON that Python refuses, such as very deep nesting."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    async def send(self, message: dict[str, Any]) -> None:
        if self._writer.is_closing():
            raise ConnectionError("The editor has gone.")
        self._writer.write(json.dumps(message, separators=(",", ":")).encode() + b"\n")
        await self._writer.drain()

    async def receive(self) -> dict[str, Any] | None:
        """None at the end of input. A line that is no message is answered here."""
        while line := await self._reader.readline():
            if line.isspace():
                continue
            try:
                message = json.loads(line)
            except (ValueError, RecursionError):
                error = RequestError.parse_error()
            else:
                if message and isinstance(message, dict):
                    return message
                error = RequestError.invalid_request()
            with contextlib.suppress(ConnectionError):
                await self.send({"jsonrpc": "2.0", "id": None, "error": error.to_error_obj()})
        return None

    async def close(self) -> None:
        self._writer.close()
        with contextlib.suppress(TimeoutError, ConnectionError):
            await asyncio.wait_for(self._writer.wait_closed(), CLOSE_SECONDS)


@contextlib.asynccontextmanager
async def standard_streams() -> AsyncIterator[Lines]:
    blocking = [os.get_blocking(descriptor) for descriptor in (0, 1)]  # A terminal's mode outlasts the program.
    try:
        yield Lines(*await acp.stdio_streams(limit=2**62))
    finally:
        for descriptor, mode in enumerate(blocking):
            os.set_blocking(descriptor, mode)
