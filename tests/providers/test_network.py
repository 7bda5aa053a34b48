"""HTTPS and proxies, with a certificate, a server and a proxy of our own."""

import asyncio
import contextlib
import os
import ssl
import subprocess
import sys

import pytest

from sluice.providers.errors import ProviderError
from sluice.providers.proxies import proxy_for
from support.wires import RawServer, encoded

OK = encoded("openai-chat", "ok")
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


@contextlib.asynccontextmanager
async def tunnel(port):
    """A proxy that joins every CONNECT to this port. Yields its address, and what it was asked."""
    asked = []

    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)

    async def serve(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).decode())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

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
    assert secure.headers[0]["authorization"] == f"Bearer {KEY}"


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere the store is not a file")
async def test_an_authority_in_the_systems_store_is_trusted(rig, secure, monkeypatch):
    paths = ssl.get_default_verify_paths()._replace(openssl_cafile=os.environ["SSL_CERT_FILE"])
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
    monkeypatch.delenv("SSL_CERT_FILE")
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    rig.use(base_url=secure.url)
    assert (await rig.ask(OK)).message.text == "ok"


async def test_an_untrusted_certificate_stops_the_request(rig, secure, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    rig.use(base_url=secure.url, local=False)
    with pytest.raises(ProviderError, match=r"certificate.*SSL_CERT_FILE"):
        await rig.ask()
    assert not secure.paths and not rig.deltas


@pytest.mark.parametrize(
    ("proxy", "advice"),
    [("http://me:secret@{}", "the proxy at 127.0.0.1, add office.lan to NO_PROXY"), ("x://me:secret@{}", "HTTP_PROXY")],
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
