"""`sluice redo`."""

import argparse

from sluice.core.admin import plan_redo
from sluice.core.api import Runtime
from sluice.tui.console import Console
from sluice.tui.subcommands.undo import add_shared_options, chosen_chat, show_or_make

configure = add_shared_options


async def main(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    return await show_or_make(await plan_redo(chosen_chat(args, runtime)), args)
