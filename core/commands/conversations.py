"""Commands on whole conversations."""

import asyncio
import itertools
import os
import time
from pathlib import Path

from sluice.core.commands.compose import locate
from sluice.core.commands.frontend import Frontend
from sluice.core.commands.navigation import go_to, let_go
from sluice.core.dialogs import Action, Menu, Row
from sluice.core.engine.conversation import Conversation
from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Reply, User, spoken
from sluice.core.errors import UsageError
from sluice.core.files import write_atomically
from sluice.core.store.exchange import from_json, to_json, to_markdown
from sluice.core.store.log import Header
from sluice.core.store.search import search_conversations
from sluice.core.text import one_line

LISTED = 200  # Older ones are reached by searching.
PREVIEWED = 6
_ACTIONS = (
    Action("new", "New", "ctrl+n", needs_row=False),
    Action("rename", "Rename", "f2"),
    Action("delete", "Delete", "ctrl+x"),
)


def _activity(chat: Conversation) -> str:
    if chat.cards.waiting:
        return "needs approval"
    return "running" if chat.busy else ""


class _Switcher:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._matches: dict[str, str] = {}

    def menu(self, query: str) -> Menu:
        return Menu("Conversations", self._rows(query), actions=_ACTIONS, search=self._rows, preview=self._preview)

    def _rows(self, query: str) -> list[Row]:
        store = self._runtime.store
        hits = search_conversations(store.db, query)
        self._matches = {hit.conversation.id: hit.snippet for hit in hits}
        headers = [hit.conversation for hit in hits] if query.strip() else store.headers(limit=LISTED)
        return [self._row(header) for header in headers]

    def _row(self, header: Header) -> Row:
        chat = self._runtime.conversations.get(header.id)
        title = one_line(header.state.title or f"Draft: {header.state.draft}", 60)
        updated = time.strftime("%Y-%m-%d %H:%M", time.localtime(header.updated))
        columns = _activity(chat) if chat else "", Path(header.workspace).name, updated
        return Row(header.id, title, columns, current=chat is self._runtime.current)

    def _preview(self, row: Row) -> str:
        latest = itertools.islice(self._runtime.store.open(row.id).backwards(User, Reply), PREVIEWED)
        said = [("You" if isinstance(item.entry, User) else "Sluice", spoken(item.entry)) for item in latest]
        said.append(("Match", self._matches.get(row.id, "")))
        return "\n".join(f"{who}: {one_line(text, 200)}" for who, text in reversed(said) if text)


async def switch(chat: Conversation, ui: Frontend, argument: str) -> None:
    runtime = chat.runtime
    while picked := await ui.choose(_Switcher(runtime).menu(argument)):
        if not picked.row or picked.action == "new":
            return await new(chat, ui, "")
        chosen = runtime.open(picked.row.id)
        if not picked.action:
            return go_to(chosen, ui)
        try:
            await (rename if picked.action == "rename" else delete)(chosen, ui, "")
        finally:
            runtime.background(let_go(chosen))
    return None


def _start_fresh(chat: Conversation, ui: Frontend) -> None:
    fresh = chat.runtime.new()
    fresh.update(model=fresh.state.model or chat.state.model)
    go_to(fresh, ui)


async def new(chat: Conversation, ui: Frontend, argument: str) -> None:
    _start_fresh(chat, ui)
    if chat.log.stored and not chat.busy:  # A large window may never be compacted, so its memory is written now.
        chat.runtime.archivist.consider(chat.agent)


async def rename(chat: Conversation, ui: Frontend, argument: str) -> None:
    if title := one_line(argument or await ui.ask("Title", chat.state.title) or "", 200):
        chat.update(title=title)
        chat.runtime.announcer.say(f"Renamed to “{title}”.")


async def fork(chat: Conversation, ui: Frontend, argument: str) -> None:
    go_to(chat.runtime.fork(chat), ui)
    chat.runtime.announcer.say("You are now in a fork. /switch leads back to the original.")


async def delete(chat: Conversation, ui: Frontend, argument: str) -> None:
    title = chat.state.title or "this conversation"
    if not await ui.confirm(f"Delete “{title}” for good?"):
        return
    if chat is chat.runtime.current:
        _start_fresh(chat, ui)
    await chat.runtime.delete(chat.id)
    memory = " What was saved to memory stays: /memory shows it." if chat.runtime.memory.read() else ""
    chat.runtime.announcer.say(f"Deleted “{title}”.{memory}")


async def export(chat: Conversation, ui: Frontend, argument: str) -> None:
    if not (name := argument or await ui.ask("Export to (.md or .json)", f"~/sluice-{chat.id}.md")):
        return
    path = locate(name, chat.runtime)
    if not os.path.isdir(path.parent) or (os.path.exists(path) and not os.path.isfile(path)):
        raise UsageError(f"{path} cannot be written: name an ordinary file in a folder that exists.")
    if os.path.lexists(path) and not await ui.confirm(f"Replace {path}?"):
        return
    store = chat.runtime.store
    is_apart = chat.log.stored and not store.writer.is_behind  # What waits to be stored is only in this store's queue.
    write = to_json if path.suffix.lower() == ".json" else to_markdown
    try:
        text = await store.in_thread(lambda own: write(own, own.open(chat.id))) if is_apart else write(store, chat.log)
        await asyncio.to_thread(write_atomically, path, text.encode())
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from error
    chat.runtime.announcer.say(f"Exported to {path}.")


async def import_file(chat: Conversation, ui: Frontend, argument: str) -> None:
    if name := argument or await ui.ask("The exported .json file"):
        path = locate(name, chat.runtime)
        log_id = await chat.runtime.store.in_thread(lambda store: from_json(store, path))
        go_to(chat.runtime.open(log_id), ui)
        chat.runtime.announcer.say(f"Imported {name}.")
