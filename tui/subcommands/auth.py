"""`sluice auth`: keys, in the system keyring."""

import argparse
import sys

from sluice.core.api import Runtime
from sluice.core.errors import UsageError
from sluice.core.text import printable
from sluice.providers.credentials import KEYRING, Credentials, NoKeyring
from sluice.providers.errors import ProviderError
from sluice.providers.services import Service
from sluice.tui.console import Console


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    store = actions.add_parser("set", help="store a key, typed unseen or piped in")
    store.add_argument("provider", metavar="PROVIDER")
    store.add_argument("stray", nargs="*", help=argparse.SUPPRESS)  # Else argparse would print a key given here.
    actions.add_parser("remove", help="forget a stored key").add_argument("provider", metavar="PROVIDER")
    actions.add_parser("list", help="say where each provider's key is, without showing it")


async def _set(service: Service, credentials: Credentials, ui: Console) -> None:
    await credentials.check(service)
    key = await ui.ask(f"The key for {service.label}:", secret=True) if sys.stdin.isatty() else await ui.read_line()
    if not key or not key.strip():
        raise UsageError("No key was given, so nothing was stored.")
    await credentials.store(service, key)
    ui.write(f"The key for {service.label} is in the system keyring.")


async def _remove(service: Service, credentials: Credentials, ui: Console) -> None:
    removed = await credentials.remove(service)
    ui.write(f"The key for {service.label} is removed." if removed else f"The keyring has no key for {service.label}.")


async def _whereabouts(service: Service, credentials: Credentials) -> str:
    try:
        key = await credentials.key(service, refresh=True)
    except ProviderError as error:
        return str(error)
    if key:
        return f"in {key.source}"
    return f"none ({service.key_variables[0]} is not set)" if service.key_variables else "none"


async def _list(services: list[Service], credentials: Credentials, ui: Console) -> None:
    width = max(len(service.name) for service in services)
    for service in services:
        print(printable(f"{service.name:{width}}  {await _whereabouts(service, credentials)}"))
    try:
        await credentials.check(services[0])
    except NoKeyring:
        ui.write("No system keyring can be used here, so keys come only from environment variables.")


async def main(args: argparse.Namespace, runtime: Runtime, ui: Console) -> int:
    providers = runtime.providers
    credentials = providers.credentials
    if args.action not in ("set", "remove"):
        await _list([service for service in providers.services.values() if service.base_url], credentials, ui)
        return 0
    if getattr(args, "stray", ()):
        raise UsageError(
            "A key on the command line stays in the shell's history. Leave it out, and type or pipe it in."
        )
    service = providers.service(args.provider)
    if args.action == "set":
        await _set(service, credentials, ui)
    else:
        await _remove(service, credentials, ui)
    if (key := await credentials.key(service)) and key.source != KEYRING:
        ui.write(f"{key.source} is set, and is used in place of the keyring.")
    return 0
