"""`sluice models`."""

import argparse
import asyncio
import json
import os
import sys

from sluice.core.admin import (
    facts,
    in_use,
    install_starter,
    key_source,
    load,
    parse_window,
    starter_row,
    survey,
    unload,
    worth_telling,
)
from sluice.core.api import Runtime
from sluice.core.errors import UsageError
from sluice.core.frontend import Menu
from sluice.core.text import one_line, printable
from sluice.providers.discovery import Found
from sluice.providers.local.install import Installer
from sluice.providers.local.starters import STARTERS, Starter, recommended, starter_named
from sluice.tui.console import Console

NARROWEST_COLUMN, WIDEST_COLUMN = 38, 64  # Of names. Providers print one by one, and most then line up.
_FIELDS = ("window", "trained", "max_output", "loaded", "tools", "images")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=_list, provider="")
    parser.add_argument("--json", action="store_true", help="list one JSON object per line")
    actions = parser.add_subparsers(metavar="ACTION")
    for name, help in ("list", "the models of every provider (the default)"), ("refresh", "ask every provider again"):
        listing = actions.add_parser(name, help=help)
        listing.add_argument("provider", nargs="?", default="", metavar="PROVIDER")
        listing.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="one object per line")
    loading = actions.add_parser("load", help="load a model on its server")
    loading.add_argument("--context-length", metavar="TOKENS", help="the window, such as 16384 or 16k")
    for each, action in (loading, _load), (actions.add_parser("unload", help="free a model's memory"), _unload):
        each.add_argument("model", nargs="?", metavar="PROVIDER/MODEL", help="without it, the default model")
        each.set_defaults(action=action)
    setup = actions.add_parser("setup", help="install the embedded engine and a model, as the default")
    starters = ", ".join(f"{each.name} ({each.size}, {each.measured})" for each in STARTERS)
    setup.add_argument("name", nargs="?", metavar="MODEL", help=f"FILE.gguf, OWNER/REPOSITORY[:QUANT], or {starters}")
    setup.set_defaults(action=_setup)


async def main(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    runtime.announcer.subscribe(lambda said: ui.write(said.text))
    status: int = await args.action(args, runtime, ui)
    return status


def _print(found: Found, as_json: bool) -> None:
    refs = [f"{found.service.name}/{model.name}" for model in found.models]
    width = min(max([NARROWEST_COLUMN, *map(len, refs)]), WIDEST_COLUMN)
    for ref, model in zip(refs, found.models, strict=True):
        if as_json:
            print(json.dumps({"model": ref} | {field: getattr(model, field) for field in _FIELDS}))
        else:
            window, loaded, takes = facts(model)
            most = f"loads up to {model.trained:,}" if model.trained and model.trained > (model.window or 0) else ""
            rest = ", ".join(filter(None, [takes, most]))
            print(f"{one_line(ref, 500):{width}}  {window:>16}  {loaded:10}  {rest}".rstrip())
    sys.stdout.flush()


async def _list(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    services = runtime.providers.services
    only = runtime.providers.service(args.provider).name if args.provider else ""
    chosen = in_use(runtime, only)

    async def ask(name: str) -> Found:
        service = services[name]
        if service.needs_key and name not in chosen and not await key_source(runtime, service):
            return Found(service)
        found = await survey(runtime, name, chosen=name in chosen)
        _print(found, args.json)  # At once, so that a slow server holds up no other.
        if found.problem and only:
            raise found.problem
        if found.problem and (name in chosen or not service.local or worth_telling(found)):
            ui.write(f"{name}: {found.problem}")
        return found

    if not any(found.models for found in await asyncio.gather(*map(ask, [only] if only else services))):
        ui.write(
            "No model was found. `sluice models setup` installs one, and `sluice doctor` says where Sluice looked."
        )
    return 0


def _named(args: argparse.Namespace, runtime: Runtime) -> str:
    if not (ref := args.model or runtime.settings.model):
        raise UsageError("Name the model, as PROVIDER/MODEL. `sluice models` lists them.")
    return ref


async def _load(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    window = None if args.context_length is None else parse_window(args.context_length)
    ref = _named(args, runtime)
    print(printable(await load(runtime, ui, ref, window)))
    if runtime.providers.model(ref).service.kind == "embedded":
        ui.write("The embedded engine stops with this command. A chat loads the model again, with that window.")
    return 0


async def _unload(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    print(printable(await unload(runtime, ui, _named(args, runtime))))
    return 0


async def _setup(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    starter = await Installer(runtime.home.cache, ui.progress).find(args.name) if args.name else recommended()
    if not args.name and sys.stdin.isatty():
        picked = await ui.choose(Menu("Starter models", [starter_row(each) for each in STARTERS if each.fits]))
        if not picked or not picked.row:
            return 1
        starter = starter_named(picked.row.id)
    if isinstance(starter, Starter):
        ui.write(f"{starter.name}: {starter.merit}; {starter.measured}.")
    if isinstance(starter, Starter) and not starter.fits:
        ui.write(f"{starter.name} may not fit this machine's memory. {recommended().name} does.")
    ref = await install_starter(runtime, ui, starter)
    runtime.config.save(["model"], ref)
    print(f"{ref} is installed, and is now the default. Run `sluice` to chat.")
    if runtime.settings.model != ref:
        ui.write(f"SLUICE_MODEL outranks the default, and is set to {os.environ['SLUICE_MODEL']}.")
    return 0
