"""A server of the user's that has no preset. Its first answers tell which kind it is."""

import asyncio

from msgspec.structs import replace

from sluice.providers.discovery import PROBE_TIMEOUT, Host
from sluice.providers.errors import Loading, ProviderError, Rejected, Unreachable
from sluice.providers.listings import Listed
from sluice.providers.local.llamacpp import LlamaCpp, is_llama_server
from sluice.providers.local.lmstudio import LMStudio
from sluice.providers.local.ollama import Ollama, is_ollama
from sluice.providers.presets import PRESETS

_PRESET_NAMES = {LMStudio: "lmstudio", LlamaCpp: "llamacpp", Ollama: "ollama"}


class Autodetect(Host):
    """Passes each question on to the `Host` for the kind of server that answers."""

    _real: Host | None = None

    async def _identified(self) -> Host:
        if not self._real:
            props, ollama = await asyncio.gather(self._props(), is_ollama(self.service, self._transport))
            if isinstance(props, Loading):
                raise props
            if isinstance(props, Rejected) and "unexpected endpoint" in props.detail.lower():
                kind: type[Host] = LMStudio
            elif is_llama_server(props):
                kind = LlamaCpp
            elif isinstance(props, Unreachable) or (isinstance(props, Rejected) and props.status in (401, 503)):
                return Host(self.service, self._transport, self._cache)  # It is too early to tell.
            else:
                kind = Ollama if ollama else Host
            if kind is not Host:
                self.service = replace(self.service, dialect=PRESETS[_PRESET_NAMES[kind]].dialect)
            self._real = kind(self.service, self._transport, self._cache)
            self.fresh_seconds = kind.fresh_seconds
        return self._real

    async def _props(self) -> object:
        try:
            return await self._ask(f"{self.service.root}/props", seconds=PROBE_TIMEOUT)
        except ProviderError as error:
            return error

    async def listing(self) -> list[Listed]:
        return await (await self._identified()).listing()

    async def lookup(self, name: str) -> Listed:
        real = await self._identified()
        model = await real.lookup(name)
        self.service, self.fresh_seconds = real.service, real.fresh_seconds  # Its list of models may have told it more.
        return model

    def window_for(self, model: Listed) -> int | None:
        return self._real.window_for(model) if self._real else model.window

    def load_window(self, model: Listed) -> int | None:
        return self._real.load_window(model) if self._real else None

    def loads_first(self, model: Listed) -> bool:
        return bool(self._real and self._real.loads_first(model))

    async def load(self, name: str, window: int | None = None) -> None:
        await (await self._identified()).load(name, window)
        self.forget()

    async def load_for_request(self, name: str) -> None:
        await (await self._identified()).load_for_request(name)
        self.forget()

    async def unload(self, name: str) -> None:
        await (await self._identified()).unload(name)
        self.forget()
