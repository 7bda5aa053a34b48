"""The `sluice` command's first and last steps. They save time, and change nothing for a program that uses the API."""

import atexit
import contextlib
import gc
import os
import sys

from sluice.tui import bytecode


def _import_asyncio() -> None:
    sys.modules["ssl"] = None  # type: ignore[assignment]  # For asyncio alone: libcurl and anyio do their own TLS.
    import asyncio  # noqa: F401

    del sys.modules["ssl"]


def _await_children_without_threads() -> None:
    """As asyncio does by itself from Python 3.12 on."""
    import asyncio

    if sys.platform == "linux" and sys.version_info < (3, 12):
        with contextlib.suppress(AttributeError, OSError):  # An old kernel, or a Python that was built for one.
            os.close(os.pidfd_open(os.getpid()))
            asyncio.set_child_watcher(asyncio.PidfdChildWatcher())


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

    _await_children_without_threads()
    status = cli.main()
    return status
