import pytest

from sluice.core.entries import Reply, TurnEnd
from sluice.providers.errors import ProviderError
from sluice.providers.local import machine
from support.hosts import HANG, Routed, as_llama, as_lmstudio, as_ollama, as_router, props
from support.server import Fail
from support.user import ScriptedUser, entries

pytest_plugins = ["support.hosts"]
KEY = "sk-0123456789abcdefghij"


async def say(runtime, *texts):
    chat = runtime.new()
    for text in texts:
        await ScriptedUser(chat).say(text)
    return chat


async def info(runtime, ref):
    runtime.providers.host(ref.partition("/")[0]).forget()
    return await runtime.providers.model(ref).info()


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/chat/completions"])
async def test_llama_budgets_from_the_loaded_window(start, host, path):
    as_llama(host, 3072)
    chat = await say(start(LLAMACPP_BASE_URL=host.root + path, SLUICE_MODEL="llamacpp/default"), "hi")
    assert entries(chat, Reply)[0].message.text == "Done."
    assert chat.agent.context.window == 3072


async def test_a_description_is_cached_and_follows_a_restart(start, host):
    as_llama(host)
    runtime = start(LLAMACPP_BASE_URL=host.root)
    llama = runtime.providers.host("llamacpp")
    llama.fresh_seconds = 3600
    assert [(await llama.describe("default")).window for _ in range(5)] == [4096] * 5
    assert len(host.seen) == 2  # Its properties, and the list that gives its size.
    host.routes["/props"] = Fail(503, "Loading model")
    assert (await info(runtime, "llamacpp/default")).window == 4096
    host.routes["/props"] = props(1024, tools=False)
    found = await info(runtime, "llamacpp/default")
    assert (found.window, found.tools) == (1024, False)


@pytest.mark.parametrize("provider", ["llamacpp", "office"])
async def test_the_first_request_waits_for_the_window_of_a_loading_server(start, host, monkeypatch, provider):
    monkeypatch.setattr("sluice.providers.model.LOADING_POLL_SECONDS", 0)
    as_llama(host)
    answers = [Fail(503, "Loading model")] * 4
    host.routes["/props"] = lambda _: answers.pop() if answers else props(65536)
    long = "word " * 12_000
    runtime = start(
        f'model = "{provider}/default"\n[providers.office]\nbase_url = "{host.url}"', LLAMACPP_BASE_URL=host.url
    )
    chat = await say(runtime, long)
    assert chat.state.window == 65536 and long.strip() in host.requests[0]["messages"][-1]["content"]


async def test_a_server_that_never_finishes_loading_is_given_up(start, host):
    host.otherwise = Fail(503, "Loading model")
    runtime = start(LLAMACPP_BASE_URL=host.url, SLUICE_MODEL="llamacpp/default", LLAMACPP_FETCH_TIMEOUT_MS="1000")
    assert "still loading" in entries(await say(runtime, "hi"), TurnEnd)[0].error


async def test_without_tool_support_the_first_request_is_bare_and_the_prompt_only_grows(start, host):
    host.routes["/props"] = props(2048, tools=False)
    await say(start(LLAMACPP_BASE_URL=host.url, SLUICE_MODEL="llamacpp/default"), "[Note: mine]", "Go on.")
    first, second = (request["messages"] for request in host.requests[:2])
    assert "Today is" in first[0]["content"] and first[-1] == {"role": "user", "content": "[Note: mine]"}
    assert second[: len(first)] == first


async def test_a_configured_window_outranks_discovery(start, host):
    as_llama(host)
    found = await info(start(f'[providers.office]\nbase_url = "{host.url}"\ncontext_window = 2000'), "office/x")
    assert (found.window, found.tools) == (2000, True)


@pytest.mark.parametrize("first", ["nothing", "another program", "silence"])
async def test_llama_is_found_on_its_second_port_and_only_it_gets_the_key(start, host, default_ports, dead_url, first):
    as_llama(host)
    with Routed() as other:
        other.otherwise = HANG if first == "silence" else {"hello": "world"}
        default_ports("llamacpp", f"{dead_url}/v1" if first == "nothing" else other.url, host.url)
        chat = await say(start(LLAMACPP_API_KEY=KEY, SLUICE_MODEL="llamacpp/default"), "hi")
    assert entries(chat, Reply)[0].message.text == "Done."
    assert (host.keys, other.keys) == ({f"Bearer {KEY}"}, set())


async def test_a_router_loads_for_a_request_and_not_for_a_listing(start, host):
    states = as_router(host)
    runtime = start(LLAMACPP_BASE_URL=host.root, SLUICE_MODEL="llamacpp/a/small")
    router = runtime.providers.host("llamacpp")
    assert [(m.name, m.window, m.loaded) for m in await router.models()] == [
        ("a/small", 8192, False),
        ("large", 8192, False),
    ]
    assert (await router.describe("a/small")).loaded is False and not host.sent_to("/models/load")
    await say(runtime, "hi")
    assert host.sent_to("/models/load") == [{"model": "a/small"}]
    assert "tools" not in host.requests[0]
    assert all(query["autoload"] == "false" for query in host.sent_to("/props") if query)
    found = await info(runtime, "llamacpp/default")
    assert (found.name, found.window) == ("a/small", 2048)
    await router.unload("a/small")
    assert states["a/small"] == ["unloaded"]
    assert (await info(runtime, "llamacpp/default")).name == "a/small"


async def test_a_failed_load_is_reported(start, host):
    states = as_router(host)
    host.routes["/models/load"] = lambda _: states.update(large=["failed"]) or {"success": True}
    with pytest.raises(ProviderError, match="could not load large"):
        await start(LLAMACPP_BASE_URL=host.root).providers.host("llamacpp").load("large")


async def test_default_does_not_guess_among_unloaded_models(start, host):
    as_router(host)
    chat = await say(start(LLAMACPP_BASE_URL=host.root, SLUICE_MODEL="llamacpp/default"), "hi")
    assert "no model loaded" in entries(chat, TurnEnd)[0].error
    assert not host.requests


@pytest.mark.parametrize("name", ["lmstudio", "desk"])
async def test_lm_studio_gives_the_loaded_window_under_any_name(start, host, name):
    as_lmstudio(host)
    runtime = start(f'[providers.desk]\nbase_url = "{host.url}"', LMSTUDIO_BASE_URL=host.root)
    models = await runtime.providers.host(name).models()
    assert [(m.name, m.window, m.trained, m.loaded) for m in models] == [
        ("gemma", 4096, 131072, False),
        ("qwen/qwen3", 4096, 131072, True),
    ]
    await say(start(f'model = "{name}/default"\n[providers.desk]\nbase_url = "{host.url}"'), "hi")
    assert host.requests[0]["model"] == "qwen/qwen3"


async def test_lm_studio_loads_and_retries_once(start, host):
    loaded = as_lmstudio(host)
    host.respond = lambda request: "Loaded." if request["model"] in loaded else Fail(400, "No models loaded.")
    chat = await say(start(LMSTUDIO_BASE_URL=host.root, SLUICE_MODEL="lmstudio/gemma"), "hi")
    assert entries(chat, Reply)[0].message.text == "Loaded."
    assert (len(host.requests), len(host.sent_to("/api/v1/models/load"))) == (2, 1)


async def test_an_idle_unload_does_not_shrink_the_budget_of_a_later_run(start, host):
    loaded = as_lmstudio(host)
    loaded["gemma"] = 50_000
    assert (await info(start(LMSTUDIO_BASE_URL=host.root), "lmstudio/gemma")).window == 50_000
    del loaded["gemma"]
    assert (await info(start(), "lmstudio/gemma")).window == 50_000


async def test_lm_studio_gets_its_window_back_after_a_restart(start, host):
    loaded = as_lmstudio(host)
    runtime = start(LMSTUDIO_BASE_URL=host.root, SLUICE_MODEL="lmstudio/gemma")
    loaded.update({"gemma": 32_768, "qwen/qwen3": 16_384})
    for name in loaded:
        await info(runtime, f"lmstudio/{name}")
    loaded.clear()
    await say(runtime := start(), "hi")
    assert loaded == {"gemma": 32_768}
    await runtime.providers.host("lmstudio").prepare("qwen/qwen3")
    assert loaded == {"qwen/qwen3": 16_384}


async def test_an_older_lm_studio(start, host):
    as_lmstudio(host)
    entry = {"id": "old", "type": "vlm", "state": "loaded", "max_context_length": 32768, "loaded_context_length": 2048}
    host.routes = {"/api/v0/models": {"data": [entry, {"id": "e", "type": "embeddings"}]}}
    [model] = await start(LMSTUDIO_BASE_URL=host.root).providers.host("lmstudio").models()
    assert (model.name, model.window, model.images, model.loaded) == ("old", 2048, True, True)


async def test_ollama_gets_one_window_whatever_it_has_loaded(start, host, monkeypatch):
    monkeypatch.setattr(machine, "memory", lambda: 16 * machine.GB)
    as_ollama(host)["big:latest"] = 4096
    runtime = start(OLLAMA_HOST=host.root, SLUICE_MODEL="ollama/big")
    chat = await say(runtime, "one", "two")
    await runtime.providers.host("ollama").load("big")
    await say(start(), "in a later run")
    sent = {(body["options"]["num_ctx"], body["truncate"], body["shift"]) for body in host.sent_to("/api/chat")}
    assert sent == {(16384, False, False)} and chat.agent.context.window == 16384
    windows = {model.name: model.window for model in await runtime.providers.host("ollama").models()}
    assert windows == {"big:latest": 16384, "small:1b": 2048, "tuned:latest": 6000}


async def test_a_window_chosen_at_load_is_the_one_that_requests_send(start, host):
    as_ollama(host)
    await start(OLLAMA_HOST=host.root).providers.host("ollama").load("big:latest", 50_000)
    await say(start(SLUICE_MODEL="ollama/big"), "hi")
    assert {body["options"]["num_ctx"] for body in host.sent_to("/api/chat")} == {50_000}


async def test_ollama_over_v1_is_budgeted_from_what_it_loaded(start, host):
    as_ollama(host)["big:latest"] = 5000
    runtime = start(f'[providers.box]\nbase_url = "{host.url}"')
    assert [(await info(runtime, f"box/{name}")).window for name in ("big", "small:1b")] == [5000, 4096]


async def test_a_plain_server_is_asked_once(start, host):
    host.routes["/v1/models"] = {"data": [{"id": "m", "max_model_len": 20_000}]}
    chat = await say(start(f'model = "plain/m"\n[providers.plain]\nbase_url = "{host.url}"'), "one", "two")
    assert chat.agent.context.window == 20_000
    assert len(host.sent_to("/props")) == len(host.sent_to("/v1/models")) == 1


async def test_a_server_that_lists_nothing_still_chats(start, host):
    chat = await say(start(f'model = "plain/m"\n[providers.plain]\nbase_url = "{host.url}"'), "hi")
    assert entries(chat, Reply)[0].message.text == "Done."
