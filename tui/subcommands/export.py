"""`sluice export`."""

import argparse
import sys

from sluice.core.api import Runtime
from sluice.tui.console import Console


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="from `sluice list`; its start is enough")
    parser.add_argument("--format", type=str.lower, choices=("md", "json"), default="md", help="JSON can be imported")


async def main(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    sys.stdout.buffer.write(runtime.export(args.id, args.format).encode())
    return 0
