"""The methods that an editor calls. Each finds its session, and turns Sluice's errors into the protocol's."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

import acp
from acp import RequestError, schema

from sluice.core.api import Capabilities, Home, Runtime, ServerSettings, UsageError
from sluice.core.frontend import explain
from sluice.tui.acp.lines import standard_streams
from sluice.tui.acp.prompts import Block
from sluice.tui.acp.session import Session

INVALID_PARAMS, INTERNAL_ERROR = -32602, -32603
EDITOR = Capabilities(can_retract=False)  # The protocol has no way to take streamed text back.
McpServer = schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer | schema.McpServerStdio


def _settings_of(server: McpServer) -> ServerSettings:
    match server:
        case schema.McpServerStdio():
            return ServerSettings(server.command, tuple(server.args), {each.name: each.value for each in server.env})
        case schema.HttpMcpServer() | schema.SseMcpServer():
            return ServerSettings(url=server.url, headers={each.name: each.value for each in server.headers})
    raise UsageError(f"The MCP server {server.name} needs a command or a URL.")


class SluiceAgent:
    def __init__(self, home: Home, model: str, allow: Sequence[str]) -> None:
        self._home = home
        self._model = model
        self._allow = allow
        self._offers = schema.ClientCapabilities()
        self._sessions: dict[str, Session] = {}

    def on_connect(self, conn: acp.Client) -> None:
        self._client = conn

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except RequestError:
            raise
        except Exception as error:
            code = INVALID_PARAMS if isinstance(error, UsageError) else INTERNAL_ERROR
            raise RequestError(code, explain(error, self._home)) from error

    def _session(self, session_id: str) -> Session:
        if session_id not in self._sessions:
            raise RequestError(INVALID_PARAMS, f"No session {session_id!r} is open. Start or load one first.")
        return self._sessions[session_id]

    async def initialize(
        self, protocol_version: int, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        self._offers = client_capabilities or self._offers
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="sluice", title="Sluice", version=version("sluice-chat")),
            auth_methods=[],
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities(), close=schema.SessionCloseCapabilities()
                ),
            ),
        )

    async def _open(self, cwd: str, servers: Sequence[McpServer] | None, stored_id: str = "") -> Session:
        if not (Path(cwd).is_absolute() and Path(cwd).is_dir()):
            raise UsageError(f"cwd must be the absolute path of a folder, and {cwd!r} is not.")
        extra = {server.name: _settings_of(server) for server in servers or ()}
        async with contextlib.AsyncExitStack() as on_failure:
            runtime = Runtime(cwd, self._home, capabilities=EDITOR, allow=self._allow, servers=extra)
            await on_failure.enter_async_context(runtime)
            chat = runtime.open(stored_id) if stored_id else runtime.new()
            if self._model and not stored_id:
                chat.set_model(self._model)
            session = self._sessions[stored_id or chat.id] = Session(
                stored_id or chat.id, chat, self._client, self._offers
            )
            on_failure.pop_all()
        return session

    async def new_session(
        self, cwd: str, mcp_servers: list[McpServer] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        with self._explained():
            session = await self._open(cwd, mcp_servers)
            return schema.NewSessionResponse(session_id=session.id, modes=session.modes)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: list[McpServer] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        with self._explained():
            if not session_id:
                raise UsageError("sessionId is empty.")
            if session_id in self._sessions:  # Its folder and servers may be others now.
                await self.close_session(session_id)
            session = await self._open(cwd, mcp_servers, session_id)
            await session.replay()
            return schema.LoadSessionResponse(modes=session.modes)

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        with self._explained():
            async with Runtime(cwd or "/", self._home) as runtime:
                headers = runtime.store.headers(runtime.workspace if cwd else None)
        return schema.ListSessionsResponse(
            sessions=[
                schema.SessionInfo(
                    session_id=header.id,
                    cwd=header.workspace,
                    title=header.state.title,
                    updated_at=datetime.fromtimestamp(header.updated, UTC).isoformat(),
                )
                for header in headers
            ]
        )

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> schema.SetSessionModeResponse:
        with self._explained():
            self._session(session_id).set_mode(mode_id)
            return schema.SetSessionModeResponse()

    async def prompt(self, session_id: str, prompt: list[Block], **_: Any) -> schema.PromptResponse:
        with self._explained():
            return schema.PromptResponse(stop_reason=await self._session(session_id).prompt(prompt))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            session.cancel()

    async def close_session(self, session_id: str, **_: Any) -> schema.CloseSessionResponse:
        session = self._session(session_id)
        del self._sessions[session_id]
        await session.close()
        return schema.CloseSessionResponse()

    async def close(self) -> None:
        await asyncio.gather(*map(self.close_session, list(self._sessions)))


async def serve(home: Home, model: str, allow: Sequence[str]) -> None:
    """Until the editor closes our input. However it ends, each turn is stopped and stored."""
    agent = SluiceAgent(home, model, allow)
    try:
        async with standard_streams() as lines:
            await acp.run_agent(cast(acp.Agent, agent), lines)  # The SDK answers "method not found" for what we lack.
    finally:
        await agent.close()
