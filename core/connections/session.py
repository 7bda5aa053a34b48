"""One session with a server, through the MCP SDK. No type or error of the SDK's gets past this module."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import httpx2
import mcp
import mcp_types as types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.dispatcher import ProgressFnT
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import AnyHttpUrl, BaseModel, ValidationError

from sluice.core.connections.cache import Extras, ListedPrompt, ListedTool
from sluice.core.connections.failures import ConnectionFailed, SessionExpired, SignInNeeded
from sluice.core.connections.launchers import without_workspace_code
from sluice.core.connections.process import stdio
from sluice.core.connections.remote import UnknownSession, http
from sluice.core.connections.secrets import conceal
from sluice.core.connections.tidying import tidy
from sluice.core.connections.variables import expand
from sluice.core.errors import ToolError
from sluice.core.settings import ServerSettings
from sluice.core.text import one_line
from sluice.core.tools.schemas import slim
from sluice.providers.messages import Json

if TYPE_CHECKING:
    from sluice.core.connections.connection import Connection

MAX_PAGES = 10_000
MAX_INSTRUCTIONS_CHARS = 100_000
PROMPTS_SECONDS = 5
REFUSAL_SECONDS = 5
_CLIENT = types.Implementation(name="sluice", version=version("sluice-chat"))

for _name in "mcp", "client":  # Or they would print over the screen.
    logging.getLogger(_name).addHandler(logging.NullHandler())
    logging.getLogger(_name).propagate = False


def _plain(model: BaseModel) -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


def _listed(tool: types.Tool) -> ListedTool:
    read_only = bool(tool.annotations and tool.annotations.read_only_hint)
    dialect = str(tool.input_schema.get("$schema", ""))
    return ListedTool(tool.name, tool.description or "", slim(tool.input_schema), dialect, read_only)


class Session:
    _client: mcp.Client

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._status = 0  # Of the last HTTP response that refused a request.
        self._blames_session = False  # That response does.
        self._calls: set[asyncio.Future[None]] = set()  # Each is done when its call has been answered.
        self.lost = ""  # Why it is over.

    def _lose(self, why: str) -> None:
        self.lost = self.lost or why
        self._connection.changed()

    def _on_stream_end(self) -> None:
        """The next request reconnects. The user gets no notice, as proxies also close streams that are only idle."""
        self.lost = self.lost or "It closed the connection."

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Turns whatever the SDK raises into a `ToolError` that names the cause."""
        try:
            yield
        except TimeoutError:
            raise
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> ToolError:
        server = self._connection.server
        said = one_line(conceal(str(error)), 500) or type(error).__name__
        status, self._status = self._status, 0
        match error:
            case ToolError():
                return error
            case mcp.SessionNotFoundError() | UnknownSession():
                self._lose("Its session expired.")
                return SessionExpired(self.lost)
            case AuthorizationRequiredError():
                how = f"in /connections, or with `sluice mcp login {server.name}`"
                challenge = error.challenge.params if error.challenge else None
                return SignInNeeded(f"The user must sign in {how}, or give it a key in `headers`.", challenge)
            case OAuthError():
                return ConnectionFailed(f"Its sign-in could not be renewed: {said}")
            case mcp.UrlElicitationRequiredError():
                pages = "; ".join(f"{each.message} ({each.url})" for each in error.elicitations)
                return ToolError(f"The user must first visit a page: {pages}")
            case mcp.ConnectionClosedError() | httpx2.TransportError():
                cause = one_line(conceal(str(error.__cause__ or said)), 200) or type(error.__cause__).__name__
                self._lose(f"The connection to {server.target} failed: {cause}.")
                return ConnectionFailed(self.lost)
            case ValidationError():
                first = error.errors()[0]
                return ToolError(f"Its answer breaks the protocol: {'.'.join(map(str, first['loc']))}: {first['msg']}.")
            case httpx2.HTTPStatusError() if status:  # Its text holds the whole URL, and nothing from the server.
                return self._refusal(status, "")
            case _ if status:
                return self._refusal(status, said)
        return ToolError(f"The server answered with an error: {said}")

    def _refusal(self, status: int, said: str) -> ToolError:
        target = self._connection.server.target
        if status in (401, 403):
            return ConnectionFailed(f"{target} refused the request (HTTP {status}). Check the key in its headers.")
        message = f"{target} answered HTTP {status}. {said}".strip()
        if status == 400 and self._blames_session:  # Many servers do, and say no 404, after a restart.
            self._lose("Its session expired.")
            return SessionExpired(message)
        return ToolError(message)

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code if response.is_error else 0
            self._blames_session = self._status == 400 and b"session" in (await response.aread()).lower()

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification | types.PromptListChangedNotification):
            self._connection.changed()

    async def _on_question(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        return types.ElicitResult.model_validate(await self._connection.pending.ask_user(_plain(params)))

    async def open(self, settings: ServerSettings, stack: contextlib.AsyncExitStack, *, legacy: bool) -> None:
        if settings.url:
            transport = http(settings, self._connection.env.home, self._note_status, self._on_stream_end, legacy=legacy)
        else:
            transport = stdio(settings, self._connection.cache.log_file, self._lose)
        client = mcp.Client(
            transport,
            mode="legacy" if legacy else "auto",
            client_info=_CLIENT,
            message_handler=self._on_message,
            elicitation_callback=self._on_question,
            validate_tool_results=False,  # The call has had its effect by then, and a model can read what came.
            middleware=[tidy],
            cache=None,
        )
        with self.explained():
            self._client = await stack.enter_async_context(client)
        if (tools := client.server_capabilities.tools) and tools.list_changed:
            stack.callback(asyncio.create_task(self._listen()).cancel)

    async def _listen(self) -> None:
        """From the 2026 revision on, changes come only to a client that listens for them."""
        with contextlib.suppress(Exception):  # An older server, or one that is gone: the next request finds out.
            while True:
                async with self._client.listen(tools_list_changed=True) as changes:
                    self._connection.changed()  # For any that we missed.
                    with contextlib.suppress(SubscriptionLost):
                        async for _ in changes:
                            self._connection.changed()
                await asyncio.sleep(1)

    async def _pages(self, fetch: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
        items = []
        cursor: str | None = None
        seen: set[str | None] = set()
        with self.explained():
            while cursor not in seen and len(seen) < MAX_PAGES:
                seen.add(cursor)
                page = await fetch(cursor=cursor)
                items += getattr(page, field)
                cursor = page.next_cursor  # None, which we have seen, ends the list. An empty string does not.
        return items

    async def tools(self) -> list[ListedTool]:
        try:
            tools = await self._pages(self._client.list_tools, "tools")
        except ToolError:
            if self._client.server_capabilities.tools or self.lost:
                raise
            return []  # It never claimed to have tools.
        distinct = {tool.name: tool for tool in tools}.values()
        with self.explained():
            return await asyncio.to_thread(lambda: [_listed(tool) for tool in distinct])

    async def extras(self) -> Extras:
        prompts: list[types.Prompt] = []
        if self._client.server_capabilities.prompts:
            with contextlib.suppress(ToolError, TimeoutError):  # Its tools are of use without them.
                prompts = await asyncio.wait_for(self._pages(self._client.list_prompts, "prompts"), PROMPTS_SECONDS)
        listed = (
            ListedPrompt(each.name, each.description or "", {a.name: bool(a.required) for a in each.arguments or ()})
            for each in prompts
        )
        return Extras(
            (self._client.instructions or "").strip()[:MAX_INSTRUCTIONS_CHARS], tuple(listed), self.has_resources
        )

    async def prompt(self, name: str, arguments: dict[str, str]) -> list[Json]:
        """Its messages."""
        with self.explained():
            return list(map(_plain, (await self._client.get_prompt(name, arguments)).messages))

    async def resource_templates(self) -> list[Json]:
        try:
            return list(map(_plain, await self._pages(self._client.list_resource_templates, "resource_templates")))
        except ToolError:  # Many servers have no such method.
            return []

    async def answers(self, seconds: float) -> bool:
        try:
            async with asyncio.timeout(seconds):
                with contextlib.suppress(ToolError), self.explained():
                    await self._client.list_tools()
        except TimeoutError:
            return False
        return True

    @contextlib.asynccontextmanager
    async def _in_flight(self) -> AsyncIterator[None]:
        """An expired session is kept until the other calls have had the refusal that lets them be sent again."""
        self._calls.add(answered := asyncio.get_running_loop().create_future())
        try:
            try:
                yield
            finally:
                self._calls.remove(answered)
                answered.set_result(None)
        except (mcp.SessionNotFoundError, UnknownSession):
            if self._calls:
                await asyncio.wait(self._calls, timeout=REFUSAL_SECONDS)
            raise

    async def call(self, name: str, arguments: Json, progress: ProgressFnT) -> Json:
        try:
            with self.explained():
                async with self._in_flight():
                    return _plain(await self._client.call_tool(name, arguments, progress_callback=progress))
        except (SessionExpired, SignInNeeded):
            raise
        except ConnectionFailed as error:
            then = " The call's outcome is unknown. The next call reconnects." if self.lost else ""
            raise ConnectionFailed(f"{self._connection.name} failed. {error}{then}") from error

    @property
    def is_legacy(self) -> bool:
        return self._client.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS

    @property
    def has_resources(self) -> bool:
        return self._client.server_capabilities.resources is not None

    async def resources(self) -> list[Json]:
        return list(map(_plain, await self._pages(self._client.list_resources, "resources")))

    async def read(self, uri: str) -> list[Json]:
        with self.explained():
            return list(map(_plain, (await self._client.read_resource(uri)).contents))


def _usable_settings(connection: Connection) -> ServerSettings:
    settings, missing = expand(connection.server.settings, connection.env.workspace)
    if missing:
        raise ConnectionFailed(f"Its settings use ${{{missing[0]}}}, which is not set.")
    if settings.command and not (connection.server.workspace or connection.server.settings.cwd):
        settings = without_workspace_code(settings, connection.cache.log_file.with_name("launcher"))
    if not settings.command:
        try:
            AnyHttpUrl(settings.url)
        except ValidationError as error:
            why = error.errors()[0]["msg"]
            raise ConnectionFailed(f"It needs a command, or a URL with http:// or https://. {why}.") from None
    for name, value in settings.headers.items():
        if not ((name + value).isascii() and (name + value).isprintable()):
            raise ConnectionFailed(f"Its header {one_line(name)} holds a line break or a character that is not ASCII.")
    return settings


@contextlib.asynccontextmanager
async def open_session(connection: Connection) -> AsyncIterator[Session]:
    """Tries the way that worked last time, then the other.

    Some older servers end at the probe for the 2026 revision, some ignore it, and some speak only the old SSE.
    """
    settings = _usable_settings(connection)
    legacy = connection.cache.has("legacy")
    session = Session(connection)
    with session.explained():
        async with contextlib.AsyncExitStack() as stack:
            try:
                await session.open(settings, stack, legacy=legacy)
            except ToolError as error:
                has_answered = not isinstance(error, ConnectionFailed)
                worth_retrying = has_answered if settings.url else bool(session.lost) or legacy
                if not worth_retrying:
                    raise
                session = Session(connection)
                try:
                    await session.open(settings, stack, legacy=not legacy)
                except ToolError:
                    raise error from None
            connection.cache.mark("legacy", on=session.is_legacy and not settings.url)
            yield session
