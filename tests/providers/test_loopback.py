"""Connections to a server on this machine are kept for the next step, but never in the way of another request."""

import asyncio
import contextlib
import os
import socket
import sys

import pycurl
import pytest

from sluice.providers.http import Client
from support.user import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere, each request has a new connection.")


class Server:
    """Answers with the number of the connection. `/slow` waits for `go_on`, and `/bye` hangs up afterwards."""

    def __init__(self):
        self.count = 0
        self.open = set()
        self.go_on = asyncio.Event()

    async def serve(self, reader, writer):
        number = self.count = self.count + 1
        self.open.add(number)
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                if b"/slow" in head:
                    await self.go_on.wait()
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\n%d" % number)
                if b"/bye" in head:
                    break
        self.open.remove(number)


@pytest.fixture
def local():
    return Server()


@pytest.fixture
async def get(local, monkeypatch):
    monkeypatch.setattr("sluice.providers.loopback.IDLE_SECONDS", 3600)
    client = Client()

    async def get(path="/"):
        url = f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}{path}"
        async with client.open(url, {}, None, connect_timeout=60, timeout=60) as response:
            number = int(await response.read())
            assert not await response.read()
        return number

    async with await asyncio.start_server(local.serve, "127.0.0.1", 0) as listening:
        yield get
        await client.close()
        await until(lambda: not local.open)


async def test_the_next_request_uses_the_same_connection(get):
    assert [await get(), await get()] == [1, 1]


async def test_an_idle_connection_is_closed_soon(get, local, monkeypatch):
    monkeypatch.setattr("sluice.providers.loopback.IDLE_SECONDS", 0.01)
    await get()
    await until(lambda: not local.open)
    assert await get() == 2


async def test_a_connection_that_the_server_closed_is_replaced(get):
    assert [await get("/bye"), await get()] == [1, 2]


async def test_each_reply_is_acknowledged_at_once(local):
    """Or a server with Nagle's algorithm would hold back the first token."""
    client = Client()

    async def serve(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError):
            while await reader.readuntil(b"\r\n\r\n"):
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\n")
                await local.go_on.wait()
                local.go_on.clear()
                writer.write(b"1")

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as listening:
        url = f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}/"
        for _ in range(3):
            async with client.open(url, {}, None, connect_timeout=60, timeout=60) as response:
                with socket.socket(fileno=os.dup(response._curl.getinfo(pycurl.ACTIVESOCKET))) as connection:
                    is_quick = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK)
                local.go_on.set()
                assert [await response.read(), await response.read()] == [b"1", b""]
        await client.close()
    assert is_quick


async def test_none_is_kept_idle_while_another_request_waits(get, local):
    slow = asyncio.create_task(get("/slow"))
    await until(lambda: local.open)
    assert await get() == 2
    await until(lambda: local.open == {1})
    local.go_on.set()
    assert [await slow, await get()] == [1, 1]
