"""Fetching an address for web_fetch."""

import asyncio
import re
from collections.abc import Callable

import httpx2
import webencodings

from sluice.core.decoding import text_of
from sluice.core.errors import ToolError
from sluice.core.text import count
from sluice.core.tools.formats.content import MAX_BYTES, converted, kind_of
from sluice.core.tools.tool import Output
from sluice.providers import lazy
from sluice.providers.addresses import is_loopback
from sluice.providers.proxies import proxy_for

BODY_BYTES = 2 * 2**20
MAX_REDIRECTS = 10
SECONDS = 30
_HTML = lazy.regex(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html)[\s>]", re.IGNORECASE)
_SANDBOXED = ". A server that was started in the sandbox is reached only by commands, such as curl."
_HEADERS = {"User-Agent": "Sluice", "Accept": "text/markdown, text/html;q=0.9, */*;q=0.5", "Accept-Encoding": "gzip"}


def parse(text: str) -> httpx2.URL:
    """The policy and the card get the address as it will be requested, not as it was written."""
    text = text.strip()
    try:
        url = httpx2.URL(text if "://" in text else f"https://{text}")
        if url.scheme in ("http", "https") and url.host and "%" not in url.host and (url.port or 0) < 2**16:
            return url
    except (httpx2.InvalidURL, UnicodeError) as error:
        raise ToolError(f"That is not a valid URL: {error}") from error
    raise ToolError("Only http:// and https:// URLs with a host can be fetched.")


def _same_site(old: httpx2.URL, new: httpx2.URL) -> bool:
    """Another port is another server, and https may not fall back to http."""
    return (new.raw_host, new.port) == (old.raw_host, old.port) and new.scheme in (old.scheme, "https")


async def fetch(url: httpx2.URL, is_restricted: Callable[[str], bool], *, has_jobs: bool) -> Output:
    """A redirect to an address that `is_restricted` goes back to the model, as one to another site does."""
    try:
        client = await asyncio.to_thread(_client, url)
        async with client, asyncio.timeout(SECONDS):
            response, body = await _get(client, url, is_restricted)
    except TimeoutError:
        raise ToolError(f"{url} did not answer in full within {SECONDS} s.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, OSError) as error:
        may_be_a_job = isinstance(error, httpx2.ConnectError) and has_jobs and is_loopback(str(url))
        advice = _SANDBOXED if may_be_a_job else ""
        raise ToolError(f"{url} could not be fetched: {str(error) or type(error).__name__}{advice}") from error
    if moved := response.next_request:
        return Output(f"{url} redirects elsewhere. To follow, fetch {moved.url}", "redirected")
    if not response.is_error and (content := await asyncio.to_thread(converted, body, f"at {url}")):
        return Output(content.text, content.kind, images=(content.image,) if content.image else ())
    text = await asyncio.to_thread(_as_text, response, body[:BODY_BYTES])
    if len(body) > BODY_BYTES:
        text += f"\n[Only the first {BODY_BYTES // 2**20} MiB were fetched.]"
    if response.is_error:
        status = f"HTTP {response.status_code} {response.reason_phrase}"
        return Output(f"{status}\n{text}".strip(), status, is_error=True)
    return Output(text or "The page has no text.", count(len(text), "character"))


def _client(url: httpx2.URL) -> httpx2.AsyncClient:
    """It trusts the system's certificate store, or else SSL_CERT_FILE or SSL_CERT_DIR. Loading those is slow."""
    proxy, trusted = proxy_for(str(url)), httpx2.create_ssl_context()
    return httpx2.AsyncClient(headers=_HEADERS, timeout=None, proxy=proxy, trust_env=False, verify=trusted)


async def _get(
    client: httpx2.AsyncClient, url: httpx2.URL, is_restricted: Callable[[str], bool]
) -> tuple[httpx2.Response, bytes]:
    for _ in range(MAX_REDIRECTS + 1):
        async with client.stream("GET", url) as response:
            if not (moved := response.next_request):
                return response, await _body(response)
            if not _same_site(url, moved.url) or is_restricted(str(moved.url)):
                return response, b""
            url = moved.url
    raise ToolError(f"{url} redirects more than {MAX_REDIRECTS} times.")


async def _body(response: httpx2.Response) -> bytes:
    # One layer of gzip grows a chunk a thousandfold at most. Several, or a stronger method, have no such bound.
    if (packing := response.headers.get("Content-Encoding", "").lower()) not in ("", "identity", "gzip", "deflate"):
        raise ToolError(f"The server used an encoding that was not asked for: {packing}.")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk[: MAX_BYTES + 1]
        if len(body) > BODY_BYTES and (len(body) > MAX_BYTES or not kind_of(body)):  # Half a PDF is of no use.
            break
    return bytes(body)


def _as_text(response: httpx2.Response, body: bytes) -> str:
    kind = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    # As text/plain, HTML is meant to be read as source.
    if kind in ("text/html", "application/xhtml+xml") or (kind != "text/plain" and _HTML.match(body)):
        from sluice.core.tools.builtin.pages import declared_charset, markdown

        return markdown(_decoded(body, response.charset_encoding or declared_charset(body)), str(response.url))
    text = _decoded(body, response.charset_encoding)
    if "\0" in text:
        raise ToolError(f"{response.url} is not text, but {kind or 'binary data'}.")
    return text


def _decoded(body: bytes, charset: str | None) -> str:
    """A label means what it does in a browser. Without one that exists, it is read as a file is."""
    encoding = webencodings.lookup(charset or "")
    return str(webencodings.decode(body, encoding)[0]) if encoding else text_of(body)
