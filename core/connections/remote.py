"""The SDK's transports to a server with a URL: streamable HTTP, and the SSE that came before it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import httpx2
from mcp.client.oauth import OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from sluice.core.connections.oauth import authorization, http_client
from sluice.core.connections.process import MESSAGE_BYTES
from sluice.core.home import Home
from sluice.core.settings import ServerSettings


class UnknownSession(OAuthError):
    """An SSE server's 404. Its base is the only public error that the transport passes to the request that met it."""


class _WatchedStream(httpx2.AsyncByteStream):
    """A response's body, which reports its end."""

    def __init__(self, stream: httpx2.AsyncByteStream, on_end: Callable[[], None]) -> None:
        self._stream = stream
        self._on_end = on_end

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                yield chunk
        finally:
            self._on_end()

    async def aclose(self) -> None:
        await self._stream.aclose()


@contextlib.asynccontextmanager
async def http(
    settings: ServerSettings,
    home: Home,
    on_response: Callable[[httpx2.Response], Awaitable[None]],
    on_end: Callable[[], None],
    *,
    legacy: bool,
) -> AsyncIterator[Any]:
    """An SSE session lasts as long as its event stream. The SDK does not report the end of that, so `on_end` does."""
    has_key = "authorization" in map(str.lower, settings.headers)
    auth = None if has_key else authorization(home, settings)
    client = await asyncio.to_thread(http_client, settings.url, settings.headers, auth)  # It loads the certificates.
    client.event_hooks["response"].append(on_response)
    if legacy:

        def our_client(*_: object, **__: object) -> httpx2.AsyncClient:
            return client

        async def watch(response: httpx2.Response) -> None:
            # Without a key, the SDK's OAuth handler makes this check.
            if has_key and response.request.method == "POST" and response.status_code == 404:
                raise UnknownSession("Session not found")
            is_events = response.is_success and response.headers.get("content-type", "").startswith("text/event-stream")
            if response.request.method == "GET" and is_events and isinstance(response.stream, httpx2.AsyncByteStream):
                response.stream = _WatchedStream(response.stream, on_end)

        client.event_hooks["response"].append(watch)
        async with sse_client(
            settings.url, httpx_client_factory=our_client, max_sse_event_size=MESSAGE_BYTES
        ) as streams:
            yield streams
    else:
        transport = streamable_http_client(
            settings.url, http_client=client, max_sse_event_size=MESSAGE_BYTES, keep_open_on_network_error=True
        )
        async with client, transport as streams:
            yield streams
