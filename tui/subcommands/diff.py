"""`sluice diff`."""

import argparse
import sys

from sluice.core.api import Runtime
from sluice.core.text import printable, some
from sluice.tui.console import Console


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="from `sluice list`; by default this folder's latest")


async def main(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    changes = runtime.changes_of(args.id)
    if unsure := await changes.unsure(0):
        ui.write(f"Left out, as these changes may be yours: {some(unsure, 10)}.")
    diffs = await changes.diffs()
    if mixed := [diff.path for diff in diffs if diff.has_other_edits]:
        ui.write(f"Shown with your edits, as you have since changed, moved or removed them: {some(mixed, 10)}.")
    text = "".join(diff.text for diff in diffs)
    sys.stdout.buffer.write((printable(text) if sys.stdout.isatty() else text).encode(errors="surrogateescape"))
    return 0
