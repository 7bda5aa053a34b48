"""The `embedded` provider: the models that set-up installed, on an engine that starts with the first request."""

import asyncio
import contextlib
import functools
import json
from pathlib import Path

from msgspec.structs import replace

from sluice.providers.discovery import Host
from sluice.providers.errors import ProviderError
from sluice.providers.listings import Listed, size
from sluice.providers.local.engine import Engine
from sluice.providers.local.gguf import Header, read_header
from sluice.providers.local.ollama import Ollama
from sluice.providers.local.starters import STARTERS
from sluice.providers.services import Service
from sluice.providers.transport import Transport


@functools.cache  # The files are named by their contents.
def _described(name: str, weights: Path | None, parameters: Path | None) -> Listed:
    """If the files are damaged, the engine says so at the first request."""
    from sluice.providers.wire.chat_template import tool_support  # Jinja is slow to import.

    header, sampling = Header(), dict[str, object]()
    with contextlib.suppress(ProviderError, OSError, ValueError):
        header = read_header(weights) if weights else header
        sampling = json.loads(parameters.read_bytes()) if parameters else sampling
    tools, history = tool_support(header.template) if header.template else (False, True)
    return Listed(
        name,
        max_output=size(sampling, "num_predict"),
        tools=tools,
        tool_history=history,
        can_be_forced=True,
        images=False,
        parameters=header.parameters,
        chat_template=header.template,
        trained=header.window,
    )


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
        return [await self._installed(name) for name in self._engine.names]

    async def lookup(self, name: str) -> Listed:
        if self._engine.has(name):
            return await self._installed(name)
        return self._among(await self.listing(), name)

    async def _installed(self, name: str) -> Listed:
        running = await self._running() if self._alive else {}
        files = self._engine.layer(name, "model"), self._engine.layer(name, "params")
        return replace(await asyncio.to_thread(_described, name, *files), loaded=f"{name}:latest" in running)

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

    def take_over(self, earlier: Host) -> None:
        """One engine is enough. A second would hold a second copy of the model."""
        if isinstance(earlier, Embedded):
            self._process, self._stack, self._starting = earlier._process, earlier._stack, earlier._starting
            self.service = replace(self.service, base_url=earlier.service.base_url)

    async def close(self) -> None:
        await self._stack.aclose()
