"""config.toml and the environment variables that outrank it."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct

from sluice.core.errors import UsageError
from sluice.core.files import convert, read_toml
from sluice.providers.dialect import Api
from sluice.providers.errors import ProviderError
from sluice.providers.options import Effort, ModelOptions, Profile
from sluice.providers.services import ServiceSettings, services

Scope = Literal["read", "write", "admin"]
Disclosure = Literal["auto", "bridged", "off"]
HookEvent = Literal["conversation_start", "before_prompt", "before_tool", "after_tool", "turn_end"]
Notify = Literal["bell", "desktop", "off"]


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class PolicySettings(Table, frozen=True):
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    block: tuple[str, ...] = ()
    deny_words: dict[str, tuple[str, ...]] = {}  # More words, by deny category.
    credentials: tuple[str, ...] = ()  # More patterns for credential files.


class MemorySettings(Table, frozen=True):
    archivist: bool = True


class ToolSettings(Table, frozen=True):
    disclosure: Disclosure = "auto"
    pins: tuple[str, ...] = ()


class TierSettings(Table, frozen=True):
    reasoning: str = ""
    agentic: str = ""
    coding: str = ""
    local: str = ""


class OAuthSettings(Table, frozen=True):
    """A client that was registered with a server's authorization server beforehand."""

    client_id: str = ""
    client_secret: str = ""
    redirect_uri: str = "http://localhost:8976/callback"
    scopes: tuple[str, ...] = ()  # With none, those that the server suggests.
    issuer: str = ""  # The only server that is given the secret. The first sign-in fills it in.


class ServerSettings(Table, frozen=True):
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    scopes: tuple[Scope, ...] = ("read", "write")
    reclassify: dict[str, Scope] = {}
    timeout: Annotated[float, Meta(gt=0)] = 120
    enabled: bool = True
    defaults: dict[str, Any] = {}  # Arguments for the tools that take them, where a call leaves them out.
    oauth: OAuthSettings = OAuthSettings()


class HookSettings(Table, frozen=True):
    event: HookEvent
    command: Annotated[str, Meta(min_length=1)]
    match: str = ""  # Tools' names, with `*` for any text and `|` between them.
    timeout: Annotated[float, Meta(gt=0, le=3600)] = 60

    def __post_init__(self) -> None:
        if self.match and not self.event.endswith("_tool"):
            raise ValueError("`match` is only for before_tool and after_tool")


class Settings(Table, frozen=True):
    model: str = ""
    auto_accept: bool = False
    work: bool = False
    max_steps: Annotated[int, Meta(ge=1)] = 1000
    max_cost: Annotated[float, Meta(ge=0, le=1e9)] = 0
    theme: str = "sluice-dark"
    plain: bool = False
    reduced_motion: bool = False
    notify: Notify = "bell"
    keys: dict[str, str] = {}
    providers: dict[str, ServiceSettings] = {}
    models: dict[str, ModelOptions] = {}
    tiers: TierSettings = TierSettings()
    policy: PolicySettings = PolicySettings()
    memory: MemorySettings = MemorySettings()
    tools: ToolSettings = ToolSettings()
    mcp: dict[str, ServerSettings] = {}
    hooks: tuple[HookSettings, ...] = ()


def choice(value: object, choices: Any, where: str) -> str:
    """One of a `Literal`'s words, case and spaces aside."""
    word = str(value).strip().lower()
    if word not in get_args(choices):
        raise UsageError(f"{where}: {value!r} is not one of {', '.join(get_args(choices))}.")
    return word


def _table(data: object, key: str) -> dict[str, Any]:
    """A wrong type is left for `convert` to name."""
    table = data.get(key) if isinstance(data, dict) else None
    return table if isinstance(table, dict) else {}


def _tidy(table: object, key: str, choices: Any, where: str) -> None:
    if isinstance(table, dict) and key in table:
        value = table[key]
        many = isinstance(value, list)
        table[key] = [choice(v, choices, where + key) for v in value] if many else choice(value, choices, where + key)


def load_settings(path: Path) -> Settings:
    data = read_toml(path, optional=True)
    _tidy(data, "notify", Notify, f"{path}: ")
    _tidy(data.get("tools"), "disclosure", Disclosure, f"{path}: tools.")
    # Named tables are checked one by one, so that an error can say which.
    for name, table in _table(data, "providers").items():
        _tidy(table, "api", Api, f"{path}: providers.{name}.")
        convert(table, ServiceSettings, path, f"providers.{name}")
    for name, table in _table(data, "models").items():
        _tidy(table, "effort", Effort, f'{path}: models."{name}".')
        _tidy(table, "profile", Profile, f'{path}: models."{name}".')
        convert(table, ModelOptions, path, f'models."{name}"')
    for name, table in _table(data, "mcp").items():
        _tidy(table, "scopes", Scope, f"{path}: mcp.{name}.")
        server = convert(table, ServerSettings, path, f"mcp.{name}")
        if bool(server.command) == bool(server.url):
            raise UsageError(f"{path}: mcp.{name}: Give either `command` or `url`.")
    if model := os.environ.get("SLUICE_MODEL", "").strip():
        data["model"] = model
    if mode := os.environ.get("SLUICE_TOOL_DISCLOSURE", "").strip():
        data["tools"] = _table(data, "tools") | {"disclosure": choice(mode, Disclosure, "SLUICE_TOOL_DISCLOSURE")}
    settings = convert(data, Settings, path)
    try:
        services(settings.providers, settings.models)
    except ProviderError as error:
        raise UsageError(f"{path}: {error}") from error
    return settings
