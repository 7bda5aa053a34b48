"""Ollama. Its own default window is small and a change reloads the model, so each model gets one fixed window."""

import asyncio
import contextlib
import os
import re
from pathlib import Path

from msgspec.structs import replace

from sluice.providers.addresses import host_of
from sluice.providers.discovery import LOAD_TIMEOUT, PROBE_TIMEOUT, Host
from sluice.providers.errors import ProviderError, Rejected
from sluice.providers.listings import Listed, dig, items, offers, size
from sluice.providers.local.machine import parameter_count, sensible_window
from sluice.providers.services import Service
from sluice.providers.transport import Transport

SERVER_WINDOW = 4096  # Ollama's own choice, on most machines.
_SHOWN_FIELDS = "capabilities", "details", "model_info", "parameters", "remote_host"  # The rest is large, and not kept.


async def is_ollama(service: Service, transport: Transport) -> bool:
    """Whether the server is Ollama. Others have one of these paths, but not both."""
    with contextlib.suppress(ProviderError):
        for path, field in ("version", "version"), ("tags", "models"):
            answer = await transport.json(service, f"{service.root}/api/{path}", seconds=PROBE_TIMEOUT, keyed=False)
            if not (isinstance(answer, dict) and field in answer):
                return False
        return True
    return False


def _window_in_environment() -> int | None:
    written = os.environ.get("OLLAMA_CONTEXT_LENGTH", "").strip()
    return int(written) if written.isdecimal() else None


def _in_modelfile(shown: object, parameter: str) -> int | None:
    found = re.search(rf"^{parameter}\s+(\d{{1,9}})\s*$", dig(shown, "parameters", str) or "", re.MULTILINE)
    return int(found[1]) if found else None


def _trained_window(shown: object) -> int | None:
    """The key starts with the model's architecture, as in `llama.context_length`."""
    facts = dig(shown, "model_info", dict) or {}
    lengths = {key.removesuffix(".context_length"): value for key, value in facts.items() if "context_length" in key}
    return size(lengths, str(facts.get("general.architecture")), *lengths)


class Ollama(Host):
    """Ollama, through its own API."""

    fresh_seconds = 5

    def __init__(self, service: Service, transport: Transport, cache: Path) -> None:
        super().__init__(service, transport, cache)
        self._digests: dict[str, str | None] = {}
        self._shows: dict[tuple[str, str | None], object] = {}

    async def listing(self) -> list[Listed]:
        models = await self._tags()
        shown = await asyncio.gather(*map(self._shown_if_possible, models))
        return [model for model in shown if model]

    async def lookup(self, name: str) -> Listed:
        model = Listed(name)
        with contextlib.suppress(Rejected):
            model = self._among(await self._tags(), name)
        return await self._shown(model) or model

    def window_for(self, model: Listed) -> int | None:
        if self.service.api != "ollama":  # Over /v1 the window cannot be set.
            return model.window or SERVER_WINDOW
        window = self._remembered_window(model.name) or model.window or _window_in_environment()
        return min(window, model.trained or window) if window else sensible_window(self.service.base_url, model.trained)

    def load_window(self, model: Listed) -> int | None:
        return model.window if self.service.api == "ollama" else None

    async def load(self, name: str, window: int | None = None) -> None:
        info = await self.describe(name)
        if window and self.fixed_window(name, info.name) not in (None, window):
            raise ProviderError(f"context_window in config.toml fixes the window of {self.service.name}/{info.name}.")
        # As in every request: with other values, the first one would load the model again.
        options = {"options": {"num_ctx": window or info.window}, "truncate": False, "shift": False}
        await self._chat(info.name, options if self.service.api == "ollama" else {})
        if window:
            self._remember_window(info.name, window)

    async def unload(self, name: str) -> None:
        await self._chat(name, {"keep_alive": 0})
        for _ in range(10):  # It answers first, and unloads once no request is using the model.
            if not {name, f"{name}:latest"} & set(await self._running()):
                break
            await asyncio.sleep(0.2)

    async def _chat(self, name: str, fields: dict[str, object]) -> None:
        body = {"model": name, "messages": [], "stream": False, **fields}
        await self._ask(f"{self.service.root}/api/chat", body, LOAD_TIMEOUT)
        self.forget()

    async def _running(self) -> dict[str | None, int | None]:
        """The window of each loaded model."""
        answer = await self._ask_if_offered(f"{self.service.root}/api/ps")
        return {dig(entry, "name", str): size(entry, "context_length") for entry in items(answer, "models", dict)}

    async def _tags(self) -> list[Listed]:
        tags, running = await self._ask(f"{self.service.root}/api/tags"), await self._running()
        entries = items(tags, "models", dict)
        self._digests = {name: dig(each, "digest", str) for each in entries if (name := dig(each, "name", str))}
        windows = {} if self.service.api == "ollama" else running
        return [Listed(name, window=windows.get(name), loaded=name in running) for name in self._digests]

    async def _show(self, name: str) -> object:
        """Ollama reads the model's file to answer, so it is asked once for each version."""
        version = name, self._digests.get(name) or self._digests.get(f"{name}:latest")
        if version not in self._shows:
            answer = await self._ask_if_offered(f"{self.service.root}/api/show", {"model": name})
            if isinstance(answer, dict):
                self._shows[version] = {field: answer.get(field) for field in _SHOWN_FIELDS}
        return self._shows.get(version)

    async def _shown_if_possible(self, model: Listed) -> Listed | None:
        with contextlib.suppress(ProviderError):
            return await self._shown(model)
        return model

    async def _shown(self, model: Listed) -> Listed | None:
        """With what /api/show adds. None if it is not for chat."""
        shown = await self._show(model.name)
        if offers(shown, "embedding", "capabilities") and not offers(shown, "completion", "capabilities"):
            return None
        trained = _trained_window(shown)
        in_cloud = bool(dig(shown, "remote_host", str)) or host_of(self.service.base_url) == "ollama.com"
        return replace(
            model,
            window=trained if in_cloud else model.window or _in_modelfile(shown, "num_ctx"),
            max_output=_in_modelfile(shown, "num_predict"),
            parameters=parameter_count(dig(shown, "details.parameter_size", str)),
            tools=offers(shown, "tools", "capabilities"),
            can_be_forced=not in_cloud,  # Its cloud takes no `format`.
            images=offers(shown, "vision", "capabilities"),
            loaded=None if in_cloud else model.loaded,
            trained=trained,
        )
