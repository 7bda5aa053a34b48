import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.providers.errors import ProviderError
from sluice.providers.hosts import host_for
from sluice.providers.listings import from_entry
from sluice.providers.published import published_limits
from sluice.providers.services import Service, services

pytest_plugins = ["support.hosts"]


def remote(start, host, name):
    return start(f'[providers.{name}]\nbase_url = "{host.url}"').providers.host(name)


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"context_length": 9, "top_provider": {"context_length": 8, "max_completion_tokens": 2}}, (8, 2, None, None)),
        (
            {"supported_parameters": ["seed"], "architecture": {"input_modalities": ["image"]}},
            (None, None, False, True),
        ),
        ({"context_window": 7, "max_output_tokens": 3}, (7, 3, None, None)),
        ({"context_length": 6, "max_output_length": 4, "supported_features": ["tools"]}, (6, 4, True, None)),
        ({"context_length": 5, "supports_image_in": False}, (5, None, None, False)),
        ({"meta": {"n_ctx_train": 131072}, "max_model_len": True, "context_length": -1}, (None, None, None, None)),
    ],
)
def test_each_service_names_its_limits_in_its_own_way(entry, expected):
    model = from_entry(entry)
    assert (model.window, model.max_output, model.tools, model.images) == expected


@pytest.mark.parametrize(
    ("name", "window"),
    [("gpt-4", 8192), ("gpt-4o-mini", 128_000), ("o3", 200_000), ("gpt-5.4-mini", 272_000), ("gpt-6-sol", 872_000)],
)
def test_openai_lists_no_windows(name, window):
    assert published_limits("openai", name).window == window


async def test_only_chat_models_are_listed(start, host):
    names = "models/gemini-3-pro", "models/gemini-embedding-001"
    host.routes["/v1/models"] = {"data": [{"id": name, "owned_by": "google"} for name in names]}
    assert [(m.name, m.window) for m in await remote(start, host, "gemini").models()] == [("gemini-3-pro", 1_048_576)]


async def test_a_routing_hint_keeps_the_window(start, host):
    host.routes["/v1/models"] = {"data": [{"id": "maker/model", "context_length": 64_000}]}
    model = await remote(start, host, "openrouter").describe("maker/model:nitro")
    assert (model.name, model.window) == ("maker/model:nitro", 64_000)


async def test_anthropic_pages_its_list_and_resolves_aliases(start, host):
    thinking = {"thinking": {"types": {"adaptive": {"supported": True}}}}
    host.routes = {
        "/v1/models": lambda query: (
            {"data": [{"id": "second"}, {"id": "gone", "lifecycle": "retired"}], "has_more": False}
            if query.get("after_id") == "first"
            else {"data": [{"id": "first"}], "has_more": True, "last_id": "first"}
        ),
        "/v1/models/alias": {"id": "first", "max_input_tokens": 900, "max_tokens": 90, "capabilities": thinking},
    }
    anthropic = remote(start, host, "anthropic")
    assert [model.name for model in await anthropic.models()] == ["first", "second"]
    model = await anthropic.describe("alias")
    assert (model.name, model.window, model.max_output, model.thinking) == ("alias", 900, 90, "adaptive")


FIELDS = """
    data models id key name type role status value args aliases loaded_instances config context_length meta n_ctx
    capabilities model_info general.architecture a.context_length parameters default_generation_settings version"""
WORDS = st.sampled_from(["router", "loaded", "-c", "²", "12", "num_ctx 0", "m", "\ud800", ""])
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(FIELDS.split()), inner, max_size=6),
    max_leaves=25,
)


@pytest.mark.parametrize("name", ["lmstudio", "llamacpp", "ollama", "vllm", "anthropic", "autodetect"])
@given(answer=ANY_JSON, role=st.sampled_from(["", "router"]))
async def test_no_answer_breaks_discovery(tmp_path, name, answer, role):
    class Answering:
        async def json(self, *_, **__):
            entry = {"id": "m", "key": "m", "name": "m"} | (answer if isinstance(answer, dict) else {})
            return {"role": role, "data": [entry, answer], "models": [entry, answer]} | entry

    host = host_for(services({}).get(name) or Service(name, "http://127.0.0.1/v1"), Answering(), tmp_path)
    models = [await host.describe("m"), await host.describe("default")]
    with contextlib.suppress(ProviderError):
        models += await host.models()
    assert all(model.window is None or model.window > 0 for model in models)
