"""A server's address as people write it, and how far away it is."""

import ipaddress
import re
from functools import lru_cache
from urllib.parse import urlsplit

from sluice.providers import lazy

OLLAMA_PORT = 11434

_ENDPOINT = lazy.regex(r"/(?:chat/completions|responses|messages|models)$", re.IGNORECASE)
_OLLAMA_ENDPOINT = lazy.regex(r"/(?:v1|api(?:/chat|/tags|/generate)?)$", re.IGNORECASE)
_HOME_NETWORK = (".local", ".lan", ".internal", ".home.arpa", ".ts.net")


def base_url(written: str, api: str = "openai-chat", *, versioned: bool = False) -> str:
    """The URL that endpoints are added to. `versioned` is for servers known to keep theirs under /v1.

    The ValueError does not quote the address, which may hold a password.
    """
    try:
        url = urlsplit(written.strip())
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"[\s\x00-\x1f\x7f]", url.geturl()):
        raise ValueError("Give an address that starts with http:// or https://, such as http://127.0.0.1:8080/v1.")
    if "@" in url.netloc or url.query:
        raise ValueError("Give the address with no password or ?query. A key goes in `sluice auth set`.")
    path = _ENDPOINT.sub("", url.path.rstrip("/"))
    if api == "ollama":
        path = _OLLAMA_ENDPOINT.sub("", path)
    elif versioned or api == "anthropic" or not url.path.strip("/"):
        path = re.sub(r"(?i)/v1$", "", path) + "/v1"
    return f"{url.scheme}://{url.netloc.lower()}{path}"


def ollama_host(written: str) -> str:
    """OLLAMA_HOST as Ollama reads it: the scheme, the host and the port may each be left out."""
    written = written.strip().strip("\"'")
    if "://" in written:
        return written
    host, slash, path = written.partition("/")
    if host.count(":") > 1 and not host.startswith("["):
        host = f"[{host}]"
    if not re.search(r":\d+$", host):
        host = f"{host}:{OLLAMA_PORT}"
    if host.startswith(":"):
        host = f"127.0.0.1{host}"
    return f"http://{host}{slash}{path}"


def host_of(url: str) -> str:
    return (urlsplit(url).hostname or "").removesuffix(".")


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


@lru_cache(64)
def is_loopback(url: str) -> bool:
    host = host_of(url)
    if address := _address(host):
        return address.is_loopback or address.is_unspecified
    return host == "localhost" or host.endswith(".localhost")


def is_local(url: str) -> bool:
    """On this machine or the user's own network. Judged by the address alone: no name is looked up."""
    host = host_of(url)
    if address := _address(host):
        return not address.is_global
    one_word = "." not in host and not host[:1].isdigit()  # A bare number is an IP address too.
    return is_loopback(url) or one_word or host.endswith(_HOME_NETWORK)
