"""What a service has: its models, the window in force for each, and loading and unloading them."""

import asyncio
import contextlib
import copy
import hashlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from sluice.providers.errors import Loading, ProviderError, Rejected, Unauthorized, Unreachable
from sluice.providers.listings import Listed, chats, dig, from_entry, items
from sluice.providers.presets import PRESETS
from sluice.providers.published import published_limits
from sluice.providers.services import Service
from sluice.providers.transport import Transport

DEFAULT = "default"  # The name for whichever model the server has loaded.
LOCAL_TIMEOUT, REMOTE_TIMEOUT = 3, 10  # For a list of models, or the description of one.
LOAD_TIMEOUT = 1800
PROBE_TIMEOUT = 1.5  # For a path that the server may not know, and may leave unanswered.
# How long an answer about a model is kept, where `Host.fresh_seconds` does not apply.
_REMOTE_FRESH_SECONDS = 3600
_PASSING_FAILURE_SECONDS = 1  # The server may be up, or have its key, at any moment.
_SLOW_FAILURE_SECONDS = 60  # Asking again would hold up every request.
_MAX_PAGES = 20


class Found(Struct, frozen=True):
    """The models of a service, or why it gave none."""

    service: Service
    models: Sequence[Listed] = ()
    problem: ProviderError | None = None


def _is_shut_down(model: Listed) -> bool:
    return model.shutdown_date is not None and model.shutdown_date < time.strftime("%Y-%m-%d", time.gmtime())


class Host:
    """A service that lists its models as OpenAI does. Subclasses know more about one kind of server."""

    fresh_seconds: float = 60  # How long a description is good for.

    def __init__(self, service: Service, transport: Transport, cache: Path) -> None:
        self.service = service  # With the address at which it was last found.
        self.loading = False  # When last asked, the server was still starting, and would not describe its model.
        self._transport = transport
        self._cache = cache
        self._keyed = True
        self._timeout = LOCAL_TIMEOUT if service.local else REMOTE_TIMEOUT
        self._described: dict[str, Listed] = {}
        self._expiry: dict[str, float] = {}
        self._default = ""
        self._asking = asyncio.Lock()

    async def models(self) -> list[Listed]:
        """The models that can be chosen. It asks afresh, and loads nothing."""
        return [self._completed(model) for model in await self.listing() if not _is_shut_down(model)]

    async def survey(self, *, chosen: bool) -> Found:
        """The models, or the problem: it never raises.

        Any program may be behind a default port, so that gets no key until it is `chosen`."""
        host = self
        if self.service.local and not (chosen or self.service.chosen):
            host = copy.copy(self)
            host._keyed = False
        try:
            models = await host.models()
        except ProviderError as error:
            return Found(host.service, problem=error)
        return Found(host.service, models)

    async def describe(self, name: str) -> Listed:
        """One model, cheaply and without loading it. If the server will not say, the next request reports why."""
        if self._is_stale(name):
            async with self._asking:
                if self._is_stale(name):  # Else another caller has asked meanwhile.
                    lifetime = await self._refresh(name)
                    self._expiry[name] = time.monotonic() + lifetime
        return self._completed(self._described.get(name) or Listed(name), name)

    def _is_stale(self, name: str) -> bool:
        return time.monotonic() >= self._expiry.get(name, 0)

    async def _refresh(self, name: str) -> float:
        """Returns how long the answer, or the lack of one, is good for."""
        asked = time.monotonic()
        try:
            self._described[name] = await self.lookup(name)
        except ProviderError as error:
            self.loading = isinstance(error, Loading)
            if error.transient:
                self._described.setdefault(name, Listed(name, is_unanswered=True))
            if time.monotonic() - asked >= self._timeout:
                return _SLOW_FAILURE_SECONDS
            if isinstance(error, Unreachable | Loading | Unauthorized):
                return _PASSING_FAILURE_SECONDS
            return self.fresh_seconds
        self.loading = False
        return self.fresh_seconds if self.service.local else _REMOTE_FRESH_SECONDS

    async def prepare(self, name: str) -> Listed:
        """Like `describe`, for a request that is about to go to `service`."""
        info = await self.describe(name)
        if info.name == DEFAULT and info.loaded is False:
            raise ProviderError(
                f"{self.service.label} has no model loaded to be the default. "
                f"Name one, as {self.service.name}/MODEL: `sluice models list {self.service.name}` shows them."
            )
        if info.loaded is False and self.loads_first(info):
            await self.load_for_request(info.name)
            return await self.describe(name)
        return info

    def forget(self) -> None:
        """The server may have changed: ask it again next time."""
        self._expiry.clear()

    async def load(self, name: str, window: int | None = None) -> None:
        raise self._cannot_load()

    async def load_for_request(self, name: str) -> None:
        """Load a model that the user did not ask to have loaded."""
        await self.load(name)

    async def unload(self, name: str) -> None:
        raise self._cannot_load()

    def take_over(self, earlier: "Host") -> None:
        """It replaces one with other settings."""

    async def close(self) -> None:
        pass

    async def listing(self) -> list[Listed]:
        """The models as the server describes them, before any setting is applied."""
        entries = await self._entries(f"{self.service.base_url}/models")
        if not self.service.kind and any(entry.get("owned_by") == "vllm" for entry in entries):
            self.service = replace(self.service, dialect=PRESETS["vllm"].dialect)
        if self.service.dialect == PRESETS["vllm"].dialect:
            self.fresh_seconds = 1
        models = (from_entry(entry) for entry in entries if chats(self.service.kind, entry))
        return [model for model in models if model.name]

    async def lookup(self, name: str) -> Listed:
        """One model as the server describes it."""
        return self._among(await self.listing(), name)

    def window_for(self, model: Listed) -> int | None:
        """The window to budget from, when the settings give none."""
        return model.window or published_limits(self.service.kind, model.name).window

    def load_window(self, model: Listed) -> int | None:
        """The window that `load` gives the model unless told otherwise. None where it cannot be chosen."""
        return None

    def loads_first(self, model: Listed) -> bool:
        """Whether to load a model before its request, rather than let the request do it."""
        return False

    def fixed_window(self, *names: str) -> int | None:
        """The window that the settings give the model with these names."""
        return self.service.options(*names).context_window or self.service.context_window

    def _completed(self, model: Listed, *other_names: str) -> Listed:
        """With the limits in force: the settings', or else the server's, or else the published ones."""
        names = model.name, *other_names
        max_output = self.service.options(*names).max_output or model.max_output
        return replace(
            model,
            window=self.fixed_window(*names) or self.window_for(model),
            served_window=model.window,
            max_output=max_output or published_limits(self.service.kind, model.name).max_output,
        )

    def _among(self, models: Sequence[Listed], name: str) -> Listed:
        # After a colon, OpenRouter takes a routing hint. Ollama leaves out its usual tag.
        hinted = name.partition(":")[0] if self.service.kind == "openrouter" else name
        for spelling in name, f"{name}:latest", hinted:
            for model in models:
                if spelling in (model.name, *model.aliases):
                    return replace(model, name=name)
        return self._default_among(models) if name == DEFAULT else Listed(name)

    def _default_among(self, models: Sequence[Listed]) -> Listed:
        if not models:
            return Listed(DEFAULT)
        if len(models) == 1:
            ready = list(models)
        else:
            ready = [model for model in models if self.service.local and model.loaded is not False]
        # An idle model gets unloaded, and that must not change who the user is talking to.
        as_before = [model for model in ready or models if model.name == self._default]
        if choices := as_before or ready:
            self._default = choices[0].name
            return choices[0]
        return Listed(DEFAULT, loaded=False)

    async def _ask(self, url: str, body: object = None, seconds: float = 0) -> Any:
        seconds = seconds or self._timeout
        return await self._transport.json(self.service, url, body, seconds=seconds, keyed=self._keyed)

    async def _ask_if_offered(self, url: str, body: object = None) -> Any:
        """None if the server has no such thing."""
        try:
            return await self._ask(url, body)
        except Rejected as error:
            if error.status in (401, 503):
                raise
            return None

    async def _entries(self, url: str) -> list[dict[str, Any]]:
        answer = await self._ask(url)
        answer = {"data": answer} if isinstance(answer, list) else answer
        if dig(answer, "data", list) is None and dig(answer, "object", str) != "list":
            raise Rejected(f"The answer from {url} is not a list of models. Check {self.service.address_setting}.")
        return items(answer, "data", dict)

    def _cannot_load(self) -> ProviderError:
        return ProviderError(
            f"{self.service.label} cannot load or unload models. "
            "LM Studio and Ollama can, and so can llama-server in router mode (--models-dir)."
        )

    def _window_file(self, name: str) -> Path:
        key = f"{self.service.name}/{name.removesuffix(':latest')}"
        return self._cache / "windows" / hashlib.sha256(key.encode(errors="replace")).hexdigest()[:16]

    def _remembered_window(self, name: str) -> int | None:
        with contextlib.suppress(OSError, ValueError):
            return int(self._window_file(name).read_bytes())
        return None

    def _remember_window(self, name: str, window: int) -> None:
        """Keep a window for later runs, which may find the model unloaded."""
        if window != self._remembered_window(name):
            with contextlib.suppress(OSError):
                for folder in self._cache, self._window_file(name).parent:
                    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._window_file(name).touch(mode=0o600)
                self._window_file(name).write_bytes(b"%d" % window)


class AnthropicHost(Host):
    """A service that lists its models as Anthropic does, in pages."""

    async def listing(self) -> list[Listed]:
        models, after = list[Listed](), ""
        for _ in range(_MAX_PAGES):
            page = await self._ask(f"{self.service.base_url}/models?limit=1000{after}")
            models += [from_entry(entry) for entry in items(page, "data", dict) if entry.get("lifecycle") != "retired"]
            if not (dig(page, "has_more", bool) and (last := dig(page, "last_id", str))):
                break
            after = f"&after_id={quote(last, safe='')}"
        return [model for model in models if model.name]

    async def lookup(self, name: str) -> Listed:
        """The list has no aliases, but a model's own address resolves them."""
        entry = await self._ask_if_offered(f"{self.service.base_url}/models/{quote(name, safe='')}")
        return replace(from_entry(entry), name=name) if dig(entry, "id", str) else await super().lookup(name)
