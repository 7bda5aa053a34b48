"""`sluice import`."""

import argparse
from pathlib import Path

from sluice.core.api import Runtime
from sluice.tui.console import Console


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="from `sluice export --format json`")


async def main(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    log_id = runtime.import_file(args.file)
    print(log_id)
    ui.write(f"Imported. Open it with: sluice --resume {log_id}")
    return 0
