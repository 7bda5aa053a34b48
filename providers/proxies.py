"""Which proxy a request takes.

The HTTP libraries can read the variables themselves, but each in its own way.
"""

import contextlib
import ipaddress
from urllib.parse import urlsplit

from sluice.providers.addresses import host_of, is_loopback


def _in_network(host: str, network: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False)
    return False


def proxy_for(url: str) -> str | None:
    """From HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY, or macOS's settings. Loopback never takes one."""
    if is_loopback(url):
        return None
    import urllib.request

    parts, proxies = urlsplit(url), urllib.request.getproxies()
    if not (proxy := (proxies.get(parts.scheme) or proxies.get("all") or "").strip()):
        return None
    networks = proxies.get("no", "").split(",")
    if urllib.request.proxy_bypass(parts.netloc) or any(_in_network(host_of(url), each) for each in networks):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
