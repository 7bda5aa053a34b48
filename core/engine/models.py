"""Finding, describing and loading models, for the picker, the first run and the subcommands."""

import contextlib
import re

from msgspec.structs import asdict

from sluice.core.dialogs import Dialogs
from sluice.core.engine.runtime import Runtime
from sluice.core.errors import UsageError
from sluice.providers.credentials import KEYRING
from sluice.providers.discovery import DEFAULT, Found, Host
from sluice.providers.errors import Loading, ProviderError, Unauthorized
from sluice.providers.listings import Listed
from sluice.providers.services import Service, spelling

WINDOWS = range(512, 100_000_001)
_LOADED = {True: "loaded", False: "not loaded", None: ""}


def chosen_models(runtime: Runtime) -> dict[str, str]:
    """The default and the tiers that are set, by role."""
    roles = {"default": runtime.settings.model, **asdict(runtime.settings.tiers)}
    return {role: ref for role, ref in roles.items() if ref}


def in_use(runtime: Runtime, *refs: str) -> set[str]:
    """The providers that the user has chosen: those of these models, of the default and of the tiers."""
    refs += tuple(chosen_models(runtime).values())
    return {name for ref in refs if (name := spelling(ref.partition("/")[0], runtime.providers.services))}


async def key_source(runtime: Runtime, service: Service) -> str:
    """Where the service's key is. Empty if it has none."""
    try:
        key = await runtime.providers.credentials.key(service)
    except ProviderError:  # Using the key says what is wrong with it.
        return service.key_variables[0] if service.key_variables else KEYRING
    return key.source if key else ""


async def survey(runtime: Runtime, name: str, *, chosen: bool) -> Found:
    host = runtime.providers.host(name)
    with contextlib.suppress(ProviderError):  # The survey reports a key that cannot be used.
        if warning := await runtime.providers.transport.warning(host.service):
            runtime.announcer.say(warning, assertive=True)
    return await host.survey(chosen=chosen)


def worth_telling(found: Found) -> bool:
    """Whether a problem is more than that nothing suitable is at a default port."""
    return found.service.chosen or bool(found.service.problem) or isinstance(found.problem, Unauthorized | Loading)


def facts(model: Listed) -> tuple[str, ...]:
    """The window, the loaded state, and what it takes besides text."""
    window = f"{model.window:,} tokens" if model.window else ""
    takes = [name for name, taken in (("tools", model.tools), ("images", model.images)) if taken]
    return window, _LOADED[model.loaded], ", ".join(takes)


def parse_window(text: str) -> int:
    found = re.fullmatch(r"(\d{1,9})(k?)", re.sub(r"[\s,_]", "", text.lower()))
    if not found or (window := int(found[1]) * (1024 if found[2] else 1)) not in WINDOWS:
        raise UsageError(
            f"{text!r} is not a context length. Give a number of tokens from 512 up, such as 16384 or 16k."
        )
    return window


async def resolved(runtime: Runtime, ref: str) -> tuple[Host, Listed]:
    model = runtime.providers.model(ref)
    host = runtime.providers.host(model.service.name)
    host.forget()
    info = await host.describe(model.name)
    if info.name == DEFAULT and info.loaded is False:
        raise UsageError(f"{host.service.label} has no model loaded. Name one, as {host.service.name}/MODEL.")
    return host, info


async def load(runtime: Runtime, ui: Dialogs, ref: str, window: int | None = None) -> str:
    """Returns the outcome, in words."""
    host, info = await resolved(runtime, ref)
    ref = f"{host.service.name}/{info.name}"
    if window and info.trained and window > info.trained:
        raise UsageError(f"{ref} takes at most {info.trained:,} tokens.")
    window = window or (host.fixed_window(info.name) if info.loaded and host.load_window(info) else None)
    # Another program may have had Ollama load it, with another window.
    if not (info.loaded and window in (None, info.served_window)) or host.service.api == "ollama":
        with ui.progress(f"Loading {ref}"):
            await host.load(info.name, window)
        info = await host.describe(info.name)
    loaded = info.served_window if info.served_window and not host.load_window(info) else info.window
    return f"{ref} is loaded, with a window of {loaded:,} tokens." if loaded else f"{ref} is loaded."


async def unload(runtime: Runtime, ui: Dialogs, ref: str) -> str:
    host, info = await resolved(runtime, ref)
    ref = f"{host.service.name}/{info.name}"
    if info.loaded is not False:
        with ui.progress(f"Unloading {ref}"):
            await host.unload(info.name)
    return f"{ref} is unloaded."
