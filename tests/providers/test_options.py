"""The `[models]` options: which apply, what each wire makes of them, and what happens when one is refused."""

import pytest
from msgspec.structs import replace

from sluice.providers.errors import ProviderError
from sluice.providers.messages import Notice
from sluice.providers.options import ModelOptions
from sluice.providers.registry import Providers
from support.wires import HI, encoded, refusal

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"], "additionalProperties": False}


def at(body, path):
    for name in path.split("."):
        body = body.get(name) if isinstance(body, dict) else None
    return body


def test_the_most_specific_table_wins_and_the_rest_fill_in(tmp_path):
    tables = {
        "Ollama/qwen3:8b": ModelOptions(temperature=0, extra_body={"options": {"seed": 1}}),
        "ollama/*": ModelOptions(temperature=0.7, effort="low", extra_body={"options": {"top_k": 20}}),
        "*": ModelOptions(effort="high", top_p=0.9),
        "gemma": ModelOptions(profile="small"),
        "*/qwen/*": ModelOptions(max_output=99),
    }
    providers = Providers({}, tmp_path, tables)
    extra = {"options": {"top_k": 20, "seed": 1}}
    assert providers.model("ollama/qwen3:8b").options == ModelOptions("low", 0, 0.9, extra_body=extra)
    assert providers.model("ollama/gemma:latest").options.profile == "small"
    assert providers.model("lmstudio/qwen/qwen3").options == ModelOptions("high", top_p=0.9, max_output=99)
    with pytest.raises(ProviderError, match=r"no provider 'qwen'.*\*/qwen/qwen3"):
        Providers({}, tmp_path, {"qwen/qwen3": ModelOptions()})


async def test_default_gets_the_options_of_the_model_that_it_stands_for(rig):
    rig.server.pages["/v1/models"] = {"data": [{"id": "real"}]}
    rig.providers.configure({}, {"lmstudio/real": ModelOptions(temperature=0.5, context_window=9000)})
    rig.model = rig.providers.model("lmstudio/default")
    await rig.ask(encoded("openai-chat", "ok"))
    assert (rig.sent["temperature"], (await rig.model.info()).window) == (0.5, 9000)


async def test_each_wire_gets_them_under_its_own_names(rig, api):
    options = {"temperature": 0, "top_p": 0.9, "max_output": 500, "effort": "low", "extra_body": {"seed": 7}}
    rig.use(api, options=options | {"context_window": 9000})
    await rig.ask(encoded(api, "ok"), request=replace(HI, tools=(), output_schema=SCHEMA))
    sampling, limit, effort, schema = {
        "openai-chat": ("", "max_tokens", "reasoning_effort", "response_format.json_schema.schema"),
        "openai-responses": ("", "max_output_tokens", "reasoning.effort", "text.format.schema"),
        "anthropic": ("", "max_tokens", "output_config.effort", "output_config.format.schema"),
        "ollama": ("options.", "options.num_predict", "think", "format"),
    }[api]
    paths = f"{sampling}temperature", f"{sampling}top_p", limit, effort, schema, "seed"
    assert [at(rig.sent, path) for path in paths] == [0, 0.9, 500, "low", SCHEMA, 7]
    assert api != "ollama" or rig.sent["options"]["num_ctx"] == 9000


@pytest.mark.parametrize(
    ("name", "api", "path", "off", "high"),
    [
        ("llamacpp", "openai-chat", "chat_template_kwargs.enable_thinking", False, True),
        ("vllm", "openai-chat", "chat_template_kwargs.reasoning_effort", None, "high"),
        ("deepseek", "openai-chat", "thinking.type", "disabled", "enabled"),
        ("openrouter", "openai-chat", "reasoning.effort", "none", "high"),
        ("together", "openai-chat", "reasoning.enabled", False, True),
        ("groq", "openai-chat", "reasoning_effort", "none", "high"),
        ("openai", "openai-responses", "reasoning.effort", "none", "high"),
        ("anthropic", "anthropic", "thinking.type", "disabled", "adaptive"),
        ("ollama", "ollama", "think", False, "high"),
    ],
)
async def test_a_request_sets_its_own_effort(rig, monkeypatch, name, api, path, off, high):
    for variable in "OLLAMA_HOST", "VLLM_BASE_URL":
        monkeypatch.delenv(variable)
    rig.use(api, name, options={"effort": "low"})
    for effort in "off", "high":
        await rig.ask(encoded(api, "ok"), request=replace(HI, effort=effort))
    assert [at(body, path) for body in rig.server.bodies] == [off, high]


async def test_an_older_claude_gets_a_budget_for_its_effort(rig):
    thinking = {"types": {"enabled": {"supported": True}}}
    rig.server.pages["/v1/models/m"] = {"id": "m", "max_tokens": 64000, "capabilities": {"thinking": thinking}}
    rig.use("anthropic")
    for effort in "low", "max":
        await rig.ask(encoded("anthropic", "ok"), request=replace(HI, effort=effort))
    assert [at(body, "thinking.budget_tokens") for body in rig.server.bodies] == [2048, 32000]
    assert "output_config" not in rig.sent


async def test_extra_fields_merge_into_the_body_and_none_removes_one(rig):
    rig.use("ollama", context_window=4096, options={"extra_body": {"options": {"top_k": 20}}})
    await rig.ask(encoded("ollama", "ok"), request=replace(HI, extra_body={"options": {"seed": 1}, "shift": None}))
    assert rig.sent["options"].items() >= {"num_ctx": 4096, "top_k": 20, "seed": 1}.items() and "shift" not in rig.sent


@pytest.mark.parametrize(
    ("api", "words", "path", "instead", "told"),
    [
        ("openai-responses", "Unsupported parameter: 'temperature' is not supported with this model.", "temperature", None, "temperature = 0.2"),  # noqa: E501
        ("anthropic", "`temperature` may only be set to 1 when thinking is enabled.", "temperature", None, "temperature"),  # noqa: E501
        ("anthropic", "`temperature` and `top_p` cannot both be specified for this model.", "top_p", None, "top_p"),
        ("openai-chat", "Model grok-4 does not support parameter reasoningEffort.", "reasoning_effort", None, "effort"),
        ("openai-responses", "Unsupported value: 'max' is not supported with the 'gpt-5.5' model. Supported values are: 'none', 'low', 'medium', 'high', and 'xhigh'.", "reasoning.effort", "xhigh", "gets xhigh"),  # noqa: E501
        ("ollama", '"m" does not support thinking', "think", None, "effort = max"),
        ("ollama", 'think value "max" is not supported for this model', "think", True, "gets on"),
        ("openai-chat", "Unrecognized request argument supplied: service_tier", "service_tier", None, "extra_body.service_tier"),  # noqa: E501
        ("openai-chat", "This response_format type is unavailable now", "response_format", None, "structured output"),
        ("openai-chat", "Failed to validate JSON. Please adjust your prompt.", "response_format", None, "structured output"),  # noqa: E501
        ("openai-chat", "`reasoning_effort` must be one of `low`, `medium`, or `high`", "reasoning_effort", "high", "gets high"),  # noqa: E501
        ("openai-chat", "max_tokens is too large: 20000. This model supports at most 16384 completion tokens.", "max_tokens", 16384, "max_output = 20000"),  # noqa: E501
        ("openai-chat", "Unrecognized request argument supplied: max_tokens", "max_tokens", None, "max_output = 20000"),
    ],
)  # fmt: skip
async def test_a_refused_option_goes_with_one_notice(rig, api, words, path, instead, told):
    extra = {"service_tier": "flex"}
    rig.use(api, options={"temperature": 0.2, "top_p": 0.9, "effort": "max", "max_output": 20000, "extra_body": extra})
    request = replace(HI, tools=(), output_schema=SCHEMA)
    await rig.ask(refusal(400, words), encoded(api, "ok"), request=request)
    (notice,) = rig.of(Notice)
    await rig.ask(encoded(api, "ok"), request=request)
    first, second, third = rig.server.bodies
    assert at(first, path) != at(second, path) == instead and second == third
    assert len(first.keys() - second.keys()) <= 1
    assert told in notice.text and not rig.of(Notice)


async def test_a_refused_level_does_not_stop_another(rig):
    await rig.ask(refusal(400, "bad reasoning_effort"), encoded("openai-chat", "ok"), request=replace(HI, effort="max"))
    await rig.ask(encoded("openai-chat", "ok"), request=replace(HI, effort="low"))
    assert [body.get("reasoning_effort") for body in rig.server.bodies] == ["max", None, "low"]


async def test_routing_that_protects_the_conversation_is_never_dropped(rig):
    rig.use(options={"extra_body": {"provider": {"data_collection": "deny"}}})
    with pytest.raises(ProviderError, match="data_collection"):
        await rig.ask(refusal(404, "No endpoints found: 'provider' data_collection is not supported"))
    assert len(rig.server.bodies) == 1


@pytest.mark.parametrize(("name", "enforced"), [("llamacpp", False), ("openai", True)])
async def test_a_schema_never_takes_the_tools_away(rig, name, enforced):
    rig.use(name=name)
    await rig.ask(encoded("openai-chat", "ok"), request=replace(HI, output_schema=SCHEMA))
    assert rig.sent["tools"] and ("response_format" in rig.sent) == enforced


async def test_anthropic_gets_an_ordinary_schema_in_the_form_that_it_enforces(rig):
    item = {"type": "object", "properties": {"minimum": {"type": "integer", "minimum": 1}}, "required": ["minimum"]}
    properties = {"list": {"type": "array", "items": item, "maxItems": 3}, "free": {"type": "object"}}
    rig.use("anthropic")
    request = replace(HI, output_schema={"$schema": "x", "type": "object", "properties": properties})
    await rig.ask(encoded("anthropic", "ok"), request=request)
    item |= {"properties": {"minimum": {"type": "integer"}}, "additionalProperties": False}
    del properties["list"]["maxItems"]
    expected = {"type": "object", "properties": properties, "additionalProperties": False}
    assert at(rig.sent, "output_config.format.schema") == expected
