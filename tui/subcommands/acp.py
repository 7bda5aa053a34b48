"""`sluice acp`: speak the Agent Client Protocol on standard input and output."""

import argparse
import os
import stat

from sluice.core.api import Runtime, UsageError
from sluice.tui.console import Console


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", "--model", metavar="PROVIDER/MODEL", help="for new sessions")
    parser.add_argument("--allow", action="append", default=[], metavar="RULE", help="such as 'shell(pytest *)'")
    parser.set_defaults(lenient=True)  # The editor shows the error of a session, but not that of the program.


def _is_stream(descriptor: int) -> bool:
    """The event loop can wait on these, but not on a file or /dev/null."""
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(descriptor)


async def main(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    """Each session opens a runtime of its own, for its own folder."""
    from sluice.tui.acp.agent import serve

    if not (_is_stream(0) and _is_stream(1)):
        raise UsageError("An editor starts `sluice acp`. Its input and output must be pipes, not files.")
    await serve(runtime.home, args.model or "", args.allow)
    return 0
