"""HTTPS and proxies, with a certificate, a server and a proxy of our own."""

import asyncio
import contextlib
import gzip
import os
import shutil
import ssl
import subprocess
import sys
import time

import pytest

from sluice.core.connections.oauth import http_client
from sluice.providers.errors import ProviderError
from sluice.providers.http import READ_BYTES, Client
from sluice.providers.messages import Request, UserMessage
from sluice.providers.proxies import proxy_for
from support.sandbox import needs_sandbox
from support.server import call
from support.terminal import sluice
from support.wires import Answer, Raw, RawServer, encoded

OK = encoded("openai-chat", "ok")
STORE = "/etc/ssl/certs/ca-certificates.crt"
KEY = "sk-0123456789abcdefghij"


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(variable)


@pytest.fixture
async def secure(tmp_path, monkeypatch):
    """A server for office.invalid and 127.0.0.1, whose certificate is trusted."""
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    names = "subjectAltName=DNS:office.invalid,IP:127.0.0.1"
    command = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=office -addext {names}".split()
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    async with RawServer(tls) as server:
        server.script(OK)
        yield server


async def join(reader, writer, port):
    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)

    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


@contextlib.asynccontextmanager
async def tunnel(port):
    """A proxy that joins every CONNECT to this port. Yields its address, and what it was asked."""
    asked = []

    async def serve(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await join(reader, writer, port)

    with contextlib.closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as proxy:
        yield f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}", asked


async def test_https_goes_through_the_proxy_which_never_sees_the_key(rig, secure, monkeypatch):
    async with tunnel(secure.port) as (address, asked):
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:secret@{address}")
        monkeypatch.setenv("ALL_PROXY", "socks://127.0.0.1:9")  # Neither of these bears on the request.
        monkeypatch.setenv("NO_PROXY", "localhost,::1,[::1],fd00::/8,*.corp")
        monkeypatch.setenv("OFFICE_KEY", KEY)
        rig.use(base_url="https://office.invalid", api_key_env="OFFICE_KEY")
        assert (await rig.ask()).message.text == "ok"
    assert asked and all(head.startswith("CONNECT office.invalid:443") and KEY not in head for head in asked)
    assert "Basic bWU6c2VjcmV0" in asked[0] and "proxy-authorization" not in secure.headers[0]
    assert secure.headers[0]["authorization"] == f"Bearer {KEY}"


ASK = """
import asyncio, sys
from sluice.providers.http import Client
async def ask():
    async with Client().open(sys.argv[1], {}, None, connect_timeout=60, timeout=60) as response:
        print(response.status)
asyncio.run(ask())
"""


@needs_sandbox
@pytest.mark.skipif(not os.path.exists(STORE), reason="The system's store is elsewhere")
@pytest.mark.parametrize("is_replaced", [False, True])
async def test_the_systems_store_is_trusted_unless_it_is_replaced(secure, monkeypatch, is_replaced):
    ours = os.environ["SSL_CERT_FILE"]
    monkeypatch.delenv("SSL_CERT_FILE")
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    if is_replaced:
        monkeypatch.setenv("SSL_CERT_FILE", shutil.copy(STORE, f"{ours}.others"))
    command = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", ours, STORE, sys.executable, "-c", ASK, secure.url]
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    assert (done.stdout, "certificate" in done.stderr) == (("", True) if is_replaced else ("404\n", False))


async def test_certificates_that_cannot_be_read_are_named(rig, secure, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    rig.use(base_url=secure.url)
    with pytest.raises(ProviderError, match="SSL_CERT_FILE cannot be read"):
        await rig.ask()


async def test_https_to_a_server_without_it_says_to_use_http(rig):
    async def refuse(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            await reader.read(1)
            writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            await reader.read()

    with contextlib.closing(await asyncio.start_server(refuse, "127.0.0.1", 0)) as server:
        rig.use(base_url=f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        with pytest.raises(ProviderError, match="use http://"):
            await rig.ask()


async def test_a_socks_proxy_looks_up_the_name_itself(rig, monkeypatch):
    names = set()

    async def socks(reader, writer):
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(b"\5\0")
        names.add((await reader.readexactly((await reader.readexactly(5))[4] + 2))[:-2])
        writer.write(b"\5\0\0\1" + bytes(6))
        await join(reader, writer, rig.server.port)

    with contextlib.closing(await asyncio.start_server(socks, "127.0.0.1", 0)) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        rig.use(base_url="http://büro.invalid")
        assert (await rig.ask(OK)).message.text == "ok"
    assert names == {b"xn--bro-hoa.invalid"}


async def test_a_paced_reply_over_https_is_read_through_silences_and_bursts(rig, secure, monkeypatch):
    monkeypatch.setattr("sluice.providers.wire.reads.UNPACED_SECONDS", -1)
    text = " ".join(map(str, range(20_000)))
    body = encoded("openai-chat", text)
    secure.script(Raw([body[:300], 0.01, body[300:600], 0.15, body[600:-300], 0.15, body[-300:]]))
    rig.use(base_url=secure.url)
    assert (await rig.ask()).message.text == text


async def test_a_compressed_reply_to_a_large_request_is_read(rig):
    request = Request("", (UserMessage("word " * 300_000),))
    finished = await rig.ask(Raw(gzip.compress(OK), headers={"content-encoding": "gzip"}), request=request)
    assert finished.message.text == "ok" and "expect" not in rig.server.headers[0]


async def test_a_small_reply_that_inflates_hugely_is_read_a_piece_at_a_time(rig):
    rig.server.script(Raw(gzip.compress(bytes(2**25)), headers={"content-encoding": "gzip"}))
    client, sizes = Client(), []
    async with client.open(f"{rig.server.url}/chat/completions", {}, b"{}", connect_timeout=60, timeout=60) as response:
        while data := await response.read():
            sizes.append(len(data))
    await client.close()
    assert sum(sizes) == 2**25 and max(sizes) <= READ_BYTES


@pytest.mark.parametrize("header", [{"content-encoding": "utf-8"}, {"HTTP/odd": "name"}])
async def test_an_odd_header_does_not_spoil_a_reply(rig, header):
    assert (await rig.ask(Raw(OK, headers=header))).message.text == "ok"


async def test_a_header_cannot_bring_another(rig):
    with pytest.raises(ProviderError, match="does not allow"):
        async with Client().open(rig.server.url, {"a": "1\r\nb: 2"}, None, connect_timeout=60, timeout=60):
            pass
    assert not rig.server.paths


async def test_the_command_fetches_over_https_though_its_asyncio_has_no_ssl(secure, configure, server):
    secure.pages["/page"] = "from the office"
    server.script(call("web_fetch", url=f"{secure.url}/page"), "Done.")
    await asyncio.to_thread(sluice, "run", "--allow", "web_fetch", "Fetch it")
    assert "from the office" in server.requests[-1]["messages"][-1]["content"]


async def test_a_connection_on_this_machine_trusts_the_same_certificates(secure):
    async with http_client(secure.url) as client:
        assert (await client.get(secure.url)).status_code == 404


async def test_an_untrusted_certificate_stops_the_request(rig, secure, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    rig.use(base_url=secure.url, local=False)
    with pytest.raises(ProviderError, match=r"certificate.*SSL_CERT_FILE"):
        await rig.ask()
    assert not secure.paths and not rig.deltas


@pytest.mark.parametrize(
    ("proxy", "advice"),
    [
        ("http://me:secret@{}", "the proxy at 127.0.0.1, add office.lan to NO_PROXY"),
        ("x://me:secret@{}", "HTTP_PROXY"),
        ("http://me:secret", "HTTP_PROXY"),
    ],
)
async def test_a_bad_proxy_is_named_without_its_password(rig, dead_url, monkeypatch, proxy, advice):
    monkeypatch.setenv("HTTP_PROXY", proxy.format(dead_url.removeprefix("http://")))
    rig.use(base_url="http://office.lan")
    with pytest.raises(ProviderError, match=advice) as raised:
        await rig.ask()
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "direct"),
    [
        ("http://localhost:1", True),
        ("http://10.1.2.3:8080/v1", True),
        ("http://[fd00::1]/v1", True),
        ("https://gpu.corp/v1", True),
        ("http://11.1.2.3/v1", False),
        ("https://notcorp/v1", False),
    ],
)
def test_no_proxy_takes_names_and_networks(monkeypatch, url, direct):
    monkeypatch.setenv("ALL_PROXY", "proxy.lan:3128")
    monkeypatch.setenv("NO_PROXY", ".corp, 10.0.0.0/8,fd00::/8,nonsense/")
    assert proxy_for(url) == (None if direct else "http://proxy.lan:3128")


async def test_a_machine_that_stands_still_while_connecting_to_itself_gets_its_reply(rig, monkeypatch):
    def stand_still():
        nonlocal pause
        time.sleep(0.05)
        pause = loop.call_soon(stand_still)

    monkeypatch.setattr("sluice.providers.transport.LOCAL_CONNECT_TIMEOUT", 0.02)
    loop = asyncio.get_running_loop()
    pause = loop.call_soon(stand_still)
    try:
        assert (await rig.ask(encoded("openai-chat", Answer("Hi")))).message.text == "Hi"
    finally:
        pause.cancel()
