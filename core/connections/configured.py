"""The servers that the user has configured, and where a change to one is kept."""

from __future__ import annotations

import hashlib
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from sluice.core.connections.environment import Environment
from sluice.core.errors import UsageError
from sluice.core.files import convert
from sluice.core.settings import ServerSettings
from sluice.providers import lazy

WORKSPACE_FILE = ".mcp.json"
_IDENTIFYING = attrgetter("command", "args", "env", "cwd", "url", "headers", "enabled")
_ALL_BUT_HOST = lazy.regex(r"^\w+://([^/?#]*@)?|[/?#].*")
_CHOICES = "connection choices"  # The fact that holds what the user has changed about a workspace's servers.
_MADE_FOR = "made for"  # Among a server's choices: a digest of its command or address.


class Server(Struct, frozen=True):
    name: str
    settings: ServerSettings
    workspace: Path | None = None  # Set unless it comes from config.toml.
    serves: Path | None = None  # The workspace, if a server of config.toml is pointed at it.

    @property
    def identity(self) -> str:
        """Changes with whatever makes it another server."""
        parts = self.name, *_IDENTIFYING(self.settings), self.workspace
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]

    @property
    def cache_name(self) -> str:
        """One that is pointed at the workspace may describe its tools differently in each."""
        return self.identity + (hashlib.sha256(bytes(self.serves)).hexdigest()[:8] if self.serves else "")

    @property
    def source(self) -> str:
        """Whose synced documents they are. Two workspaces may each have a server of the same name."""
        return f"{self.name} ({folder})" if (folder := self.workspace or self.serves) else self.name

    @property
    def target(self) -> str:
        """Fit to show: arguments and the rest of a URL may hold keys."""
        return self.settings.command or _ALL_BUT_HOST.sub("", self.settings.url.strip())


def trust_notice(env: Environment) -> str:
    """Why the workspace's servers are left out, if they are."""
    ignored = (env.workspace / WORKSPACE_FILE).is_file() and not env.is_trusted()
    return f"This workspace's {WORKSPACE_FILE} is ignored until you trust it, with /trust in a chat." if ignored else ""


def configured_servers(env: Environment) -> dict[str, Server]:
    """Those of config.toml, then supplied ones, then a trusted workspace's. A workspace's file never sets a scope."""
    servers = {
        name: Server(name, settings, serves=env.workspace if _names_workspace(settings) else None)
        for name, settings in env.config.settings.mcp.items()
    }
    path = env.workspace / WORKSPACE_FILE
    found: dict[str, ServerSettings] = {}
    if why := trust_notice(env):
        if not env.attended:  # Otherwise the user is asked.
            env.notify(why)
    elif path.is_file():
        from sluice.core.connections.mcp_json import read_servers

        try:
            found, problems, *_ = read_servers(path)
        except UsageError as error:
            found, problems = {}, [str(error)]
        for problem in problems:
            env.notify(problem, assertive=True)
    for name, settings in (found | dict(env.supplied)).items():
        choices = workspace_choices(env).get(name, {})
        if choices and _MADE_FOR not in choices:  # Sluice 0.1 did not record that.
            stamped = {name: choices | {_MADE_FOR: _program(settings)}}
            env.store.set_fact(env.workspace, _CHOICES, workspace_choices(env) | stamped)
        choices = choices if name in env.supplied else _still_meant(choices, settings)
        choices.pop(_MADE_FOR, None)
        if pinned := choices.get("oauth"):  # The rest is the file's, as the store keeps no secret.
            choices["oauth"] = msgspec.to_builtins(settings.oauth) | {"issuer": pinned.get("issuer", "")}
        chosen = convert(msgspec.to_builtins(settings) | choices, ServerSettings, path, name)
        servers.setdefault(name, Server(name, chosen, env.workspace))
    return servers


def _names_workspace(settings: ServerSettings) -> bool:
    values = *settings.args, *settings.env.values(), *settings.headers.values(), settings.cwd, settings.url
    return any("${workspaceFolder" in value or value.partition("/")[0] == "." for value in values)


def workspace_choices(env: Environment) -> dict[str, dict[str, Any]]:
    return env.store.fact(env.workspace, _CHOICES, dict[str, dict[str, Any]]) or {}


def _program(settings: ServerSettings) -> str:
    return hashlib.sha256(ascii((settings.command, list(settings.args), settings.url)).encode()).hexdigest()[:16]


def _still_meant(choices: dict[str, Any], settings: ServerSettings) -> dict[str, Any]:
    """What was granted to one server does not pass to another that takes its name. What was withheld stays so."""
    if choices.get(_MADE_FOR, _program(settings)) == _program(settings):
        return choices
    from sluice.core.connections.scopes import administers

    kept = {key: value for key, value in choices.items() if key == "enabled"}
    if "scopes" in choices:
        kept["scopes"] = [scope for scope in choices["scopes"] if scope in settings.scopes]
    changing = ((name, scope) for name, scope in choices.get("reclassify", {}).items() if scope != "read")
    if stricter := {name: scope for name, scope in changing if scope == "admin" or not administers(name)}:
        kept["reclassify"] = settings.reclassify | stricter
    return kept


def save_choice(env: Environment, server: Server, key: str, value: object) -> None:
    """Change `scopes`, `reclassify`, `enabled` or `oauth`. A workspace's server keeps it outside the repository."""
    if server.workspace:
        choices = workspace_choices(env)
        earlier = choices.get(server.name, {})
        earlier = earlier if server.name in env.supplied else _still_meant(earlier, server.settings)
        choices[server.name] = earlier | {key: value, _MADE_FOR: _program(server.settings)}
        env.store.set_fact(env.workspace, _CHOICES, choices)
    else:
        env.config.save(["mcp", server.name, key], value)
