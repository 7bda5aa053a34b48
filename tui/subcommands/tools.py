"""`sluice tools search`: what `tool_search` would find."""

import argparse
import json

from sluice.core.api import Runtime
from sluice.core.errors import UsageError
from sluice.core.text import printable
from sluice.tui.console import Console


def configure(parser: argparse.ArgumentParser) -> None:
    search = parser.add_subparsers(required=True, metavar="ACTION").add_parser("search", help="find tools")
    search.add_argument("query", nargs="*", metavar="QUERY", help="with none, each input line is a query")
    search.add_argument("--json", action="store_true", help="print a JSON list of names")


async def main(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    query, catalog = " ".join(args.query), runtime.catalog
    if args.query and not query.strip():
        raise UsageError("The query is blank. Say what the tool should do, or give its name.")
    runtime.announcer.subscribe(lambda said: ui.write(said.text))
    await runtime.connections.load()
    if absences := catalog.absences():
        ui.write(absences)

    async def names(query: str) -> list[str]:
        found, padding = await catalog.search(query) if query.strip() else ([], [])
        return [tool.spec.name for tool in found + padding]

    if not args.query:
        while (line := await ui.read_line()) is not None:
            print(json.dumps(await names(line.removeprefix("\ufeff"))), flush=True)
    elif args.json:
        print(json.dumps(await names(query)))
    else:
        for name in await names(query):
            print(printable(catalog.signature(catalog.tools[name], 200)))
    return 0
