"""The requests that a server has yet to answer: their time limits, their progress, and its questions about them."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Coroutine
from contextvars import ContextVar
from typing import Any

from sluice.core.connections.elicitation import DECLINE, elicit
from sluice.core.text import one_line
from sluice.core.tools.tool import ToolContext
from sluice.providers.messages import Json

MAX_TIMEOUTS = 10  # Progress restarts a call's timeout, up to this many times its length in all.


class _Request:
    def __init__(self, seconds: float, ctx: ToolContext | None) -> None:
        self.ctx = ctx  # None for a sync.
        self.seconds = seconds
        self.limit = asyncio.timeout(seconds)
        self.last_moment = time.monotonic() + MAX_TIMEOUTS * seconds
        self.questions: set[asyncio.Task[Json]] = set()

    def allow(self, seconds: float | None) -> None:
        """From now on. None is no limit."""
        with contextlib.suppress(RuntimeError):  # It has just ended.
            self.limit.reschedule(None if seconds is None else asyncio.get_running_loop().time() + seconds)


_current: ContextVar[_Request | None] = ContextVar("request", default=None)


class Pending:
    def __init__(self, server: str) -> None:
        self._server = server
        self._requests: list[_Request] = []
        self.is_empty = asyncio.Event()

    def __len__(self) -> int:
        return len(self._requests)

    @contextlib.asynccontextmanager
    async def request(self, seconds: float, ctx: ToolContext | None) -> AsyncIterator[None]:
        """Raises `TimeoutError` after so many seconds of silence."""
        request = _Request(seconds, ctx)
        self._requests.append(request)
        self.is_empty.clear()
        token = _current.set(request)
        try:
            async with request.limit:
                yield
        finally:
            _current.reset(token)
            self._requests.remove(request)
            request.ctx = None  # The SDK's tasks keep the request, and through this a snapshot with its lock.
            if not self._requests:
                self.is_empty.set()
            for question in request.questions:
                question.cancel()

    async def progress(
        self, ctx: ToolContext | None, progress: float, total: float | None, message: str | None
    ) -> None:
        if ctx:
            figure = f"{progress:g} of {total:g}" if total else f"{progress:g}"
            ctx.progress(one_line(f"{figure} {message or ''}", 200) + "\n")
        for request in self._requests:
            if request.ctx is ctx and not request.questions:
                request.allow(min(request.seconds, request.last_moment - time.monotonic()))

    async def ask_user(self, question: Json) -> Json:
        """Not every transport tells which call a question belongs to. Then the latest has it, while that runs."""
        own = _current.get()
        suspects = [own] if own and own in self._requests else self._requests[::-1]
        answer = DECLINE
        for request in suspects:
            if request.ctx:
                if given := await self._ask_during(request, elicit(self._server, question, request.ctx)):
                    return given
                answer = {"action": "cancel"}
        return answer

    async def _ask_during(self, request: _Request, question: Coroutine[Any, Any, Json]) -> Json | None:
        """None if the request ends first."""
        asking = asyncio.create_task(question)
        request.questions.add(asking)
        for each in self._requests:  # The time that the user takes does not count against the server.
            each.allow(None)
        try:
            await asyncio.wait([asking])
            return None if asking.cancelled() else asking.result()
        finally:
            asking.cancel()
            request.questions.discard(asking)
            if not any(each.questions for each in self._requests):
                for each in self._requests:
                    each.allow(each.seconds)
