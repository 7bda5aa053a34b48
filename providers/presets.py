"""The services that Sluice knows, as data: where each lives, which wire it speaks, and which variables it reads."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from sluice.providers.addresses import OLLAMA_PORT, host_of
from sluice.providers.dialect import PLAIN, Api, Dialect


class Route(Struct, frozen=True):
    """The models that a service serves on another wire than its usual one."""

    models: str  # A regular expression, to be found in the model's name.
    api: Api
    path: str  # In place of the base URL's /v1.


class Preset(Struct, frozen=True):
    """What is known of a service before the user's settings are read."""

    name: str
    base_url: str = ""  # Endpoints are added to it, so it ends with /v1 where they live there.
    api: Api = "openai-chat"
    key_variables: tuple[str, ...] = ()
    local: bool = True  # On the user's own machine or network.
    title: str = ""
    needs_key: bool = False
    bearer: bool = False  # On Anthropic's wire too, its key is a bearer token.
    other_urls: tuple[str, ...] = ()  # More default addresses.
    url_variable: str = ""
    url_path: str = ""  # For an address that is only a host, or an older endpoint under /openai.
    region_variables: tuple[str, ...] = ()  # The first that is set fills `{region}` in the base URL.
    headers_variable: str = ""  # It holds more headers, as lines of "Name: value".
    header_variables: dict[str, str] = {}  # The variable for each of these headers.
    routes: tuple[Route, ...] = ()
    start: str = "Start the server"  # What to do when nothing answers.
    dialect: Dialect = PLAIN


def _hosted(name: str, title: str, url: str, *keys: str, **more: Any) -> Preset:
    return Preset(name, url, key_variables=keys, local=False, title=title, needs_key=True, **more)


_OPENAI = Dialect(limit_field="max_completion_tokens", cache_key=True, max_chat_tools=128)
# These servers hold a reply to a schema with a grammar, which leaves no way to write a call.
_GRAMMAR = Dialect(tools_with_output_schema=False)
# These also leave reasoning to the model's chat template.
_TEMPLATE = replace(
    _GRAMMAR,
    effort_fields=("reasoning_effort", "chat_template_kwargs.reasoning_effort"),
    effort_on={"chat_template_kwargs": {"enable_thinking": True}},
    effort_off={"chat_template_kwargs": {"enable_thinking": False}},
)
_THINKING = Dialect(
    reasoning="always",
    effort_on={"thinking": {"type": "enabled"}},
    effort_off={"thinking": {"type": "disabled"}},
    tools_with_output_schema=False,
)

_PRESETS = (
    Preset(
        "lmstudio",
        "http://127.0.0.1:1234/v1",
        title="LM Studio",
        key_variables=("LMSTUDIO_API_KEY", "LM_API_TOKEN"),
        url_variable="LMSTUDIO_BASE_URL",
        start="Start its server with `lms server start`",
        dialect=_GRAMMAR,
    ),
    Preset(
        "llamacpp",
        "http://127.0.0.1:8080/v1",
        other_urls=("http://127.0.0.1:9931/v1",),
        title="llama.cpp",
        key_variables=("LLAMACPP_API_KEY", "LLAMA_API_KEY"),
        url_variable="LLAMACPP_BASE_URL",
        start="Start it with `llama-server -m MODEL.gguf --jinja`",
        dialect=replace(_TEMPLATE, extra={"return_progress": True}),
    ),
    Preset(
        "ollama",
        f"http://127.0.0.1:{OLLAMA_PORT}",
        "ollama",
        title="Ollama",
        key_variables=("OLLAMA_API_KEY",),
        url_variable="OLLAMA_HOST",
        start="Start it with `ollama serve`",
        dialect=_GRAMMAR,
    ),
    Preset(
        "vllm",
        "http://127.0.0.1:8000/v1",
        title="vLLM",
        key_variables=("VLLM_API_KEY",),
        url_variable="VLLM_BASE_URL",
        start="Start it with `vllm serve MODEL`",
        dialect=_TEMPLATE,
    ),
    Preset("embedded", api="ollama", title="The embedded engine", dialect=_GRAMMAR),  # It gets an address as it starts.
    _hosted(
        "openai",
        "OpenAI",
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        api="openai-responses",
        url_variable="OPENAI_BASE_URL",
        headers_variable="OPENAI_CUSTOM_HEADERS",
        header_variables={"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"},
        dialect=_OPENAI,
    ),
    _hosted(
        "anthropic",
        "Anthropic",
        "https://api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        api="anthropic",
        url_variable="ANTHROPIC_BASE_URL",
        headers_variable="ANTHROPIC_CUSTOM_HEADERS",
        header_variables={"anthropic-workspace-id": "ANTHROPIC_WORKSPACE_ID"},
    ),
    _hosted(
        "kimi",
        "Kimi",
        "https://api.moonshot.ai/v1",
        "KIMI_API_KEY",
        "MOONSHOT_API_KEY",
        dialect=replace(_THINKING, cache_key=True, empty_text=False, call_ids="[A-Za-z0-9_.:-]{1,96}", schemas="typed"),
    ),
    _hosted("deepseek", "DeepSeek", "https://api.deepseek.com", "DEEPSEEK_API_KEY", dialect=_THINKING),
    _hosted(
        "openrouter",
        "OpenRouter",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        dialect=Dialect(
            # Claude models cache only when asked, and small endpoints would cut the middle out of a long prompt.
            extra={
                "cache_control": {"type": "ephemeral"},
                "plugins": [{"id": "context-compression", "enabled": False}],
            },
            cache_key=True,
            effort_fields=("reasoning.effort",),
            effort_off={"reasoning": {"effort": "none"}},
            signed_models=r"google/gemini-(?![12]\b).*",
            tools_with_output_schema=False,  # That depends on the server behind it.
        ),
    ),
    _hosted(
        "gemini",
        "Gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        dialect=replace(_GRAMMAR, signs_calls=True, schemas="basic"),
    ),
    _hosted(
        "nearai", "NEAR AI", "https://cloud-api.near.ai/v1", "NEARAI_API_KEY", "NEAR_AI_API_KEY", dialect=_TEMPLATE
    ),
    _hosted(
        "azure",
        "Azure OpenAI",
        "",  # Each resource has its own.
        "AZURE_OPENAI_API_KEY",
        "AZURE_OPENAI_AD_TOKEN",
        api="openai-responses",
        url_variable="AZURE_OPENAI_ENDPOINT",
        url_path="/openai/v1",
        dialect=_OPENAI,
    ),
    _hosted(
        "mistral",
        "Mistral",
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        dialect=replace(
            _GRAMMAR,
            without=frozenset({"stream_options"}),  # It refuses unknown fields, and sends its counts unasked.
            reasoning="never",
            call_ids="[A-Za-z0-9]{9}",
            user_after_tool=False,
        ),
    ),
    _hosted(
        "groq",
        "Groq",
        "https://api.groq.com/openai/v1",
        "GROQ_API_KEY",
        url_variable="GROQ_BASE_URL",
        url_path="/openai/v1",
        dialect=replace(_GRAMMAR, limit_field="max_completion_tokens", max_chat_tools=128),
    ),
    _hosted("xai", "xAI", "https://api.x.ai/v1", "XAI_API_KEY"),
    _hosted(
        "together",
        "Together",
        "https://api.together.ai/v1",
        "TOGETHER_API_KEY",
        url_variable="TOGETHER_BASE_URL",
        dialect=replace(
            _GRAMMAR, effort_on={"reasoning": {"enabled": True}}, effort_off={"reasoning": {"enabled": False}}
        ),
    ),
    _hosted(
        "bedrock",
        "Bedrock",
        "https://bedrock-mantle.{region}.api.aws/v1",
        "AWS_BEARER_TOKEN_BEDROCK",
        bearer=True,
        region_variables=("AWS_REGION", "AWS_DEFAULT_REGION"),
        routes=(
            Route(r"\banthropic\.", "anthropic", "/anthropic/v1"),
            Route(r"\bopenai\.gpt-\d|\bgoogle\.gemma-4|\bxai\.", "openai-responses", "/openai/v1"),
        ),
    ),
)
PRESETS = {preset.name: preset for preset in _PRESETS}
_BY_HOST = {host_of(preset.base_url): preset for preset in _PRESETS if preset.base_url and not preset.local} | {
    "api.moonshot.cn": PRESETS["kimi"],
    "api.kimi.com": PRESETS["kimi"],
    "api.eu.mistral.ai": PRESETS["mistral"],
    "api.us.mistral.ai": PRESETS["mistral"],
    "api.together.xyz": PRESETS["together"],
}


def preset_at(url: str) -> Preset | None:
    """The hosted service whose own address this is."""
    return _BY_HOST.get(host_of(url))
