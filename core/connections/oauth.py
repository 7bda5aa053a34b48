"""HTTP clients for servers, and signing in to one. The SDK runs the flow, and the keyring keeps the tokens."""

import asyncio
import contextlib
import fcntl
import hashlib
import json
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import httpx2
from mcp.client import oauth as sdk
from mcp.client.oauth import (
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    StoreKey,
    UserAuth,
    authorize_in_browser,
)

from sluice.core.connections.elicitation import open_in_browser
from sluice.core.connections.failures import Challenge
from sluice.core.errors import SluiceError
from sluice.core.files import make_private_folder
from sluice.core.home import Home
from sluice.core.settings import ServerSettings
from sluice.providers import lazy
from sluice.providers.addresses import is_loopback
from sluice.providers.credentials import KEYRING_SERVICE, system_keyring
from sluice.providers.secrets import guard

_TOKEN = lazy.regex(r'"\w*(?:_token|_secret)":\s*"([^"]+)"')
_WITHOUT_KEYRING = "Sluice never keeps a token in a file, so give this server a key in its `headers`."


def http_client(
    url: str, headers: Mapping[str, str] | None = None, auth: httpx2.Auth | None = None
) -> httpx2.AsyncClient:
    # No read timeout: a stream may rightly be silent, and each request has its own limit.
    timeout = httpx2.Timeout(None, connect=10)
    trusted = httpx2.create_ssl_context()  # With SSL_CERT_FILE, also where the proxy variables are not to be read.
    return httpx2.AsyncClient(
        headers=headers, auth=auth, timeout=timeout, verify=trusted, trust_env=not is_loopback(url)
    )


class KeyringStore:
    """The SDK's `OAuthStore`.

    Each entry has an empty file, its mark, which is locked while the entry is changed. Without a mark the keyring is
    not opened, as that may ask the user for a password.
    """

    def __init__(self, marks: Path) -> None:
        self._marks = marks

    def _mark(self, key: StoreKey) -> Path:
        return self._marks / hashlib.sha256(str(key).encode()).hexdigest()[:32]

    def _read(self, key: StoreKey) -> str | None:
        if not self._mark(key).exists():
            return None
        with system_keyring(_WITHOUT_KEYRING) as keyring:
            stored = keyring.get_password(KEYRING_SERVICE, f"mcp/{key}")
        value, expires = json.loads(stored) if stored else (None, None)
        for token in _TOKEN.findall(value or ""):
            guard(token)
        return None if expires and expires < time.time() else value

    def _swap(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None) -> bool:
        with system_keyring(_WITHOUT_KEYRING) as keyring:
            make_private_folder(self._marks)
            with open(os.open(self._mark(key), os.O_CREAT | os.O_RDWR, 0o600)) as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if self._read(key) != expected:
                    return False
                if value is None:
                    keyring.delete_password(KEYRING_SERVICE, f"mcp/{key}")
                else:
                    expires = time.time() + ttl if ttl else None
                    keyring.set_password(KEYRING_SERVICE, f"mcp/{key}", json.dumps([value, expires]))
                return True

    async def get(self, key: StoreKey, /) -> str | None:
        return await asyncio.to_thread(self._read, key)

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /) -> bool:
        return await asyncio.to_thread(self._swap, key, expected, value, ttl)


def authorization(home: Home, settings: ServerSettings) -> UserAuth:
    """Sends and refreshes stored tokens. It never opens a browser: only `sign_in` does."""
    url, ours, known = settings.url, settings.oauth, {}
    if ours.client_id and ours.issuer:
        client = RegisteredClient(
            issuer=ours.issuer, client_id=ours.client_id, client_secret=ours.client_secret or None
        )
        # A fixed address is safe here, as only the one issuer is ever asked for a code.
        known[url] = sdk.ServerSettings(
            client=client, scopes=ours.scopes or None, redirect_uri=ours.redirect_uri, allow_fixed_redirect_uri=True
        )
    store = KeyringStore(home.data / "oauth")
    app = OAuthApp("Sluice", store=store, server_settings=known, http_client_factory=lambda: http_client(url))
    return app.auth(url, user_id="local")


async def find_issuer(home: Home, settings: ServerSettings) -> str:
    try:
        return (await authorization(home, settings).discover()).authorization_server.issuer
    except OAuthError as error:
        raise SluiceError(f"Its authorization server was not found: {error} Give it as `oauth.issuer`.") from error


def _require_keyring() -> None:
    with system_keyring(_WITHOUT_KEYRING):
        pass


async def sign_in(
    home: Home, settings: ServerSettings, challenge: Challenge | None, show: Callable[[str], None]
) -> None:
    async def open_url(address: str) -> None:
        show(address)
        open_in_browser(address)

    await asyncio.to_thread(_require_keyring)
    try:
        demand = None if challenge is None else sdk.Challenge(server_url=settings.url, params=challenge)
        await authorize_in_browser(authorization(home, settings), demand, open_url=open_url)
    except PreRegistrationRequiredError as error:
        raise SluiceError(
            f"{error.issuer} takes only clients that were registered beforehand. Register one there, with the redirect "
            f"URI {settings.oauth.redirect_uri}, and give it in this server's table in config.toml: "
            'oauth = { client_id = "…", client_secret = "${VARIABLE}" }.'
        ) from error
    except OAuthError as error:
        raise SluiceError(f"Signing in failed: {error}") from error


async def sign_out(home: Home, settings: ServerSettings) -> None:
    with contextlib.suppress(OAuthError):
        await authorization(home, settings).delete_tokens()
