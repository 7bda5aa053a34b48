"""`sluice list`."""

import argparse
import json
from datetime import datetime

from sluice.core.api import Runtime
from sluice.core.text import one_line
from sluice.tui.console import Console

MAX_FOUND = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", nargs="*", metavar="QUERY", help="words to look for in titles and messages")
    parser.add_argument("--json", action="store_true", help="print one JSON object per line")
    parser.add_argument("--all", action="store_true", help=f"with a query, go beyond the newest {MAX_FOUND}")


async def main(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    query = " ".join(args.query)
    is_limited = query and not args.all
    hits = runtime.search(query, MAX_FOUND + 1 if is_limited else -1)
    shown = hits[:MAX_FOUND] if is_limited else hits
    for header, _, snippet in shown:
        updated, state = datetime.fromtimestamp(header.updated).astimezone(), header.state
        if args.json:
            fields = {"id": header.id, "title": state.title, "model": state.model, "workspace": header.workspace}
            print(json.dumps(fields | {"updated": updated.isoformat(timespec="seconds"), "snippet": snippet}))
        else:
            title, folder = one_line(state.title or state.draft, 60), one_line(header.workspace, 200)
            print(f"{header.id}  {updated:%Y-%m-%d %H:%M}  {title}  ({folder})")
            if snippet:
                print(f"    {one_line(snippet, 160)}")
    if not hits:
        ui.write("No conversation matches." if query else "There are no conversations yet.")
    elif len(shown) < len(hits):
        ui.write(f"These are the newest {MAX_FOUND}. --all lists the rest too.")
    return 0
