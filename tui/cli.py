"""The command line. It imports only the frontend or subcommand that was asked for."""

import argparse
import asyncio
import contextlib
import gc
import importlib
import os
import signal
import sys
import time
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from types import FrameType

from sluice.core.api import UNATTENDED, Conversation, Home, Runtime, SetOptions
from sluice.core.errors import UsageError
from sluice.core.frontend import Frontend, explain, parse_cost, parse_effort, submit
from sluice.core.text import printable
from sluice.providers.errors import UnknownModel
from sluice.tui import postponed
from sluice.tui.streams import Streams

SUBCOMMANDS = {
    "run": ("run", "one turn with no UI"),
    "list": ("listing", "list or search conversations"),
    "diff": ("diff", "print what a conversation has changed in the workspace"),
    "undo": ("undo", "take back a conversation's last turn and its file changes"),
    "redo": ("redo", "bring back what was undone"),
    "export": ("export", "print a conversation"),
    "import": ("importing", "add an exported conversation"),
    "models": ("models", "list, load, unload or set up models"),
    "auth": ("auth", "keep keys in the system keyring"),
    "mcp": ("mcp", "manage connections"),
    "tools": ("tools", "search the tool catalog"),
    "policy": ("policy", "explain what would happen to a call"),
    "acp": ("acp", "work inside an editor, by the Agent Client Protocol"),
    "doctor": ("doctor", "say what was found, and how to mend what was not"),
}
MERGED_SECONDS = 0.5
_FOR_RUN = "tui.subcommands.run", "core.engine.wiring", "core.engine.builtin_tools", "core.engine.turn_hooks"


def add_chat_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", nargs="*", metavar="PROMPT", help="the first message")
    parser.add_argument("-m", "--model", metavar="PROVIDER/MODEL")
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument("-c", "--continue", dest="latest", action="store_true", help="this folder's last conversation")
    earlier.add_argument(
        "-r",
        "--resume",
        metavar="ID",
        nargs="?",
        const="",
        help="resume this one, or pick one",
    )
    parser.add_argument("--auto-accept", action="store_true", help="run known read-only calls unasked")
    parser.add_argument(
        "--work", action="store_true", help="run edits and sandboxed commands unasked; /undo takes them back"
    )
    parser.add_argument("--allow", action="append", default=[], metavar="RULE", help="such as 'shell(pytest *)'")
    parser.add_argument(
        "--send-to", action="append", default=[], metavar="PROVIDER", help="it may get what a local model has seen"
    )
    parser.add_argument("--plan", action=argparse.BooleanOptionalAction, help="read-only: refuse every change")
    parser.add_argument("--effort", metavar="LEVEL", help="how much to reason: off, low, medium, high, max or default")
    parser.add_argument("--max-cost", metavar="DOLLARS", help="stop once the conversation has cost this much, or off")
    parser.add_argument("--system", metavar="TEXT", help="the system prompt, in place of Sluice's own")
    parser.add_argument("--tools", action=argparse.BooleanOptionalAction, help="without tools it is a plain chat")
    parser.add_argument("--agent", metavar="NAME", help="an agent's definition, as the main agent")


def prompt_of(args: argparse.Namespace) -> str:
    """A slash command with several arguments gets back the quotes that the shell took off, for `$1` and `$2`."""
    words = list(args.prompt)
    if len(words) > 2 and words[0].rfind("/") == 0:
        words[1:] = (f'"{word}"' if " " in word else word for word in words[1:])
    return " ".join(words)


def open_chat(args: argparse.Namespace, runtime: Runtime) -> Conversation:
    if args.resume == "" and not runtime.capabilities.has_commands:
        raise UsageError("--resume needs an ID here, as there is no screen to choose on. `sluice list` shows them.")
    if args.latest and not args.resume:
        chat = runtime.latest(or_draft=runtime.capabilities.can_ask and sys.stdin.isatty())
    else:
        chat = runtime.open(args.resume) if args.resume else runtime.new()
    return _with_flags(args, chat)


async def _choose_chat(args: argparse.Namespace, chat: Conversation, ui: Frontend) -> None:
    """What a bare `--resume` opens with."""
    await submit(chat, ui, "/switch")
    _with_flags(args, chat.runtime.current or chat)


def _with_flags(args: argparse.Namespace, chat: Conversation) -> Conversation:
    effort = None if args.effort is None else parse_effort(args.effort, "--effort")
    max_cost = None if args.max_cost is None else parse_cost(args.max_cost, "--max-cost")
    if args.model:  # A wrong one must fail before any mode is stored.
        chat.runtime.providers.model(args.model)
    chat.apply(SetOptions(effort, max_cost, args.system, args.tools, args.agent))
    chat.update(auto_accept=args.auto_accept or args.work or chat.state.auto_accept, work=args.work or chat.state.work)
    chat.update(plan=chat.state.plan if args.plan is None else args.plan)
    if args.model:
        chat.set_model(args.model)
    return chat


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from importlib.metadata import version

        print(f"sluice {version('sluice-chat')}")
        parser.exit()


def chat_parser() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:8}{help}" for name, (_, help) in SUBCOMMANDS.items())
    parser = argparse.ArgumentParser(
        "sluice",
        description="Chat with a model that can act on the current folder.",
        epilog=f"commands (each has its own --help):\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_chat_options(parser)
    parser.add_argument("--plain", action="store_true", help="labelled lines and no redraws, for screen readers")
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    return parser


def subcommand_parser(name: str) -> argparse.ArgumentParser:
    module_name, help = SUBCOMMANDS[name]
    module = importlib.import_module(f"sluice.tui.subcommands.{module_name}")
    parser = argparse.ArgumentParser(f"sluice {name}", description=f"{help[0].upper()}{help[1:]}.")
    parser.set_defaults(subcommand=module.main, allow=[], send_to=[], lenient=False, capabilities=lambda _: UNATTENDED)
    module.configure(parser)
    return parser


def _workspace() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise UsageError("The current folder has been deleted. Change to another one.") from None


def _collect_from_here() -> None:
    """What is loaded by now stays, so the garbage collector need never look at it."""
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()


async def _chat(args: argparse.Namespace, home: Home) -> int:
    runtime = Runtime(_workspace(), home, allow=args.allow, send_to=args.send_to)
    try:
        async with runtime:
            plain = args.plain or runtime.settings.plain or os.environ.get("TERM") == "dumb"
            if not (plain or (sys.stdin.isatty() and sys.stdout.isatty())):
                raise UsageError("The full screen needs a terminal. In a script or a pipe, use `sluice run`.")
            with postponed.imports():  # Before anything that may start a thread.
                frontend = importlib.import_module("sluice.tui.plain.frontend" if plain else "sluice.tui.app")
            if args.prompt or not sys.stdin.isatty():  # A message is sent at once.
                await runtime.guard_stored_keys()
            _collect_from_here()
            chat = open_chat(args, runtime)
            opening = partial(_choose_chat, args, chat) if args.resume == "" else None
            status: int = await frontend.main(chat, prompt_of(args), opening)
            return status
    finally:
        _say_what_is_left(runtime)


def _say_what_is_left(runtime: Runtime) -> None:
    for said in runtime.announcer.unheard:
        if said.assertive:
            _complain(said.text)
    for text in runtime.unsaved:
        _complain(f"This could not be saved:\n{text}")


async def _subcommand(name: str, argv: Sequence[str], home: Home) -> int:
    if name == "run":
        with postponed.imports():
            for module in _FOR_RUN:
                importlib.import_module(f"sluice.{module}")
    from sluice.tui.console import Console

    args = subcommand_parser(name).parse_args(argv)
    _collect_from_here()
    runtime = Runtime(
        _workspace(),
        home,
        capabilities=args.capabilities(args),
        allow=args.allow,
        send_to=args.send_to,
        lenient=args.lenient,
    )
    try:
        async with runtime:
            if name in ("run", "import"):
                await runtime.guard_stored_keys()
            status: int = await args.subcommand(args, runtime, Console(sys.stderr))
            return status
    finally:
        _say_what_is_left(runtime)


def _wait_for_children_without_threads() -> None:
    """From 3.12, Python does this by itself."""
    if sys.version_info < (3, 12) and sys.platform == "linux":
        with contextlib.suppress(AttributeError, OSError):  # Python or the kernel was built without it.
            os.close(os.pidfd_open(os.getpid()))
            asyncio.set_child_watcher(watcher := asyncio.PidfdChildWatcher())
            watcher.attach_loop(asyncio.get_running_loop())
            warnings.filterwarnings("ignore", "A loop is being detached")  # The watchdog ends those that are left.


def _merge_interrupts() -> None:
    """`timeout` sends two at once. Only one that comes later may cut the clean-up short."""
    first, handler = None, signal.getsignal(signal.SIGINT)

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal first
        if callable(handler) and (first is None or time.monotonic() > first + MERGED_SECONDS):
            first = time.monotonic()
            handler(number, frame)

    if callable(handler):
        signal.signal(signal.SIGINT, interrupt)


async def _main(argv: Sequence[str], home: Home, streams: Streams) -> int:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task

    def stop() -> None:
        if not task.cancelling():  # A closed terminal tells more than once, which must not cut the clean-up short.
            task.cancel()

    for number in signal.SIGTERM, signal.SIGHUP:  # These too must end the turn and restore the terminal.
        if signal.getsignal(number) != signal.SIG_IGN:  # As under `nohup`.
            loop.add_signal_handler(number, stop)
    streams.on_failure = stop
    _wait_for_children_without_threads()
    if argv and argv[0] in SUBCOMMANDS:
        _merge_interrupts()
        return await _subcommand(argv[0], argv[1:], home)
    return await _chat(chat_parser().parse_intermixed_args(argv), home)


def _complain(text: str) -> None:
    print(f"sluice: {printable(text)}", file=sys.stderr)


def main() -> int:
    streams, home = Streams(), Home.find()
    try:
        status = asyncio.run(_main(sys.argv[1:], home, streams))
    except (KeyboardInterrupt, asyncio.CancelledError):
        status = 130
    except Exception as error:
        _complain(explain(error, home))
        status = 2 if isinstance(error, UsageError | UnknownModel) else 1
    sys.stdout.flush()
    if streams.failure and not isinstance(streams.failure, BrokenPipeError):  # Else `head` has had enough.
        _complain(f"The output cannot be written: {streams.failure.strerror}.")
    return 1 if streams.failure else status
