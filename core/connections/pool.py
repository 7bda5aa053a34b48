"""All the connections, kept in line with the settings. With none, nothing more of this package is imported."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from sluice.core.connections.configured import configured_servers, workspace_choices
from sluice.core.connections.environment import Environment
from sluice.core.errors import ToolError
from sluice.core.settings import Settings
from sluice.core.store.search import document_counts
from sluice.core.text import one_line
from sluice.core.tools.names import prefixes
from sluice.core.tools.tool import Effects

if TYPE_CHECKING:
    from sluice.core.connections.connection import Connection
    from sluice.core.connections.tool import ServerTool

HEAD_START = 0.5  # Seconds that the screen has to itself before the SDK's slow import begins.


class Connections:
    def __init__(self, env: Environment, on_tools: Callable[[Sequence[ServerTool]], None]) -> None:
        """`on_tools` is given the tools of all servers whenever they or their scopes change."""
        self.env = env
        self.by_name: dict[str, Connection] = {}
        self._on_tools = on_tools
        self._applied_settings: Settings | None = None
        self._applied_choices: object = False
        self._head_start: asyncio.TimerHandle | None = None
        self._connecting_began = False
        self._checking: asyncio.Task[None] | None = None
        self._closing: set[asyncio.Task[None]] = set()

    def _publish(self) -> None:
        tools: list[ServerTool] = []
        for connection in self.by_name.values():
            from sluice.core.connections.resources import tools_of

            tools += tools_of(connection)
        self._on_tools(tools)

    def refresh(self) -> None:
        """Apply what has changed in config.toml, or in the choices for a workspace's servers, by whatever hand."""
        self.env.config.refresh()
        if self._applied_settings is not self.env.config.settings or self._applied_choices != self._choices():
            self.reconcile()

    def _choices(self) -> object:
        return any(each.server.workspace for each in self.by_name.values()) and workspace_choices(self.env)

    def reconcile(self) -> None:
        """Bring the connections in line with the settings and the workspace's trust."""
        self._applied_settings = self.env.config.settings
        servers = configured_servers(self.env)
        old, self.by_name = self.by_name, {}
        for name, prefix in prefixes(servers).items():
            from sluice.core.connections.connection import Connection

            keeps = name in old and old[name].server.identity == servers[name].identity
            connection = old.pop(name) if keeps else Connection(self.env, servers[name], self._publish, self.refresh)
            connection.configure(servers[name], prefix)
            self.by_name[name] = connection
        self._applied_choices = self._choices()
        for connection in old.values():
            connection.state = "off"  # At once, as a call may have been judged already.
            closing = asyncio.create_task(connection.close())
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)
        self._publish()
        if self._connecting_began:
            self._connect()

    def _connect(self) -> None:
        self._connecting_began = True
        due = [connection for connection in self.by_name.values() if connection.is_due_for_check]
        if not self.env.attended:  # A script waits for the true catalog, and is soon over.
            for connection in due:
                connection.need()
        elif due and (not self._checking or self._checking.done()):
            self._checking = self.env.background(self._check(due))
        for connection in self.by_name.values():
            connection.start_if_due()

    async def _check(self, due: list[Connection]) -> None:
        from sluice.core.connections.checker import check

        await check(self.env, [each.server for each in due], lambda index: due[index].after_check())
        for connection in due:  # In case the process failed.
            connection.after_check()

    async def start(self) -> None:
        """Reconcile, and in the background start the servers whose catalogs are unknown, and check old catalogs."""
        self._applied_settings = None
        self.refresh()
        if not (self.env.attended and self.by_name):
            self._connect()
        elif not self._head_start:
            self._head_start = asyncio.get_running_loop().call_later(HEAD_START, self._connect)

    async def load(self) -> None:
        """Know every tool, starting only the servers that have no cached catalog."""
        self.refresh()
        unknown = [connection for connection in self.by_name.values() if not connection.known]
        for connection in unknown:
            connection.start_if_due()
        await asyncio.gather(*(connection.settled() for connection in unknown))

    async def ready(self, on_wait: Callable[[list[str]], None] = lambda _: None) -> None:
        """Wait, with a limit, for servers with no cached catalog. With nobody there, also for those being checked."""
        self.refresh()
        self._connect()
        awaited = list(filter(self._is_worth_waiting_for, self.by_name.values()))
        if awaited:
            on_wait([connection.name for connection in awaited])
            await asyncio.gather(*(connection.settled() for connection in awaited))
        if late := ", ".join(connection.name for connection in awaited if connection.state == "connecting"):
            self.env.notify(f"Going on while still connecting to {late}.")

    def _is_worth_waiting_for(self, connection: Connection) -> bool:
        has_changed_its_tools = connection.state == "connected"
        cache_will_do = connection.known and self.env.attended and not has_changed_its_tools
        return connection.expected and not cache_will_do

    async def close(self) -> None:
        if self._head_start:
            self._head_start.cancel()
        self._connecting_began = False
        if self._checking and self._checking.cancel():
            await asyncio.wait([self._checking])
        await asyncio.gather(*(connection.close() for connection in self.by_name.values()), *self._closing)

    def named(self, name: str) -> Connection:
        """By its name, case and spaces aside."""
        self.refresh()
        if name in self.by_name:
            return self.by_name[name]
        for each in self.by_name.values():
            if name.strip().lower() in (each.name.lower(), each.prefix.lower()):
                return each
        known = f"The connections are: {', '.join(self.by_name)}." if self.by_name else "There are none."
        raise ToolError(f"There is no connection named {one_line(name)}. {known}")

    def missing(self) -> dict[str, str]:
        """The state of each connection whose tools are not known."""
        return {name: each.state for name, each in self.by_name.items() if not each.known}

    def synced(self) -> dict[str, Callable[[str], Effects]]:
        """The sources of synced documents that may be read, each with what reading one by its key amounts to."""
        self.refresh()
        if not self.by_name:
            return {}
        from sluice.core.connections.sync import reading_effects

        counts = document_counts(self.env.store.db)
        sources = {each.server.source: each for each in self.by_name.values() if each.server.source in counts}
        effects = {source: reading_effects(connection) for source, connection in sources.items()}
        return {source: of_key for source, of_key in effects.items() if of_key}
