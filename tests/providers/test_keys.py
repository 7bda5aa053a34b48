import asyncio
import io
import sys

import pytest

from sluice.core.errors import UsageError
from sluice.providers import secrets
from sluice.providers.credentials import NoKeyring
from sluice.providers.errors import ProviderError
from sluice.providers.messages import Notice
from sluice.tui.cli import subcommand_parser
from sluice.tui.console import Console
from support.wires import RawServer, Rig, encoded, refusal

KEY = "sk-0123456789abcdefghij"
OK = encoded("openai-chat", "ok")


def key_headers(rig):
    return [headers.get("authorization") or headers.get("x-api-key") for headers in rig.server.headers]


async def test_a_key_is_sent_only_if_there_is_one(rig, api, monkeypatch):
    rig.use(api, api_key_env="OFFICE_KEY")
    monkeypatch.setenv("OPENAI_API_KEY", "someone-elses")
    await rig.ask(encoded(api, "ok"))
    monkeypatch.setenv("OFFICE_KEY", f" {KEY}\r\n")
    await rig.ask(encoded(api, "ok"))
    assert key_headers(rig) == [None, KEY if api == "anthropic" else f"Bearer {KEY}"]


async def test_a_hosted_service_is_not_contacted_without_a_key(rig, monkeypatch):
    monkeypatch.setattr("sluice.providers.http.Client.open", None)
    rig.use(name="deepseek", base_url="")
    with pytest.raises(ProviderError, match="sluice auth set deepseek` or set DEEPSEEK_API_KEY"):
        await rig.ask()


@pytest.mark.parametrize("key", [KEY, "short", "two\nlines", "ключ"])
@pytest.mark.parametrize("padding", [0, 245])
async def test_no_error_shows_a_key(rig, monkeypatch, key, padding):
    rig.use(api_key_env="OFFICE_KEY")
    monkeypatch.setenv("OFFICE_KEY", key)
    with pytest.raises(ProviderError, match="OFFICE_KEY") as raised:
        await rig.ask(refusal(401, f"{'x' * padding} {key} is wrong"))
    assert key[:5] not in str(raised.value)


def test_a_key_within_another_leaves_no_rest():
    for length in range(17, 24):
        secrets.guard("pk-zyxwvutsrqponmlkjihg"[:length])
    assert secrets.redact("pk-zyxwvutsrqponmlkjihg") == "[redacted key]"


async def test_a_key_goes_to_no_other_host(rig, monkeypatch):
    rig.use(api_key_env="OFFICE_KEY")
    monkeypatch.setenv("OFFICE_KEY", KEY)
    async with RawServer() as other:
        other.script(b"{}")
        with pytest.raises(ProviderError, match="redirect"):
            await rig.ask(refusal(307, "", {"location": f"{other.url}/v1/chat/completions"}))
        assert not other.paths
        await rig.providers.transport.json(rig.model.service, f"{other.url}/v1/chat/completions", {})
        assert "authorization" not in other.headers[0]


async def test_loopback_skips_the_proxy_and_plain_http_beyond_it_warns_once(rig, monkeypatch):
    for variable in "no_proxy", "NO_PROXY", "all_proxy", "ALL_PROXY":
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("http_proxy", rig.server.url)
    monkeypatch.setenv("OFFICE_KEY", KEY)
    rig.use(api_key_env="OFFICE_KEY")
    await rig.ask(OK)
    assert rig.server.paths[-1] == "/v1/chat/completions" and not rig.of(Notice)
    rig.use(api_key_env="OFFICE_KEY", base_url="http://office.invalid")
    await rig.ask(OK)
    assert rig.server.paths[-1] == "http://office.invalid/v1/chat/completions" and "plain HTTP" in rig.streamed(Notice)
    await rig.ask(OK)
    assert not rig.of(Notice)


async def test_a_stored_key_is_found_by_a_later_run(rig, vault, tmp_path):
    await rig.providers.credentials.store(rig.model.service, KEY + "stored")
    assert not any(path.read_bytes() for path in (tmp_path / "cache").rglob("*") if path.is_file())
    assert secrets.redact(KEY + "stored").startswith("[redacted key]")
    for cache, replies in ("cache", [OK]), ("emptied", [refusal(401, "No key"), OK]):
        later = Rig(rig.server, tmp_path / cache)
        await later.ask(*replies)
        await later.providers.close()
    assert key_headers(rig) == [f"Bearer {KEY}stored", None, f"Bearer {KEY}stored"]


@pytest.fixture
def auth(runtime, monkeypatch, tmp_path):
    async def run(*arguments, typed=""):
        (tmp_path / "typed").write_text(typed)
        with open(tmp_path / "typed") as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            args, said = subcommand_parser("auth").parse_args(arguments), io.StringIO()
            assert await args.subcommand(args, runtime, Console(said)) == 0
            return said.getvalue()

    return run


async def test_auth_sets_lists_and_removes(auth, vault, capsys, monkeypatch):
    await auth("set", "OpenAI", typed=f"\ufeff{KEY}\r\n")
    assert vault == {("sluice", "openai"): KEY}
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    await auth("list")
    listing = " ".join(capsys.readouterr().out.split())
    assert "openai in the keyring" in listing and "gemini in GEMINI_API_KEY" in listing and KEY not in listing
    assert "removed" in await auth("remove", "openai") and not vault
    for arguments in ("set", "openai", KEY), ("set", "openai"):
        with pytest.raises(UsageError):
            await auth(*arguments)


async def test_without_a_keyring_auth_names_the_variable(auth):
    with pytest.raises(NoKeyring, match=r"no keyring.*OPENAI_API_KEY"):
        await auth("set", "openai", typed=KEY)


async def test_a_plain_local_chat_imports_nothing_slow(configure):
    script = (
        "import sys; from sluice.tui.cli import main; sys.argv[1:] = ['run', 'hi']; main();"
        "print(sorted({'keyring', 'genai_prices'} & set(sys.modules)))"
    )
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", script, stdin=pipe, stdout=pipe)
    assert (await process.communicate(b""))[0] == b"Done.\n[]\n"
