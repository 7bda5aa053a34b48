"""The Connections screen: the servers, then one server, then its tools or its sync."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sluice.core.commands.frontend import Frontend
from sluice.core.connections import manage
from sluice.core.connections.configured import trust_notice
from sluice.core.connections.connection import Connection
from sluice.core.connections.mcp_json import parse_servers, read_servers
from sluice.core.connections.pool import Connections
from sluice.core.connections.tool import ServerTool
from sluice.core.dialogs import Action, Menu, Report, Row
from sluice.core.errors import EXPECTED
from sluice.core.settings import Scope
from sluice.core.text import count, one_line
from sluice.core.tools.arguments import as_object
from sluice.core.tools.schemas import describe, tokens
from sluice.providers.messages import Json

if TYPE_CHECKING:
    from sluice.core.engine.conversation import Conversation
    from sluice.core.engine.runtime import Runtime

LOG_CHARS = 20_000
PREVIEW_BYTES = 2000
_MEANINGS: dict[Scope, str] = {
    "read": "only reads; the one scope that auto-accept covers",
    "write": "changes or sends, or does not say that it only reads",
    "admin": "deletes, trashes, shares or revokes",
}
_REFRESH = Action("refresh", "Refresh", "ctrl+r", needs_row=False)


async def connections(chat: Conversation, ui: Frontend, argument: str) -> None:
    runtime = chat.runtime
    if argument.strip():
        await _open_server(runtime.connections.named(argument).name, runtime, ui)
    else:
        await _run_menu(lambda: _list_menu(runtime), lambda choice: _act_on_list(choice, runtime, ui), ui)


async def _run_menu(build: Callable[[], Menu | None], act: Callable[[str], Awaitable[None]], ui: Frontend) -> None:
    """Acts on each row that is chosen, until the user leaves or there is no menu to come back to."""
    while (menu := build()) and (picked := await ui.choose(menu)):
        if picked.row and not picked.action:
            try:
                await act(picked.row.id)
            except EXPECTED as error:
                await ui.show(Report("That did not work", str(error)))


async def _connect(connection: Connection, ui: Frontend) -> None:
    with ui.progress(f"Connecting to {connection.name}"):
        await connection.connected()


# All the servers.


def _list_menu(runtime: Runtime) -> Menu:
    runtime.connections.refresh()
    known = runtime.connections.by_name
    rows = [Row(f"server {name}", name, manage.connection_facts(connection)) for name, connection in known.items()]
    rows += [Row("add", "Add a server…"), Row("import", "Import mcpServers JSON…")]
    if known:
        intro = "Tokens are what all of a server's schemas would cost. /context shows what is really sent."
    else:
        intro = "A connection is an MCP server, whose tools the model can call."
    live = partial(_list_menu, runtime) if any(connection.is_busy for connection in known.values()) else None
    return Menu("Connections", rows, f"{intro} {trust_notice(runtime.connections.env)}".strip(), [_REFRESH], live=live)


async def _act_on_list(choice: str, runtime: Runtime, ui: Frontend) -> None:
    if choice == "add":
        await _add(runtime, ui)
    elif choice == "import":
        await _import(runtime, ui)
    else:
        await _open_server(choice.removeprefix("server "), runtime, ui)


async def _add(runtime: Runtime, ui: Frontend) -> None:
    target = await ui.ask("The server's URL, or the command that starts it")
    if target and (name := await ui.ask("A short name for it")):
        manage.add_server(runtime.connections, name.strip(), manage.settings_for(target))
        await _connect(runtime.connections.named(name), ui)


async def _import(runtime: Runtime, ui: Frontend) -> None:
    text = (await ui.edit("Paste the JSON, or the path of a file that holds it", "") or "").strip()
    if not text:
        return
    if "{" in text:
        found = parse_servers(text, "The text")
    else:
        found = read_servers(runtime.workspace / Path(text).expanduser(), runtime.workspace)
    done, problems = manage.import_servers(runtime.connections, found)
    await ui.show(Report("Import", "\n".join([*done, *problems])))


# One server.


async def _open_server(name: str, runtime: Runtime, ui: Frontend) -> None:
    """By its name, as turning a server on or off replaces its `Connection`."""

    def build() -> Menu | None:
        connection = runtime.connections.by_name.get(name)
        return _server_menu(connection) if connection else None

    await _run_menu(build, lambda choice: _act_on_server(choice, name, runtime.connections, ui), ui)


def _server_menu(connection: Connection) -> Menu:
    title = f"Connections → {connection.name}"
    settings, target = connection.server.settings, connection.server.target
    if not settings.enabled:
        return Menu(title, [Row("toggle", "Turn on"), Row("remove", "Remove")], f"{target}: off.")
    sizes = Counter(tool.scope for tool in connection.tools)
    rows = []
    for scope, meaning in _MEANINGS.items():
        state = "on" if scope in settings.scopes else "off"
        rows.append(Row(scope, f"{scope} scope", (state, count(sizes[scope], "tool"), meaning)))
    rows.append(Row("tools", "Tools…", ("see their schemas and costs, or reclassify one",)))
    rows.append(Row("sync", "Sync…", (connection.sync.status,)))
    rows += [Row("login", "Sign in"), Row("logout", "Sign out")] if settings.url else [Row("log", "Show its log")]
    rows += [Row("reconnect", "Reconnect"), Row("toggle", "Turn off"), Row("remove", "Remove")]
    state, tools, cost, *_ = manage.connection_facts(connection)
    advice = connection.problem or "Choose a scope to turn it on or off."
    live = partial(_server_menu, connection) if connection.is_busy else None
    return Menu(title, rows, f"{target}: {state}, {tools}, {cost}. {advice}", [_REFRESH], live=live)


async def _act_on_server(choice: str, name: str, pool: Connections, ui: Frontend) -> None:
    connection = pool.named(name)
    server, say = connection.server, pool.env.notify
    match choice:
        case "read" | "write" | "admin":
            on = choice not in server.settings.scopes
            manage.set_scope(pool, connection, choice, on=on)
            say(f"The {choice} scope of {server.name} is {'on' if on else 'off'}.")
        case "tools":
            await _run_menu(lambda: _tools_menu(connection), partial(_reclassify, pool, connection, ui), ui)
        case "sync":
            await _run_menu(lambda: _sync_menu(connection), lambda step: _act_on_sync(step, connection, ui), ui)
        case "login":
            with ui.progress(f"Signing in to {server.name}, in your browser"):
                say(await manage.sign_in(connection, lambda text: say(text, assertive=True)))
        case "logout":
            await manage.sign_out(connection)
            say(f"Signed out of {server.name}.")
        case "log":
            log = connection.cache.log_file
            text = log.read_text(errors="replace")[-LOG_CHARS:] if log.exists() else ""
            await ui.show(Report(str(log), text or "It has printed nothing."))
        case "reconnect":
            await connection.disconnect()
            await _connect(connection, ui)
            say(f"Reconnected to {server.name}.")
        case "toggle":
            manage.change(pool, connection, "enabled", not server.settings.enabled)
            say(f"{server.name} is {'off' if server.settings.enabled else 'on'}.")
        case "remove" if await ui.confirm(f"Remove {server.name}, with what was synced from it?"):
            await manage.remove(pool, connection)
            say(f"Removed {server.name}.")


# Its tools.


def _tool_row(tool: ServerTool) -> Row:
    scope = f"{tool.scope} (off)" if tool.lock else tool.scope
    note = "reclassified" if tool.is_reclassified else ""
    return Row(tool.action, tool.action, (scope, count(tokens(tool.spec), "token"), note))


def _tools_menu(connection: Connection) -> Menu:
    specs = {tool.action: tool.spec for tool in connection.tools}
    return Menu(
        f"Connections → {connection.name} → tools",
        list(map(_tool_row, connection.tools)),
        "Choose one to move it to another scope.",
        preview=lambda row: describe(specs[row.id], PREVIEW_BYTES),
    )


async def _reclassify(pool: Connections, connection: Connection, ui: Frontend, action: str) -> None:
    if not (tool := connection.tool(action)):
        return
    rows = [Row(scope, scope, (meaning,), current=scope == tool.scope) for scope, meaning in _MEANINGS.items()]
    if tool.is_reclassified:
        rows.append(Row("", "As Sluice classifies it"))
    picked = await ui.choose(Menu(f"The scope of {action}", rows, one_line(tool.spec.description, 300)))
    if picked and picked.row:
        manage.reclassify(pool, connection, tool, picked.row.id)
        if moved := connection.tool(action):
            off = ", which is off" if moved.lock else ""
            connection.env.notify(f"{action} is in the {moved.scope} scope{off}.")


# Its sync.


def _sync_menu(connection: Connection) -> Menu:
    sync = connection.sync
    rows = []
    if sync.running:
        rows += [Row("watch", "Watch the sync"), Row("stop", "Cancel the sync", ("it can be resumed",))]
    else:
        if sync.unfinished:
            rows.append(Row("resume", "Resume the sync"))
        if not connection.lacks_resources:
            rows.append(Row("resources", "Sync its resources"))
        if any(tool.scope == "read" for tool in connection.tools):
            rows.append(Row("pages", "Sync the pages of a read-only tool…"))
        if sync.jobs:
            rows.append(Row("forget", "Forget what was synced"))
    intro = f"Sync makes a copy here, which the model can search. Now: {sync.status.removesuffix('.')}."
    if not rows:
        intro = "There is nothing to sync: it has no resources, and no tool in the read scope."
    live = partial(_sync_menu, connection) if connection.is_busy else None
    return Menu(f"Connections → {connection.name} → sync", rows, intro, [_REFRESH], live=live)


async def _act_on_sync(choice: str, connection: Connection, ui: Frontend) -> None:
    name, sync = connection.name, connection.sync
    say = connection.env.notify
    match choice:
        case "resources":
            await _start_sync(connection, ui)
        case "pages":
            await _sync_pages(connection, ui)
        case "resume" if sync.unfinished:
            job = sync.unfinished[-1]
            await _start_sync(connection, ui, job.tool, job.arguments)
        case "watch":
            with ui.progress(f"Watching the sync of {name}, which goes on if you cancel") as progress:
                await sync.watch(progress)
        case "stop":
            await sync.stop()
            say(f"{name}: {sync.status}")
        case "forget":
            await sync.forget()
            say(f"What was synced from {name} is forgotten.")


async def _sync_pages(connection: Connection, ui: Frontend) -> None:
    specs = {tool.action: tool.spec for tool in connection.tools if tool.scope == "read"}
    rows = [Row(action, action, (one_line(spec.description),)) for action, spec in specs.items()]
    picked = await ui.choose(Menu("Which tool's pages?", rows))
    if not (picked and picked.row):
        return
    arguments: str | None = "{}"
    if parameters := ", ".join(specs[picked.row.id].schema["properties"]):
        arguments = await ui.ask(f"Its arguments, as JSON ({one_line(parameters, 200)})", "{}")
    if arguments is not None:
        await _start_sync(connection, ui, picked.row.id, as_object(arguments))


async def _start_sync(connection: Connection, ui: Frontend, tool: str = "", arguments: Json | None = None) -> None:
    await _connect(connection, ui)
    await connection.sync.start(tool, arguments)
    connection.env.notify(f"Sync of {connection.name} started.")
