"""Services as data: where each lives, which wire it speaks, and which variables hold its key."""

import os
from collections.abc import Iterable, Mapping
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from sluice.providers import addresses
from sluice.providers.errors import ProviderError

Api = Literal["openai-chat", "openai-responses", "anthropic", "ollama"]


class ServiceSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """A `[providers.NAME]` table. Under a preset's name it overrides that preset."""

    api: Api | None = None
    base_url: str = ""
    api_key_env: str = ""
    context_window: Annotated[int, Meta(ge=512)] | None = None
    local: bool | None = None


class Dialect(Struct, frozen=True):
    """How a service departs from its wire's usual form. `concessions` learns more from what it refuses."""

    extra: dict[str, object] = {}  # More fields for every Chat Completions request.
    without: frozenset[str] = frozenset()  # Optional fields that it refuses.
    limit_field: str = "max_tokens"
    cache_key: bool = False  # It takes `prompt_cache_key`.
    reasoning: Literal["own", "always", "never"] = "own"  # Which messages go back with their reasoning.
    signs_calls: bool = False  # It wants a thought signature on the first call of every message.
    empty_text: bool = True  # It takes empty `content` beside calls.
    call_ids: str = "[A-Za-z0-9_-]{1,40}"
    schemas: Literal["any", "typed", "basic"] = "any"
    tools: bool = True
    max_chat_tools: int | None = None  # In one Chat Completions request.
    images: bool = True
    system_role: bool = True
    user_after_tool: bool = True


PLAIN = Dialect()


class Service(Struct, frozen=True):
    name: str
    base_url: str = ""  # Endpoints are added to it, so it ends with /v1 where they live there.
    api: Api = "openai-chat"
    key_variables: tuple[str, ...] = ()
    context_window: int | None = None
    local: bool = True  # On the user's own machine or network.
    kind: str = ""  # The preset whose server this is, if that is known.
    title: str = ""
    needs_key: bool = False
    chosen: bool = False  # The user gave the address. A default one may belong to any program.
    other_urls: tuple[str, ...] = ()  # More default addresses.
    url_variable: str = ""
    start: str = "Start the server"  # What to do when nothing answers.
    problem: str = ""  # Why it cannot be used.
    dialect: Dialect = PLAIN

    @property
    def label(self) -> str:
        return self.title or self.name

    @property
    def root(self) -> str:
        """Where a local server keeps what is not OpenAI's API."""
        return self.base_url.removesuffix("/v1")

    @property
    def address_setting(self) -> str:
        in_force = self.url_variable and (not self.chosen or os.environ.get(self.url_variable, "").strip())
        return self.url_variable if in_force else f"providers.{self.name}.base_url in config.toml"


def _hosted(name: str, title: str, url: str, *keys: str, api: Api = "openai-chat", dialect: Dialect = PLAIN) -> Service:
    start = "Check your network"
    return Service(name, url, api, keys, local=False, title=title, needs_key=True, start=start, dialect=dialect)


_PRESETS = (
    Service(
        "lmstudio",
        "http://127.0.0.1:1234/v1",
        title="LM Studio",
        key_variables=("LMSTUDIO_API_KEY", "LM_API_TOKEN"),
        url_variable="LMSTUDIO_BASE_URL",
        start="Start its server with `lms server start`",
    ),
    Service(
        "llamacpp",
        "http://127.0.0.1:8080/v1",
        other_urls=("http://127.0.0.1:9931/v1",),
        title="llama.cpp",
        key_variables=("LLAMACPP_API_KEY", "LLAMA_API_KEY"),
        url_variable="LLAMACPP_BASE_URL",
        start="Start it with `llama-server -m MODEL.gguf --jinja`",
        dialect=Dialect(extra={"return_progress": True}),
    ),
    Service(
        "ollama",
        f"http://127.0.0.1:{addresses.OLLAMA_PORT}",
        "ollama",
        title="Ollama",
        key_variables=("OLLAMA_API_KEY",),
        url_variable="OLLAMA_HOST",
        start="Start it with `ollama serve`",
    ),
    Service(
        "vllm",
        "http://127.0.0.1:8000/v1",
        title="vLLM",
        key_variables=("VLLM_API_KEY",),
        url_variable="VLLM_BASE_URL",
        start="Start it with `vllm serve MODEL`",
    ),
    Service("embedded", api="ollama", title="The embedded engine"),  # Its address is known once it runs.
    _hosted(
        "openai",
        "OpenAI",
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        api="openai-responses",
        dialect=Dialect(limit_field="max_completion_tokens", cache_key=True, max_chat_tools=128),
    ),
    _hosted("anthropic", "Anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", api="anthropic"),
    _hosted(
        "kimi",
        "Kimi",
        "https://api.moonshot.ai/v1",
        "KIMI_API_KEY",
        "MOONSHOT_API_KEY",
        dialect=Dialect(
            cache_key=True, reasoning="always", empty_text=False, call_ids="[A-Za-z0-9_.:-]{1,96}", schemas="typed"
        ),
    ),
    _hosted(
        "deepseek", "DeepSeek", "https://api.deepseek.com", "DEEPSEEK_API_KEY", dialect=Dialect(reasoning="always")
    ),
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
        ),
    ),
    _hosted(
        "gemini",
        "Gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        dialect=Dialect(signs_calls=True, schemas="basic"),
    ),
    _hosted("nearai", "NEAR AI", "https://cloud-api.near.ai/v1", "NEARAI_API_KEY", "NEAR_AI_API_KEY"),
)
PRESETS = {preset.name: replace(preset, kind=preset.name) for preset in _PRESETS}
_BY_HOST = {addresses.host_of(preset.base_url): preset for preset in PRESETS.values() if not preset.local} | {
    "api.moonshot.cn": PRESETS["kimi"],
    "api.kimi.com": PRESETS["kimi"],
}


def spelling(name: str, names: Iterable[str]) -> str | None:
    """Which of `names` is meant, so that "Ollama" and "llama.cpp" are found."""

    def bare(word: str) -> str:
        return "".join(filter(str.isalnum, word.casefold()))

    alike = [known for known in names if bare(known) == bare(name)]
    return name if name in alike else next(iter(alike), None)


def _moved(service: Service, written: str) -> Service:
    url = addresses.base_url(written, service.api, versioned=bool(service.url_variable))
    if not service.kind and (known := _BY_HOST.get(addresses.host_of(url))):
        service = replace(service, kind=known.kind, dialect=known.dialect, needs_key=True)
    return replace(
        service,
        base_url=url,
        other_urls=(),
        chosen=True,
        local=service.local and addresses.is_local(url),  # A hosted service stays remote behind a local proxy.
        needs_key=service.needs_key and addresses.host_of(url) in _BY_HOST,
    )


def _configured(service: Service, table: ServiceSettings) -> Service:
    where, variable = f"providers.{service.name}", table.api_key_env.strip().removeprefix("$")
    if "/" in service.name or not service.name:
        raise ProviderError(f"{where}: A provider's name cannot be empty or contain a slash.")
    if variable and not (variable.isascii() and variable.isidentifier()):
        raise ProviderError(f"{where}.api_key_env: Give the name of an environment variable, not the key itself.")
    service = replace(
        service,
        api=table.api or service.api,
        key_variables=(variable,) if variable else service.key_variables,
        context_window=table.context_window,
    )
    if not table.base_url.strip() and not service.kind:
        raise ProviderError(f"{where}.base_url: Missing. Only {', '.join(PRESETS)} need no address.")
    if table.base_url.strip():
        try:
            return _moved(service, table.base_url)
        except ValueError as error:
            raise ProviderError(f"{where}.base_url: {error}") from None
    if table.api and service.url_variable:  # Ollama's two APIs live under different paths.
        return replace(service, base_url=addresses.base_url(service.base_url, table.api))
    return service


def _from_environment(service: Service) -> Service:
    """A bad variable may be meant for another program, so it is an error only when its service is used."""
    if not (written := os.environ.get(service.url_variable, "").strip()):
        return service
    try:
        written = addresses.ollama_host(written) if service.kind == "ollama" else written
        return _moved(replace(service, local=True), written)
    except ValueError as error:
        return replace(service, problem=f"{service.url_variable}: {error}", other_urls=())


def services(configured: Mapping[str, ServiceSettings]) -> dict[str, Service]:
    tables = {spelling(name, PRESETS) or name.strip(): table for name, table in configured.items()}
    known = {}
    for name in PRESETS | tables:
        table = tables.get(name, ServiceSettings())
        service = _from_environment(_configured(PRESETS.get(name) or Service(name), table))
        known[name] = service if table.local is None else replace(service, local=table.local)
    return known


def key_variables(configured: Mapping[str, ServiceSettings]) -> set[str]:
    """Every environment variable that may hold a provider's key."""
    return {name for service in (*PRESETS.values(), *services(configured).values()) for name in service.key_variables}
