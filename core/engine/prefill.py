"""Having a local server read the prompt while the user types, so that the reply can start as soon as it is sent."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from msgspec.structs import replace

from sluice.core.context.manager import ContextManager
from sluice.core.errors import SluiceError
from sluice.core.protocol import Notify
from sluice.providers.errors import ProviderError
from sluice.providers.messages import Notice, Request, Retrying
from sluice.providers.model import Model

NO_DRAFT = "."  # Servers want a prompt to end with a message of the user's.


class Prefill:
    """Sends the next request ahead of time, for one token of a reply that nobody sees. Nothing is stored."""

    def __init__(
        self,
        context: ContextManager,
        model: Callable[[], Model],
        notify: Notify,
        make_way: Callable[[], Awaitable[None]],
        background: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]],
    ) -> None:
        """`make_way` returns once no other idle work uses the server."""
        self._context = context
        self._model = model
        self._notify = notify
        self._make_way = make_way
        self._background = background
        self._draft: str | None = None  # Still to be read.
        self._sent: Request | None = None
        self._task: asyncio.Task[None] | None = None

    def start(self, draft: str) -> None:
        """If an earlier draft is being read, this one follows it."""
        self._draft = draft
        if not self._task or self._task.done():
            self._task = self._background(self._work())

    async def stop(self) -> None:
        self._draft = self._sent = None
        if self._task and self._task.cancel():
            await asyncio.wait([self._task])

    async def _work(self) -> None:
        with contextlib.suppress(ProviderError, SluiceError):  # The real request will meet it too, and report it.
            while self._draft is not None and await self._is_free_to_use(model := self._model()):
                await self._make_way()
                draft, self._draft = self._draft, None
                is_message = draft.strip() and not draft.startswith(("/", "!"))
                request = await self._context.draft_request(draft if is_message else NO_DRAFT)
                if request and request != self._sent and model is self._model():
                    self._sent = request
                    await self._send(model, request)

    @staticmethod
    async def _is_free_to_use(model: Model) -> bool:
        """Only a server that runs the model itself says that it is loaded. A local gateway to a paid one does not."""
        return model.local and (await model.info()).loaded is True

    async def _send(self, model: Model, request: Request) -> None:
        async with contextlib.aclosing(model.stream(replace(request, max_tokens=1))) as deltas:
            async for delta in deltas:
                if isinstance(delta, Retrying):
                    return
                if isinstance(delta, Notice):  # A model gives each one only once.
                    self._notify(delta.text)
