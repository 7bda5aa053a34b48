import keyring
import keyring.backend
import pytest

from sluice.core.commands.submit import welcome
from sluice.core.dialogs import Menu
from sluice.providers.local import starters
from sluice.providers.local.install import Installer, Refused
from support.hosts import as_llama, as_lmstudio, as_ollama
from support.server import Fail
from support.user import ScriptedUser

pytest_plugins = ["support.hosts"]
KEY = "sk-0123456789abcdefghij"


class Remembering(keyring.backend.KeyringBackend):
    priority = 0

    def __init__(self):
        self.kept = {}

    def get_password(self, service, name):
        return self.kept.get(name)

    def set_password(self, service, name, key):
        self.kept[name] = key


@pytest.fixture
def kept_keys():
    before, backend = keyring.get_keyring(), Remembering()
    keyring.set_keyring(backend)
    yield backend.kept
    keyring.set_keyring(before)


async def first_run(runtime, *answers):
    """Returns the menus that were shown."""
    user = ScriptedUser(runtime.new())
    user.answers.extend(answers)
    await welcome(user.chat, user)
    assert user.chat.state.model == runtime.settings.model
    return [shown for shown in user.shown if isinstance(shown, Menu)]


async def test_a_found_server_is_chosen_once_and_its_probe_has_no_key(start, host, default_ports, home):
    as_lmstudio(host)
    default_ports("lmstudio", host.url)
    runtime = start(LMSTUDIO_API_KEY=KEY, ANTHROPIC_API_KEY=KEY)
    [menu] = await first_run(runtime, "qwen3")
    assert 'model = "lmstudio/qwen/qwen3"' in home.settings_file.read_text()
    assert host.seen and not host.keys
    assert any("in ANTHROPIC_API_KEY" in row.columns for row in menu.rows)
    assert KEY not in str(menu.rows)
    assert await first_run(runtime) == []


async def test_a_default_port_that_wants_a_key_gets_it_once_chosen(start, host, default_ports):
    default_ports("vllm", host.url)
    host.routes["/v1/models"] = lambda _: {"data": [{"id": "m"}]} if host.seen[-1][2] else Fail(401)
    runtime = start(VLLM_API_KEY=KEY)
    await first_run(runtime)
    assert not host.keys
    await first_run(runtime, "vLLM")
    assert runtime.settings.model == "vllm/m"


@pytest.mark.parametrize(
    ("gigabytes", "best"), [(2, "granite-4.0-350m"), (4, "qwen3-1.7b"), (8, "qwen3-4b"), (64, "qwen3-30b")]
)
async def test_the_recommended_starter_fits_the_machine(start, monkeypatch, gigabytes, best):
    monkeypatch.setattr(starters, "memory", lambda: gigabytes * 10**9)
    [menu] = await first_run(start())
    assert menu.rows[0].id == best and "recommended" in menu.rows[0].columns[3] and "GB" in menu.rows[0].columns[1]
    assert "not measured" in next(row.columns for row in menu.rows if row.id == "smollm2-360m")


async def test_a_refused_download_offers_the_next(start, monkeypatch):
    async def install(self, starter):
        if starter.quantized:
            raise Refused(f"{starter.name} was refused.")

    monkeypatch.setattr(starters, "memory", lambda: 8 * 10**9)
    monkeypatch.setattr(Installer, "install", install)
    runtime = start()
    menus = await first_run(runtime, "qwen3-4b", False)
    assert "qwen3-4b was refused" in menus[1].intro and not runtime.settings.model
    await first_run(runtime, "qwen3-4b", True, True, True, True)
    assert runtime.settings.model == "embedded/smollm2-360m"


@pytest.mark.parametrize(("kind", "answers", "model"), [(as_llama, (), "default"), (as_ollama, ("big",), "big:latest")])
async def test_an_address_is_enough(start, host, kind, answers, model):
    kind(host)
    runtime = start(LLAMACPP_API_KEY=KEY, OLLAMA_API_KEY=KEY)
    await first_run(runtime, "address", f" 127.0.0.1:{host.server_port}/v1/ ", *answers)
    assert runtime.settings.model == f"localhost-{host.server_port}/{model}"
    user = ScriptedUser(runtime.new())
    await user.say("hi")
    assert len(host.requests) + len(host.sent_to("/api/chat")) == 1
    assert not host.keys


async def test_a_wrong_address_is_explained_and_not_saved(start, host, home):
    menus = await first_run(start(), "address", "ftp://example", "address", host.root)
    assert "http://" in menus[1].intro and "404" in menus[2].intro
    assert home.settings_file.read_text() == ""


async def test_a_server_that_wants_a_key_asks_for_it(start, host, home, kept_keys):
    host.routes["/v1/models"] = lambda _: {"data": [{"id": "m"}]} if host.seen[-1][2] else Fail(401)
    runtime = start()
    await first_run(runtime, "address", host.url, KEY)
    assert runtime.settings.model.endswith("/m") and list(kept_keys.values()) == [KEY]
    assert KEY not in home.settings_file.read_text()


async def test_a_key_goes_to_the_keyring(start, host, kept_keys):
    host.routes["/v1/models"] = {"data": [{"id": "k2"}, {"id": "k3"}]}
    runtime = start(f'[providers.kimi]\nbase_url = "{host.url}"')
    await first_run(runtime, "Enter a key", "Kimi", KEY, "k3")
    assert (runtime.settings.model, kept_keys, host.keys) == ("kimi/k3", {"kimi": KEY}, {f"Bearer {KEY}"})


async def test_without_a_keyring_the_variable_is_named(start):
    menus = await first_run(start(), "Enter a key", "Anthropic")
    assert "no keyring" in menus[-1].intro and "ANTHROPIC_API_KEY" in menus[-1].intro
