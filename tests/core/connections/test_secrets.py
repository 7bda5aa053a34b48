import json
import urllib.request

import keyring.backend
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.core.connections.manage import remove, sign_in
from sluice.core.connections.secrets import conceal, guard_secrets
from sluice.core.errors import EXPECTED
from sluice.core.settings import ServerSettings
from support.mcp import SECRET, TOOLS, connect, tool
from support.mcp_http import HttpServer


def written_under(home):
    return b"".join(
        path.read_bytes() for folder in (home.data, home.cache) for path in folder.rglob("*") if path.is_file()
    )


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("DB_PASSWORD", "hunter2pw", "hunter2pw"),
        ("DATABASE", "postgres://me:s3cr3tpw@db/shop", "s3cr3tpw"),
        ("WEBHOOK_URL", "https://hooks.example/T0/B0/Xk29fLq81ZpT7vWm3Yc5", "Xk29fLq81ZpT7vWm3Yc5"),
        ("GH", "ghp_" + "Ab1" * 12, "ghp_" + "Ab1" * 12),
        ("HEADERS", '{"Authorization": "Bearer 9fK2mQ7xL4pZ8rT1", "Version": "2"}', "9fK2mQ7xL4pZ8rT1"),
    ],
)
async def test_no_secret_is_in_a_log_or_in_last_words(setup, runtime, home, name, value, secret):
    script = json.dumps(["-c", 'echo "Error: $1 of acme-handbook-2026 was refused" >&2', "sh", secret])
    await setup(f'[mcp.leaky]\ncommand = "sh"\nargs = {script}\nenv = {{{name} = {json.dumps(value)}}}')
    assert "[redacted key] of acme-handbook-2026" in runtime.connections.by_name["leaky"].problem
    assert secret.encode() not in written_under(home)


PLACES = [
    lambda key: {"env": {"API_KEY": key}},
    lambda key: {"args": ("--token", key)},
    lambda key: {"args": (f"--password={key}",)},
    lambda key: {"headers": {"Authorization": f"Bearer {key}"}},
    lambda key: {"url": f"https://me:{key}@mcp.example/"},
    lambda key: {"url": f"https://mcp.example/?api_key={key}"},
]


@given(st.from_regex(r"Zq[A-Za-z0-9_]{8,30}", fullmatch=True), st.sampled_from(PLACES))
def test_any_key_is_concealed_wherever_it_is_given(key, place):
    guard_secrets(ServerSettings(**place(key)))
    assert key not in conceal(f"{key} was refused")


async def test_a_key_in_the_url_is_not_repeated(setup, run):
    error = {"isError": True, "content": [{"type": "text", "text": "acme-handbook-2026 refuses Zq8a1b2c3d4e5f6g7h8"}]}
    url = "https://mcp.example/acme-handbook-2026/Zq8a1b2c3d4e5f6g7h8/mcp"
    await setup(connect("local", TOOLS, results={"echo": error}), f'[mcp.web]\nurl = "{url}"\nenabled = false')
    assert (await run("echo")).text == "acme-handbook-2026 refuses [redacted key]"


async def test_keys_reach_only_their_own_server_and_are_never_written(setup, run, runtime, home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-servers-0123456789")
    monkeypatch.setenv("MINE", SECRET)
    await setup(connect("local", [tool("get_variable", name="string")], env={"API_TOKEN": "${MINE}"}))
    assert (await run("get_variable", name="OPENAI_API_KEY")).text == "unset"
    assert (await run("get_variable", name="API_TOKEN")).text.startswith("[redacted:")
    assert "started with [redacted key]" in runtime.connections.by_name["local"].cache.log_file.read_text()
    assert SECRET.encode() not in written_under(home)


class MemoryKeyring(keyring.backend.KeyringBackend):
    priority = 0

    def __init__(self):
        self.entries = {}

    def get_password(self, service, name):
        return self.entries.get(name)

    def set_password(self, service, name, value):
        self.entries[name] = value

    def delete_password(self, service, name):
        del self.entries[name]


@pytest.fixture
async def guarded(setup, monkeypatch):
    """A server that demands OAuth, and a browser that agrees to everything."""
    with HttpServer(TOOLS) as http:
        http.token, http.opened = SECRET, []
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        monkeypatch.setattr("webbrowser.open", lambda url: (http.opened.append(url), browser.open(url).close()))
        await setup(f'[mcp.web]\nurl = "{http.url}"')
        yield http


async def test_oauth_tokens_are_kept_in_the_keyring_and_refreshed(guarded, run, runtime, user, home, monkeypatch):
    monkeypatch.setattr("keyring.core._keyring_backend", ring := MemoryKeyring())
    connection = runtime.connections.by_name["web"]
    assert (connection.state, guarded.opened) == ("needs sign-in", [])
    await user.enter("/connections", "web", "Sign in")
    assert (await run("echo")).outcome == "ok"
    guarded.token = "renewed-" + SECRET
    assert (await run("echo")).outcome == "ok"
    assert guarded.token in str(ring.entries)
    assert SECRET.encode() not in written_under(home)
    await remove(runtime.connections, connection)
    assert SECRET not in str(ring.entries)


async def test_without_a_keyring_there_is_no_sign_in(guarded, runtime):
    with pytest.raises(EXPECTED, match="no keyring"):
        await sign_in(runtime.connections.by_name["web"], print)
    assert not guarded.opened


async def test_a_client_that_was_registered_beforehand(guarded, setup, run, runtime, home, monkeypatch):
    monkeypatch.setattr("keyring.core._keyring_backend", MemoryKeyring())
    monkeypatch.setenv("CLIENT_SECRET", "the-client-s-own-secret")
    guarded.client = "ours", "the-client-s-own-secret"
    with pytest.raises(EXPECTED, match=r"registered beforehand.*http://localhost:8976/callback.*client_id"):
        await sign_in(runtime.connections.by_name["web"], print)
    client = 'client_id = "ours", client_secret = "${CLIENT_SECRET}", redirect_uri = "http://127.0.0.1:0/back"'
    await setup(f'[mcp.web]\nurl = "{guarded.url}"\noauth = {{ {client} }}')
    await sign_in(runtime.connections.by_name["web"], print)
    guarded.token = "renewed-" + SECRET
    assert (await run("echo")).outcome == "ok"
    assert runtime.settings.mcp["web"].oauth.issuer.rstrip("/") == guarded.origin
    assert "own-secret" not in home.settings_file.read_text()
