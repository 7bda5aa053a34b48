"""`sluice undo`."""

import argparse

from sluice.core.admin import Move, plan_undo, unsure_changes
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
    parser.add_argument("--only", choices=("files", "conversation"), default="both", help="take back only that")
    parser.add_argument(
        "--unsure", choices=("keep", "undo"), help="for changes that may be a job's or yours; by default they stop it"
    )


def chosen_chat(args: argparse.Namespace, runtime: Runtime) -> Conversation:
    return runtime.latest() if args.id is None else runtime.open(args.id)


async def main(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    chat = chosen_chat(args, runtime)
    since, extent = chat.changes.turn_start(), args.only
    if (unsure := await unsure_changes(chat, since, extent)) and not args.unsure:
        print(printable(f"{unsure}\nNothing was changed. Add --unsure keep or --unsure undo."))
        return CONFLICT if args.yes else FINISHED
    return await show_or_make(await plan_undo(chat, since, extent, with_unsure=args.unsure == "undo"), args)


async def show_or_make(move: Move, args: argparse.Namespace) -> int:
    if not args.yes:
        print(printable(f"{move.title}?\n{await move.preview()}\n\nNothing was changed. Add --yes to do it."))
        return FINISHED
    if move.conflicts and not args.conflicts:
        print("\n".join([*move.conflicts, "Nothing was changed. Add --conflicts keep or --conflicts overwrite."]))
        return CONFLICT
    print(await move.make(args.conflicts))
    return FINISHED
