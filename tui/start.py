"""The `sluice` command's first and last steps. They save time, and change nothing for a program that uses the API."""

import atexit
import gc
import os
import sys

from sluice.tui import bytecode


def _import_without(name: str, optional: str) -> None:
    """Any other module can still import `optional`."""
    if optional not in sys.modules:
        sys.modules[optional] = None  # type: ignore[assignment]
        __import__(name)
        del sys.modules[optional]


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
        _import_without("asyncio", "ssl")  # libcurl and anyio do their own TLS.
        _import_without("msgspec", "typing_extensions")  # It only needs that before Python 3.11.
        from sluice.tui import cli

    status = cli.main()
    return status
