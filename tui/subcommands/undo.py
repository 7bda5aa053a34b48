"""`sluice undo`."""

import argparse

from sluice.core.admin import Move, plan_undo
from sluice.core.api import Conversation, Runtime
from sluice.core.text import printable
from sluice.tui.console import Console

FINISHED, CONFLICT = 0, 1


def add_shared_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="from `sluice list`; by default this folder's latest")
    parser.add_argument("-y", "--yes", action="store_true", help="do it; without this it is only shown")
    parser.add_argument(
        "--conflicts", choices=("keep", "overwrite"), help="for files that changed since; by default they stop it"
    )


def configure(parser: argparse.ArgumentParser) -> None:
    add_shared_options(parser)
    parser.add_argument("--only", choices=("files", "conversation"), help="take back only that")


def chosen_chat(args: argparse.Namespace, runtime: Runtime) -> Conversation:
    return runtime.open(args.id) if args.id else runtime.latest()


async def main(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    chat = chosen_chat(args, runtime)
    return await show_or_make(await plan_undo(chat, chat.changes.turn_start(), args.only or "both"), args)


async def show_or_make(move: Move, args: argparse.Namespace) -> int:
    if not args.yes:
        print(printable(f"{move.title}?\n{await move.preview()}\n\nNothing was changed. Add --yes to do it."))
        return FINISHED
    if move.conflicts and not args.conflicts:
        print("\n".join([*move.conflicts, "Nothing was changed. Add --conflicts keep or --conflicts overwrite."]))
        return CONFLICT
    print(await move.make(args.conflicts))
    return FINISHED
