"""`sluice diff`."""

import argparse
import sys

from sluice.core.api import Runtime
from sluice.core.text import printable
from sluice.tui.console import Console


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="from `sluice list`; by default this folder's latest")


async def main(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    text = "".join(diff.text for diff in await runtime.changes_of(args.id).diffs())
    sys.stdout.buffer.write((printable(text) if sys.stdout.isatty() else text).encode(errors="surrogateescape"))
    return 0
