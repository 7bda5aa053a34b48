"""The `sluice` command's first and last steps, which save time at both ends of the process."""

import atexit
import gc
import os
import sys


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

    # asyncio would load `ssl` for a feature that nothing here uses: libcurl and anyio do their own TLS.
    sys.modules["ssl"] = None  # type: ignore[assignment]
    import asyncio  # noqa: F401

    del sys.modules["ssl"]
    from sluice.tui import cli

    status = cli.main()
    return status
