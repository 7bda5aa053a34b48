"""`sluice acp`: speak the Agent Client Protocol on standard input and output."""

import argparse

from sluice.core.api import Runtime
from sluice.tui.console import Console


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", "--model", metavar="PROVIDER/MODEL", help="for new sessions")
    parser.add_argument("--allow", action="append", default=[], metavar="RULE", help="such as 'shell(pytest *)'")
    parser.set_defaults(lenient=True)  # The editor shows the error of a session, but not that of the program.


async def main(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    """Each session opens a runtime of its own, for its own folder."""
    from sluice.tui.acp.agent import serve

    await serve(runtime.home, args.model or "", args.allow)
    return 0
