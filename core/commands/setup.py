"""The first run: what was found, a starter model, a server's address or a key. One choice sets the default."""

import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from msgspec.structs import replace

from sluice.core.commands.frontend import Frontend
from sluice.core.commands.models import NO_ANSWER, choose_among, offers, pick, require_models, use
from sluice.core.dialogs import Dialogs, Menu, Row
from sluice.core.engine.conversation import Conversation
from sluice.core.engine.models import in_use
from sluice.core.engine.runtime import Runtime
from sluice.core.errors import EXPECTED, UsageError
from sluice.providers.addresses import base_url, host_of, is_local
from sluice.providers.errors import Loading, ProviderError, Unauthorized
from sluice.providers.hosts import host_for
from sluice.providers.local.engine import Engine
from sluice.providers.local.install import Installer, Refused
from sluice.providers.local.ollama import is_ollama
from sluice.providers.local.starters import STARTERS, Source, Starter, recommended, starter_named
from sluice.providers.services import Service, ServiceSettings, services

SHOWN_PER_SERVER = 3
_INTRO = "Choose one, and it becomes your default. /model and /setup change it later."
_OTHER_WAYS = (Row("address", "Enter a server's address"), Row("key", "Enter a key for a service"))


def starter_row(starter: Starter) -> Row:
    advice = f"recommended, {starter.merit}" if starter is recommended() else starter.merit
    return Row(starter.name, f"Download {starter.name}", ("starter", starter.size, starter.measured, advice))


async def install_starter(runtime: Runtime, ui: Dialogs, starter: Source) -> str:
    """Returns the model that was installed, which is a smaller one if the user took that after a refusal."""
    installer = Installer(runtime.home.cache, ui.progress)
    while True:
        try:
            await installer.install(starter)
        except Refused as refusal:
            if not (isinstance(starter, Starter) and (smaller := STARTERS[STARTERS.index(starter) + 1 :])):
                raise
            starter = smaller[0]
            if not await ui.confirm(f"{refusal} Try {starter.name} ({starter.size}, {starter.merit}) instead?"):
                names = " or ".join(f"`sluice models setup {each.name}`" for each in smaller)
                raise Refused(f"{refusal} Try {names}.") from None
        else:
            runtime.providers.host("embedded").forget()
            return f"embedded/{starter.name}"


async def _ask_key(runtime: Runtime, ui: Dialogs, service: Service) -> bool:
    credentials = runtime.providers.credentials
    await credentials.check(service)
    if key := await ui.ask(f"The key for {service.label}. It is kept in the system keyring.", secret=True):
        await credentials.store(service, key)
    return bool(key)


async def _add_key(runtime: Runtime, ui: Dialogs) -> str:
    """Returns the provider, as PROVIDER/."""
    known = runtime.providers.services
    keyed = sorted((service for service in known.values() if service.kind != "embedded"), key=lambda each: each.local)
    rows = [Row(service.name, service.label, service.key_variables[:1]) for service in keyed]
    picked = await ui.choose(Menu("A key for which service?", rows, "A key in the variable that is shown works too."))
    if picked and picked.row and await _ask_key(runtime, ui, known[picked.row.id]):
        return f"{picked.row.id}/"
    return ""


def _name_for(url: str) -> str:
    """A name that no other address gets, as the keyring knows a provider by its name."""
    parts = urlsplit(url)
    place = f"{host_of(url).replace('127.0.0.1', 'localhost')}-{parts.port or ''}{parts.path.removesuffix('/v1')}"
    return re.sub(r"\W+", "-", place, flags=re.ASCII).strip("-")


def _url_of(written: str) -> str:
    try:
        if "://" not in written:
            scheme = "http" if is_local(base_url(f"http://{written}")) else "https"
            written = f"{scheme}://{written}"
        return base_url(written)
    except ValueError as error:
        raise UsageError(str(error)) from None


async def _add_server(runtime: Runtime, ui: Dialogs) -> str:
    """Returns the provider, as PROVIDER/. It is saved only once the server has answered."""
    if not (written := (await ui.ask("The server's address, such as http://192.168.1.20:8080") or "").strip()):
        return ""
    url = _url_of(written)
    providers, name = runtime.providers, _name_for(url)
    for known in providers.services.values():
        if url.removesuffix("/v1") == known.root:
            return f"{known.name}/"
    service, table = services({name: ServiceSettings(base_url=url)})[name], {"base_url": url}
    with ui.progress(f"Asking {url} for its models"):
        if await is_ollama(service, providers.transport):
            table["api"] = "ollama"
        problem = (await host_for(service, providers.transport, providers.cache).survey(chosen=True)).problem
    if isinstance(problem, Unauthorized):
        table["api_key_env"] = f"SLUICE_{name.upper().replace('-', '_')}_KEY"
    elif problem and not isinstance(problem, Loading):
        raise ProviderError(str(problem).replace(service.address_setting, "the address"))
    for key, value in table.items():
        runtime.config.save(["providers", name, key], value)
    return f"{name}/"


async def _model_of(chat: Conversation, ui: Dialogs, provider: str) -> str:
    runtime = chat.runtime
    try:
        models = await require_models(runtime, ui, provider)
    except Unauthorized as refusal:
        runtime.announcer.say(str(refusal), assertive=True)
        if not await _ask_key(runtime, ui, runtime.providers.services[provider]):
            return ""
        models = await require_models(runtime, ui, provider)
    if len(models) == 1:
        return models[0].id
    picked = await pick(chat, ui, provider)
    return picked.row.id if picked and picked.row else ""


async def _found(runtime: Runtime, name: str) -> list[Row]:
    service = runtime.providers.services[name]
    rows = await offers(runtime, name, opened=in_use(runtime) if service.local else set())
    rows = [replace(row, columns=row.columns[:3]) for row in rows]
    if len(rows) <= SHOWN_PER_SERVER + 1:
        return rows
    return [*rows[:SHOWN_PER_SERVER], Row(f"{name}/", f"{service.label}: all {len(rows)} models", (name,))]


async def _follow(chat: Conversation, ui: Dialogs, choice: str) -> str:
    """From a row of the first screen to a model. Empty if the user backed out."""
    runtime = chat.runtime
    if choice == "address":
        choice = await _add_server(runtime, ui)
    elif choice == "key":
        choice = await _add_key(runtime, ui)
    elif "/" not in choice:
        return await install_starter(runtime, ui, starter_named(choice))
    provider, _, name = choice.partition("/")
    return await _model_of(chat, ui, provider) if provider and not name else choice


async def setup(chat: Conversation, ui: Frontend, argument: str) -> None:
    runtime, intro = chat.runtime, _INTRO

    def menu(found: Sequence[Row]) -> Menu:
        silent = [row for row in found if NO_ANSWER in row.columns]
        engine = Engine(runtime.home.cache)
        starters = [each for each in STARTERS if each.fits and not (engine.program and engine.has(each.name))]
        rows = [*(row for row in found if row not in silent), *map(starter_row, starters), *_OTHER_WAYS, *silent]
        return Menu("Choose a model", rows, intro)

    while True:
        picked = await choose_among(ui, [_found(runtime, name) for name in runtime.providers.services], menu)
        if not picked or not picked.row:
            if not chat.state.model:
                runtime.announcer.say("No model is chosen yet. /setup chooses one.")
            return None
        try:
            if ref := await _follow(chat, ui, picked.row.id):
                return use(chat, ref, as_default=True)
            intro = _INTRO
        except EXPECTED as error:
            intro = str(error)
