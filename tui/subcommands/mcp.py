"""`sluice mcp`: add, remove, list, import, sync, and sign in to connections."""

import argparse
import asyncio
import json
import shlex
import sys
from pathlib import Path

from sluice.core.admin import (
    MAX_BYTES,
    Connection,
    Scope,
    add_server,
    as_object,
    choice,
    connection_facts,
    import_servers,
    parse_servers,
    read_servers,
    remove,
    settings_for,
    sign_in,
    sign_out,
    total_tokens,
)
from sluice.core.api import Runtime
from sluice.core.errors import InvalidArguments, ToolError, UsageError
from sluice.core.text import printable
from sluice.tui.console import Console

_ADD_USAGE = "sluice mcp add [OPTIONS] NAME URL\n       sluice mcp add [OPTIONS] NAME -- COMMAND [ARGUMENT ...]"


def _add_options(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    parser.add_argument("-e", "--env", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("-H", "--header", action="append", default=[], metavar="'NAME: VALUE'")
    parser.add_argument("--scopes", default="read,write", help="of read, write and admin (default: read,write)")
    parser.add_argument("--url", help="the same as giving the URL after the name")
    return parser


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=_list, json=False)
    actions = parser.add_subparsers(metavar="ACTION")

    add = _add_options(actions.add_parser("add", help="add a server to config.toml", usage=_ADD_USAGE))
    add.add_argument("name", metavar="NAME")
    add.add_argument("rest", nargs=argparse.REMAINDER, metavar="URL | COMMAND")
    add.set_defaults(action=_add)

    listing = actions.add_parser("list", help="connect to each server, and show its state, tools, cost and scopes")
    listing.add_argument("--json", action="store_true")

    importing = actions.add_parser("import", help="add the servers of an mcpServers JSON file")
    importing.add_argument("file", nargs="?", default="-", metavar="FILE", help="default: standard input")
    importing.set_defaults(action=_import)

    def about_one_server(name: str, action: object, help: str) -> argparse.ArgumentParser:
        subparser = actions.add_parser(name, help=help)
        subparser.add_argument("name", metavar="NAME")
        subparser.set_defaults(action=action)
        return subparser

    about_one_server("remove", _remove, "remove a server, with its synced documents and its sign-in")
    about_one_server("login", _login, "sign in to a server with OAuth")
    about_one_server("logout", _logout, "forget a server's OAuth tokens")
    sync = about_one_server("sync", _sync, "copy a server's resources, or a read-only tool's pages, for memory_search")
    sync.add_argument("tool", nargs="?", metavar="TOOL")
    sync.add_argument("--tool", dest="named_tool", metavar="TOOL", help="the same as giving it after the name")
    sync.add_argument("--arguments", "--args", default="{}", metavar="JSON", help="for the tool")


async def main(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    status: int = await args.action(args, runtime, ui)
    return status


def _named(args: argparse.Namespace, runtime: Runtime) -> Connection:
    try:
        return runtime.connections.named(args.name)
    except ToolError as error:
        raise UsageError(str(error)) from error


def _pairs(texts: list[str], separator: str, flag: str) -> dict[str, str]:
    parts = [text.partition(separator) for text in texts]
    if not all(name.strip() and found for name, found, _ in parts):
        raise UsageError(f"{flag} takes NAME{separator}VALUE.")
    return {name.strip(): value.strip() for name, _, value in parts}


async def _add(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    # Our options may also follow the name or a URL. After a command, they are the command's.
    parser = _add_options(argparse.ArgumentParser("sluice mcp add", usage=_ADD_USAGE))
    parser.add_argument("rest", nargs=argparse.REMAINDER)
    words = parser.parse_args(args.rest, args).rest
    words = words[1:] if words[:1] == ["--"] else words
    if words and "://" in words[0].partition(" ")[0]:
        args.url = words[0]
        words = parser.parse_args(words[1:], args).rest
    if bool(words) == bool(args.url):
        raise UsageError(f"Give either a URL or a command:\n       {_ADD_USAGE}")
    settings = settings_for(
        args.url or (words[0] if len(words) == 1 else shlex.join(words)),
        env=_pairs(args.env, "=", "--env"),
        headers=_pairs(args.header, ":", "--header"),
        scopes=[choice(scope, Scope, "--scopes") for scope in args.scopes.split(",")],
    )
    add_server(runtime.connections, args.name.strip(), settings)
    print(printable(f"Added {args.name}. `sluice mcp list` shows whether it connects."))
    return 0


def _as_json(connection: Connection) -> dict[str, object]:
    return {
        "name": connection.name,
        "target": connection.server.target,
        "state": connection.state,
        "problem": connection.problem or None,
        "tools": {tool.spec.name: tool.scope for tool in connection.tools},
        "tokens": total_tokens(tool.spec for tool in connection.tools),
        "scopes": connection.server.settings.scopes,
        "sync": connection.sync.status,
    }


async def _list(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    runtime.connections.refresh()
    for said in runtime.announcer.history:  # What is wrong with the workspace's own file.
        ui.write(said.text)
    runtime.announcer.unheard.clear()
    connections = runtime.connections.by_name.values()
    # It waits in full, so that the user can find out whether a slow server works at all. Each keeps its own problem.
    await asyncio.gather(*(each.connected() for each in connections), return_exceptions=True)
    if args.json:
        print(json.dumps(list(map(_as_json, connections))))
        return 0
    for each in connections:
        print(printable(f"{each.name} ({each.server.target}): {'; '.join(connection_facts(each))}"))
        if each.problem:
            print(printable(f"  {each.problem}"))
    if not connections:
        ui.write("There are no connections. Add one with `sluice mcp add` or `sluice mcp import`.")
    return 0


async def _import(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    if args.file != "-":
        found = read_servers(Path(args.file).expanduser(), runtime.workspace)
    else:
        if sys.stdin.isatty():
            ui.write("Paste the JSON, then press Ctrl+D.")
        found = parse_servers(await ui.read_all(MAX_BYTES), "The input", runtime.workspace)
    done, problems = import_servers(runtime.connections, found)
    for line in done:
        print(printable(line))
    for problem in problems:
        ui.write(problem)
    return 2 if problems else 0


async def _remove(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    await remove(runtime.connections, connection := _named(args, runtime))
    print(printable(f"Removed {connection.name}."))
    return 0


async def _login(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    print(printable(await sign_in(_named(args, runtime), ui.write)))
    return 0


async def _logout(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    await sign_out(connection := _named(args, runtime))
    print(printable(f"Signed out of {connection.name}."))
    return 0


async def _sync(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    connection = _named(args, runtime)
    try:
        await connection.sync.start(args.named_tool or args.tool or "", as_object(args.arguments))
    except InvalidArguments as error:
        raise UsageError(f"--arguments: {error}") from error
    with ui.progress(f"Sync of {connection.name} started. After Ctrl+C, the same command resumes it.") as progress:
        job = await connection.sync.watch(progress)
    print(printable(f"{connection.name}: {connection.sync.status}"))
    return 0 if job.state == "finished" else 1
