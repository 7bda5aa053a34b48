"""/import-setup, and the one offer of it: other programs' global instructions and MCP servers."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from sluice.core.commands.frontend import Frontend
from sluice.core.connections.configured import Server
from sluice.core.connections.manage import import_servers
from sluice.core.connections.mcp_json import ParsedServers, read_servers
from sluice.core.dialogs import Menu, Row
from sluice.core.engine.conversation import Conversation
from sluice.core.engine.runtime import Runtime
from sluice.core.errors import UsageError
from sluice.core.instructions.other_programs import ForeignFile, foreign_files, import_instructions
from sluice.core.protocol import Allow, Card, Deny, Option
from sluice.core.text import revealed

_OFFERED = "set-up offered"  # The fact that lists the files that the user has been asked about.
_MEANS = "Instructions go to every model that you use. Servers are there in every folder, and their calls still ask."


class _Item(NamedTuple):
    """A file of instructions, or one server."""

    file: ForeignFile
    label: str
    servers: ParsedServers | None = None
    is_of_project: bool = False  # It would be there in every folder too, so it is imported only by itself.


def _items(runtime: Runtime, files: Sequence[ForeignFile]) -> list[_Item]:
    items, names = [], set(runtime.settings.mcp)
    for file in files:
        if file.kind == "instructions":
            items.append(_Item(file, f"{file.program}: instructions in {runtime.sources.label(file.path)}"))
            continue
        with contextlib.suppress(UsageError):  # Most such files name no server. `sluice mcp import` says what is wrong.
            parsed = read_servers(file.path, runtime.workspace)
            for name, settings in parsed.servers.items():
                if name not in names:
                    names.add(name)
                    label = f"{file.program}: the server {name} ({Server(name, settings).target})"
                    is_of_project = name in parsed.of_project
                    label += ", of this project only. Choose it to have it in all" if is_of_project else ""
                    items.append(_Item(file, label, ParsedServers({name: settings}, [], parsed.ignored), is_of_project))
    return items


def _import(runtime: Runtime, items: Sequence[_Item]) -> None:
    lines = []
    for item in items:
        if item.servers:
            done, problems = import_servers(runtime.connections, item.servers)
            lines += [*done, *problems]
        else:
            import_instructions(item.file.path, runtime.sources)
            lines.append(f"Your global AGENTS.md now imports {runtime.sources.label(item.file.path)}.")
    runtime.announcer.say(" ".join(map(str.strip, lines)))


async def import_setup(chat: Conversation, ui: Frontend, argument: str) -> None:
    runtime = chat.runtime
    if not (items := _items(runtime, foreign_files(runtime.sources))):
        raise UsageError("No other program has instructions or servers that Sluice lacks.")
    while items:
        general = [item for item in items if not item.is_of_project]
        rows = [Row("all", "Import all")] if general else []
        rows += (Row(str(n), revealed(item.label)) for n, item in enumerate(items))
        if not ((picked := await ui.choose(Menu("Import your set-up", rows, _MEANS))) and picked.row):
            return
        chosen = general if picked.row.id == "all" else [items[int(picked.row.id)]]
        _import(runtime, chosen)
        items = [item for item in items if item not in chosen]


async def offer_import(chat: Conversation) -> None:
    """Ask about each file once."""
    runtime = chat.runtime
    if not (files := foreign_files(runtime.sources)):
        return
    offered = runtime.store.fact(runtime.home.config, _OFFERED, list[str]) or []
    new = [file for file in files if str(file.path) not in offered]
    if not (items := [item for item in await asyncio.to_thread(_items, runtime, new) if not item.is_of_project]):
        return
    options = Option("y", "import all", Allow()), Option("n", "do not import", Deny())
    body = revealed("\n".join(item.label for item in items))
    choice = await chat.cards.ask(
        Card("Import your set-up?", body, f"{_MEANS} /import-setup lets you choose.", options)
    )
    runtime.store.set_fact(runtime.home.config, _OFFERED, sorted({*offered, *(str(each.file.path) for each in items)}))
    if isinstance(choice, Allow):
        _import(runtime, items)
