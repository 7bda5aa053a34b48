"""Listing servers' catalogs into the cache from a process of its own, as a chat could never unload the SDK again."""

import asyncio
import contextlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE

from sluice.core.config import Config
from sluice.core.connections.configured import Server
from sluice.core.connections.connection import Connection
from sluice.core.connections.environment import Environment
from sluice.core.errors import ToolError
from sluice.core.home import Home
from sluice.core.store.store import Store


async def check(env: Environment, servers: Sequence[Server], on_done: Callable[[int], None]) -> None:
    """`on_done` is given the index of each server that has been started and stopped. The cache has the outcome."""
    command = sys.executable, "-P", "-m", __name__  # -P keeps the workspace's modules off the import path.
    with contextlib.suppress(OSError), tempfile.TemporaryDirectory() as scratch:
        # It ends with its input. The supervisor's watchdog would stay, and take 10 MiB, for as long as the chat.
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True
        )
        assert process.stdin and process.stdout
        try:
            process.stdin.write(pickle.dumps((env.workspace, env.home, Path(scratch), servers)))
            async for line in process.stdout:
                on_done(int(line))
        finally:
            process.stdin.close()
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()


def _ignore(*args: object, **options: object) -> None:
    pass


async def _check_one(env: Environment, server: Server, index: int) -> None:
    connection = Connection(env, server, _ignore, _ignore)
    connection.configure(server, "checked")
    with contextlib.suppress(ToolError):
        await connection.connected()
    await connection.close()
    print(index, flush=True)


async def _main(workspace: Path, home: Home, scratch: Path, servers: Sequence[Server]) -> None:
    asyncio.get_running_loop().add_reader(sys.stdin, os._exit, 1)  # Its own watchdog then ends the servers.
    with contextlib.closing(Store(scratch)) as store:  # Pins are the chat's to keep, so this one is thrown away.
        config = Config(home.settings_file, _ignore, _ignore)
        env = Environment(workspace, home, config, store, lambda: True, False, _ignore, asyncio.create_task, {})
        await asyncio.gather(*(_check_one(env, server, index) for index, server in enumerate(servers)))


if __name__ == "__main__":
    asyncio.run(_main(*pickle.load(sys.stdin.buffer)))
