"""The SDK's transports to a server with a URL: streamable HTTP, and the SSE that came before it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from sluice.core.connections.oauth import authorization, http_client
from sluice.core.connections.process import MESSAGE_BYTES
from sluice.core.home import Home
from sluice.core.settings import ServerSettings


@contextlib.asynccontextmanager
async def http(
    settings: ServerSettings, home: Home, on_response: Callable[[httpx2.Response], Awaitable[None]], *, legacy: bool
) -> AsyncIterator[Any]:
    has_key = "authorization" in map(str.lower, settings.headers)
    auth = None if has_key else authorization(home, settings)
    client = await asyncio.to_thread(http_client, settings.url, settings.headers, auth)  # It loads the certificates.
    client.event_hooks["response"].append(on_response)
    if legacy:

        def our_client(*_: object, **__: object) -> httpx2.AsyncClient:
            return client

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
