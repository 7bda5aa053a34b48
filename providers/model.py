"""One model of one service, and what is done when an attempt at a reply fails."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sluice.providers.attempt import Attempt, idle_timeout
from sluice.providers.discovery import Host
from sluice.providers.errors import Loading, NotLoaded, ProviderError, Rejected, Transient
from sluice.providers.learned_quirks import LearnedQuirks
from sluice.providers.messages import AssistantMessage, Delta, ModelInfo, Notice, Request, Retrying, Waiting
from sluice.providers.services import Service
from sluice.providers.transport import timeout_advice

if TYPE_CHECKING:
    from sluice.providers.registry import Providers

BACKOFF_SECONDS = (1.0, 1.0, 2.0, 4.0)  # One for each retry.
MAX_RETRY_WAIT = 120.0  # Asked to wait longer, we tell the user instead.
LOADING_POLL_SECONDS = 0.5

LOADING = Waiting("Loading the model")


def _still_loading(service: Service) -> ProviderError:
    return ProviderError(
        f"{service.label} is still loading the model after {idle_timeout(service):g} s. {timeout_advice(service)}"
    )


class Model:
    def __init__(self, providers: Providers, host: Host, name: str) -> None:
        self._providers = providers
        self._host = host
        self._concessions: dict[tuple[str, bool | None], LearnedQuirks] = {}
        self._said: set[str] = set()
        self.service = service = host.service
        self.name = name
        self.ref = f"{service.name}/{name}"
        # A local Ollama passes these on to ollama.com.
        passed_on = "ollama" in (service.api, service.kind) and name.lower().endswith((":cloud", "-cloud"))
        self.local = service.local and not passed_on

    async def info(self) -> ModelInfo:
        return await self._host.describe(self.name)

    async def ready(self) -> AsyncGenerator[Waiting, None]:
        """Where only a loaded model tells its window, waits for that. Call it before budgeting a request."""
        host, deadline = self._host, time.monotonic() + idle_timeout(self._host.service)
        loads = (await self.info()).loaded is False and host.loads_first()
        if loads or host.loading:
            yield LOADING
        while host.loading and time.monotonic() < deadline:
            await asyncio.sleep(LOADING_POLL_SECONDS)
            host.forget()
            await self.info()
        if host.loading:
            raise _still_loading(host.service)
        if loads:
            await host.prepare(self.name)

    async def stream(self, request: Request) -> AsyncGenerator[Delta, None]:
        """Ends with `Finished`, or raises `ProviderError`."""
        host, started = self._host, time.monotonic()
        retries, reloaded = 0, False
        if warning := await self._providers.transport.warning(host.service):
            yield Notice(warning)
        said_loading = (await self.info()).loaded is False
        if said_loading:
            yield LOADING
        while True:
            attempt = None
            try:
                info = await host.prepare(self.name)
                attempt = self._attempt(info, request)
                for notice in self._notices(attempt, request):
                    yield notice
                async with contextlib.aclosing(attempt.stream(self._providers.transport)) as deltas:
                    async for delta in deltas:
                        yield delta
                for delta in await self._ending(attempt, info, request):
                    yield delta
                return
            except ProviderError as failed:
                error = failed
            host.forget()
            untouched = attempt is None or not attempt.reply.begun
            if isinstance(error, Loading) and untouched:
                if time.monotonic() - started >= idle_timeout(host.service):
                    raise _still_loading(host.service)
                if not said_loading:
                    yield LOADING
                said_loading = True
                await asyncio.sleep(LOADING_POLL_SECONDS)
            elif attempt is None:
                raise error
            elif isinstance(error, NotLoaded) and untouched and not reloaded:
                yield LOADING
                reloaded = True
                await self._load(info, error)
            elif isinstance(error, Rejected) and untouched and self._concede(error, info, request, attempt):
                continue
            else:
                retry = self._retry(error, retries, attempt)
                yield retry
                retries, said_loading = retries + 1, False
                await asyncio.sleep(retry.seconds)

    async def _ending(self, attempt: Attempt, info: ModelInfo, request: Request) -> list[Delta]:
        self._conceded(info).succeeded(request)
        finished = await attempt.finished(self._maker(info), self._providers.call_ids)
        said = finished.message
        if finished.stop == "finished" and said.reasoning and not (said.text.strip() or said.calls):
            return [Notice(f"{self.ref} gave its reasoning, but no answer. Say “continue” to get one."), finished]
        return [finished]

    def _maker(self, info: ModelInfo) -> str:
        """Like `ref`, but with the model that `default` stands for just now."""
        return f"{self.service.name}/{info.name}"

    def _conceded(self, info: ModelInfo) -> LearnedQuirks:
        return self._concessions.setdefault((info.name, info.tools), LearnedQuirks())

    def _attempt(self, info: ModelInfo, request: Request) -> Attempt:
        service, conceded, maker = self._host.service, self._conceded(info), self._maker(info)
        messages = tuple(conceded.acceptable(message, maker) for message in request.messages)
        return Attempt(service, info, conceded.dialect(service.dialect, info), replace(request, messages=messages))

    def _notices(self, attempt: Attempt, request: Request) -> list[Notice]:
        """Each is said once."""
        wire, said = attempt.wire, []
        if not wire.dialect.images and any(not isinstance(m, AssistantMessage) and m.images for m in request.messages):
            said.append(f"{self.ref} takes only text, so images are left out.")
        if refused := len(self._conceded(wire.info).refused_images):
            said.append(f"{self.service.label} refused an image, so it is left out ({refused} so far).")
        if request.tools and not wire.dialect.tools and wire.info.tools is not False:
            said.append(f"{self.service.label} refused tools for {self.name}, so they are described in its prompt.")
        if wire.max_tools and len(request.tools) > wire.max_tools:
            said.append(
                f"{self.service.label} is offered only the first {wire.max_tools} tools, the most that it takes."
            )
        notices = [Notice(text) for text in said if text not in self._said]
        self._said.update(said)
        return notices

    async def _load(self, info: ModelInfo, error: NotLoaded) -> None:
        try:
            await self._host.load(info.name)
        except ProviderError as refusal:
            raise ProviderError(
                f"{self.ref} is not loaded ({error.detail}), and loading it failed. {refusal}"
            ) from None

    def _concede(self, error: Rejected, info: ModelInfo, request: Request, attempt: Attempt) -> bool:
        """Whether the error has taught us to send something different."""
        while self._conceded(info).learn(error, request, attempt.optional):
            if self._attempt(info, request).body != attempt.body:
                return True
        return False

    def _retry(self, error: ProviderError, retries: int, attempt: Attempt) -> Retrying:
        """Raises, if there is to be none."""
        attempts = len(BACKOFF_SECONDS) + 1
        if not isinstance(error, Transient):
            raise error
        if attempt.reply.has_text and not self._providers.restarts_replies:
            raise error
        if retries + 1 == attempts:
            raise ProviderError(f"{error} That was the last of {attempts} attempts: try again later.")
        if error.wait and error.wait > MAX_RETRY_WAIT:
            raise ProviderError(f"{error} It asks for a wait of {error.wait:,.0f} s: try again then, or change model.")
        seconds = BACKOFF_SECONDS[retries] if error.wait is None else error.wait
        return Retrying(str(error).removesuffix("."), round(seconds, 3), retries + 2, attempts)
