"""HTTP for every service: keys, proxies, time limits and errors are dealt with here, once."""

import asyncio
import contextlib
import json
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any
from urllib.parse import urlencode, urlsplit

from msgspec import Struct

from sluice.providers import lazy
from sluice.providers.addresses import host_of, is_loopback
from sluice.providers.credentials import Credentials, Key, key_advice
from sluice.providers.errors import ProviderError, Rejected, Transient, Unauthorized, Unreachable
from sluice.providers.failures import MAX_BODY_BYTES, excerpt, failure, is_web_page, web_page
from sluice.providers.http import Client, ConnectError, HTTPError, InvalidURL, Response
from sluice.providers.proxies import proxy_for
from sluice.providers.services import Service
from sluice.providers.wire.encoding import encoded

LOCAL_CONNECT_TIMEOUT = 3.0
REMOTE_CONNECT_TIMEOUT = 10.0
ERROR_BODY_TIMEOUT = 3.0
MAX_JSON_BYTES = 32 * 1024 * 1024
ANTHROPIC_VERSION = "2023-06-01"  # The one that compatible servers speak too.

_NOT_TLS = lazy.regex("wrong version number|record layer failure")
_LASTING = lazy.regex(rf"certificate|\b40[37]\b|{_NOT_TLS.pattern}", re.IGNORECASE)  # Why a connection will fail again.


class Exchange(Struct, frozen=True):
    """A request that has been accepted, and whose response is still to be read."""

    service: Service
    url: str
    key: Key | None
    response: Response

    def failure(self, body: str) -> ProviderError:
        """For an error inside a reply that had begun well."""
        return failure(self.service, self.url, self.key, body)


def _headers(service: Service, key: Key | None, own: Mapping[str, str]) -> dict[str, str]:
    headers = {"content-type": "application/json"}
    if service.api == "anthropic":
        headers["anthropic-version"] = ANTHROPIC_VERSION
    if key and service.api == "anthropic" and not (service.bearer or key.source.endswith("_AUTH_TOKEN")):
        headers["x-api-key"] = key.value
    elif key:
        headers["authorization"] = f"Bearer {key.value}"
    return headers | dict(own)


def _is_own(service: Service, url: str) -> bool:
    return any(urlsplit(url)[:2] == urlsplit(own)[:2] for own in (service.base_url, *service.other_urls))


def timeout_advice(service: Service) -> str:
    return "If it needs longer, raise LLAMACPP_FETCH_TIMEOUT_MS." if service.local else "Try again."


def timeout_error(service: Service, url: str, seconds: float) -> ProviderError:
    return ProviderError(
        f"{service.label} at {url} timed out: it sent nothing for {seconds:g} s. {timeout_advice(service)}"
    )


def _remedy(service: Service, url: str, cause: str) -> str:
    if "certificate" in cause.lower():
        return "Add its authority to the system's certificate store, name it in SSL_CERT_FILE"
    if _NOT_TLS.search(cause):
        return "It does not speak HTTPS: use http://"
    if proxy := proxy_for(url):
        return f"Check the proxy at {host_of(proxy)}, add {host_of(url)} to NO_PROXY"
    return service.start if service.local else "Check your network"


@contextlib.contextmanager
def _explained(service: Service, url: str, key: Key | None, idle_timeout: float) -> Iterator[None]:
    try:
        yield
    except ConnectError as error:
        cause = excerpt(str(error), key)
        fix = f"{_remedy(service, url, cause)}, or correct {service.address_setting}."
        unreachable = Unreachable(f"Cannot connect to {service.label} at {url} ({cause}). {fix}")
        # A network may come back, but a local server that is down has to be started.
        unreachable.transient = not (service.local or _LASTING.search(cause))
        raise unreachable from None
    except TimeoutError:
        raise timeout_error(service, url, idle_timeout) from None
    except InvalidURL:
        raise ProviderError(f"{url} is not a valid address. Correct {service.address_setting}.") from None
    except HTTPError as error:
        cause = excerpt(str(error), key)
        raise Transient(f"The connection to {service.label} at {url} was lost ({cause}).") from None


async def _start_of(response: Response, limit: int) -> bytes:
    body = bytearray()
    while len(body) <= limit and (data := await response.read()):
        body += data
    return bytes(body)


async def _error_text(response: Response) -> str:
    try:
        async with asyncio.timeout(ERROR_BODY_TIMEOUT):
            return (await _start_of(response, MAX_BODY_BYTES)).decode(errors="replace")
    except (HTTPError, TimeoutError):  # The status says enough.
        return ""


class Transport:
    """Sends requests to services."""

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self._client = Client()
        self._warned: set[str] = set()

    async def warning(self, service: Service) -> str:
        """Once for each address: that its key is about to cross the network unencrypted."""
        url = service.base_url
        if url in self._warned or not url.startswith("http:") or is_loopback(url):
            return ""
        if not (service.headers or service.query or await self.credentials.key(service)):
            return ""
        self._warned.add(url)
        return f"The key for {service.label} goes to {url} over plain HTTP, unencrypted. Use https:// if you can."

    @contextlib.asynccontextmanager
    async def open(
        self, service: Service, url: str, body: object = None, *, idle_timeout: float, keyed: bool = True
    ) -> AsyncIterator[Exchange]:
        """A POST of `body`, or a GET without one, that succeeded. `idle_timeout` is the longest wait for that."""
        if service.problem:
            raise ProviderError(service.problem)
        is_own = _is_own(service, url)
        keyed = keyed and is_own
        # A gateway may want its own headers and query even on a request that needs no key.
        own_headers, query = (service.headers, service.query) if keyed or (is_own and service.chosen) else ({}, {})
        key = await self.credentials.key(service) if keyed else None
        if keyed and service.needs_key and not key:
            raise Unauthorized(f"There is no key for {service.label}. {key_advice(service)}")
        content = None if body is None else encoded(body)
        target = f"{url}{'&' if '?' in url else '?'}{urlencode(query, errors='replace')}" if query else url
        connect = min(idle_timeout, LOCAL_CONNECT_TIMEOUT if service.local else REMOTE_CONNECT_TIMEOUT)
        may_refresh = keyed
        while True:
            with _explained(service, url, key, idle_timeout):
                headers = _headers(service, key, own_headers)
                sent = self._client.open(target, headers, content, connect_timeout=connect, timeout=idle_timeout)
                async with sent as response:
                    if response.status < 300:
                        yield Exchange(service, url, key, response)
                        return
                    words = await _error_text(response)
            error = failure(service, url, key, words, response.status, response.headers)
            if not (may_refresh and isinstance(error, Unauthorized)):
                raise error
            # The keyring may have a key that was not tried, and a command's may have expired.
            fresh = await self.credentials.key(service, refresh=True)
            if fresh in (None, key):
                raise error
            key, may_refresh = fresh, False

    async def json(
        self, service: Service, url: str, body: object = None, *, seconds: float = 10, keyed: bool = True
    ) -> Any:
        """The JSON answer to a POST of `body`, or to a GET without one, within `seconds` in all."""
        if keyed and service.key_command:  # The command has its own time limit.
            await self.credentials.key(service)
        try:
            async with (
                asyncio.timeout(seconds),
                self.open(service, url, body, idle_timeout=seconds + 1, keyed=keyed) as exchange,
            ):
                data = await _start_of(exchange.response, MAX_JSON_BYTES)
        except TimeoutError:
            raise Unreachable(f"{service.label} at {url} did not answer within {seconds:g} s.") from None
        if is_web_page(data):
            raise web_page(service, url)
        try:
            answer = json.loads(data)
        except (ValueError, RecursionError):
            raise Rejected(f"At {url} the server's answer is not JSON. Check {service.address_setting}.") from None
        if isinstance(answer, dict) and answer.get("error"):
            raise exchange.failure(data.decode(errors="replace"))
        return answer

    async def close(self) -> None:
        await self._client.close()
