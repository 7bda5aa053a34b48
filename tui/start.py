"""The `sluice` command's first and last steps. They save time, and change nothing for a program that uses the API."""

import atexit
import gc
import os
import sys

from sluice.tui import bytecode


def _import_asyncio() -> None:
    sys.modules["ssl"] = None  # type: ignore[assignment]  # For asyncio alone: libcurl and anyio do their own TLS.
    import asyncio  # noqa: F401

    del sys.modules["ssl"]


def main() -> int:
    gc.disable()  # Imports make many objects and no garbage. `cli` turns it on again after them.
    status = None

    @atexit.register  # Before any other handler, so that it runs last.
    def leave() -> None:
        """Python would go on to take every module apart, which only takes time."""
        if status is not None:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)

    bytecode.install()
    from sluice.tui import postponed

    with postponed.imports():
        _import_asyncio()
        from sluice.tui import cli

    status = cli.main()
    return status
