"""Streamed HTTP requests, on libcurl.

A client written in Python takes ten times as long to import, and costs more for each request and each token.
"""

import asyncio
import contextlib
import os
import socket
import sys
import zlib
from collections.abc import AsyncIterator, Mapping
from urllib.parse import quote, urlsplit

import pycurl

from sluice.providers import lazy
from sluice.providers.addresses import is_loopback
from sluice.providers.errors import ProviderError
from sluice.providers.loopback import Loopback
from sluice.providers.proxies import proxy_for
from sluice.providers.transfers import Transfers

READ_BYTES = 256 * 1024
_STATUS_LINE = lazy.regex(r"HTTP/\S+\s+(\d{3})")
_PROXY_ADDRESS = lazy.regex(r"(?a)(?:[\w.-]+|\[[\w:.%]+\])(?::\d*)?(?:/[!-~]*)?")
_PROXY_SCHEMES = {"http": "http", "https": "https", "socks5": "socks5h", "socks5h": "socks5h"}  # h: it looks names up.


class HTTPError(Exception):
    """The connection broke. The text is the cause, in a few words."""


class ConnectError(HTTPError):
    """No connection was made, so nothing was sent."""


class InvalidURL(HTTPError):
    pass


class Response:
    """One transfer. `status` and `headers`, whose names are in lower case, are there when `Client.open` gives it."""

    def __init__(self, curl: pycurl.Curl, transfers: Transfers) -> None:
        self.status = 0
        self.headers: dict[str, str] = {}
        self._curl = curl
        self._transfers = transfers
        self._socket = pycurl.SOCKET_BAD  # The one that has rested.
        self._connected = self._is_acknowledged = False
        self._stated = 0  # In the headers that are coming in.
        self._chunks: list[bytes] = []
        self._inflater: zlib._Decompress | None = None
        self._changed = asyncio.Event()
        curl.setopt(pycurl.PREREQFUNCTION, self._on_connected)
        curl.setopt(pycurl.HEADERFUNCTION, self._on_header)
        curl.setopt(pycurl.WRITEFUNCTION, self._chunks.append)
        self._ended = transfers.add(curl, self._on_progress)
        self._ended.add_done_callback(self._on_end)

    def _on_connected(self, *_: object) -> int:
        self._connected = True
        return pycurl.PREREQFUNC_OK

    def _on_header(self, line: bytes) -> None:
        if self.status or not self._connected:  # A trailer, or a proxy's answer to CONNECT.
            return
        name, colon, value = line.decode(errors="replace").partition(":")
        if stated := _STATUS_LINE.match(name):
            self._stated, self.headers = int(stated[1]), {}
        elif colon:
            self.headers[name.lower()] = value.strip()
        elif not name.strip() and self._stated >= 200:  # After one such as 103, another follows.
            self.status = self._stated
            if self.headers.get("content-encoding", "").lower() in ("gzip", "deflate"):  # Though it was not asked for.
                self._inflater = zlib.decompressobj(32 + zlib.MAX_WBITS)  # 32: either of the two.
            self._changed.set()

    def _on_progress(self) -> None:
        if self._stated and not self._is_acknowledged:
            self._is_acknowledged = True
            _acknowledge(self._curl.getinfo(pycurl.ACTIVESOCKET))
        if self._chunks:
            self._changed.set()

    def _on_end(self, ended: asyncio.Future[None]) -> None:
        if not ended.cancelled():
            ended.exception()  # Or asyncio would print one that comes after the last read.
        self._changed.set()

    async def _change(self) -> bool:
        """Waits for more of the response. False if there is no more."""
        if not self._ended.done():
            self._transfers.watch(self._socket)
            self._changed.clear()
            await self._changed.wait()
            return True
        if self._ended.cancelled():
            raise HTTPError("Sluice is closing")
        if error := self._ended.exception():
            raise self._explained(*error.args)
        return False

    def _explained(self, code: int, words: str) -> Exception:
        if code in (pycurl.E_URL_MALFORMAT, pycurl.E_UNSUPPORTED_PROTOCOL) and not self._connected:
            return InvalidURL(words)
        if code == pycurl.E_SSL_CACERT_BADFILE:
            return ProviderError(f"The certificates in SSL_CERT_FILE cannot be read ({words}).")
        if code == pycurl.E_OPERATION_TIMEDOUT:
            words = "timed out"
        elif code == pycurl.E_COULDNT_CONNECT and (number := self._curl.getinfo(pycurl.OS_ERRNO)):
            words = os.strerror(number).lower()
        return (HTTPError if self._connected else ConnectError)(words)

    async def begin(self) -> None:
        while not self.status:
            if not await self._change():
                raise HTTPError("the server sent no answer")

    def take(self) -> bytes:
        """The body that has come since the last time. Of one that is compressed, up to READ_BYTES."""
        data = b"".join(self._chunks)
        self._chunks.clear()
        if not self._inflater:
            return data
        try:
            return self._inflater.decompress(self._inflater.unconsumed_tail + data, READ_BYTES)
        except zlib.error:
            raise HTTPError("its compressed answer is damaged") from None

    async def read(self) -> bytes:
        """Like `take`, but it waits for some. Empty at the body's end."""
        while not (data := self.take()) and await self._change():
            pass
        return data

    async def rest(self, seconds: float) -> None:
        """Leaves the socket alone for a while, and then reads at once what has come meanwhile."""
        if not self._ended.done():
            self._socket = self._curl.getinfo(pycurl.ACTIVESOCKET)
            self._transfers.ignore(self._socket)
            await asyncio.sleep(seconds)
        if not self._ended.done():
            self._transfers.drive(self._socket, pycurl.CSELECT_IN)


class Client:
    """Keeps connections for reuse. It follows no redirect."""

    def __init__(self) -> None:
        self._remote = Transfers()
        self._loopback = Loopback()

    @contextlib.asynccontextmanager
    async def open(
        self, url: str, headers: Mapping[str, str], body: bytes | None, *, connect_timeout: float, timeout: float
    ) -> AsyncIterator[Response]:
        """A POST of `body`, or a GET without one. `TimeoutError` if no answer has begun after `timeout` seconds."""
        lent = self._loopback.lend(url) if is_loopback(url) else contextlib.nullcontext(self._remote)
        with lent as transfers, contextlib.closing(pycurl.Curl()) as curl:
            _describe(curl, url, headers, body)
            _route(curl, url)
            _trust(curl)
            curl.setopt(pycurl.CONNECTTIMEOUT_MS, round(connect_timeout * 1000))
            response = Response(curl, transfers)
            try:
                async with asyncio.timeout(timeout):
                    await response.begin()
                yield response
            finally:
                transfers.remove(curl)

    async def close(self) -> None:
        self._remote.close()
        self._loopback.close()


def _acknowledge(descriptor: int) -> None:
    """A reused connection delays its ACKs by 40 ms, and a server with Nagle's algorithm waits for them."""
    if sys.platform == "linux" and descriptor != pycurl.SOCKET_BAD:
        connection = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, descriptor)
        with contextlib.suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        connection.detach()


def _describe(curl: pycurl.Curl, url: str, headers: Mapping[str, str], body: bytes | None) -> None:
    lines = [f"{name}: {value}" if value else f"{name};" for name, value in headers.items()]
    if not all(line.isascii() and line.replace("\t", " ").isprintable() for line in lines):  # libcurl sends anything.
        raise ProviderError("A header of the request holds a character that HTTP does not allow.")
    curl.setopt(pycurl.URL, _in_ascii(url))
    curl.setopt(pycurl.PROTOCOLS, pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS)
    curl.setopt(pycurl.HTTP_VERSION, pycurl.CURL_HTTP_VERSION_1_1)
    curl.setopt(pycurl.HTTPHEADER, [*lines, "expect:"])  # Or a large body would wait for the server's leave.
    curl.setopt(pycurl.USERAGENT, "sluice")
    curl.setopt(pycurl.ACCEPT_ENCODING, "identity")
    curl.setopt(pycurl.HTTP_CONTENT_DECODING, False)  # libcurl would inflate a megabyte to a gigabyte in one go.
    curl.setopt(pycurl.BUFFERSIZE, READ_BYTES)
    curl.setopt(pycurl.NOSIGNAL, True)
    if body is not None:
        curl.setopt(pycurl.POSTFIELDS, body)


def _in_ascii(url: str) -> str:
    try:
        parts = urlsplit(url)
        if not parts.netloc.isascii():
            url = parts._replace(netloc=parts.netloc.encode("idna").decode()).geturl()
        return quote(url, safe="%/:?#[]@!$&'()*+,;=")
    except ValueError as error:
        raise InvalidURL(error) from None


def _route(curl: pycurl.Curl, url: str) -> None:
    curl.setopt(pycurl.FORBID_REUSE, is_loopback(url) and sys.platform != "linux")  # See `_acknowledge`.
    curl.setopt(pycurl.PROXY, "")  # Both in place of libcurl's own reading of the variables.
    curl.setopt(pycurl.NOPROXY, "")
    if proxy := proxy_for(url):
        scheme, _, rest = proxy.partition("://")
        login, _, address = rest.rpartition("@")  # Apart, as errors quote the address.
        if not (scheme.lower() in _PROXY_SCHEMES and _PROXY_ADDRESS.fullmatch(address)):
            raise ProviderError(
                "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used. Give it as http://HOST:PORT."
            )
        curl.setopt(pycurl.PROXY, f"{_PROXY_SCHEMES[scheme.lower()]}://{address}")
        if scheme.lower() == "http":
            curl.setopt(pycurl.PROXYPORT, 80)  # Unless the address has one. libcurl's own default is 1080.
        if login:
            curl.setopt(pycurl.PROXYUSERPWD, os.fsencode(login))


def _trust(curl: pycurl.Curl) -> None:
    """The system's certificate store, or else what SSL_CERT_FILE or SSL_CERT_DIR names."""
    file, folder = (os.environb.get(name) or None for name in (b"SSL_CERT_FILE", b"SSL_CERT_DIR"))
    if file or folder:
        for option in pycurl.CAINFO, pycurl.PROXY_CAINFO:
            curl.setopt(option, file)
        for option in pycurl.CAPATH, pycurl.PROXY_CAPATH:
            curl.setopt(option, folder)
    else:
        for option in pycurl.SSL_OPTIONS, pycurl.PROXY_SSL_OPTIONS:
            curl.setopt(option, pycurl.SSLOPT_NATIVE_CA)
