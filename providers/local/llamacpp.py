"""llama-server, with one model or as a router over many."""

import asyncio
import contextlib
import re
from itertools import pairwise
from typing import Any
from urllib.parse import urlencode

from msgspec.structs import replace

from sluice.providers.discovery import DEFAULT, LOAD_TIMEOUT, Host
from sluice.providers.errors import Loading, ProviderError, Rejected, Unauthorized, Unreachable
from sluice.providers.listings import Listed, dig, from_entry, items, size

POLL_SECONDS = 0.2


def is_llama_server(props: object) -> bool:
    """Going by its answer at /props."""
    return dig(props, "default_generation_settings", dict) is not None


def _is_router(props: object) -> bool:
    return dig(props, "role", str) == "router"


def _with_props(model: Listed, props: object) -> Listed:
    return replace(
        model,
        window=size(props, "default_generation_settings.n_ctx") or model.window,
        tools=dig(props, "chat_template_caps.supports_tools", bool),
        tool_history=dig(props, "chat_template_caps.supports_tool_calls", bool),
        can_be_forced=True,
        images=dig(props, "modalities.vision", bool),
        loaded=True,
    )


def _preset_window(entry: object) -> int | None:
    """From the command line that the router will start the model with. There, 0 leaves it to the model."""
    options = dict(pairwise(items(entry, "status.args", str)))
    written = options.get("--ctx-size") or options.get("-c") or ""
    if not re.fullmatch(r"\d{1,9}", written):
        return None
    return int(written) or None


def _from_router(entry: object) -> Listed:
    model = from_entry(entry)
    return replace(
        model,
        window=model.window or _preset_window(entry),
        loaded=dig(entry, "status.value", str) in ("loaded", "sleeping"),  # A request wakes a sleeping model.
    )


class LlamaCpp(Host):
    """llama-server, which tells its window at /props."""

    fresh_seconds = 1
    _located = False
    _sized: tuple[object, int | None] | None = None  # The file that is loaded, and the size of its model.

    async def listing(self) -> list[Listed]:
        props = await self._props()
        if _is_router(props):
            return [model for model in map(_from_router, await self._routes()) if model.name]
        if not is_llama_server(props):
            return await super().listing()
        models = []
        with contextlib.suppress(Rejected):
            models = await super().listing()
        model = models[0] if models else Listed(dig(props, "model_alias", str) or DEFAULT)
        return [_with_props(replace(model, aliases=(*model.aliases, DEFAULT)), props)]

    async def lookup(self, name: str) -> Listed:
        props = await self._props()
        if _is_router(props):
            return await self._routed(name)
        if not is_llama_server(props):
            return self._among(await super().listing(), name)
        # The one model answers to any name.
        return _with_props(Listed(name, parameters=await self._parameters(props)), props)

    async def _parameters(self, props: object) -> int | None:
        """Only the list of models tells the size, so that is asked for once for each file."""
        file = dig(props, "model_path", str)
        if not self._sized or self._sized[0] != file:
            models = []
            with contextlib.suppress(Rejected):
                models = await super().listing()
            self._sized = file, models[0].parameters if models else None
        return self._sized[1]

    def window_for(self, model: Listed) -> int | None:
        if model.loaded is False:
            return model.window or self._remembered_window(model.name)
        return model.window

    def loads_first(self, model: Listed) -> bool:
        """Only a loaded model tells its window, and whether it takes tools."""
        return True

    def forget(self) -> None:
        super().forget()
        self._located = False

    async def load(self, name: str, window: int | None = None) -> None:
        await self._require_router()
        if window:
            raise ProviderError("llama-server sets a model's window itself: give it -c, or ctx-size in a preset.")
        if dig(await self._status(name), "value", str) not in ("loading", "loaded", "sleeping"):
            try:
                await self._ask(f"{self.service.root}/models/load", {"model": name}, LOAD_TIMEOUT)
            except Rejected as error:
                if "already" not in error.detail:  # Another request got there first.
                    raise
        status = await self._outwait(name, "loading", "downloading")
        if dig(status, "failed", bool):
            raise ProviderError(f"{self.service.label} could not load {name}. Its log says why.")

    async def unload(self, name: str) -> None:
        await self._require_router()
        await self._ask(f"{self.service.root}/models/unload", {"model": name}, LOAD_TIMEOUT)
        await self._outwait(name, "loaded", "sleeping", seconds=30)

    async def _outwait(self, name: str, *states: str, seconds: float = LOAD_TIMEOUT) -> object:
        """The router answers before the work is done."""
        try:
            async with asyncio.timeout(seconds):
                while dig(status := await self._status(name), "value", str) in states:
                    await asyncio.sleep(POLL_SECONDS)
        except TimeoutError:
            raise ProviderError(f"{self.service.label} still has {name} {states[0]} after {seconds} s.") from None
        finally:
            self.forget()
        return status

    async def _require_router(self) -> None:
        if not _is_router(await self._props()):
            raise self._cannot_load()

    async def _routes(self) -> list[dict[str, Any]]:
        return await self._entries(f"{self.service.root}/models")

    async def _status(self, name: str) -> object:
        named = (entry for entry in await self._routes() if name in (entry.get("id"), *items(entry, "aliases", str)))
        return next(named, {}).get("status")

    async def _routed(self, name: str) -> Listed:
        model = self._among([_from_router(entry) for entry in await self._routes()], name)
        if model.loaded:
            query = urlencode({"model": model.name, "autoload": "false"})
            model = _with_props(model, await self._ask_if_offered(f"{self.service.root}/props?{query}"))
            if model.window:
                self._remember_window(model.name, model.window)
        return model

    async def _props(self) -> object:
        if self.service.other_urls and not self._located:
            await self._locate()
        try:
            return await self._ask_if_offered(f"{self.service.root}/props")
        except Unreachable:
            self._located = False
            raise

    async def _locate(self) -> None:
        """Move to the default port that answers as llama-server does. No key goes to either meanwhile."""
        urls = (self.service.base_url, *self.service.other_urls)
        probes = [asyncio.ensure_future(self._answering(url)) for url in urls]
        try:
            for probe in asyncio.as_completed(probes):
                if found := await probe:
                    others = tuple(url for url in urls if url != found)
                    self.service, self._located = replace(self.service, base_url=found, other_urls=others), True
                    return
        finally:
            for running in probes:
                running.cancel()
        raise Unreachable(f"No llama-server answers at {' or '.join(urls)}. {self.service.start}.")

    async def _answering(self, url: str) -> str:
        """`url`, if llama-server is there. Otherwise empty."""
        if url != self.service.base_url:  # If both answer, it must be the same one that wins every time.
            await asyncio.sleep(0.1)
        at = replace(self.service, base_url=url)
        for place, field in (f"{at.root}/props", "default_generation_settings"), (f"{url}/models", "data"):
            try:
                answer = await self._transport.json(at, place, seconds=self._timeout, keyed=False)
            except Rejected as error:
                if isinstance(error, Loading) or (isinstance(error, Unauthorized) and "key" in error.detail.lower()):
                    return url
            except ProviderError:
                break
            else:
                if isinstance(answer, dict) and field in answer:
                    return url
        return ""
