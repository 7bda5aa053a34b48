"""What the user can do to connections, on the screen or from the command line."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import get_args

import msgspec
from msgspec.structs import replace

from sluice.core.connections.configured import WORKSPACE_FILE, save_choice
from sluice.core.connections.connection import Connection
from sluice.core.connections.failures import SignInNeeded
from sluice.core.connections.lazy import imported
from sluice.core.connections.mcp_json import ParsedServers, server_settings
from sluice.core.connections.pool import Connections
from sluice.core.connections.tool import ServerTool
from sluice.core.connections.variables import expand
from sluice.core.errors import UsageError
from sluice.core.files import convert
from sluice.core.settings import Scope, ServerSettings
from sluice.core.text import count
from sluice.core.tools.schemas import total_tokens


def connection_facts(connection: Connection) -> tuple[str, ...]:
    """State, tools, the cost of all their schemas, scopes and sync."""
    cost = count(total_tokens(tool.spec for tool in connection.tools), "token")
    scopes = ", ".join(connection.server.settings.scopes) or "no scopes"
    return connection.state, count(len(connection.tools), "tool"), cost, scopes, connection.sync.status


def why_it_cannot_start(settings: ServerSettings, workspace: Path) -> str:
    """As far as that shows without starting it."""
    filled, missing = expand(settings, workspace)
    if missing:
        return f"Its settings use ${{{missing[0]}}}, which is not set."
    program = os.path.join(filled.cwd, filled.command) if "/" in filled.command else filled.command
    is_missing = program and not shutil.which(program, path=filled.env.get("PATH"))
    return f"Its program {filled.command} was not found." if is_missing else ""


def settings_for(target: str, **more: object) -> ServerSettings:
    """For a URL or a command line."""
    kind = "url" if re.match(r"\s*\w+://", target) else "command"
    settings = server_settings({kind: target}, "The new server", kind)
    return convert(msgspec.to_builtins(settings) | more, ServerSettings, "The server")


def change(pool: Connections, connection: Connection, key: str, value: object) -> None:
    """Set `scopes`, `reclassify` or `enabled`, with effect at once."""
    save_choice(pool.env, connection.server, key, value)
    pool.reconcile()


def set_scope(pool: Connections, connection: Connection, scope: Scope, *, on: bool) -> None:
    before = set(connection.server.settings.scopes)
    after = before | {scope} if on else before - {scope}
    change(pool, connection, "scopes", [each for each in get_args(Scope) if each in after])


def reclassify(pool: Connections, connection: Connection, tool: ServerTool, scope: str) -> None:
    """With no scope, it goes back to the one that Sluice gives it."""
    its_names = tool.action.casefold(), tool.spec.name.casefold()
    before = connection.server.settings.reclassify
    after: dict[str, str] = {name: each for name, each in before.items() if name.strip().casefold() not in its_names}
    if scope:
        after[tool.action] = scope
    change(pool, connection, "reclassify", after)


def add_server(pool: Connections, name: str, settings: ServerSettings) -> None:
    if not name.strip() or not name.isprintable():
        raise UsageError("A connection needs a name of printable characters.")
    if name in pool.env.config.settings.mcp:
        raise UsageError(f"There is already a connection named {name}. Remove it first, or choose another name.")
    defaults = msgspec.to_builtins(ServerSettings())
    table = {key: value for key, value in msgspec.to_builtins(settings).items() if value != defaults[key]}
    pool.env.config.save(["mcp", name], table)
    pool.reconcile()


def _is_same_server(one: ServerSettings, other: ServerSettings) -> bool:
    return all(getattr(one, key) == getattr(other, key) for key in ("command", "args", "env", "url", "headers"))


def import_servers(pool: Connections, found: ParsedServers) -> tuple[list[str], list[str]]:
    """What was done, and what could not be. A server that is there already is never changed."""
    done, problems = [], list(found.problems)
    for name, settings in found.servers.items():
        old = pool.env.config.settings.mcp.get(name)
        if old and _is_same_server(old, settings):
            done.append(f"{name} is there already.")
            continue
        try:
            add_server(pool, name, settings)
        except UsageError as error:
            problems.append(str(error))
        else:
            done.append(f"Added {name}.")
            if missing := ", ".join(f"${{{each}}}" for each in expand(settings, pool.env.workspace).missing):
                done.append(f"  It needs {missing}: set that, or replace it in config.toml.")
            if ignored := found.ignored[name]:
                done.append(f"  Not carried over: {', '.join(ignored)}.")
    if not (done or problems):
        done.append("There are no servers in it.")
    return done, problems


async def remove(pool: Connections, connection: Connection) -> None:
    """With its synced documents and its tokens."""
    url = connection.server.settings.url
    if workspace := connection.server.workspace:
        raise UsageError(f"{connection.name} comes from {workspace / WORKSPACE_FILE}. Remove it there, or turn it off.")
    pool.env.config.save(["mcp", connection.name], None)
    pool.reconcile()
    await connection.sync.forget(everywhere=True)
    if url and all(other.url != url for other in pool.env.config.settings.mcp.values()):
        await sign_out(connection)


def _remote_settings(connection: Connection) -> ServerSettings:
    if not connection.server.settings.url:
        raise UsageError(f"{connection.name} is a local program. Only a server with a URL has a sign-in.")
    return expand(connection.server.settings, connection.env.workspace).settings


async def sign_in(connection: Connection, tell: Callable[[str], None]) -> str:
    settings = _remote_settings(connection)
    oauth = await imported("oauth")
    if not connection.challenge:  # The server's refusal says where to sign in, and for what.
        with contextlib.suppress(SignInNeeded):
            await connection.connected()
    home = connection.env.home
    if settings.oauth.client_id and not settings.oauth.issuer:
        pinned = replace(connection.server.settings.oauth, issuer=await oauth.find_issuer(home, settings))
        pin = {"issuer": pinned.issuer} if connection.server.workspace else msgspec.to_builtins(pinned)
        save_choice(connection.env, connection.server, "oauth", pin)
        connection.configure(
            replace(connection.server, settings=replace(connection.server.settings, oauth=pinned)), connection.prefix
        )
        settings = _remote_settings(connection)
    challenge = connection.cache.challenge() or connection.challenge
    connection.cache.keep_challenge(None)  # If it is refused, the next sign-in is an ordinary one.
    await oauth.sign_in(home, settings, challenge, lambda page: tell(f"Sign in at {page}"))
    await connection.disconnect()
    await connection.connected()
    return f"Signed in to {connection.name}: {count(len(connection.tools), 'tool')}."


async def sign_out(connection: Connection) -> None:
    settings = _remote_settings(connection)
    oauth = await imported("oauth")
    await connection.disconnect()
    await oauth.sign_out(connection.env.home, settings)
