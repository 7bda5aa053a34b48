"""The model picker, and the parts of it that the first run uses."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable, Sequence

from msgspec.structs import replace

from sluice.core.commands.frontend import Frontend
from sluice.core.dialogs import Action, Dialogs, Menu, Picked, Row
from sluice.core.engine.conversation import Conversation
from sluice.core.engine.models import (
    facts,
    in_use,
    key_source,
    load,
    parse_window,
    resolved,
    survey,
    unload,
    worth_telling,
)
from sluice.core.engine.runtime import Runtime
from sluice.core.errors import EXPECTED
from sluice.providers.discovery import DEFAULT, Found
from sluice.providers.errors import Loading, ProviderError, Unauthorized
from sluice.providers.services import spelling

HEAD_START_SECONDS = 0.4  # What is found this soon opens the menu, in a steady order.
NO_ANSWER = "no answer"
_ACTIONS = (
    Action("load", "Load", "ctrl+l"),
    Action("unload", "Unload", "ctrl+x"),
    Action("refresh", "Refresh", "ctrl+r", needs_row=False),
    Action("default", "Make default", "ctrl+s"),
)


def _trouble(problem: ProviderError) -> str:
    if isinstance(problem, Loading):
        return "is loading"
    return "wants a key" if isinstance(problem, Unauthorized) else NO_ANSWER


def rows_of(found: Found, current: str = "") -> list[Row]:
    """A model's row has PROVIDER/MODEL as its id, and a row for the provider as a whole has PROVIDER/."""
    provider = found.service.name
    if found.problem:
        return [Row(f"{provider}/", found.service.label, (provider, "", _trouble(found.problem)))]
    rows = []
    for model in sorted(found.models, key=lambda model: not model.loaded):
        refs = [f"{provider}/{name}" for name in model.names]
        ref = f"{provider}/{DEFAULT}" if DEFAULT in model.aliases else refs[0]
        rows.append(Row(ref, model.name, (provider, *facts(model)), current=current in refs))
    return rows


async def offers(runtime: Runtime, name: str, opened: set[str], current: str = "") -> list[Row]:
    """What a provider has. A remote one is asked only if it is among the `opened`."""
    service = runtime.providers.services[name]
    if service.local or name in opened:
        found = await survey(runtime, name, chosen=name in opened)
        if found.problem and name not in opened and not worth_telling(found):
            return []
        return rows_of(found, current)
    source = await key_source(runtime, service)
    if source or (name in runtime.settings.providers and not service.needs_key):
        key = ("key found", f"in {source}") if source else ()
        return [Row(f"{name}/", f"{service.label}: list models", (name, *key))]
    return []


async def choose_among(
    ui: Dialogs, searches: Iterable[Awaitable[list[Row]]], menu: Callable[[Sequence[Row]], Menu]
) -> Picked | None:
    """Open `menu` with the rows that come at once, and add the others as they arrive."""
    tasks = [asyncio.ensure_future(search) for search in searches]
    try:
        done, late = await asyncio.wait(tasks, timeout=HEAD_START_SECONDS)
        rows = [row for task in tasks if task in done for row in task.result()]
        return await ui.choose(replace(menu(rows), updates=[task for task in tasks if task in late]))
    finally:
        for task in tasks:
            task.cancel()


async def _ask_and_load(runtime: Runtime, ui: Dialogs, ref: str) -> str:
    host, info = await resolved(runtime, ref)
    if not (usual := host.load_window(info)):
        return await load(runtime, ui, ref)
    most = f" (at most {info.trained:,})" if info.trained else ""
    answer = await ui.ask(f"Context length for {info.name}, in tokens{most}", str(usual))
    return await load(runtime, ui, ref, parse_window(answer)) if answer else ""


async def pick(chat: Conversation, ui: Dialogs, only: str = "") -> Picked | None:
    """The picker, over every provider or `only` one. The row that it returns is a model's."""
    runtime, news = chat.runtime, ""
    services = runtime.providers.services
    opened = in_use(runtime, chat.state.model, only)

    def menu(rows: Sequence[Row]) -> Menu:
        title = f"Models of {services[only].label}" if only else "Models"
        other = Row("", "Another model, by name")
        rows = sorted(rows, key=lambda row: NO_ANSWER in row.columns)
        return Menu(title, [*rows, other], news or "/setup adds a starter model, a server or a key.", _ACTIONS)

    def searches() -> list[Awaitable[list[Row]]]:
        return [offers(runtime, name, opened, chat.state.model) for name in ([only] if only else services)]

    while picked := await choose_among(ui, searches(), menu):
        news = ""
        ref = picked.row.id if picked.row else ""
        provider, _, name = ref.partition("/")
        try:
            if picked.action == "refresh":
                for each in services:
                    runtime.providers.host(each).forget()
            elif not ref:
                if typed := await ui.ask("The model, as PROVIDER/MODEL", f"{only}/" if only else ""):
                    return replace(picked, row=Row(runtime.providers.model(typed).ref, typed))
            elif not name:
                await require_models(runtime, ui, provider)
                only = provider
                opened.add(provider)
            elif picked.action == "load":
                news = await _ask_and_load(runtime, ui, ref)
            elif picked.action == "unload":
                news = await unload(runtime, ui, ref)
            else:
                return picked
        except EXPECTED as error:
            news = str(error)
    return None


async def require_models(runtime: Runtime, ui: Dialogs, provider: str) -> list[Row]:
    """Choose a provider, and raise what keeps it from listing its models."""
    with ui.progress(f"Asking {runtime.providers.services[provider].label} for its models"):
        found = await survey(runtime, provider, chosen=True)
    if found.problem:
        raise found.problem
    return rows_of(found)


def use(chat: Conversation, ref: str, *, as_default: bool) -> None:
    chat.set_model(ref)
    if as_default:
        chat.runtime.config.save(["model"], chat.state.model)
    reach = ", for new conversations too" if as_default else ""
    chat.runtime.announcer.say(f"The model is {chat.state.model}{reach}.")
    if chat.state.window and not chat.busy:
        chat.runtime.background(_update_meter(chat))


async def _update_meter(chat: Conversation) -> None:
    """Now is when the user looks whether the conversation fits the new model's window."""
    ref, context = chat.state.model, chat.agent.context
    with contextlib.suppress(*EXPECTED):  # The next message reports it.
        view = await context.preview()
        if chat.state.model == ref and not chat.busy:
            chat.update(context_tokens=view.tokens, window=context.window)


async def choose(chat: Conversation, ui: Frontend, argument: str) -> None:
    ref, as_default = argument.strip(), not chat.runtime.settings.model
    only = spelling(ref, chat.runtime.providers.services) or ""
    if only or not ref:
        if not (picked := await pick(chat, ui, only)) or not picked.row:
            return
        ref, as_default = picked.row.id, as_default or picked.action == "default"
    use(chat, ref, as_default=as_default)
