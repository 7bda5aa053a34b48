"""LM Studio: every downloaded model, and loading one with a window."""

from msgspec.structs import replace

from sluice.providers.discovery import LOAD_TIMEOUT, Host
from sluice.providers.listings import Listed, dig, from_entry, items, offers, size
from sluice.providers.local.machine import parameter_count, sensible_window

ON_DEMAND_WINDOW = 4096  # What a model gets when a request loads it, unless the app has another setting for it.


def _from_v1(entry: object) -> Listed:
    instances = items(entry, "loaded_instances", dict)
    windows = [window for instance in instances if (window := size(instance, "config.context_length"))]
    return Listed(
        dig(entry, "key", str) or "",
        window=min(windows, default=None),
        # LM Studio makes do for a model that was not trained for tools, so only a yes tells us anything.
        tools=dig(entry, "capabilities.trained_for_tool_use", bool) or None,
        images=dig(entry, "capabilities.vision", bool),
        loaded=bool(instances),
        trained=size(entry, "max_context_length"),
        parameters=parameter_count(dig(entry, "params_string", str)),
        aliases=tuple(name for instance in instances if (name := dig(instance, "id", str))),
    )


def _from_v0(entry: object) -> Listed:
    return replace(
        from_entry(entry),
        window=size(entry, "loaded_context_length"),
        tools=offers(entry, "tool_use", "capabilities") or None,
        images=dig(entry, "type", str) == "vlm",
        loaded=dig(entry, "state", str) == "loaded",
    )


class LMStudio(Host):
    """LM Studio, through its own API where that is new enough."""

    fresh_seconds = 1
    _can_load = False  # It has the API of version 0.4.
    _ours = ""  # The model that was last loaded for a request.

    async def listing(self) -> list[Listed]:
        for version, field, read in ("v1", "models", _from_v1), ("v0", "data", _from_v0):
            answer = await self._ask_if_offered(f"{self.service.root}/api/{version}/models")
            if dig(answer, field, list) is not None:
                self._can_load = version == "v1"
                entries = [entry for entry in items(answer, field, dict) if "embed" not in str(entry.get("type"))]
                return [model for model in map(read, entries) if model.name]
        return await super().listing()

    async def lookup(self, name: str) -> Listed:
        model = await super().lookup(name)
        if model.loaded and model.window:
            self._remember_window(model.name, model.window)
        return model

    def window_for(self, model: Listed) -> int | None:
        if model.loaded is None:
            return model.window
        return (
            model.window
            or self._remembered_window(model.name)
            or min(ON_DEMAND_WINDOW, model.trained or ON_DEMAND_WINDOW)
        )

    def load_window(self, model: Listed) -> int | None:
        usual = self.fixed_window(model.name) or self._remembered_window(model.name)
        return usual or sensible_window(self.service.base_url, model.trained)

    def loads_first(self, model: Listed) -> bool:
        """A request would load the model too, but with the app's default window in place of the one that it had."""
        had_more = (self._remembered_window(model.name) or 0) > ON_DEMAND_WINDOW
        return self._can_load and (had_more or bool(self.fixed_window(model.name)))

    async def load_for_request(self, name: str) -> None:
        """As LM Studio does when a request loads a model, the last one that was loaded this way makes room."""
        if self._ours not in ("", name):
            await self._unload(self._among(await self.listing(), self._ours).aliases)
        await self.load(name)
        self._ours = name

    async def load(self, name: str, window: int | None = None) -> None:
        model = self._among(await self.listing(), name)
        if window:  # Otherwise the new window would go to a second copy.
            await self._unload(model.aliases)
        body = {"model": model.name, "context_length": window or self.load_window(model)}
        await self._ask(f"{self.service.root}/api/v1/models/load", body, LOAD_TIMEOUT)
        self.forget()

    async def unload(self, name: str) -> None:
        model = self._among(await self.listing(), name)
        await self._unload(model.aliases or (model.name,))

    async def _unload(self, instances: tuple[str, ...]) -> None:
        for instance in instances:
            await self._ask(f"{self.service.root}/api/v1/models/unload", {"instance_id": instance}, LOAD_TIMEOUT)
            self.forget()
