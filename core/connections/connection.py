"""One server over time: its cached catalog, connecting when it is needed, calls, and reconnecting."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Literal, TypeVar

from msgspec.structs import replace

from sluice.core.connections.cache import Cache, Extras, ListedTool, fingerprint, is_recent
from sluice.core.connections.configured import Server
from sluice.core.connections.environment import Environment
from sluice.core.connections.failures import Challenge, ConnectionFailed, SessionExpired, SignInNeeded
from sluice.core.connections.lazy import imported
from sluice.core.connections.pending import Pending
from sluice.core.connections.pins import Pins
from sluice.core.connections.sync import Sync
from sluice.core.connections.tool import ServerTool, server_tool
from sluice.core.connections.variables import expand
from sluice.core.crash import explain
from sluice.core.errors import ToolError
from sluice.core.tools.names import wire_names
from sluice.core.tools.tool import ToolContext
from sluice.providers.messages import Json

if TYPE_CHECKING:
    from sluice.core.connections.session import Session

T = TypeVar("T")
ConnectionState = Literal["off", "on demand", "not connected", "connecting", "connected", "failed", "needs sign-in"]
WAIT_SECONDS = 15  # How long after its start a message may wait for a server. The SDK's probe alone can take 10.
SHORT_WAIT_SECONDS = 2  # The same, if that wait was lately in vain, or after it says that its tools have changed.
CONNECT_SECONDS = 120  # `npx` and `uvx` may have to install it first.
RETRY_SECONDS = 30  # After a failure. A call does not wait for it.
RELIST_SECONDS = 0, 0, 0, 1, 2, 4, 8, 16, 32, 60  # The waits before lists, while a server keeps announcing changes.
QUIET_SECONDS = 2  # Without such news, after which the waits start again from the first.
PROBE_SECONDS = 3  # For a sign of life from a server that left a request unanswered.
CLOSE_SECONDS = 2


class Connection:
    def __init__(
        self, env: Environment, server: Server, on_change: Callable[[], None], refresh: Callable[[], None]
    ) -> None:
        """`on_change` is told of new tools. `refresh` applies the settings as they are now, to every connection."""
        self.refresh = refresh
        self.env = env
        self.name = server.name
        self.server = server
        self.state: ConnectionState = "not connected" if server.settings.enabled else "off"
        self.problem = ""
        self.challenge: Challenge | None = None  # Where to sign in, if it needs that.
        self.cache = Cache(env.home.cache / "mcp" / server.cache_name)
        self.pins = Pins(env.store, server.identity, server.serves)
        self.sync = Sync(self)
        self.pending = Pending(server.name)
        self._on_change = on_change
        self._listed = self.cache.tools() if server.settings.enabled else None
        self.extras = self.cache.extras() if server.settings.enabled else Extras()
        self._session: Session | None = None
        self._task: asyncio.Task[None] | None = None
        self._settled = asyncio.Event()  # Its list of tools has come, or it has failed.
        self._stale = asyncio.Event()  # Its list of tools must be fetched again.
        self._expected_until = 0.0
        self._retry_at = 0.0
        self._is_throttled = False
        self._suspect = False  # It left a request unanswered.
        self._recovering = asyncio.Lock()
        # Expanding also guards its keys, even if it never connects.
        self._fingerprint = fingerprint(expand(server.settings, env.workspace).settings)
        self._checked_at = self.cache.checks().get(self._fingerprint, 0.0) if self.known else 0.0
        if self.known:
            self.state = "on demand"
        if not self._checked_at:  # They may be about another folder.
            self.extras = replace(self.extras, instructions="")

    def configure(self, server: Server, prefix: str) -> None:
        """Names and classifies its tools. It must be called before anything else."""
        self.server = server
        self.prefix = prefix
        self.reclassified = {name.strip().casefold(): scope for name, scope in server.settings.reclassify.items()}
        names = wire_names(prefix, (listed.name for listed in self._listed or ()))
        self.tools: list[ServerTool] = [server_tool(self, names[listed.name], listed) for listed in self._listed or ()]

    def tool(self, action: str) -> ServerTool | None:
        """By the server's own name for it."""
        return next((tool for tool in self.tools if tool.action == action), None)

    @property
    def known(self) -> bool:
        """Whether we have its list of tools, from the server or the cache."""
        return self._listed is not None

    @property
    def lacks_resources(self) -> bool:
        return bool(self._checked_at) and not self.extras.has_resources

    @property
    def is_busy(self) -> bool:
        return self.state == "connecting" or self.sync.running

    @property
    def expected(self) -> bool:
        """Whether its list of tools is on its way, and still worth waiting for."""
        return not self._settled.is_set() and time.monotonic() < self._expected_until

    async def settled(self) -> None:
        if self.expected:
            try:
                await asyncio.wait_for(self._settled.wait(), self._expected_until - time.monotonic())
            except TimeoutError:
                self.cache.mark("late", on=self.state == "connecting")

    @property
    def is_due_for_check(self) -> bool:
        """It is not running, and its cached catalog can no longer be taken on trust."""
        return self.state == "on demand" and not is_recent(self._checked_at)

    def after_check(self) -> None:
        """Takes what another process has cached. If that failed, it connects itself, and so finds out why."""
        if self.is_due_for_check:
            self._checked_at = self.cache.checks().get(self._fingerprint, 0.0)
            if self._checked_at and (listed := self.cache.tools()) is not None:
                self._adopt(listed, self.cache.extras())
            else:
                self._start()

    def need(self) -> None:
        """From now on it is kept running."""
        if self.state == "on demand":
            self.state = "not connected"

    def start_if_due(self) -> None:
        if self.state == "not connected":
            timeout = SHORT_WAIT_SECONDS if self.cache.has("late") else WAIT_SECONDS
            self._expected_until = self._expected_until or time.monotonic() + timeout
            self._start()
        elif self.state in ("failed", "needs sign-in") and time.monotonic() >= self._retry_at:
            self._start()

    def _start(self) -> None:
        self.state = "connecting"
        self._settled.clear()
        self._task = asyncio.create_task(self._serve())

    async def _serve(self) -> None:
        try:
            sdk = await imported("session")
            async with asyncio.timeout(CONNECT_SECONDS) as limit, sdk.open_session(self) as session:
                self._stale.clear()
                await self._fetch(session)
                limit.reschedule(None)
                self.cache.mark("late", on=False)
                self._session = session
                self._enter("connected")
                await self._follow(session)
        except TimeoutError:
            self._fail(ConnectionFailed("It did not answer."))
        except ToolError as error:
            self._fail(error)
        except Exception as error:
            self._fail(ConnectionFailed(explain(error, self.env.home)))
        finally:
            self._session = None
            if self.state in ("connecting", "connected"):
                self.state = "not connected"
            self._settled.set()

    async def _follow(self, session: Session) -> None:
        """Keeps the list of tools up to date until the session is lost."""
        in_a_row = 0
        while True:
            if not self._stale.is_set():
                self._settled.set()
            listed_at = time.monotonic()
            await self._stale.wait()
            in_a_row = in_a_row + 1 if time.monotonic() - listed_at < QUIET_SECONDS else 0
            if not session.lost:
                await self._throttle(RELIST_SECONDS[min(in_a_row, len(RELIST_SECONDS) - 1)])
            self._stale.clear()
            if session.lost:
                raise ConnectionFailed(session.lost)
            with contextlib.suppress(ToolError, TimeoutError):  # The tools that we know may still work.
                await asyncio.wait_for(self._fetch(session), self.server.settings.timeout)

    async def _throttle(self, seconds: float) -> None:
        """Meanwhile, no message waits for the new list."""
        if seconds:
            self._settled.set()
            self._is_throttled = True
            try:
                await asyncio.sleep(seconds)
            finally:
                self._is_throttled = False

    def changed(self) -> None:
        """Its list of tools has changed, or it has gone."""
        self._stale.set()
        if self.state == "connected" and not self._is_throttled:
            self._settled.clear()
            self._expected_until = time.monotonic() + SHORT_WAIT_SECONDS

    async def _fetch(self, session: Session) -> None:
        listed, extras = await session.tools(), await session.extras()
        self._adopt(listed, extras)
        self._checked_at = time.time()
        await asyncio.to_thread(self.cache.keep, listed, extras, self._fingerprint)

    def _adopt(self, listed: list[ListedTool], extras: Extras) -> None:
        if (listed, extras) != (self._listed, self.extras):
            self.pins.add([*listed, *(self._listed or ())])  # Of two with one name, the earlier definition counts.
            self._listed, self.extras = listed, extras
            self.configure(self.server, self.prefix)
            self._on_change()

    def _fail(self, error: ToolError) -> None:
        if str(error) != self.problem:
            self.env.notify(f"The connection {self.name} is down. {error}")
        self._retry_at = time.monotonic() + RETRY_SECONDS
        if isinstance(error, SignInNeeded):
            self._enter("needs sign-in", str(error), error.challenge)
            if error.challenge and error.challenge.get("error") == "insufficient_scope":
                self.cache.keep_challenge(error.challenge)  # Only one call has it, and another process may sign in.
        else:
            self._enter("failed", str(error))

    def _enter(self, state: ConnectionState, problem: str = "", challenge: Challenge | None = None) -> None:
        self.state = state
        self.problem = problem
        self.challenge = challenge

    async def disconnect(self) -> None:
        while self._task and not self._task.done():
            self._task.cancel()
            await asyncio.wait([self._task], timeout=CLOSE_SECONDS)
        if self.state != "off":
            self.state = "not connected"
        self._settled.set()

    async def close(self) -> None:
        await self.sync.stop()
        await self.disconnect()
        self.state = "off"

    async def _is_alive(self) -> bool:
        session = self._session
        if not session:
            return False
        if self._suspect and not self.pending:  # With other requests under way, silence may only mean that it is busy.
            self._suspect = False
            if not await session.answers(PROBE_SECONDS):
                return False
        return not session.lost

    async def connected(self) -> Session:
        """A session that is not known to be dead or hung. Raises `ToolError`."""
        async with self._recovering:
            if self.state == "off":
                raise ToolError(f"The connection {self.name} is off. The user can turn it on in /connections.")
            if not await self._is_alive() and self.state != "connecting":
                await self.disconnect()
                self._start()
        try:
            async with asyncio.timeout(max(self.server.settings.timeout, WAIT_SECONDS)):
                while self.state == "connecting":
                    await self._settled.wait()
        except TimeoutError:
            raise ConnectionFailed(f"{self.name} has not finished starting, so nothing was sent to it.") from None
        if not self._session:
            why = f"{self.name} cannot be reached. {self.problem}".strip()
            raise SignInNeeded(why, self.challenge) if self.state == "needs sign-in" else ConnectionFailed(why)
        return self._session

    async def request(self, send: Callable[[Session], Awaitable[T]], ctx: ToolContext | None = None) -> T:
        """Connects if need be. What the server may have acted on is never sent twice."""
        # If calls kept joining those that a hung server holds, it would never be probed alone, and so not replaced.
        if self._suspect and self.pending and self._session and not await self._session.answers(PROBE_SECONDS):
            await self.pending.is_empty.wait()
        session = await self.connected()
        seconds = self.server.settings.timeout
        try:
            async with self.pending.request(seconds, ctx):
                try:
                    return await send(session)
                except SessionExpired:
                    return await send(await self.connected())
        except TimeoutError:
            self._suspect = True
            raise ToolError(
                f"{self.name} did not answer in time (its timeout is {seconds:g} s). "
                "The call was cancelled, but may have had its effect."
            ) from None
        except asyncio.CancelledError:
            self._suspect = True
            raise
        except SignInNeeded as error:
            await self.disconnect()
            self._fail(error)
            raise

    async def call(
        self, action: str, arguments: Json, ctx: ToolContext | None, before_sending: Callable[[], None]
    ) -> Json:
        async def send(session: Session) -> Json:
            before_sending()
            return await session.call(action, arguments, partial(self.pending.progress, ctx))

        return await self.request(send, ctx)
