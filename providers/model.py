"""One model of one service, and what is done when an attempt at a reply fails."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator

from msgspec.structs import replace

from sluice.providers import output_limit, prices
from sluice.providers.attempt import Attempt, idle_timeout
from sluice.providers.discovery import Host
from sluice.providers.errors import ContextOverflow, Loading, NoEndpoint, NotLoaded, ProviderError, Rejected
from sluice.providers.learned_quirks import LearnedQuirks
from sluice.providers.messages import Delta, ModelInfo, Notice, Request, Retrying, Usage, Waiting, images_in
from sluice.providers.options import ModelOptions, merged
from sluice.providers.outgoing import Fitter
from sluice.providers.presets import preset_at
from sluice.providers.services import Service
from sluice.providers.transport import Transport, timeout_advice

BACKOFF_SECONDS = (1.0, 1.0, 2.0, 4.0)  # One for each retry.
MAX_RETRY_WAIT = 120.0  # Asked to wait longer, we tell the user instead.
LOADING_POLL_SECONDS = 0.5

LOADING = Waiting("Loading the model")


def _still_loading(service: Service) -> ProviderError:
    return ProviderError(
        f"{service.label} is still loading the model after {idle_timeout(service):g} s. {timeout_advice(service)}"
    )


def _with_options(request: Request, options: ModelOptions) -> Request:
    """What the request itself sets outranks the options."""
    return replace(
        request,
        effort=request.effort or options.effort or "",
        temperature=options.temperature if request.temperature is None else request.temperature,
        top_p=options.top_p if request.top_p is None else request.top_p,
        extra_body=request.extra_body | merged(options.extra_body, request.extra_body),  # Its Nones stay.
    )


class Model:
    """Streams replies, with the user's options, retries, and all that the model's refusals have taught.

    `call_ids` holds the ids of calls so far, and `can_restart` says whether text that has streamed can be taken back.
    """

    def __init__(
        self, host: Host, name: str, transport: Transport, call_ids: set[str], can_restart: Callable[[], bool]
    ) -> None:
        self._host = host
        self._transport = transport
        self._call_ids = call_ids
        self._can_restart = can_restart
        self._learned = defaultdict[tuple[str, bool | None], LearnedQuirks](LearnedQuirks)
        self._fitter = Fitter()
        self._said: set[str] = set()
        self._listed_name = name  # What `default` stood for when last asked.
        self._token_price = 0.0  # On average in the last reply. A gateway may report costs that no price list has.
        self._chat_only = False  # The gateway has no Responses endpoint.
        self.service = service = host.service
        self.name = name
        self.ref = f"{service.name}/{name}"
        # A local Ollama passes these on to ollama.com.
        passed_on = "ollama" in (service.api, service.kind) and name.lower().endswith((":cloud", "-cloud"))
        self.local = service.local and not passed_on

    @property
    def options(self) -> ModelOptions:
        """Its `[models]` tables, merged."""
        return self.service.options(self.name, self._listed_name)

    async def info(self) -> ModelInfo:
        info = await self._host.describe(self.name)
        self._listed_name = info.name
        return info

    async def max_input(self, prompt_tokens: int) -> int | None:
        """The size to keep a prompt under, whatever the window: a larger one costs more for every token, or is over
        the account's rate limit. A user who sets the window has chosen to pay."""
        limits = []
        if rate := self._quirks(await self.info()).tokens_per_minute:
            limits.append(rate - rate // 8)
        is_fixed = self.options.context_window or self.service.context_window
        if not is_fixed and (tier := await prices.next_tier(self.service, self._listed_name, prompt_tokens)):
            limits.append(tier)
        return min(limits, default=None)

    async def ready(self) -> AsyncGenerator[Waiting, None]:
        """Where only a loaded model tells its window, waits for that. Call it before budgeting a request."""
        host, deadline = self._host, time.monotonic() + idle_timeout(self._host.service)
        info = await host.describe(self.name)
        loads = info.loaded is False and host.loads_first(info)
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

    async def stream(
        self, request: Request, on_unfinished: Callable[[Usage], None] = lambda _: None
    ) -> AsyncGenerator[Delta, None]:
        """Ends with `Finished`, or raises `ProviderError`.

        A try that is stopped or fails halfway is paid for too. `on_unfinished` gets an estimate, if it has a price.
        """
        host, started = self._host, time.monotonic()
        retries, reloaded = 0, False
        if warning := await self._transport.warning(host.service):
            yield Notice(warning)
        said_loading = (await self.info()).loaded is False
        if said_loading:
            yield LOADING
        request = _with_options(request, self.options)
        while True:
            attempt = None
            try:
                info = await host.prepare(self.name)
                attempt = self._attempt(info, request)
                for notice in self._once(self._departures(attempt, request)):
                    yield notice
                async with contextlib.aclosing(attempt.stream(self._transport)) as deltas:
                    async for delta in deltas:
                        yield delta
                ending = await self._ending(attempt, info)
                break
            except (asyncio.CancelledError, GeneratorExit):
                if attempt:
                    await self._report_unfinished(attempt, on_unfinished)
                raise
            except ProviderError as failed:
                error = failed
            if attempt and (attempt.reply.size or attempt.wire.tokens.input):
                await self._report_unfinished(attempt, on_unfinished)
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
            elif untouched and (limit := self._smaller_limit(error, info, attempt)):
                request = replace(request, max_tokens=limit)
                if isinstance(error, Rejected):
                    low = "Credit" if error.status == 402 else "The rate limit"
                    for notice in self._once([f"{low} at {self.service.label} is low, so long replies may be cut."]):
                        yield notice
            elif isinstance(error, Rejected) and untouched and self._learn(error, info, request, attempt):
                continue
            else:
                retry = self._retry(error, retries, attempt)
                yield retry
                retries, said_loading = retries + 1, False
                await asyncio.sleep(retry.seconds)
        for delta in ending:
            yield delta

    async def _report_unfinished(self, attempt: Attempt, report: Callable[[Usage], None]) -> None:
        usage = await attempt.estimate()
        if usage.cost is None and self._token_price:
            usage = replace(usage, cost=self._token_price * (usage.input + usage.output))
        if usage.cost:
            report(usage)

    async def _ending(self, attempt: Attempt, info: ModelInfo) -> list[Delta]:
        quirks = self._quirks(info)
        quirks.succeeded(attempt.request)
        quirks.tokens_per_minute = attempt.tokens_per_minute or quirks.tokens_per_minute
        finished = await attempt.finished(self._author(info), self._call_ids)
        said, usage = finished.message, finished.usage
        if usage.cost and usage.input:
            self._token_price = usage.cost / (usage.input + usage.output)
        if finished.stop == "finished" and said.reasoning and not (said.text.strip() or said.calls):
            return [Notice(f"{self.ref} gave its reasoning, but no answer. Say “continue” to get one."), finished]
        return [finished]

    def _author(self, info: ModelInfo) -> str:
        """Like `ref`, but with the model that `default` stands for just now."""
        return f"{self.service.name}/{info.name}"

    def _quirks(self, info: ModelInfo) -> LearnedQuirks:
        return self._learned[info.name, info.tools]

    def _attempt(self, info: ModelInfo, request: Request) -> Attempt:
        quirks, author = self._quirks(info), self._author(info)
        service = self._host.service.for_model(info.name)
        if self._chat_only:
            service = replace(service, api="openai-chat")
        limit = output_limit.output_limit(request, info, quirks.windows.get(info.window), quirks.tokens_per_minute)
        request = replace(
            quirks.options.applied(request),
            messages=quirks.acceptable(request.messages, author),
            max_tokens=min(limit, quirks.max_output or limit),
        )
        attempt = Attempt(service, info, quirks.dialect(service.dialect, info), request, self._fitter)
        self._call_ids.update(self._fitter.pairing.stored_ids)
        return attempt

    def _departures(self, attempt: Attempt, request: Request) -> Iterator[str]:
        """What the user should know of the ways in which the attempt differs from what was asked for."""
        wire, label, quirks = attempt.wire, self.service.label, self._quirks(attempt.wire.info)
        images = len(images_in(attempt.request.messages))
        if images and not wire.dialect.images:
            yield f"{self.ref} takes only text, so images are left out."
        elif images > (wire.dialect.max_images or images):
            yield f"{self.ref} takes only {wire.dialect.max_images} image(s) at a time, so the oldest are left out."
        if refused := len(quirks.refused_images):
            yield f"{label} refused an image, so it is left out ({refused} so far)."
        if request.tools and not wire.dialect.tools and wire.info.tools is not False:
            yield f"{label} refused tools for {self.name}, so they are described in its prompt."
        if wire.max_tools and len(request.tools) > wire.max_tools:
            yield f"{label} is offered only the first {wire.max_tools} tools, the most that it takes."
        yield from (f"{self.ref} {words}" for words in quirks.options.notices(request))
        if wire.ignores_effort:
            yield f"{self.ref} has no way to set the effort, so effort = {request.effort} is left out."
        if (wanted := self.options.max_output) and not attempt.has_limit:
            yield f"{self.ref} refused max_output = {wanted}, so that is left out."
        elif wanted and wanted > (quirks.max_output or wanted):
            yield f"{self.ref} refused max_output = {wanted}, so it gets {quirks.max_output}."
        if wire.info.shutdown_date:
            yield f"{label} shuts {wire.info.name} down on {wire.info.shutdown_date}. /model chooses another."

    def _once(self, texts: Iterable[str]) -> list[Notice]:
        """Notices of those that have not been said before."""
        new = [text for text in texts if text not in self._said]
        self._said.update(new)
        return [Notice(text) for text in new]

    async def _load(self, info: ModelInfo, error: NotLoaded) -> None:
        try:
            await self._host.load(info.name)
        except ProviderError as refusal:
            raise ProviderError(
                f"{self.ref} is not loaded ({error.detail}), and loading it failed. {refusal}"
            ) from None

    def _smaller_limit(self, error: ProviderError, info: ModelInfo, attempt: Attempt) -> int | None:
        """An output limit with which the same prompt would be accepted. An overflow is left with the prompt's size."""
        sent = attempt.request.max_tokens if attempt.has_limit else None
        if not isinstance(error, ContextOverflow):
            return output_limit.affordable(error, sent) if sent else None
        quirks = self._quirks(info)
        if error.per_minute:
            quirks.tokens_per_minute = error.limit
        if not sent:
            return None
        error.used = output_limit.prompt_in(error, attempt.request, sent)
        limit = output_limit.fitting(error, sent)
        if limit and error.limit and not error.per_minute:
            quirks.windows[info.window] = error.limit
        return limit

    def _learn(self, error: Rejected, info: ModelInfo, request: Request, attempt: Attempt) -> bool:
        """Whether the error has taught us to send something different."""
        service = attempt.service
        if isinstance(error, NoEndpoint) and service.api == "openai-responses" and service.kind:
            self._chat_only = service.chosen and not preset_at(service.base_url)
            return self._chat_only
        changed = attempt
        while self._quirks(info).learn(error, changed.request, changed.optional):
            if (changed := self._attempt(info, request)).body != attempt.body:
                return True
        return False

    def _retry(self, error: ProviderError, retries: int, attempt: Attempt) -> Retrying:
        """The next try after a fault that may pass. Raises, if there is to be none."""
        attempts = len(BACKOFF_SECONDS) + 1
        if not error.transient or (attempt.reply.has_text and not self._can_restart()):
            raise error
        if retries + 1 == attempts:
            raise ProviderError(f"{error} That was the last of {attempts} attempts: try again later.") from error
        if error.wait and error.wait > MAX_RETRY_WAIT:
            advice = f"It asks for a wait of {error.wait:,.0f} s: try again then, or change model."
            raise ProviderError(f"{error} {advice}") from error
        seconds = BACKOFF_SECONDS[retries] if error.wait is None else error.wait
        return Retrying(str(error).removesuffix("."), round(seconds, 3), retries + 2, attempts)
