"""The `embedded` provider: the starter models, on an engine that starts with the first request."""

import asyncio
import contextlib
from pathlib import Path

from msgspec.structs import replace

from sluice.providers.errors import ProviderError
from sluice.providers.listings import Listed, size
from sluice.providers.local.engine import Engine
from sluice.providers.local.ollama import Ollama
from sluice.providers.local.starters import STARTERS
from sluice.providers.services import Service
from sluice.providers.transport import Transport


class Embedded(Ollama):
    def __init__(self, service: Service, transport: Transport, cache: Path) -> None:
        super().__init__(replace(service, base_url="http://127.0.0.1"), transport, cache)
        self._engine = Engine(cache)
        self._process: asyncio.subprocess.Process | None = None
        self._stack = contextlib.AsyncExitStack()
        self._starting = asyncio.Lock()

    @property
    def _alive(self) -> bool:
        return self._process is not None and self._process.returncode is None

    async def listing(self) -> list[Listed]:
        """Does not start the engine."""
        running = await self._running() if self._alive else {}
        return [
            Listed(
                each.name,
                max_output=size(each.sampling, "num_predict"),
                tools=each.tools,
                images=False,
                loaded=f"{each.name}:latest" in running,
                trained=each.trained,
            )
            for each in STARTERS
            if self._engine.has(each.name)
        ]

    async def lookup(self, name: str) -> Listed:
        return self._among(await self.listing(), name)

    async def prepare(self, name: str) -> Listed:
        info = await super().prepare(name)
        if not self._engine.has(info.name):
            self.forget()
            is_starter = any(starter.name == name for starter in STARTERS)
            command = f"sluice models setup {name}" if is_starter else "sluice models setup"
            raise ProviderError(f"embedded/{name} is not installed. Run `{command}`.")
        async with self._starting:
            if not self._alive:
                await self.close()
                url, self._process = await self._stack.enter_async_context(self._engine.running())
                self.service = replace(self.service, base_url=url)
        return info

    async def load(self, name: str, window: int | None = None) -> None:
        await self.prepare(name)
        await super().load(name, window)

    async def unload(self, name: str) -> None:
        if self._alive:
            await super().unload(name)

    async def close(self) -> None:
        await self._stack.aclose()
