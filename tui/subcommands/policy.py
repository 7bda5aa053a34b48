"""`sluice policy`: what would happen to a call. Nothing is run."""

import argparse
import json

from sluice.core.admin import PolicyCheck, source
from sluice.core.api import Runtime
from sluice.providers.messages import ToolCall
from sluice.tui.console import Console

FINISHED, BAD_INPUT = 0, 2
_SHAPE = 'Each line must be a JSON object such as {"tool": "shell", "arguments": {"command": "ls"}}.'


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    check = actions.add_parser("check", help="print the decision on each call of standard input", description=_SHAPE)
    check.add_argument("--auto-accept", action="store_true", help="as if auto-accept were on")
    check.add_argument("--work", action="store_true", help="as if in work mode")
    check.add_argument("--allow", action="append", default=[], metavar="RULE", help="such as 'shell(pytest *)'")
    check.add_argument("--plan", action="store_true", help="as if in plan mode")
    actions.add_parser("patterns", help="print the deny patterns and the protected paths")
    actions.add_parser("programs", help="print the programs and flags that are known to be read-only")


async def main(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    if args.action != "check":
        print(source(args.action), end="")
        return FINISHED
    chat = runtime.new()
    chat.update(auto_accept=args.auto_accept or args.work or chat.state.auto_accept, plan=args.plan)
    chat.update(work=args.work or chat.state.work)
    if chat.state.work:
        runtime.snapshots.survey()
    await runtime.connections.load()
    check, status = PolicyCheck(chat), FINISHED
    number = 0
    while (line := await ui.read_line()) is not None:
        number += 1
        if not line.strip():
            continue
        try:
            request = _request(line)
        except (ValueError, KeyError, AttributeError, RecursionError):
            decision, reason, status = "refuse", f"Line {number} is not a call. {_SHAPE}", BAD_INPUT
        else:
            decision, reason = await check.explain(request)
        print(json.dumps({"decision": decision, "reason": reason}), flush=True)
    return status


def _request(line: str) -> ToolCall:
    fields = json.loads(line.removeprefix("\ufeff"))
    arguments = fields.get("arguments", {})
    return ToolCall("", fields["tool"].strip(), arguments if isinstance(arguments, str) else json.dumps(arguments))
