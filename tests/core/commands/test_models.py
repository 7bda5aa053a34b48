import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.core.dialogs import Menu, Picked
from sluice.core.engine import models
from sluice.core.errors import UsageError
from support.hosts import HANG, Routed, as_llama, as_lmstudio
from support.user import ScriptedUser, until

pytest_plugins = ["support.hosts"]


def menus(user):
    return [shown for shown in user.shown if isinstance(shown, Menu)]


async def test_the_picker_shows_provider_window_and_state(start, host):
    as_lmstudio(host)
    runtime = start('model = "lmstudio/qwen/qwen3"', LMSTUDIO_BASE_URL=host.root)
    user = ScriptedUser(runtime.new())
    await user.enter("/model", "gemma")
    rows = {row.label: (row.columns[:3], row.current) for row in menus(user)[0].rows}
    assert rows["qwen/qwen3"] == (("lmstudio", "4,096 tokens", "loaded"), True)
    assert rows["gemma"] == (("lmstudio", "4,096 tokens", "not loaded"), False)
    assert (user.chat.state.model, runtime.settings.model) == ("lmstudio/gemma", "lmstudio/qwen/qwen3")
    await user.enter("/model", ("gemma", "default"))
    assert runtime.settings.model == "lmstudio/gemma"


async def test_load_unload_and_refresh(start, host):
    loaded = as_lmstudio(host)
    user = ScriptedUser(start(LMSTUDIO_BASE_URL=host.root).new())
    await user.enter("/model", ("gemma", "load"), "16k", ("qwen3", "unload"), (None, "refresh"))
    assert loaded == {"gemma": 16384}
    assert "16,384" in menus(user)[1].intro
    assert [row.label for row in menus(user)[-1].rows if "loaded" in row.columns] == ["gemma"]
    await user.enter("/model", ("gemma", "load"), "1000000", ("gemma", "load"), "8,000")
    assert "at most 131,072" in menus(user)[-2].intro
    assert loaded == {"gemma": 8000}
    assert host.sent_to("/api/v1/models/unload")[-1] == {"instance_id": "gemma:1"}


async def test_a_silent_server_does_not_hold_up_the_picker(start, host):
    class Impatient(ScriptedUser):
        async def choose(self, menu):
            rows = list(menu.rows)
            for arrival in asyncio.as_completed(menu.updates):
                if wanted := [row for row in rows if row.label == "one.gguf"]:
                    arrival.close()
                    assert not all(update.done() for update in menu.updates)
                    return Picked(wanted[0])
                rows += await arrival
            return None

    as_llama(host)
    with Routed() as silent:
        silent.otherwise = HANG
        user = Impatient(start(LLAMACPP_BASE_URL=host.root, LMSTUDIO_BASE_URL=silent.root).new())
        await user.enter("/model")
    assert user.chat.state.model == "llamacpp/default"


async def test_a_remote_service_is_asked_only_once_it_is_opened(start, host):
    host.routes["/v1/models"] = {"data": [{"id": "deepseek-flash"}]}
    user = ScriptedUser(start(f'[providers.deepseek]\nbase_url = "{host.url}"', DEEPSEEK_API_KEY="k" * 20).new())
    await user.enter("/model")
    assert not host.seen
    await user.enter("/model", "DeepSeek", "deepseek-flash")
    assert user.chat.state.model == "deepseek/deepseek-flash"


async def test_a_model_can_be_named(chat, user):
    await user.enter("/model mock/other")
    assert chat.state.model == "mock/other"
    await user.enter("/model", "Another", "nowhere/x", "Another", "Mock/typed")
    assert "no provider 'nowhere'" in menus(user)[1].intro
    assert chat.state.model == "mock/typed"


@given(st.text() | st.from_regex(r"[\d,_ kK-]{1,12}", fullmatch=True))
def test_a_context_length_is_in_range_or_refused(text):
    try:
        assert models.parse_window(text) in models.WINDOWS
    except UsageError as error:
        assert "16k" in str(error)


@pytest.mark.parametrize("text", ["32768", " 32,768 ", "32K", "32_768"])
def test_context_lengths_as_people_write_them(text):
    assert models.parse_window(text) == 32768


async def test_the_meter_shows_the_new_model_s_window_at_once(user, chat, configure, runtime, server):
    configure(f'[providers.tiny]\nbase_url = "{server.url}"\ncontext_window = 8192\n')
    runtime.config.reload()
    await user.say("Hello.")
    assert chat.state.window == 100_000
    await user.enter("/model tiny/model")
    await until(lambda: chat.state.window == 8192)
    assert len(server.requests) == 1
