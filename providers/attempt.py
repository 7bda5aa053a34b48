"""One try at a reply: the request goes out in the service's own form, and deltas come back in ours."""

import asyncio
import json
import os
import re
from collections.abc import AsyncGenerator, Iterable

from msgspec.structs import replace

from sluice.providers import prices
from sluice.providers.addresses import is_loopback
from sluice.providers.dialect import Api, Dialect
from sluice.providers.errors import ContextOverflow, ProviderError, Transient
from sluice.providers.failures import MAX_BODY_BYTES, excerpt, is_web_page, web_page, with_words
from sluice.providers.http import HTTPError
from sluice.providers.messages import Delta, Finished, Json, ModelInfo, Request, ToolMessage, Usage
from sluice.providers.options import merged
from sluice.providers.outgoing import Fitter
from sluice.providers.output_limit import prompt_tokens
from sluice.providers.reply import Reply
from sluice.providers.services import Service
from sluice.providers.transport import Exchange, Transport, timeout_error
from sluice.providers.wire.anthropic import Anthropic
from sluice.providers.wire.base import StreamError, Unfinished, Wire
from sluice.providers.wire.chat import Chat
from sluice.providers.wire.events import EventParser, Unreadable
from sluice.providers.wire.generate import Generate
from sluice.providers.wire.ollama import Ollama
from sluice.providers.wire.reads import PacedReader
from sluice.providers.wire.responses import Responses

WIRES: dict[Api, type[Wire]] = {
    "openai-chat": Chat,
    "openai-responses": Responses,
    "anthropic": Anthropic,
    "ollama": Ollama,
}
LOCAL_IDLE_TIMEOUT = 3600.0  # Seconds without an event. A long prompt on a CPU takes many minutes.
REMOTE_IDLE_TIMEOUT = 600.0
_STARTS = "message_start", "response.created"  # The events that open a reply.
USAGE_TIMEOUT = 3.0  # For the counts that follow a finished reply.
# A connection can be reused only once its response has ended. We wait about as long as a new one would take.
END_SECONDS, LOOPBACK_END_SECONDS = 0.1, 0.001
MAX_STREAM_BYTES = 256 * 1024 * 1024


def idle_timeout(service: Service) -> float:
    """The longest silence to wait out, in seconds."""
    if not service.local:
        return REMOTE_IDLE_TIMEOUT
    milliseconds = os.environ.get("LLAMACPP_FETCH_TIMEOUT_MS", "").strip()
    if re.fullmatch(r"\d{1,12}", milliseconds) and int(milliseconds) >= 1000:
        return int(milliseconds) / 1000
    return LOCAL_IDLE_TIMEOUT


class Attempt:
    """One request to a service, and the reading of its reply."""

    def __init__(
        self, service: Service, info: ModelInfo, dialect: Dialect, request: Request, fitter: Fitter | None = None
    ) -> None:
        self.service = service
        self.request = request
        self.tokens_per_minute: int | None = None  # The account's rate limit, if the response gave it.
        self._info = info
        self.wire = wire = (Generate if info.chat_template else WIRES[service.api])(info, dialect)
        self._url = service.base_url + wire.path
        body = (fitter or Fitter()).body(request, wire)
        kept = {field: value for field, value in body.items() if field not in dialect.without}
        self.body = merged(kept, request.extra_body)
        self.optional = [field for field in wire.optional if field in kept and field not in request.extra_body]
        self.has_limit = not any(field.startswith("max_") for field in body.keys() - kept.keys())
        self._has_started = False
        self.reply = Reply(wire, request)

    async def stream(self, transport: Transport) -> AsyncGenerator[Delta, None]:
        """Every delta but the last, which comes from `finished`."""
        wire, events = self.wire, EventParser()
        seconds, size = idle_timeout(self.service), 0
        now = asyncio.get_running_loop().time
        deadline = now() + seconds
        opened = transport.open(self.service, self._url, self.body, idle_timeout=seconds)
        async with opened as exchange:
            reads = PacedReader(exchange.response)
            rate = exchange.response.headers.get("x-ratelimit-limit-tokens", "")
            self.tokens_per_minute = int(rate) if re.fullmatch(r"[1-9]\d{3,11}", rate) else None
            while not wire.closed:
                data = await self._next(reads, deadline, seconds)
                size += len(data)
                error = None
                try:
                    if size > MAX_STREAM_BYTES:
                        raise Unreadable(f"a reply that does not end (over {MAX_STREAM_BYTES >> 20} MiB)")
                    if self._read(events.feed(data)):
                        deadline = now() + (USAGE_TIMEOUT if wire.stop else seconds)
                except (StreamError, Unfinished, Unreadable) as problem:
                    error = self._explained(problem, exchange)
                for delta in self.reply.take():  # What came before an error is still the model's.
                    yield delta
                if error:
                    raise error
                if not data:
                    break
            await reads.finish(LOOPBACK_END_SECONDS if is_loopback(self._url) else END_SECONDS)
        for delta in self.reply.take(last=bool(wire.stop)):
            yield delta
        self._require_whole_reply()

    async def _next(self, reads: PacedReader, deadline: float, seconds: float) -> bytes:
        try:
            return await reads.next(deadline)
        except (TimeoutError, HTTPError) as error:
            if self.wire.stop:  # Only the counts are missing.
                return b""
            if isinstance(error, TimeoutError):
                raise timeout_error(self.service, self._url, seconds) from None
            raise

    def _read(self, events: Iterable[Json]) -> bool:
        """Whether there was more than a sign of life."""
        wire, progress = self.wire, False
        for event in events:
            if event.get("error") or "error" in (event.get("type"), event.get("object")):
                raise StreamError(event)
            try:
                wire.read(event)
            except (TypeError, LookupError, AttributeError, RecursionError):
                raise Unreadable("an event of the wrong shape", json.dumps(event).encode()) from None
            self._has_started |= event.get("type") in _STARTS or bool(event.get("choices"))
            progress = progress or event.get("type") != "ping"
            if wire.closed:
                break
        if not all(type(piece) is str for piece in (*wire.text, *wire.reasoning)):
            wire.text.clear()
            wire.reasoning.clear()
            raise Unreadable("text that is not a string")
        return progress

    def _explained(self, problem: StreamError | Unfinished | Unreadable, exchange: Exchange) -> ProviderError:
        if isinstance(problem, Unfinished):
            message = f"{self.service.label} did not finish the reply: it ended with “{excerpt(problem.reason)}”."
            return Transient(message) if problem.transient else ProviderError(message)
        if isinstance(problem, StreamError):
            return exchange.failure(json.dumps(problem.args[0]))
        if is_web_page(problem.data[:1024]):
            return web_page(self.service, self._url)
        sample = excerpt(problem.data[:MAX_BODY_BYTES].decode(errors="replace"), exchange.key)
        message = with_words(f"{self.service.label} at {self._url} sent {problem}", sample)
        return ProviderError(message if self.reply.begun else f"{message} {self._check_settings}")

    @property
    def _check_settings(self) -> str:
        return f"Check {self.service.address_setting}, and that the server speaks {self.service.api}."

    def _require_whole_reply(self) -> None:
        wire, where = self.wire, f"{self.service.label} at {self._url}"
        if not wire.stop and (self.reply.begun or wire.calls):
            raise Transient(f"The stream from {where} ended before the reply was finished.")
        if self.reply.begun or wire.calls or wire.stop not in (None, "finished"):
            return
        window = self._info.window
        if window and self._rough_tokens() > window:  # LM Studio says so only by saying nothing.
            raise ContextOverflow(f"{where} sent an empty reply: the conversation exceeds its context window.", window)
        if not wire.stop and self._has_started:
            raise Transient(f"The stream from {where} ended before the reply began.")
        if not wire.stop:
            raise ProviderError(f"{where} sent an empty stream, with no reply in it. {self._check_settings}")
        messages = self.request.messages
        if not (messages and isinstance(messages[-1], ToolMessage)):  # After a result there may be nothing to add.
            raise ProviderError(f"{where} sent an empty reply. Try again; if the conversation is long, /compact first.")

    def _rough_tokens(self) -> int:
        return (len(self.request.system) + sum(len(message.text) for message in self.request.messages)) // 4

    async def estimate(self) -> Usage:
        """For a reply that broke off. Counts that had not come yet are guessed, with nothing taken to be cached."""
        counted = self.wire.tokens
        sent, received = counted.input or prompt_tokens(self.request), max(counted.output, self.reply.size // 4)
        return await prices.usage(self.service, self._info.name, replace(counted, input=sent, output=received))

    async def finished(self, model: str, used_ids: set[str]) -> Finished:
        wire = self.wire
        usage = await prices.usage(self.service, self._info.name, wire.tokens)
        return Finished(self.reply.message(model, used_ids), wire.stop or "finished", usage)
